(ns entente.impl.runtime.options
  "Checks the options of sessions and monitors."
  (:require
   [clojure.string :as str]
   [entente.impl.support.wording :as wording]))

(set! *warn-on-reflection* true)

(defn- function? [x]
  (or (fn? x) (var? x) (instance? clojure.lang.MultiFn x)))

(def ^:private flag [boolean? "true or false"])

(def ^:private shared-rules
  {:n [pos-int? "a positive number of threads"]
   :on-violation [function? "a function of the failure"]})

(def ^:private session-rules
  (assoc shared-rules
         :buffer [#(or (pos-int? %) (function? %))
                  "a positive size, or a function of two role names that gives a size, a buffer or nil"]
         :timeout [#(and (number? %) (pos? %)) "a positive number of milliseconds"]
         :closed flag
         :elide flag
         :reduce flag
         :budget [nat-int? "a number of states"]))

(def ^:private monitor-rules
  (assoc shared-rules :on-the-fly flag :history flag))

(defn- refuse [& text]
  (throw (IllegalArgumentException. ^String (apply str text))))

(defn- check [rules owner options]
  (when-not (or (nil? options) (map? options))
    (refuse "The options of a " owner " must be a map, not " (wording/payload options) "."))
  (reduce-kv (fn [_ option value]
               (let [[valid? wanted] (rules option)]
                 (cond
                   (nil? valid?) (refuse "A " owner " has no option " (wording/payload option)
                                         ". Its options are " (str/join ", " (sort (keys rules))) ".")
                   (and (some? value) (not (valid? value)))
                   (refuse "The option " option " must be " wanted ", not " (wording/payload value) "."))))
             nil
             options))

(defn check-session [options]
  (check session-rules "session" options))

(defn check-monitor [options]
  (check monitor-rules "monitor" options))
