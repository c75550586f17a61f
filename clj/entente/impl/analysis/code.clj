(ns entente.impl.analysis.code
  "Prepares lowered source for the machine: resolves its classes, and works out
  which registers are live, which calls are tail calls, and which loop
  variables decide when their loop ends."
  (:require
   [entente.impl.analysis.value :as v])
  (:import
   (java.util.concurrent.atomic AtomicLong)))

(set! *warn-on-reflection* true)

(def ^:private ^AtomicLong last-id (AtomicLong.))

(deftype Part [^long id fields]
  ;; Compared by identity, so that hashing a state does not walk its code.
  clojure.lang.ILookup
  (valAt [_ k] (get fields k))
  (valAt [_ k default] (get fields k default))
  Object
  (hashCode [_] (Long/hashCode id)))

(defn- part [fields]
  (Part. (.incrementAndGet last-id) fields))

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
                                after (reduce #(into %1 (get live %2)) #{} (successors instruction pc))]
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

(defn- control-registers
  "The registers that feed a test which may end the loop at `head`. What a
  channel operation gives does not depend on its arguments."
  [code head]
  (let [inputs (reduce (fn [inputs {:keys [args dsts] :as instruction}]
                         (cond
                           dsts (merge-with into inputs (zipmap dsts (map #(registers [%]) args)))
                           (async-name (callee instruction)) inputs
                           :else (update inputs (:dst instruction) into (registers args))))
                       {}
                       code)]
    (loop [found #{}
           todo (for [{:keys [op exit args]} code
                      :when (and (= exit head) (#{:branch :case} op))
                      r (registers args)]
                  r)]
      (if-let [[r & more] (seq todo)]
        (recur (conj found r) (if (found r) more (into more (inputs r))))
        found))))

(declare load-group)

(defn- load-operand [classes operand]
  (cond
    (int? operand) operand
    (:class operand) {:const (classes (:class operand))}
    (:instance operand) {:const (v/instance (classes (:instance operand)))}
    :else operand))

(defn- load-arity [{:keys [classes file model?] :as unit} {:keys [code] :as arity}]
  (let [live (live-registers code)
        reads (frequencies (mapcat (fn [{:keys [op args]}]
                                     (cond-> (registers args) (= op :closure) (concat (registers args))))
                                   code))
        load-instruction
        (fn [^long pc {:keys [op dst dsts to handler] :as instruction}]
          (part (cond-> (assoc instruction :args (mapv #(load-operand classes %) (:args instruction)))
                  (:group instruction) (update :group #(load-group (assoc unit :inner? true) %))
                  (:owner instruction) (update :owner classes)
                  (:clauses instruction) (update :clauses (partial mapv #(update % 0 (comp :const (partial load-operand classes)))))
                  (= op :enter) (assoc :loops? (some #(and (= :recur (:op %)) (= to (:to %))) code))
                  (= op :recur) (assoc :control (mapv (control-registers code to) dsts))
                  (#{:call :host} op) (assoc :file file
                                             :root (:root unit)
                                             :model? model?
                                             :shared? (< 1 (long (get reads dst 0)))
                                             :discarded? (not (contains? (get live (inc pc)) dst))
                                             :tail? (and (not handler) (returned? code (inc pc) dst))
                                             :waiting (vec (sort (into (disj (get live (inc pc) #{}) dst)
                                                                       (when handler (live handler)))))))))]
    (part (assoc arity
                 :unit (dissoc unit :classes)
                 :code (into [] (map-indexed load-instruction) code)
                 :live (mapv (comp vec sort) live)))))

(defn- load-group [unit group]
  (part (assoc group
               :unit (dissoc unit :classes)
               :top? (not (:inner? unit))
               :named? (or (not (:inner? unit)) (some #(= :sibling (:op (first (:code %)))) (apply concat (:fns group))))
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
                   (some #(when (map? %) (async-name (or (:var %) (:known %)))) (:args instruction)))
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
