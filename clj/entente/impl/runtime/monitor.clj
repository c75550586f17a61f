(ns entente.impl.runtime.monitor
  "Starts and steps the core's monitor, which follows one run of a protocol, and says why it refused
  an action. A monitor is not thread-safe, so its caller holds a lock."
  (:require
   [entente.impl.bridge.native :as native]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.encode :as encode]
   [entente.impl.spec.sort :as sort]
   [entente.impl.spec.unfold :as unfold]
   [entente.impl.support.lazy :as lazy])
  (:import
   (entente.impl.bridge BaseStepper BaseStepper$Miss Native ServiceStepper Stepper Stepper$Port)
   (entente.impl.spec.automaton Automaton)))

(set! *warn-on-reflection* true)

(def ^:private mismatch-text (lazy/resolved 'entente.impl.spec.mismatch/text))

(def ^:private max-residuals 64)

(defn- residual-handle
  "The native graph of a residual, cached by the residual's identity."
  [^Automaton automaton residual]
  (let [cache (.-residuals automaton)
        k (System/identityHashCode residual)
        [known handle] (get @cache k)]
    (if (identical? known residual)
      handle
      (let [handle (native/with-unshared-handle [protocol (automaton/handle automaton)]
                     (native/own (Native/residualNew protocol residual)))]
        (swap! cache #(assoc (if (< (count %) max-residuals) % {}) k [residual handle]))
        handle))))

(defn- start-service [automaton]
  (native/with-unshared-handle [protocol (automaton/handle automaton)]
    (ServiceStepper/create automaton protocol (.-sorts (automaton/tables automaton))
                           sort/matches? automaton/expand! sort/value-of automaton/decide!)))

(defn start
  "A monitor at the start of an automaton, or of the residual that the checker left of it, which is
  given as the bytes of its JSON. That of a service is a ServiceStepper."
  ([automaton] (start automaton nil))
  ([automaton residual]
   (if (automaton/features automaton)
     (start-service automaton)
     (Stepper. automaton
               (if residual
                 (native/with-unshared-handle [graph (residual-handle automaton residual)]
                   (Native/monitorOfResidual graph))
                 (native/with-unshared-handle [protocol (automaton/handle automaton)]
                   (Native/monitorNew protocol)))
               (.-sorts (automaton/tables automaton))
               sort/matches?
               automaton/expand!
               unfold/bodies))))

(defn service? [monitor]
  (instance? ServiceStepper monitor))

(defn automaton [^BaseStepper monitor]
  (.-automaton monitor))

(defn handle
  "The handle of the core's monitor, which is in the monitor's state until the next step."
  [^Stepper monitor]
  (.settle monitor)
  (.-handle monitor))

(defn port
  "A token for the channel between two role names, for any monitor of the same automaton."
  [monitor from to]
  (let [tables (automaton/tables (automaton monitor))]
    (Stepper$Port. (encode/role-id tables from) (encode/role-id tables to))))

(defn moves
  "The moves that the core has given as numbers, each with its sort as a value."
  [monitor numbers]
  (let [own (automaton monitor)
        role-name #(encode/role-name (automaton/tables own) %)]
    (mapv (fn [[kind from to sort]]
            {:type (get [:sync :send :receive :close] kind :any)
             :sender (role-name from)
             :receiver (role-name to)
             :sort (when-not (neg? sort) (automaton/sort-of own sort))})
          (partition 4 numbers))))

(defn- labelled [moves]
  (into [] (comp (map #(update % :sort :label)) (distinct)) moves))

(defn expected
  "What is allowed next: maps of :type, :sender, :receiver and :sort, a label.
  The wildcard has the type :any and nothing else."
  [^BaseStepper monitor]
  (labelled (moves monitor (.expected monitor))))

(defn expected-of
  "What one run of a service allows next."
  [^ServiceStepper monitor run]
  (labelled (moves monitor (.expected monitor run))))

(defn explain-refusal
  "A refusal, from the sorts that the payload missed and the moves that were allowed."
  [monitor kind ^Stepper$Port port payload asked allowed]
  (let [role-name #(encode/role-name (automaton/tables (automaton monitor)) %)
        action [kind (role-name (.-from port)) (role-name (.-to port))]
        ;; The core does not ask about sorts that the payload's class settles.
        classes (filter #(and (= action [(:type %) (:sender %) (:receiver %)])
                           (some-> (:sort %) sort/classes)
                           (not (sort/matches? (:sort %) payload)))
                        allowed)
        misses (concat (map (fn [^BaseStepper$Miss miss] [(.-sort miss) (.-bound miss)])
                            (remove #(sort/classes (.-sort ^BaseStepper$Miss %)) asked))
                       (map (comp vector :sort) classes))]
    {:expected (labelled allowed)
     :mismatch (when (seq misses) (@mismatch-text payload misses))
     :cause (some (fn [^BaseStepper$Miss miss] (.-thrown miss)) asked)}))

(defn refusal
  "Why the monitor has just refused an action: what it :expected, the payload's :mismatch, and as
  the :cause a predicate's exception."
  [^Stepper monitor kind port payload]
  (let [asked (.takeMisses monitor)]
    (explain-refusal monitor kind port payload asked (moves monitor (.expected monitor)))))

(defn kind-code
  "The core's number for :sync, :send, :receive or :close."
  ^long [kind]
  (cond
    (identical? kind :send) 1
    (identical? kind :receive) 2
    (identical? kind :sync) 0
    :else 3))

(defn step!
  "Takes an action of kind :sync, :send, :receive or :close. Gives nil if it is
  allowed, and otherwise {:expected :mismatch :cause}, with the state unchanged."
  [^Stepper monitor kind port payload]
  (when-not (.step monitor (kind-code kind) port payload)
    (refusal monitor kind port payload)))

(defn accepting? [^BaseStepper monitor]
  (.accepting monitor))

(defn release!
  "Frees the monitor now. From then on it allows everything and expects nothing."
  [^BaseStepper monitor]
  (.release monitor))
