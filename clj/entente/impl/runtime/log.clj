(ns entente.impl.runtime.log
  "Writes warnings to the System.Logger named \"entente\", at a limited rate."
  (:import
   (java.lang System$Logger$Level)
   (java.util.concurrent TimeUnit)))

(set! *warn-on-reflection* true)

(def ^:private max-in-window 10)

(def ^:private window-nanos (.toNanos TimeUnit/MINUTES 1))

(def ^:private max-topics 1000)

(defonce ^:private windows
  ;; For each topic: when its window `:began`, the warnings `:seen` in it, and those of the
  ;; window before that were `:left-out`.
  (atom {}))

(defn- count-warning [{:keys [began seen] :as window} now]
  (if (and window (< (- (long now) (long began)) (long window-nanos)))
    (assoc window :seen (inc (long seen)) :left-out 0)
    {:began now :seen 1 :left-out (max 0 (- (long (or seen 0)) (long max-in-window)))}))

(defn- rate-note [{:keys [seen left-out]}]
  (cond
    (pos? (long left-out)) (str "\n  (" left-out " earlier warnings of this kind were not logged.)")
    (= max-in-window seen) "\n  (No more of this kind are logged this minute.)"))

(defn warn!
  "Logs the text, unless its topic has had its share for this minute."
  [topic text]
  (let [now (System/nanoTime)
        make-room #(if (or (contains? % topic) (< (count %) (long max-topics))) % {})
        window (get (swap! windows #(update (make-room %) topic count-warning now)) topic)]
    (when (<= (long (:seen window)) (long max-in-window))
      (.log (System/getLogger "entente")
            System$Logger$Level/WARNING
            ^String (str text (rate-note window))))))
