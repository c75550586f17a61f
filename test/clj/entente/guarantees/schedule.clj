(ns entente.guarantees.schedule
  "Runs a session under a seeded schedule of `entente.simulate`, and says how it ended."
  (:require
   [clojure.walk :as walk]
   [entente.simulate :as sim])
  (:import
   (java.io Writer)))

(set! *warn-on-reflection* true)

(def ^:private options
  "No outsider takes part, so none is waited for."
  {:early-timeouts true :max-steps 1500 :patience 0})

(defn- comparable
  "`value` in a form that is equal from run to run."
  [value]
  (try
    (walk/prewalk #(cond
                     (instance? clojure.core.async.impl.protocols.ReadPort %) :channel
                     (float? %) [(class %) (str %)]
                     (map? %) (into {} %)
                     (set? %) (into #{} %)
                     :else %)
                  value)
    (catch RuntimeException _ :a-lazy-seq-that-throws)))

(defn- reason [failure]
  (keyword (name (or (:reason (ex-data failure)) (throw failure)))))

(defn- ending [session]
  (try
    {:outcome :passed :value (comparable (binding [*out* (Writer/nullWriter)] (session)))}
    (catch clojure.lang.ExceptionInfo failure {:outcome (reason failure)})))

(defn- unfinished
  "The ending of a session that did not return. Its cleanup may wait for ever after a failure. An
  exception that is no failure has come from a transducer, whose channel goes on."
  [{:keys [findings uncontrolled]}]
  (let [failure (first (filter (comp :reason ex-data) (keep :exception findings)))]
    {:outcome (cond
                (some (comp #{:spin :step-limit} :kind) (concat findings uncontrolled)) :endless
                failure (reason failure)
                :else (some (comp #{:deadlock} :kind) findings))}))

(defn play
  "Calls `session` under the schedule `seed`. Gives the `:steps` taken and the `:outcome`, with the
  `:value` if that is :passed and the first `:refused` commit if it is :violation."
  [session seed]
  (let [{:keys [value trace] :as result} (sim/run (assoc options :seed seed) #(ending session))
        [steps [refused]] (split-with (complement :refused?) trace)]
    (cond-> (assoc (or value (unfinished result)) :steps (vec steps))
      refused (assoc :outcome :violation
                     :refused {:from (:sender refused) :to (:receiver refused)
                               :sites (or (not-empty (:at refused)) [nil])}))))
