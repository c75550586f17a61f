(ns bench.variants
  "Compiles one program for plain core.async and for Entente, so that both sides do the same work."
  (:require
   [clojure.core.async :as async]
   [clojure.walk :as walk]
   [entente.async]
   [entente.gradual :as g]))

(set! *warn-on-reflection* true)

(def ^:private spellings
  '{:threads {spawn thread, put >!!, take <!!, alts alts!!}
    :go {spawn go, put >!, take <!, alts alts!}})

(defn- spell
  "Writes spawn, put, take and alts for threads or go blocks, and every a/name, in one library."
  [library style body]
  (walk/postwalk #(if-let [word (when (symbol? %)
                                  (if (= "a" (namespace %)) % (get-in spellings [style %])))]
                    (symbol (name library) (name word))
                    %)
                 body))

(defmacro variants
  "A map of :plain, :monitored and :proved, each a function that runs body once.
  The body names each (k p q) once, and in :plain that is a new channel."
  [style [k protocol] & body]
  (let [ours (spell 'entente.async style body)
        unlinked (walk/prewalk #(if (and (seq? %) (= k (first %))) `(async/chan) %) body)]
    `{:plain (fn [] ~@(spell 'clojure.core.async style unlinked))
      :monitored (fn [] (g/session [~k ~protocol] {:elide false} ~@ours))
      :proved (fn [] (g/session [~k ~protocol] ~@ours))
      :verdict (fn [] (:verdict (g/check [~k ~protocol] ~@ours)))}))

(defn expect [expected actual]
  (when-not (= expected actual)
    (throw (ex-info (str "Expected " expected ", but got " actual ".") {}))))

(defn rows
  "The monitored and the proved row of some variants. A round runs one `times` times, and each run
  must give `result`."
  [name variants {:keys [times result per unit monitored proved] :or {times 1}}]
  (let [round (fn [variant] #(dotimes [_ times] (expect result ((variants variant)))))
        row {:baseline (round :plain) :per per :unit unit}]
    [(assoc row :name (str name "/monitored") :subject (round :monitored) :target monitored)
     (assoc row
            :name (str name "/proved")
            :setup (fn []
                     (expect :proved ((:verdict variants)))
                     {:subject (round :proved)})
            :target proved)]))
