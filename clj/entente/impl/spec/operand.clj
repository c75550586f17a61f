(ns entente.impl.spec.operand
  "Compiles the operands of protocol forms: roles, sorts and plain Clojure expressions.

  These functions and those of entente.impl.spec.syntax pass around a context, `ctx`:

      :scope   the symbol by which the compiled code refers to its scope
      :locals  the local names that are visible
      :bound   those of them that s/bind or s/per-key has bound
      :needs   for each bound name, an atom of the values that expressions need from its payload
      :picks   for a bound name, how its formula comes from that of its payload
      :place   where the current form is
      :size    a volatile count of the forms in the current JVM method
      :found   an atom of the roles, calls and derefs seen so far, for the protocol's site"
  (:require
   [clojure.string :as str]
   [entente.impl.spec.error :as error]
   [entente.impl.spec.formula :as formula]
   [entente.impl.spec.node :as node]
   [entente.impl.spec.role :as role]
   [entente.impl.spec.sort :as sort]
   [entente.impl.spec.source :as source]))

(set! *warn-on-reflection* true)

(def ^:private bound-suffix "__bound-by-entente")

(defn bound-marker
  "The name of an extra local that s/bind declares beside `sym`. A protocol macro that is nested in
  an expression sees it in &env, and so knows that `sym` is bound."
  [sym]
  (symbol (str sym bound-suffix)))

(defn context [env form scope]
  (let [locals (set (filter symbol? (keys env)))]
    {:scope scope
     :locals locals
     :bound (into #{}
                  (keep #(when (str/ends-with? (name %) bound-suffix)
                           (symbol (str/replace (name %) bound-suffix ""))))
                  locals)
     :place (source/place form nil)
     :size (volatile! 0)
     :found (atom {})}))

(defn note! [ctx kind item]
  (swap! (:found ctx) update kind (fnil conj #{}) item))

(defn with-locals [ctx binding-form]
  (let [names (map #(symbol (name %)) (source/symbols binding-form))]
    (-> ctx
        (update :locals into names)
        (update :bound #(apply disj % names)))))

(defn- needed-local
  "If a form is one of these bound names, or a keyword's lookup in one, a local that will have its
  value. Bodies are shared between payloads that agree on those values, so the less the better."
  [{:keys [needs]} names form]
  (let [lookup? (and (seq? form) (keyword? (first form)) (= 2 (count form)))
        named (if lookup? (second form) form)]
    (when (and (symbol? named) (names named))
      (get (swap! (needs named) update form #(or % (gensym (name named)))) form))))

(defn expression
  "Code for an expression that is evaluated while the protocol is built. If it reads a bound name,
  the body of that name's s/bind is built only once there is a payload."
  [{:keys [locals bound needs place] :as ctx} form]
  (let [own-site? #(:macro (meta (when (source/spec-operator locals %) (resolve (first %)))))
        names (source/symbols form own-site?)
        needed (into #{} (filter #(and (names %) (not (source/rebinds? form %)))) bound)]
    (when-let [misused (first (remove #(contains? needs %) needed))]
      (throw (error/bound-outside-predicate misused (source/place form place))))
    (when (some names '[deref clojure.core/deref])
      (note! ctx :derefs? true))
    (cond->> form
      (seq needed) (source/rewrite #(or (needed-local ctx needed %) %) own-site?))))

(defn bindings
  "Code for the bindings of a let, whose values are such expressions."
  [ctx targets-and-values]
  (second (reduce (fn [[ctx done] [target form]]
                    [(with-locals ctx target) (conj done target (expression ctx form))])
                  [ctx []]
                  (partition 2 targets-and-values))))

(defn- with-formula [code formula]
  (if formula `(assoc ~code :formula ~formula) code))

(defn at-run-time
  "Code for an expression that the monitor evaluates, such as the channel of an s/via. The checker
  gets the formula that (formula-of ctx reads form) gives."
  [{:keys [bound] :as ctx} form formula-of]
  (let [reads (filterv (source/symbols form) (sort bound))]
    (with-formula `(sort/expression ~reads (fn ~reads ~form)
                                    ~(first (source/chunks (source/text form))))
      (formula-of ctx reads form))))

(defn- indexed-name? [form]
  (and (seq? form) (or (keyword? (first form)) (string? (first form)))))

(defn value
  "Code for an expression in which (::w 0) means a role and (::k 3) a protocol, even inside literal
  collections."
  [{:keys [scope place] :as ctx} form]
  (let [inner #(value ctx %)]
    (cond
      (and (indexed-name? form) (not (simple-keyword? (first form))))
      `(node/argument ~scope ~(first form) ~(mapv inner (rest form)) ~place)

      (or (vector? form) (set? form)) (into (empty form) (map inner) form)
      (and (map? form) (not (record? form)))
      (into (empty form) (map (fn [[k v]] [(inner k) (inner v)])) form)
      :else (expression ctx form))))

(defn role
  "Code that gives a role, in any form that role/role-name accepts."
  [{:keys [scope locals] :as ctx} form]
  (let [head (if (seq? form) (first form) form)
        place (source/place form (:place ctx))
        named (source/var-named locals head)]
    (when (and (keyword? head)
               (or (not (seq? form)) (and (next form) (every? number? (rest form)))))
      (note! ctx :roles [head place]))
    (if (and (seq? form)
             (or (indexed-name? form)
                 (seq? head)
                 (contains? locals head)
                 (and named (not (:macro (meta named))))))
      `(role/applied ~scope ~(expression ctx head) ~(mapv #(expression ctx %) (rest form)) ~place)
      (expression ctx form))))

(declare sort-of)

(defn- shape
  "Code for the literal map or vector of an s/like. Its parts are compiled one by one, so that each
  has its own label, and the checker can still decide those that read no bound name. `head` is the
  symbol s/like as it was written, or nil if this shape is inside another."
  [{:keys [locals bound] :as ctx} form head label]
  (let [part #(if (or (map? %) (vector? %)) (shape ctx % nil (source/text %)) (sort-of ctx %))
        parts (if (map? form)
                (into {} (map (fn [[k v]] [(expression ctx k) (part v)])) form)
                (mapv part form))]
    (if (some #(and (locals %) (not (bound %))) (source/symbols form))
      `(sort/like-by-parts ~parts ~(some-> head str))
      `(sort/like ~parts ~label))))

(defn- part-of-payload?
  "Whether a form is a bound name, or only looks something up in one. The result is then compared
  with =, even if it is a set or a function."
  [bound form]
  (if (seq? form)
    (let [[head from & path] form]
      (and (or (keyword? head)
               ('#{get get-in nth first second peek last} head)
               (and (= '-> head) (every? keyword? path)))
           (recur bound from)))
    (contains? bound form)))

(defn- check-one-argument! [ctx form]
  (when (not= 2 (count form))
    (throw (error/wrong-arity (first form) (dec (count form)) [1]
                              (source/place form (:place ctx))))))

(defn sort-of
  "Code that gives a sort."
  [{:keys [scope locals bound] :as ctx} form]
  (let [operator (source/spec-operator locals form)
        argument (when (#{:predicate :like :valid} operator)
                   (check-one-argument! ctx form)
                   (second form))
        label (let [text (source/text form)] (cond-> text (< 16000 (count text)) (subs 0 16000)))
        reads (filterv (source/symbols form) (sort bound))
        code (case operator
               :like `(sort/like ~argument ~label)
               :valid `(sort/valid ~argument ~label)
               form)]
    (cond
      (= :predicate operator) (recur ctx argument)
      (and (= :like operator) (or (map? argument) (vector? argument)))
      (shape ctx argument (first form) label)
      (part-of-payload? bound form)
      (with-formula `(sort/dependent ~reads
                                     ~(if (symbol? form)
                                        `sort/equal-to
                                        `(fn ~reads (sort/equal-to ~form)))
                                     ~label)
        (formula/of-value ctx reads form))
      (seq reads) `(sort/dependent ~reads (fn ~reads ~code) ~label)
      (#{:like :valid} operator) code
      :else `(sort/of ~scope ~form ~label ~(or (contains? locals form) (seq? form)) ~(str *ns*)))))
