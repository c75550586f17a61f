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
  "The ending of a session that did not return. Its cleanup may wait for ever after a failure."
  [{:keys [findings uncontrolled]}]
  {:outcome (cond
              (some (comp #{:spin :step-limit} :kind) (concat findings uncontrolled)) :endless
              (some :exception findings) (reason (some :exception findings))
              :else (some (comp #{:deadlock} :kind) findings))})

(defn- before-waking
  "A deadlock ends each wait as if its channel had closed. Which waits those are depends on the
  channels that the checker knows to be private, and so on how far it got."
  [steps]
  (vec (reverse (drop-while (comp #{:closed-put :closed-take} :type) (reverse steps)))))

(defn play
  "Calls `session` under the schedule `seed`. Gives the `:steps` taken and the `:outcome`, with the
  `:value` if that is :passed and the first `:refused` commit if it is :violation."
  [session seed]
  (let [{:keys [value trace] :as result} (sim/run (assoc options :seed seed) #(ending session))
        [steps [refused]] (split-with (complement :refused?) trace)
        {:keys [outcome] :as ended} (or value (unfinished result))]
    (cond-> (assoc ended :steps (vec steps))
      (= :deadlock outcome) (update :steps before-waking)
      refused (assoc :outcome :violation
                     :refused {:from (:sender refused) :to (:receiver refused)
                               :sites (or (not-empty (:at refused)) [nil])}))))
