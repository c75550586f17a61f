(ns entente.kondo-hooks
  "What clj-kondo sees in place of Entente's macros: core forms that bind the same names.")

(defn- declarations
  "A namespaced keyword interns a function of its name."
  [ks]
  (for [k ks :when (qualified-keyword? k)]
    (list 'clojure.core/declare (symbol (name k)))))

(defmacro defroles [& ks]
  `(do ~@(declarations ks) ~(vec ks)))

(defmacro defsession [k params & body]
  `(do ~@(declarations [k]) (fn ~params ~(vec body))))

(defmacro session [bindings & body]
  ;; The ks are not what the protocols evaluate to, so their type must stay unknown.
  `(let ~(vec (mapcat (fn [[k protocol]] [k `(first [~protocol])]) (partition 2 bindings)))
     ~(vec body)))

(defmacro binding-form [bindings & body]
  `(let ~bindings ~(vec body)))

(defmacro per-key [[pattern key-function] & body]
  ;; The name is a key, and not the function that gives it. A body need not read it.
  `(let [~pattern (first [~key-function])]
     ~(vec (cond->> body (symbol? pattern) (cons pattern)))))

(defmacro every [bindings & body]
  `(for ~bindings ~(vec body)))

(defmacro named-loop [_name bindings & body]
  `(let ~bindings ~(vec body)))

(defmacro named-recur [_name & values]
  (vec values))

(defmacro graph [& _]
  [])
