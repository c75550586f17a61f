(ns entente.impl.frontend.analysis.code
  "Prepares lowered source for the machine: resolves its classes, and works out
  which registers are live, which calls are tail calls, and which loop
  variables decide when their loop ends."
  (:require
   [entente.impl.frontend.analysis.value :as v])
  (:import
   (java.util IdentityHashMap Map)
   (java.util.concurrent.atomic AtomicLong)))

(set! *warn-on-reflection* true)

(def ^:private ^AtomicLong last-id (AtomicLong.))

(deftype Part [^long id ^IdentityHashMap fields]
  ;; Compared by identity, so that hashing a state does not walk its code.
  clojure.lang.ILookup
  (valAt [_ k] (.get fields k))
  (valAt [_ k default] (.getOrDefault fields k default))
  Object
  (hashCode [_] (Long/hashCode id)))

(defn- part [fields]
  (Part. (.incrementAndGet last-id) (IdentityHashMap. ^Map fields)))

(defn- registers [operands]
  (filter int? operands))

(defn- successors [{:keys [op to else clauses]} ^long pc]
  (case op
    (:return :throw) []
    (:jump :enter :recur) [to]
    :branch [(inc pc) else]
    (:case :catch) (cons else (map second clauses))
    [(inc pc)]))

(defn- written [{:keys [dst dsts]}]
  (or dsts (when dst [dst])))

(defn- live-registers
  "For each position, the registers that may be read before they are written."
  [code]
  (let [sweep (fn [live]
                (reduce (fn [live pc]
                          (let [{:keys [args handler] :as instruction} (code pc)
                                after (reduce #(into %1 (get live %2))
                                              #{}
                                              (successors instruction pc))]
                            (assoc live pc (-> (reduce disj after (written instruction))
                                               (into (registers args))
                                               (into (when handler (live handler)))))))
                        live
                        (range (dec (count code)) -1 -1)))]
    (loop [live (vec (repeat (count code) #{}))]
      (let [wider (sweep live)]
        (if (= wider live) live (recur wider))))))

(defn- returned?
  "True if the code from `pc` on does nothing but return `register`."
  [code pc register]
  (let [{:keys [op args dst to]} (get code pc)]
    (case op
      :return (= args [register])
      :move (and (= args [register]) (recur code (inc (long pc)) dst))
      :jump (recur code to register)
      false)))

(defn callee
  "The name of the global function that an instruction calls."
  [{:keys [op args]}]
  (when (and (= op :call) (map? (first args)))
    ((some-fn :var :known) (first args))))

(defn async-name
  "The unqualified name of `sym` if it is core.async's or Entente's twin of it."
  [sym]
  (when (#{"clojure.core.async" "entente.async"} (some-> sym namespace))
    (symbol (name sym))))

(defn- inputs
  "For each register, those that its value is made from. What a channel operation gives does not
  depend on its arguments, and widening keeps what `nil?` and its like ask."
  [code]
  (reduce (fn [found {:keys [args dsts] :as instruction}]
            (cond
              dsts (merge-with into found (zipmap dsts (map #(registers [%]) args)))
              (or (async-name (callee instruction))
                  (#{`nil? `some? `reduced?} (callee instruction))) found
              :else (update found (:dst instruction) into (registers args))))
          {}
          code))

(defn- feeding
  "The registers among `operands`, and all that they are made from."
  [inputs operands]
  (loop [found #{} todo (registers operands)]
    (if-let [[r & more] (seq todo)]
      (recur (conj found r) (if (found r) more (into more (inputs r))))
      found)))

(defn- exit-tests [code head]
  (mapcat :args (filter #(and (= head (:exit %)) (#{:branch :case} (:op %))) code)))

(defn- comparison [{:keys [args] :as instruction}]
  (when (and (#{`< `> `<= `>= `== `zero? `pos? `neg?} (callee instruction))
             (every? #(or (int? %) (:const %)) (rest args)))
    args))

(defn- reuse-comparisons
  "A comparison that was already made, on every path, gives the same answer again."
  [code]
  (let [bypassed? (fn [^long earlier ^long later]
                    (some (fn [^long pc]
                            (let [instruction (code pc)]
                              (some #(and % (< earlier (long %)) (<= (long %) later))
                                    (cons (:handler instruction)
                                          (when (< pc earlier) (successors instruction pc))))))
                          (range (inc earlier))))]
    (reduce (fn [code [earlier & others]]
              (reduce (fn [code later]
                        (cond-> code
                          (not (bypassed? earlier later))
                          (update later assoc :op :move :args [(:dst (code earlier))])))
                      code
                      others))
            code
            (vals (dissoc (group-by (comp comparison code) (range (count code))) nil)))))

(declare load-group)

(defn- load-operand [classes operand]
  (cond
    (int? operand) operand
    (:known operand) (assoc operand :const (v/known-fn (:known operand)))
    (:class operand) {:const (classes (:class operand))}
    (:instance operand) {:const (v/instance (classes (:instance operand)))}
    :else operand))

(defn- load-arity [{:keys [classes file model?] :as unit} arity]
  (let [code (reuse-comparisons (:code arity))
        live (live-registers code)
        made-from (delay (inputs code))
        reads (frequencies (mapcat (fn [{:keys [op args]}]
                                     (cond-> (registers args)
                                       (= op :closure) (concat (registers args))))
                                   code))
        load-instruction
        (fn [^long pc {:keys [op dst dsts to handler] :as instruction}]
          (part (cond-> (assoc instruction
                               :args (mapv #(load-operand classes %) (:args instruction)))
                  (:group instruction) (update :group #(load-group (assoc unit :inner? true) %))
                  (:owner instruction) (update :owner classes)
                  (:clauses instruction)
                  (update :clauses
                          (partial mapv #(update % 0 (comp :const (partial load-operand classes)))))
                  (= op :enter) (assoc :loops? (some #(and (= :recur (:op %)) (= to (:to %))) code))
                  (= op :recur)
                  (assoc :control (mapv (feeding @made-from (exit-tests code to)) dsts))
                  (:exit instruction) (assoc :tested (feeding @made-from (:args instruction)))
                  (#{:call :host} op) (assoc :file file
                                             :root (:root unit)
                                             :model? model?
                                             :shared? (or (some? (:exit instruction))
                                                          (< 1 (long (get reads dst 0))))
                                             :discarded? (not (contains? (get live (inc pc)) dst))
                                             :tail?
                                             (and (not handler) (returned? code (inc pc) dst))
                                             :waiting
                                             (vec (sort (into (disj (get live (inc pc) #{}) dst)
                                                              (when handler (live handler)))))))))]
    (part (assoc arity
                 :unit (dissoc unit :classes)
                 :code (into [] (map-indexed load-instruction) code)
                 :merged (into #{} (comp (filter #(= :move (:op %))) (map :dst)) code)
                 :live (mapv (comp vec sort) live)))))

(defn- flags
  "The positions, among what `group` captures, of the values that it branches on."
  [{:keys [captures fns]}]
  (let [tested (set (for [arities fns, arity arities, instruction (:code arity)
                          :when (or (= :branch (:op instruction)) (= `not (callee instruction)))]
                      (peek (:args instruction))))]
    (filterv #(tested (captures %)) (range (count captures)))))

(defn- load-group [unit group]
  (part (assoc group
               :flags (when-not (:model? unit) (flags group))
               :unit (dissoc unit :classes)
               :top? (not (:inner? unit))
               :named? (or (not (:inner? unit))
                           (some #(= :sibling (:op (first (:code %)))) (apply concat (:fns group))))
               :fns (mapv (fn [arities] (mapv #(load-arity unit %) arities)) (:fns group)))))

(defn load-source
  "The group of functions that `lower-fn` gave as `source` and `classes`."
  [source classes]
  (load-group (assoc (dissoc source :group) :classes classes :root (Object.)) (:group source)))

(defn instructions
  "Every instruction of `group` and of the closures inside it."
  [group]
  (for [arities (:fns group)
        arity arities
        instruction (:code arity)
        found (cons instruction (some-> (:group instruction) instructions))]
    found))

(defn uses-channels? [group]
  (boolean (some (fn [instruction]
                   (some #(when (map? %) (async-name (or (:var %) (:known %))))
                         (:args instruction)))
                 (instructions group))))

(defn operation
  "The kind of channel operation that `instruction` names, if any."
  [instruction]
  (case (async-name (callee instruction))
    (>! >!! put! offer!) :put
    (<! <!! take! poll!) :take
    (alts! alts!!) :alts
    close! :close
    nil))
