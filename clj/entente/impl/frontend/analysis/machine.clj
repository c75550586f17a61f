(ns entente.impl.frontend.analysis.machine
  "Runs a process's code on abstract values, down every path, as far as its next effects."
  (:require
   [entente.impl.frontend.analysis.calls :as calls]
   [entente.impl.frontend.analysis.flow :as flow]
   [entente.impl.frontend.analysis.globals :as globals]
   [entente.impl.frontend.analysis.host :as host]
   [entente.impl.frontend.analysis.intrinsics :as intrinsics]
   [entente.impl.frontend.analysis.notes :as notes]
   [entente.impl.frontend.analysis.pure :as pure]
   [entente.impl.frontend.analysis.types :as t]
   [entente.impl.frontend.analysis.value :as v]
   [entente.impl.frontend.analysis.widen :as widen])
  (:import
   (clojure.lang LazilyPersistentVector)
   (java.util ArrayDeque HashMap HashSet LinkedHashMap List)
   (java.util.concurrent.atomic AtomicLong)))

(set! *warn-on-reflection* true)

(defn- operand [run regs x]
  (if (int? x)
    (get regs x)
    (if-let [sym (:var x)] (globals/value-of run sym) (:const x))))

(defn- operands
  "What `mapv` would give, without its transient: this runs for every instruction."
  [run regs ^List args]
  (let [values (object-array (count args))]
    (dotimes [index (alength values)]
      (aset values index (operand run regs (.get args index))))
    (LazilyPersistentVector/createOwning values)))

(defn- next-pc [state]
  (inc (long (:pc (:top state)))))

(defn- refine [state register value]
  (if (int? register) (flow/set-register state register value) state))

(defn- branch [run state {[register] :args :keys [else]} value]
  (flow/fork run state (t/truth-cases value)
             (fn [state [truthy? known]]
               (flow/goto (refine state register known) (if truthy? (next-pc state) else)))))

(defn- case-of [run state {[register] :args :keys [clauses else]} value]
  (let [choices (loop [[[constant pc] & more] clauses, value value, found []]
                  (if pc
                    (let [{[yes] true [no] false} (group-by first (t/equal-cases value
                                                                                 constant
                                                                                 (:escaped? run)))
                          found (cond-> found yes (conj [pc (second yes)]))]
                      (if no (recur more (second no) found) found))
                    (conj found [else value])))]
    (when (t/may-run-code? value)
      (flow/may-throw! run state Throwable)
      (notes/note! (:notes run) :unknown-code?))
    (flow/fork run (flow/lose run state (filter #(= :lazy (v/kind %)) [value]) :lazy) choices
               (fn [state [pc known]] (flow/goto (refine state register known) pc)))))

(defn- start-turn [state {:keys [dsts to loops? op]} values]
  (let [regs (reduce-kv #(assoc %1 %3 (nth values %2)) (:regs (:top state)) dsts)]
    (cond-> (flow/move state to regs)
      (contains? (:undecided (:top state)) to) (update-in [:top :undecided] dissoc to)
      (or loops? (= :recur op)) (update :choice-free conj [(count (:callers state)) to]))))

(defn- enter [run state {:keys [dsts loops?] :as instruction} values]
  (when loops?
    (doseq [[register value] (map vector dsts values) :when (coll? value)]
      (notes/at-least! (:notes run) [(:arity (:top state)) register] (count value))))
  (start-turn state instruction values))

(defn- most-gathered
  "How long a loop variable may get, by how long it was at the start."
  [run state register]
  (+ (long (:gathered (:precision run)))
     (long (get (:lengths @(:notes run)) [(:arity (:top state)) register] 0))))

(defn- turn-again
  "A turn with no choice in it stays exact, and so does a variable that decides
  the loop's end. Other variables are widened much sooner."
  [run state {:keys [dsts to control] :as instruction} values]
  (let [{:keys [regs] :as top} (:top state)
        precision (:precision run)
        choice-free? (contains? (:choice-free state) [(count (:callers state)) to])
        undecided (get (:undecided top) to)
        limit (fn [register control?]
                (cond choice-free? :choice-free
                      (or (not control?) (contains? undecided register)) :data
                      :else :control))
        widen (fn [forget! register value control?]
                (let [kind (limit register control?)]
                  (widen/widen-bounded (get regs register)
                                       (if (seq undecided)
                                         (widen/gather value
                                                       (most-gathered run state register)
                                                       forget!)
                                         value)
                                       (kind precision)
                                       #(do (when (= :control kind)
                                              (notes/note! (:notes run) :cut-short?))
                                            (forget! %)))))]
    (flow/forgetting run
                     state
                     (fn [forget!]
                       (mapv #(widen forget! %1 %2 %3) dsts values control))
                     #(flow/later! run (start-turn %1 instruction %2)))))

(defn- return [run state value]
  (let [finish #(intrinsics/finish run % value)]
    (if (:repeats (peek (:callers state)))
      (flow/forgetting run state #(widen/clip value 0 %)
                       (fn [state value]
                         (flow/pop-frame run state #(flow/give run % value) finish)))
      (flow/pop-frame run state #(flow/give run % value) finish))))

(defn- throw-value [run state {:keys [after-finally?]} value]
  (cond
    (not (t/all-of? value [Throwable])) (flow/throws run state Throwable)
    (and after-finally? (:assumed value)) (flow/raise run state (v/amend value :assumed :cleaned))
    :else (flow/raise run state value)))

(defn- collect [run state kind items]
  (if (= :vector kind)
    (flow/give-built run state items)
    (let [maker (case kind
                  :set 'hash-set
                  :map (if (<= (count items) 16) 'array-map 'hash-map)
                  :hash-map 'hash-map)]
      ;; A literal with two equal keys throws, unless a go block builds it.
      (when-not (apply distinct? nil (map vector (if (= :set kind) items (take-nth 2 items))))
        (flow/may-throw! run state IllegalArgumentException))
      (flow/apply-result run state (pure/call maker items (:escaped? run)) :lost-in-data))))

(def ^:private max-flags 3)

(defn- close-over
  "An unknown that the closure tests is tried both ways now, so that it and its maker agree."
  [run state {:keys [group args]}]
  (let [flags (take max-flags (filter #(next (t/truth-cases (get (:regs (:top state)) %)))
                                      (map args (:flags group))))
        states (reduce (fn [states flag]
                         (for [state states
                               [_ known] (t/truth-cases (get (:regs (:top state)) flag))]
                           (refine state flag known)))
                       [state]
                       flags)]
    (flow/fork run state (map (comp :regs :top) states)
               (fn [state regs]
                 (flow/give-built run
                                  (flow/move state (:pc (:top state)) regs)
                                  (globals/closure group (operands run regs args)))))))

(defn- call-host [run state instruction args]
  (if (and (= :new (:kind instruction))
           (= clojure.lang.LazySeq (:owner instruction))
           (= 1 (count args)))
    (calls/invoke run state (v/known-fn 'entente.model/lazy) args false)
    (flow/apply-result run state (host/call instruction args) :interop)))

(defn- may-walk?
  "True if the instruction may walk a seq among its operands, rather than only pass it on."
  [{:keys [op kind]} [callee]]
  (case op
    :call (case (v/kind callee)
            :closure false
            :fn (or (= "clojure.core" (namespace (:name callee)))
                    ('#{alts! alts!!} (:simple-name callee)))
            true)
    :case true
    :collect (not= :vector kind)
    false))

(defn- step [run state]
  (let [instruction (flow/current state)
        regs (:regs (:top state))
        values (operands run regs (:args instruction))
        value (nth values 0 nil)]
    (when (and (may-walk? instruction values)
               (seq (flow/handlers state))
               (v/holds-lazy-seq? values))
      (flow/may-throw! run state Throwable))
    (case (:op instruction)
      :move (flow/give run state value)
      :jump (flow/goto state (:to instruction))
      :branch (branch run state instruction value)
      :case (case-of run state instruction value)
      :enter (enter run state instruction values)
      :recur (turn-again run state instruction values)
      :return (return run state value)
      :throw (throw-value run state instruction value)
      :closure (close-over run state instruction)
      :sibling (flow/give run state (v/amend value :index (:index instruction)))
      :collect (collect run state (:kind instruction) values)
      :host (call-host run state instruction values)
      :call (calls/invoke run state value (subvec values 1) true))))

(defn analysis
  "What all runs of one attempt at a job share."
  [job precision notes]
  (assoc (select-keys job [:follow-plain? :session? :shared-buffers? :timeouts-carry?
                           :unknown-data?])
         :notes notes
         :precision precision
         :assigned (into (set (:assigned job)) (:assigned (:unit (:group job))))
         :globals (HashMap.)
         :fuel (AtomicLong. (:fuel precision))
         :escaped? (fn [channel] (notes/add! notes :compared (:id channel)) (:aliases? job))))

(defn spent
  "Thrown when the analysis has used up its budget."
  []
  (ex-info "The analysis budget is spent" {::spent true}))

(defn settle
  "The states, each at an `:effect`, that `start` can reach silently. `start` is
  a state, or a function from the run to one."
  [analysis start]
  (let [todo (ArrayDeque.)
        effects (LinkedHashMap.)
        ^AtomicLong fuel (:fuel analysis)
        run (assoc analysis
                   :todo todo
                   :seen (HashSet.)
                   :crowds (HashMap.)
                   :effects effects
                   :settle settle
                   :invoke calls/invoke
                   :finish intrinsics/finish)]
    (loop [state (if (fn? start) (start run) start)]
      (when (neg? (.decrementAndGet fuel))
        (throw (spent)))
      (if-let [state (or state (.poll todo))]
        (recur (step run state))
        (vec (.values effects))))))
