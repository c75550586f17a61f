(ns entente.impl.spec.syntax
  "Compiles the forms of entente.spec into closures that build trees of nodes.

  The outermost form becomes a protocol value, and the protocol forms inside it are compiled along
  with it. Any other form is an ordinary expression. Roughly, (s/* (s/close ::a ::b)) becomes

      (node/protocol site (fn [scope] (node/group :star [(node/action scope :close ...)])))

  entente.impl.spec.operand describes the context, `ctx`, that these functions pass around."
  (:require
   [entente.impl.spec.error :as error]
   [entente.impl.spec.formula :as formula]
   [entente.impl.spec.node :as node]
   [entente.impl.spec.operand :as operand]
   [entente.impl.spec.service :as service]
   [entente.impl.spec.sort :as sort]
   [entente.impl.spec.source :as source]
   [entente.impl.support.lazy :as lazy]))

(set! *warn-on-reflection* true)

(def ^:private graph-code (lazy/resolved 'entente.impl.spec.graph/code))

(declare part)

(defn- expect-arguments! [{:keys [place]} form allowed]
  (when-not (allowed (dec (count form)))
    (throw (error/wrong-arity (first form) (dec (count form)) allowed place))))

(defn- pairs [{:keys [place]} form bindings]
  (when-not (and (vector? bindings) (even? (count bindings)))
    (throw (error/invalid (str (first form) " needs a vector of names and values, not "
                               (error/brief bindings) ".")
                          place)))
  (partition 2 bindings))

(defn- group
  "Code for a :cat, :alt or :par of forms. A JVM method has room for only a few hundred actions, so
  a large group is spread over several functions."
  [{:keys [size] :as ctx} op forms]
  (let [before @size
        parts (if (< 16 (count forms))
                (mapv #(group ctx op %)
                      (partition-all (max 16 (quot (+ (count forms) 15) 16)) forms))
                (mapv #(part ctx %) forms))
        code `(node/group ~op ~parts)]
    (if (< (- @size before) 16)
      code
      (do (vreset! size (inc before))
          `((fn [] ~code))))))

(defn- body [ctx forms]
  (if (= 1 (count forms))
    (part ctx (first forms))
    (group ctx :cat forms)))

(defn- reads-history? [{:keys [locals]} forms]
  (and (not (contains? locals '&hist)) (contains? (source/symbols forms) '&hist)))

(defn- when-reached
  "If the expressions read &hist, wraps the code so that it runs only when a run gets there."
  [{:keys [scope place] :as ctx} expressions code]
  (if (reads-history? ctx expressions)
    `(node/with-history (fn [~scope ~'&hist] ~code) ~place)
    code))

(defn- written-role
  "The keyword or string of a role as it is written, without its indices, or nil."
  [form]
  (let [head (if (seq? form) (first form) form)]
    (when (or (keyword? head) (string? head)) head)))

(defn- action [{:keys [scope place] :as ctx} op form]
  (expect-arguments! ctx form (if (= op :close) #{2} #{2 3}))
  (let [[from to] (take-last 2 form)
        sort (cond
               (= op :close) nil
               (= 4 (count form)) (operand/sort-of ctx (second form))
               :else `sort/object)]
    (when (reads-history? ctx (rest form))
      (throw (error/invalid (str "&hist is for conditions and bindings, not for sorts or roles. "
                                 "Bind what you need with s/let.")
                            place)))
    (when (and (not= op :close) (every? written-role [from to]))
      (operand/note! ctx :puts [({:async :send} op op) (written-role from) (written-role to)]))
    `(node/action ~scope ~op ~sort ~(operand/role ctx from) ~(operand/role ctx to) ~place)))

(defn- every
  "The code is a loop and not a closure, since each closure is a class to compile and to link."
  [{:keys [scope] :as ctx} op [_ bindings & forms :as form]]
  (let [parts (gensym "parts")
        nest (fn nest [ctx [[target source] & more :as clauses]]
               (cond
                 (empty? clauses) `(node/add-part! ~parts ~(body ctx forms))
                 (= :when target) `(when ~(operand/expression ctx source) ~(nest ctx more))
                 (= :let target) `(let ~(operand/bindings ctx source)
                                    ~(nest (operand/with-locals ctx (take-nth 2 source)) more))
                 :else `(loop [items# (node/items ~scope ~(operand/value ctx source))]
                          (when items#
                            (let [~target (first items#)]
                              ~(nest (operand/with-locals ctx target) more))
                            (recur (next items#))))))
        code (nest ctx (pairs ctx form bindings))]
    (when-reached ctx bindings `(let [~parts (node/no-parts)]
                                  ~code
                                  (node/group ~op ~parts)))))

(defn- sequential-bindings
  "Compiles bindings as let would. Gives the context after them, and for each binding a vector of
  its target, a fresh name for its whole value, and its code."
  [ctx form bindings]
  (reduce (fn [[ctx done] [target source]]
            [(operand/with-locals ctx target)
             (conj done [target (gensym "value") (operand/value ctx source)])])
          [ctx []]
          (pairs ctx form bindings)))

(defn- let-code [bindings code]
  `(let [~@(mapcat (fn [[target whole source]] [whole source target whole]) bindings)]
     ~code))

(defn- let-form [ctx [_ bindings & forms :as form]]
  (let [[inner compiled] (sequential-bindings ctx form bindings)]
    (when-reached ctx bindings (let-code compiled (body inner forms)))))

(defn- if-form [ctx [_ test then else :as form]]
  (expect-arguments! ctx form #{2 3})
  (let [test (operand/expression ctx test)
        then (part ctx then)
        else (if (= 4 (count form)) (part ctx else) `node/end)]
    (when-reached ctx [test] (if (reads-history? ctx [test])
                               `(node/by-history ~'&hist (fn [] ~test) (fn [] ~then) (fn [] ~else))
                               `(if ~test ~then ~else)))))

(defn- loop-local
  "The name of the local that holds a loop's function. It is made from the label and the arity, so
  that an s/recur can find its loop even from inside an ordinary expression."
  [label arity]
  (symbol (str (munge (str label)) "__loop-of-" arity)))

(defn- loops-in-scope [{:keys [locals]}]
  (keep #(when-let [[_ label arity] (re-matches #"(.*)__loop-of-(\d+)" (name %))]
           [(symbol (clojure.lang.Compiler/demunge label)) (parse-long arity)])
        locals))

(defn- loop-form [{:keys [scope place] :as ctx} [_ label bindings & forms :as form]]
  (when-not (ident? label)
    (throw (error/invalid "s/loop needs a name before its bindings, as in (s/loop again [i 0] ...)."
                          place)))
  (let [[inner compiled] (sequential-bindings ctx form bindings)
        local (loop-local label (count compiled))
        shadowed (map #(loop-local label (second %)) (loops-in-scope ctx))
        inner (update inner :locals #(conj (apply disj % shadowed) local))]
    (when-reached ctx bindings
                  (let-code compiled `(node/call (fn ~local [~scope ~@(map first compiled)]
                                                   ~(body inner forms))
                                                 ~(mapv second compiled)
                                                 ~place)))))

(defn- recur-form [{:keys [locals place] :as ctx} [_ label & args]]
  (when-not (ident? label)
    (throw (error/invalid "s/recur needs the name of its loop, as in (s/recur again (inc i))."
                          place)))
  (let [loops (loops-in-scope ctx)
        arities (filter #(contains? locals (loop-local label %)) (map second loops))]
    (when (empty? arities)
      (throw (error/unknown "enclosing s/loop named" label (map first loops)
                            "An s/recur must be inside its s/loop." place)))
    (when (not-any? #{(count args)} arities)
      (throw (error/wrong-arity (str "The loop " label) (count args) (set arities) place)))
    (when-reached ctx args `(node/call ~(loop-local label (count args))
                                       ~(mapv #(operand/value ctx %) args)
                                       ~place))))

(defn- destructured-names [pattern]
  (let [written (into #{} (map name) (filter ident? (tree-seq coll? seq pattern)))]
    (distinct (filter #(written (name %)) (take-nth 2 (destructure [pattern nil]))))))

(defn- with-bound
  "Code for a function from a payload's stand-in to the tree that (compile-body ctx) builds."
  [{:keys [scope place] :as ctx} pattern compile-body]
  (let [whole (gensym "payload")
        names (destructured-names pattern)
        needs (atom {})
        inner (-> ctx
                  (update :locals into names)
                  (update :bound into names)
                  (update :picks merge (zipmap names (repeat identity)) (formula/picks pattern))
                  (update :needs merge (zipmap names (repeat needs))))
        local (fn [sym]
                [sym `(sort/bound-part ~whole
                                       '~sym
                                       ~(when-not (= sym pattern) `(fn [~pattern] ~sym)))
                 (operand/bound-marker sym) nil])
        code (compile-body inner)]
    (when (seq @needs)
      (operand/note! ctx :features :decide))
    `(fn [~whole]
       (let [~@(mapcat local names)]
         ~(if (empty? @needs)
            code
            `(service/decided ~(operand/at-run-time inner (vec (keys @needs)) (constantly nil))
                              (fn [~scope ~@(vals @needs)] ~code)
                              ~place))))))

(defn- bind-form [{:keys [locals place] :as ctx} [op bindings & forms :as form]]
  (if-let [[[pattern message] & more] (seq (pairs ctx form bindings))]
    (do
      (when-not (and (or (simple-symbol? pattern) (map? pattern) (vector? pattern))
                     (#{:--> :-->>} (source/spec-operator locals message)))
        (throw (error/invalid (str "s/bind names the payload of one s/--> or s/-->>, as in "
                                   "(s/bind [x (s/--> Long ::a ::b)] ...).")
                              place)))
      `(node/bind ~(part ctx message)
                  ~(with-bound ctx pattern #(bind-form % (list* op (into [] cat more) forms)))
                  ~place))
    (body ctx forms)))

(defn- service-form [{:keys [place] :as ctx} operator [op argument & forms :as form]]
  (operand/note! ctx :features operator)
  (when (and (not= :lossy operator) (empty? forms))
    (throw (error/invalid (str op " needs "
                               (case operator
                                 :per-key "a name and a key function"
                                 :via "a channel"
                                 :within "a number of milliseconds")
                               ", and then a body.")
                          place)))
  (case operator
    :lossy `(service/lossy ~(body ctx (rest form)))
    :via `(service/via ~(operand/at-run-time ctx argument formula/of-value) ~(body ctx forms))
    :within `(service/within ~(operand/expression ctx argument) ~(body ctx forms) ~place)
    :per-key (let [[[pattern key-function] & more] (pairs ctx form argument)]
               (when (or more (not ((some-fn simple-symbol? map? vector?) pattern)))
                 (throw (error/invalid (str op " takes one name and one key function, as in "
                                            "(s/per-key [id :id] ...).")
                                       place)))
               `(service/per-key ~(operand/at-run-time ctx key-function formula/of-key)
                                 ~(with-bound ctx pattern #(body % forms))
                                 ~place))))

(defn- call [{:keys [scope place] :as ctx} constructor k args]
  (if (and (keyword? k)
           (vector? args)
           (or (namespace k) (not-any? (some-fn symbol? coll?) (take 1 args))))
    (operand/note! ctx :calls [k (count args) place])
    (operand/note! ctx :may-buffer? true))
  (when-reached ctx [k args] `(~constructor ~scope ~(operand/expression ctx k)
                                            ~(operand/value ctx args) ~place)))

(defn- operator-form
  "Code for a form of the protocol language, or nil for any other."
  [{:keys [scope place] :as ctx} operator [_ & args :as form]]
  (let [around (fn [op] `(node/group ~op [~(body ctx args)]))]
    (when (#{:-->> :any :graph} operator)
      (operand/note! ctx :may-buffer? true))
    (case operator
      :--> (action ctx :sync form)
      :-->> (action ctx :async form)
      :close (action ctx :close form)
      :end (do (expect-arguments! ctx form #{0}) `node/end)
      :any (do (expect-arguments! ctx form #{0 1})
               (if args `(node/any ~scope ~(operand/value ctx (first args)) ~place) `node/wildcard))
      (:cat :do) (group ctx :cat args)
      :alt (if args (group ctx :alt args) `node/end)
      :par (group ctx :par args)
      :* (around :star)
      :+ (around :plus)
      :causal (around :causal)
      :? `(node/group :alt [~(body ctx args) node/end])
      (:ω :omega) `(node/group :cat [~(around :star) node/stuck])
      :cat-every (every ctx :cat form)
      :alt-every (every ctx :alt form)
      :par-every (every ctx :par form)
      :if (if-form ctx form)
      :let (let-form ctx form)
      :loop (loop-form ctx form)
      :recur (recur-form ctx form)
      :bind (bind-form ctx form)
      (:per-key :via :within :lossy) (service-form ctx operator form)
      :session (do (expect-arguments! ctx form #{1 2})
                   (call ctx `node/session (first args) (or (second args) [])))
      :graph (@graph-code ctx args)
      nil)))

(defn- part [ctx form]
  (let [{:keys [scope locals place] :as ctx} (update ctx :place #(source/place form %))]
    (vswap! (:size ctx) inc)
    (cond
      (vector? form) (group ctx :cat form)
      (keyword? form) (call ctx `node/session form [])
      (and (seq? form) (keyword? (first form)))
      (call ctx `node/session-or-lookup (first form) (vec (rest form)))
      :else (or (some-> (source/spec-operator locals form)
                        (as-> operator (operator-form ctx operator form)))
                (do (when (seq? form) (operand/note! ctx :features :computed))
                    (operand/note! ctx :may-buffer? true)
                    `(node/part ~scope ~(operand/expression ctx form) ~place))))))

(defn- called-name
  "If a form is a call of a definition, the keyword of that definition."
  [{:keys [locals]} form]
  (let [k (cond
            (= :session (source/spec-operator locals form)) (second form)
            (seq? form) (first form)
            :else form)]
    (when (keyword? k) k)))

(defn- site-and-body
  "Code for the two parts of a protocol or a definition: its site, which is what the source text
  alone tells, and the function that builds its tree."
  [env form params forms]
  (let [scope (gensym "scope")
        ctx (operand/with-locals (operand/context env form scope) params)
        code (body ctx forms)
        {:keys [roles calls derefs? features puts may-buffer?] hidden :forms} @(:found ctx)
        vars (source/read-vars (:locals ctx) [forms hidden])]
    [`(quote ~{:source (source/chunks (source/text form))
               :place (:place ctx)
               :name (called-name ctx form)
               :vars (vec (vals vars))
               :roles (vec roles)
               :calls (vec calls)
               :features features
               :puts puts
               :unbuffered? (not may-buffer?)
               :history? (reads-history? ctx forms)
               :derefs? (some? derefs?)})
     `(fn [~scope ~@params] ~(source/with-snapshot scope vars code))]))

(defn value-form
  "Code that gives the protocol value of a form of the language."
  [env form]
  `(node/protocol ~@(site-and-body env form [] [form])))

(defn protocol-form
  "Code that gives a protocol value from ::k, (::k arg...), a vector or any expression."
  [env form]
  (if (or (keyword? form) (vector? form) (and (seq? form) (keyword? (first form))))
    (value-form env form)
    `(node/coerce ~form)))

(defn definition-form [env [_ k params & forms :as form]]
  (when-not (and (keyword? k) (vector? params) (not-any? #{'&} params))
    (throw (error/invalid "s/defsession needs a keyword and a vector of parameters, without &."
                          (source/place form nil))))
  `(node/define! ~k ~(count params) ~@(site-and-body env form params forms)))

(defn role-form
  "Code that gives a role from ::w, (::w 0), (\"w\" 0) or any expression."
  [env form]
  (operand/role (operand/context env form nil) form))

(defn sort-form
  "Code that gives the sort of an s/predicate, s/like or s/valid form."
  [env form]
  (operand/sort-of (operand/context env form nil) form))
