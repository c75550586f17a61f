(ns entente.impl.frontend.analysis.intrinsics
  "What the models need besides channels: processes, lazy seqs and handles.
  Each rule takes `[run state args]`."
  (:require
   [entente.impl.frontend.analysis.channels :as channels]
   [entente.impl.frontend.analysis.code :as code]
   [entente.impl.frontend.analysis.flow :as flow]
   [entente.impl.frontend.analysis.globals :as globals]
   [entente.impl.frontend.analysis.hints :as hints]
   [entente.impl.frontend.analysis.models :as models]
   [entente.impl.frontend.analysis.pure :as pure]
   [entente.impl.frontend.analysis.types :as t]
   [entente.impl.frontend.analysis.value :as v]
   [entente.impl.spec.role :as role]))

(set! *warn-on-reflection* true)

(defn- model-state
  "A new process that calls the model named `sym`."
  [sym args context]
  (let [f (globals/closure (models/group sym) [])]
    (flow/state (flow/frame f (flow/arity-for f (count args)) args context))))

(defn- spawn [run state f result]
  (channels/crossing run state f (:spawns (:precision run))
                     (fn [state f]
                       (flow/effect! run
                                     state
                                     {:op :spawn :f f :result result :context (flow/site state)}))))

(defn child
  "The first state of the process that a `:spawn` effect starts."
  [{:keys [f result context]}]
  (assoc (model-state 'entente.model/run [f] context) :result result))

(defn finish
  "Ends a process with `value`. What the body gives goes to code that is not
  followed, though in a session only once all is over."
  [run state value]
  (cond
    (:result state)
    (assoc (model-state 'entente.model/deliver-result [(:result state) value] (flow/site state))
           :escaping (:escaping state))
    (and (:main? state) (not (:session? run)))
    (flow/effect! run (flow/lose run state value :returned) {:op :end})
    :else (flow/effect! run state {:op :end})))

(defn- discarded?
  "True if nothing will read the value of the current call."
  [run state]
  (loop [frame (:top state) callers (:callers state)]
    (let [{:keys [discarded? tail?]} (flow/instruction frame)]
      (cond
        discarded? true
        (not tail?) false
        (empty? callers) (not (or (:result state) (and (:main? state) (not (:session? run)))))
        (:repeats (peek callers)) false
        :else (recur (peek callers) (pop callers))))))

(defn start-process
  "`go` and `thread`. A result channel that nothing reads is left out."
  [run state f]
  (if (discarded? run state)
    (spawn run state f nil)
    ((:invoke run) run state (v/known-fn 'entente.model/with-result) [f] false)))

(defn indexed-role [designator indices as-name?]
  (try
    (if as-name?
      (role/role-name designator (vec indices))
      (apply designator indices))
    (catch clojure.lang.ExceptionInfo _ nil)))

(defn- effect-free?
  "True if calling `thunk` always returns, having at most made channels."
  [run state thunk]
  (let [ends ((:settle run)
              (assoc run :speculative? true)
              (model-state 'entente.model/run [thunk] (flow/inherited state)))]
    (and (seq ends) (every? #(= :end (:op (:effect %))) ends))))

(defn- lazy
  "A lazy seq with no effects is computed at once. Equal ones that are not
  could not be told apart when one is realised."
  [run state [thunk]]
  (let [value (v/leaf :lazy {:thunk thunk})]
    (cond
      (or (:speculative? run) (effect-free? run state thunk))
      ((:invoke run) run state (v/known-fn 'entente.model/realise) [thunk] false)

      (flow/held-elsewhere? state value)
      (flow/unknown-call run state value (v/unknown (t/types value)) :lazy)
      :else (flow/give run state value))))

(defn- substitute
  "`state` with the lazy seq `pending` as `items` wherever it is held."
  [state pending items]
  (let [swap (fn swap [x]
               (cond (= x pending) items
                     (v/holds? #{pending} x) (v/map-parts swap x)
                     :else x))
        in-frame #(update % :regs update-vals swap)]
    (-> (update state :top in-frame)
        (update :callers (partial mapv #(if (:repeats %) % (flow/suspend (in-frame %))))))))

(defn- inert?
  "True if calling `f` can neither touch a channel nor cut a traversal short."
  [run state f]
  (let [harmless? #(and (= "clojure.core" (some-> % namespace)) (pure/names (symbol (name %))))]
    (and (empty? (flow/handlers state))
         (case (v/kind f)
           nil (or (keyword? f) (set? f))
           :fn (harmless? (:name f))
           :closure (and (t/plain? (:captured f))
                         (every? (fn [{:keys [op] [callee] :args}]
                                   (case op
                                     :call (and (map? callee)
                                                (or (keyword? (:const callee))
                                                    (harmless? (or (:known callee)
                                                                   (some->> (:var callee)
                                                                            (globals/value-of run)
                                                                            :name)))))
                                     (not (#{:host :throw} op))))
                                 (code/instructions (:group f))))
           false))))

(defn- keyword-arguments [run state [items]]
  (let [pairs (when (sequential? items) (if (odd? (count items)) (butlast items) items))
        extra (when (and pairs (odd? (count items))) (last items))]
    (flow/apply-result run
                       state
                       (if (and pairs
                                (every? v/exact? (take-nth 2 pairs))
                                (or (nil? extra) (map? extra)))
                         {:values [(into (apply array-map pairs) extra)]}
                         {:values [(v/instance clojure.lang.IPersistentMap)]
                          :risky? true
                          :lost [items]})
                       :lost-in-data)))

(defn- giving [f]
  (fn [run state args]
    (flow/give run state (apply f args))))

(def rules
  "By name in `entente.model`."
  {'anything (giving (constantly v/anything))
   'convert (fn [run state [conversion x]]
              (when-not (hints/fits? conversion x)
                (flow/may-throw! run state Throwable))
              (flow/give run state (hints/convert conversion x)))
   'callable (fn [run state [f]]
               (when-not (t/all-of? f [clojure.lang.IFn])
                 (flow/may-throw! run state ClassCastException))
               (flow/give run state f))
   'library-transducer? (giving #(some? (models/transducer-kinds %)))
   'expanding? (giving #(contains? (models/transducer-kinds %) :expanding))
   'keyword-arguments keyword-arguments
   'handle (giving #(v/box %1 (if (= :atom %1) clojure.lang.Atom Object) %2))
   'handle? (giving #(and (= :box (v/kind %2)) (= %1 (:tag %2))))
   'content (giving :content)
   'spawn (fn [run state [f result]] (spawn run state f result))
   'lazy lazy
   'lazy? (giving #(= :lazy (v/kind %)))
   'thunk (giving :thunk)
   'as-seq (giving #(cond (v/unknown? %) (v/many clojure.lang.ISeq (v/elem %))
                          :else (doall (map identity %))))
   'realised (fn [run state [pending items]] (flow/give run (substitute state pending items) items))
   'may-realise? (fn [run state [pending]]
                   ;; A throw half way would leave the seq partly realised for its other holders.
                   (flow/give run state (and (not-any? :repeats (:callers state))
                                             (or (empty? (flow/handlers state))
                                                 (not-any? #(v/holds? #{pending} (vals (:regs %)))
                                                           (remove (comp :model? :unit :arity)
                                                                   (flow/frames state)))))))
   'inert? (fn [run state [f]] (flow/give run state (boolean (inert? run state f))))
   'plain? (giving t/plain?)
   'no-channels? (giving #(not (v/holds? (comp #{:chan :session} v/kind) %)))
   'unknown? (giving v/unknown?)
   'nil? (giving nil?)
   'escape (fn [run state [why & args]] (flow/unknown-call run state args v/anything why))
   'session? (fn [run state _] (flow/give run state (:session? run)))
   'assumed? (giving #(boolean (and (v/unknown? %) (:assumed %))))})
