(ns entente.impl.runtime.options
  "Checks the options of sessions and monitors, and decides in which mode each one runs."
  (:require
   [clojure.string :as str]
   [entente.impl.support.wording :as wording])
  (:import
   (java.util Locale)
   (java.util.concurrent ThreadLocalRandom)))

(set! *warn-on-reflection* true)

(defn- function? [x]
  (or (fn? x) (var? x) (instance? clojure.lang.MultiFn x)))

(def ^:private modes #{:enforce :observe :off})

(def ^:private flag {:valid? boolean? :wanted "true or false"})

(def ^:private shared-rules
  {:mode {:valid? modes :wanted ":enforce, :observe or :off"}
   :n {:valid? pos-int? :wanted "a positive number of threads"}
   :on-violation {:valid? function? :wanted "a function of the failure"}
   :sample {:valid? #(and (number? %) (<= 0 % 1)) :wanted "a share from 0 to 1"}})

(def ^:private session-rules
  (assoc shared-rules
         :buffer {:valid? #(or (pos-int? %) (function? %))
                  :wanted (str "a positive size, or a function of two role names that gives a "
                               "size, a buffer or nil")}
         :timeout {:valid? #(and (number? %) (pos? %)) :wanted "a positive number of milliseconds"}
         :closed flag
         :elide flag
         :count flag
         :reduce flag
         :budget {:valid? nat-int? :wanted "a number of states"}))

(def ^:private monitor-rules
  (assoc shared-rules :on-the-fly flag :history flag))

(defn refuse
  "Throws an IllegalArgumentException with this text."
  [& text]
  (throw (IllegalArgumentException. ^String (apply str text))))

(defn check [rules owner options]
  (when-not (or (nil? options) (map? options))
    (refuse "The options of a " owner " must be a map, not " (wording/payload options) "."))
  (reduce-kv (fn [_ option value]
               (let [{:keys [valid? wanted]} (rules option)]
                 (cond
                   (nil? valid?)
                   (refuse "A " owner " has no option " (wording/payload option)
                           ". Its options are " (str/join ", " (sort (keys rules))) ".")

                   (and (some? value) (not (valid? value)))
                   (refuse "The option " option " must be " wanted ", not "
                           (wording/payload value) "."))))
             nil
             options))

(defn check-session [options]
  (check session-rules "session" options))

(defn check-monitor [options]
  (check monitor-rules "monitor" options))

(defn- property-mode []
  (when-let [text (some-> (System/getProperty "entente.mode") str/trim not-empty)]
    (or (modes (keyword (.toLowerCase (subs text (if (= \: (first text)) 1 0)) Locale/ROOT)))
        (refuse "The system property entente.mode must be enforce, observe or off, not "
                (wording/payload text) "."))))

(defn chosen-mode
  "The mode that these options and the system property ask for, before any sampling."
  [options]
  (or (:mode options) (property-mode) (if (:on-violation options) :observe :enforce)))

(defn draw-mode
  "The mode of one run: the chosen one, or :off if the run is left out of the sample."
  [options]
  (let [mode (chosen-mode options)
        share (:sample options)]
    (if (and share (<= (double share) (.nextDouble (ThreadLocalRandom/current))))
      :off
      mode)))
