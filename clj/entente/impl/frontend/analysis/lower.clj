(ns entente.impl.frontend.analysis.lower
  "Turns an expanded form into register code, in which a process's local state
  is just a position and its live registers.

  An operand is a register number, `{:const x}`, `{:class id}`, `{:instance id}`
  (something of that class), `{:var sym}`, or `{:known sym}` (a function as the
  analysis knows it, whatever its var holds). Lowering a form gives the operand
  of its value, or nil if it always recurs."
  (:require
   [entente.impl.frontend.analysis.desugar :as desugar]
   [entente.impl.frontend.analysis.emit :as e]
   [entente.impl.frontend.analysis.expand :as expand]
   [entente.impl.frontend.analysis.hints :as hints])
  (:import
   (clojure.lang IRecord Var)))

(set! *warn-on-reflection* true)

(declare lower)

(def ^:private nothing {:const nil})

(defn- lower-value
  "Lowers a form that is not in tail position."
  [env form]
  (or (lower (dissoc env :tail :test? :maker) form) nothing))

(defn- lower-values [env forms]
  (mapv #(lower-value env %) forms))

(defn- lower-do [env forms]
  (lower-values env (butlast forms))
  (lower env (last forms)))

(defn- call! [env form operands]
  (e/result! env (assoc (select-keys env [:line :mark :test? :maker :pair])
                        :op :call
                        :args operands
                        :site (e/site-id env form))))

(defn- model-call! [env model operands]
  (e/result! env {:op :call :args (into [{:known (symbol "entente.model" model)}] operands)}))

(defn- opaque!
  "Code that is not followed, and may do anything with `syms`."
  [env form syms]
  (call! (dissoc env :test?) form (into [{:instance (e/class-id env Object)}]
                                        (keep #(e/local env %))
                                        (sort-by str (distinct syms)))))

(defn- coerced [env hinted operand]
  (if-let [conversion (and operand (hints/conversion hinted))]
    (model-call! env "convert" [{:const conversion} operand])
    operand))

(defn- find-class [env sym]
  (when (and (symbol? sym) (not (contains? (:locals env) sym)))
    (let [found (try (resolve sym) (catch Exception _ nil))]
      (when (class? found) found))))

(defn- host! [env form kind owner member args]
  (e/result! env (cond-> (assoc (select-keys env [:line :mark])
                                :op :host
                                :kind kind
                                :member (str member)
                                :args (lower-values env args)
                                :site (e/site-id env form))
                   owner (assoc :owner (e/class-id env owner)))))

(defn- async-in-model? [env sym]
  (and (:model? env) (symbol? sym) (= "entente.async" (namespace sym))))

(defn- lower-symbol [env sym]
  (let [^Var found (expand/global (:locals env) sym)
        owner (when-not found (some->> (namespace sym) symbol (find-class env)))]
    (cond
      (contains? (:locals env) sym) (e/local env sym)
      (or (= "entente.model" (namespace sym)) (async-in-model? env sym)) {:known sym}
      (and found (:model? env)) {:known (symbol found)}
      (and found (:const (meta found))) (e/constant env @found)
      found (coerced env found {:var (symbol found)})
      owner (host! env sym :field owner (name sym) [])
      :else (if-let [c (find-class env sym)]
              (e/constant env c)
              (model-call! env "anything" [])))))

(defn- lower-bindings [env bindings]
  (reduce (fn [env [sym init]]
            (let [operand (coerced env sym (lower-value env init))
                  operand (if (hints/adapts? (find-class env (:tag (meta sym))))
                            (call! (dissoc env :test?)
                                   sym
                                   [{:instance (e/class-id env Object)} operand])
                            operand)]
              (e/bind env
                      sym
                      (if (:var operand) (e/result! env {:op :move :args [operand]}) operand))))
          env
          (partition 2 bindings)))

(defn- lower-branches
  "Lowers each `[label form]` to leave its value in one register."
  [env branches]
  (let [dst (e/register env)
        end (e/label env)
        values (mapv (fn [[label form]]
                       (e/place! env label)
                       (when-let [value (lower env form)]
                         (e/emit! env {:op :move :dst dst :args [value]})
                         (e/emit! env {:op :jump :to end})
                         true))
                     branches)]
    (e/place! env end)
    (when (some true? values) dst)))

(defn- deciding
  "The environment for a test whose branches may leave the loop around it."
  [env branches]
  (if (and (:tail env) (not-every? desugar/always-recurs? branches))
    (assoc env :exit (:head (:tail env)))
    env))

(defn- lower-if [env [_ test then else]]
  (let [test-env (deciding env [then else])
        value (or (lower (assoc (dissoc test-env :tail :maker) :test? true) test) nothing)
        [yes no] [(e/label env) (e/label env)]]
    (e/emit! test-env {:op :branch :args [value] :else no})
    (lower-branches env [[yes then] [no else]])))

(defn- lower-case [env [_ value & clauses]]
  (let [pairs (partition 2 clauses)
        default (if (odd? (count clauses))
                  (last clauses)
                  '(throw (new IllegalArgumentException "No matching clause")))
        test-env (deciding env (cons default (map second pairs)))
        operand (lower-value test-env value)
        labels (mapv (fn [_] (e/label env)) pairs)
        else (e/label env)]
    (e/emit! test-env {:op :case
                       :args [operand]
                       :else else
                       :clauses (vec (for [[[test] label] (map vector pairs labels)
                                           choice (if (seq? test) test [test])]
                                       [(e/constant env choice) label]))})
    (lower-branches env (conj (mapv vector labels (map second pairs)) [else default]))))

(defn- lower-loop-body
  "Lowers `body` as the target of a `recur` to `syms`, which start as `inits`."
  [env syms inits body]
  (let [registers (mapv (fn [_] (e/register env)) syms)
        head (e/label env)]
    (e/emit! env {:op :enter :dsts registers :args inits :to head})
    (e/place! env head)
    (-> (reduce (fn [env [sym r]] (e/bind env sym (coerced env sym r)))
                env
                (map vector syms registers))
        (assoc :tail {:head head :registers registers})
        (dissoc :exit :test?)
        (lower-do body))))

(defn- lower-loop [env [_ bindings & body]]
  (let [pairs (partition 2 bindings)
        [_ inits] (reduce (fn [[env inits] [sym init]]
                            (let [operand (lower-value env init)]
                              [(e/bind env sym operand) (conj inits operand)]))
                          [env []]
                          pairs)]
    (lower-loop-body env (mapv first pairs) inits body)))

(defn- lower-recur [env form]
  (let [{:keys [head registers]} (:tail env)]
    (if (and head (= (count registers) (dec (count form))))
      (e/emit! env {:op :recur :dsts registers :args (lower-values env (rest form)) :to head})
      (opaque! env form (keys (:locals env))))))

(defn- lower-arity [env names [params & body]]
  (let [env (e/open-body (dissoc env :test? :maker :pair))
        env (reduce-kv (fn [env index sym]
                         (cond-> env
                           sym (e/bind sym (e/result! env {:op :sibling :args [0] :index index}))))
                       env
                       names)
        syms (filterv #(not= '& %) params)
        registers (mapv (fn [_] (e/register env)) syms)]
    (when-let [value (lower-loop-body env syms registers body)]
      (e/emit! env {:op :return :args [(coerced env params value)]}))
    {:params registers
     :rest? (boolean (some #{'&} params))
     :code (e/close-body env)}))

(defn- lower-group
  "Lowers `fn*` forms that may call each other by `names`. Gives the group and
  the operands, in the scope around it, of what it captures."
  [env names forms]
  (let [scope (e/scope (:scope env))
        env (assoc env :scope scope)
        fns (mapv (fn [index form]
                    (let [[own-name arities] (expand/fn-parts form)
                          names (into (sorted-map) (map-indexed vector names))
                          names (cond-> names own-name (assoc index own-name))]
                      (mapv #(lower-arity env names %) arities)))
                  (range)
                  forms)]
    [{:fns fns :captures (mapv first @(:captures scope))}
     (mapv second @(:captures scope))]))

(defn- closure! [env names forms]
  (let [[group captured] (lower-group env names forms)]
    (e/result! env {:op :closure :group group :args captured})))

(defn- lower-letfn [env [_ bindings & body :as form]]
  (let [names (vec (take-nth 2 bindings))
        forms (take-nth 2 (rest bindings))]
    (if (every? #(and (seq? %) (= 'fn* (first %))) forms)
      (let [group (closure! env names forms)]
        (lower-do (reduce-kv (fn [env index sym]
                               (e/bind env
                                       sym
                                       (e/result! env {:op :sibling :args [group] :index index})))
                             env
                             names)
                  body))
      (opaque! env form (keys (:locals env))))))

(defn- lower-catches [env body catches]
  (let [[handler uncaught end] (repeatedly 3 #(e/label env))
        [dst thrown] (repeatedly 2 #(e/register env))
        labels (mapv (fn [_] (e/label env)) catches)
        finish! (fn [value]
                  (e/emit! env {:op :move :dst dst :args [value]})
                  (e/emit! env {:op :jump :to end}))]
    (finish! (lower-value (assoc env :handler handler) (cons 'do body)))
    (e/place! env handler)
    (e/emit! env {:op :catch
                  :dst thrown
                  :else uncaught
                  :clauses (mapv (fn [[_ sym] label]
                                   [(e/constant env (or (find-class env sym) Throwable)) label])
                                 catches
                                 labels)})
    (doseq [[[_ _ sym & recovery] label] (map vector catches labels)]
      (e/place! env label)
      (finish! (lower-value (e/bind env sym thrown) (cons 'do recovery))))
    (e/place! env uncaught)
    (e/emit! env {:op :throw :args [thrown]})
    (e/place! env end)
    dst))

(defn- lower-finally [env protected cleanup]
  (let [[handler cleaning end] (repeatedly 3 #(e/label env))
        thrown (e/register env)
        value (lower-value (assoc env :handler handler) protected)]
    (lower-value env cleanup)
    (e/emit! env {:op :jump :to end})
    (e/place! env handler)
    (e/emit! env {:op :catch
                  :dst thrown
                  :else cleaning
                  :clauses []
                  :locked? (desugar/unlocks? cleanup)})
    (e/place! env cleaning)
    (lower-value env cleanup)
    (e/emit! env {:op :throw :args [thrown] :after-finally? true})
    (e/place! env end)
    value))

(defn- lower-try [env [_ & parts]]
  (let [{body nil catches 'catch [cleanup] 'finally}
        (group-by #(when (seq? %) (#{'catch 'finally} (first %))) parts)]
    (cond
      cleanup (lower-finally env (cons 'try (concat body catches)) (cons 'do (rest cleanup)))
      catches (lower-catches env body catches)
      :else (lower-value env (cons 'do body)))))

(defn- lower-dot [env [_ target member & args :as form]]
  (let [[member & args] (if (seq? member) member (cons member args))]
    (if-let [owner (find-class env target)]
      (host! env form :static owner member args)
      (host! env form :instance nil member (cons target args)))))

(defn- with-metadata [env form operand]
  (if-let [extra (not-empty (dissoc (meta form) :line :column :file :end-line :end-column :tag
                                    :rettag))]
    (call! (dissoc env :test?) extra [{:known `with-meta} operand (lower-value env extra)])
    operand))

(defn- lower-assignment
  "What a body defines, sets or names with `var` may change while it runs."
  [env [_ target & values :as form]]
  (when-let [found (expand/global nil target)]
    (vswap! (:assigned (:unit env)) conj (symbol found)))
  (call! env form (into [{:instance (e/class-id env Object)}]
                        (lower-values env (cond->> values (seq? target) (cons target))))))

(defn- lower-special [env [head & tail :as form]]
  (case head
    do (lower-do env tail)
    if (lower-if env form)
    let* (lower-do (lower-bindings env (first tail)) (rest tail))
    loop* (lower-loop env form)
    recur (lower-recur env form)
    fn* (with-metadata env form (closure! env [] [form]))
    letfn* (lower-letfn env form)
    quote (e/constant env (first tail))
    try (lower-try env form)
    throw (do (e/emit! env {:op :throw :args [(lower-value env (first tail))]})
              nothing)
    . (lower-dot env form)
    new (host! env form :new (or (find-class env (first tail)) Object) "new" (rest tail))
    (def set! var) (lower-assignment env form)
    (monitor-enter monitor-exit) (do (lower-values env tail) nothing)
    reify* (opaque! env form (filter symbol? (tree-seq coll? seq form)))
    (opaque! env form (keys (:locals env)))))

(defn- lower-select
  "Gives each port of a literal vector an identity, so that the one chosen can
  be compared with the local that named it."
  [env form head [ports & options]]
  (let [name-port (fn [port]
                    (let [operand (lower-value env port)]
                      (when (int? operand)
                        (e/emit! env {:op :call
                                      :dst operand
                                      :args [{:known 'entente.model/name-port} operand]}))
                      operand))
        vector! (fn [operands] (e/result! env {:op :collect :kind :vector :args operands}))
        ports (mapv (fn [port]
                      (if (and (vector? port) (= 2 (count port)))
                        (vector! [(name-port (first port)) (lower-value env (second port))])
                        (name-port port)))
                    ports)]
    (call! env form (into [head (vector! ports)] (lower-values env options)))))

(defn- lower-call [env [head & args :as form] named]
  (let [operand (if (expand/kept-macros named) {:known named} (lower-value env head))]
    (if (and (desugar/select? named) (vector? (first args)))
      (lower-select env form operand args)
      (call! (merge env (desugar/pair-hint args)) form (into [operand] (lower-values env args))))))

(defn- lower-seq [env [head & args :as form]]
  (let [^Var found (expand/global (:locals env) head)
        named (if (async-in-model? env head) head (some-> found symbol))
        simpler (desugar/simplify form
                                  #(some-> (expand/global (:locals env) %) symbol)
                                  #(find-class env %))]
    (cond
      (not (identical? simpler form)) (lower env simpler)
      (special-symbol? head) (lower-special env form)
      (= named `case) (lower-case env form)
      (= named 'entente.gradual/static) (lower-do (assoc env :mark :static) args)
      (= named 'entente.gradual/dynamic) (do (vreset! (:dynamic? (:unit env)) true)
                                             (lower-do (assoc env :mark :dynamic) args))
      (= head 'entente.impl.frontend.expanded/vouched)
      (lower (assoc env :maker (second args)) (last args))
      (desugar/process? named)
      (call! env form [{:known named} (closure! env [] [(list* 'fn* [] args)])])
      (and found (.isMacro found) (not (expand/kept-macros named)))
      (opaque! env form (keys (:locals env)))
      :else (coerced env found (lower-call env form named)))))

(defn- lower-collection [env form kind items]
  (let [operands (lower-values env items)]
    (with-metadata env form (e/result! env {:op :collect :kind kind :args operands}))))

(defn- lower-map
  "A go block that parks in a literal evaluates its keys first, and builds a hash map."
  [env form]
  (if (desugar/parks? form)
    (let [ks (lower-values env (keys form))
          operands (vec (interleave ks (lower-values env (vals form))))]
      (with-metadata env form (e/result! env {:op :collect :kind :hash-map :args operands})))
    (lower-collection env form :map (mapcat seq form))))

(defn- lower [env form]
  (cond
    (symbol? form) (coerced env form (lower-symbol env form))
    (instance? IRecord form) (e/constant env form)
    (and (seq? form) (seq form))
    (coerced env form (lower-seq (merge env (select-keys (meta form) [:line])) form))
    (vector? form) (lower-collection env form :vector form)
    (set? form) (lower-collection env form :set form)
    (map? form) (lower-map env form)
    :else (e/constant env form)))

(defn lower-fn
  "Lowers the expanded `fn*` form, in which the symbols `outer` are locals.
  Gives `:source`, which is EDN, the `:classes` that it names by position, and
  the `:free` locals that the function captures."
  [form outer {:keys [file line model?]}]
  (let [unit (e/unit)
        outer (vec outer)
        root (reduce-kv #(e/bind %1 %3 %2)
                        {:scope (e/scope nil) :unit unit :line line :model? model?}
                        outer)
        [group captured] (lower-group root [] [form])]
    {:source {:group group
              :file file
              :model? model?
              :dynamic? @(:dynamic? unit)
              :assigned @(:assigned unit)}
     :classes (vec (:classes unit))
     :free (mapv outer captured)}))
