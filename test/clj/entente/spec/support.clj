(ns entente.spec.support
  "Drives monitors directly. An action is [kind from to] or [kind from to payload]."
  (:require
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.spec.automaton :as automaton]))

(set! *warn-on-reflection* true)

(defn start [protocol]
  (monitor/start (automaton/automaton protocol)))

(defn step!
  "nil if the action is allowed, and otherwise the refusal."
  [m [kind from to payload]]
  (monitor/step! m kind (monitor/port m from to)
                 (when (#{:sync :send} kind) (if (nil? payload) 1 payload))))

(defn outcome
  "How a run ends: :complete, :unfinished, or the index of the refused action."
  [protocol & actions]
  (let [m (start protocol)]
    (or (first (keep-indexed (fn [index action] (when (step! m action) index))
                             (apply list actions)))
        (if (monitor/accepting? m) :complete :unfinished))))

(defn ab
  ([] (ab 1))
  ([payload] [:sync "a" "b" payload]))

(defn ba
  ([] (ba 1))
  ([payload] [:sync "b" "a" payload]))

(defn mismatch [protocol payload]
  (:mismatch (step! (start protocol) (ab payload))))

(defn failure
  "The data and :text of the error of Entente's that (f) throws, or nil."
  [f]
  (try
    (f)
    nil
    (catch Exception thrown
      (let [own (or (first (filter (comp :reason ex-data)
                                   (take-while some? (iterate ex-cause thrown))))
                    (throw thrown))]
        (assoc (ex-data own) :text (ex-message own) :cause (ex-cause own))))))

(defn evaluate [home form]
  (binding [*ns* (the-ns home)]
    (eval form)))
