(ns entente.impl.tools.calculus.expression
  "Types and evaluates the calculus's data expressions, such as (< x 3).

  An expression is a natural, a boolean, a variable, or a call of one of a few operators."
  (:require
   [clojure.string :as str]
   [clojure.walk :as walk]))

(set! *warn-on-reflection* true)

(def ^:private operators
  {'+ {:takes [:nat :nat] :gives :nat :apply +'}
   '- {:takes [:nat :nat] :gives :nat :apply #(max 0 (-' %1 %2))}
   '* {:takes [:nat :nat] :gives :nat :apply *'}
   '< {:takes [:nat :nat] :gives :bool :apply <}
   '= {:takes [:nat :nat] :gives :bool :apply =}
   'and {:takes [:bool :bool] :gives :bool :apply #(and %1 %2)}
   'or {:takes [:bool :bool] :gives :bool :apply #(or %1 %2)}
   'not {:takes [:bool] :gives :bool :apply not}})

(defn malformed [& words]
  (IllegalArgumentException. ^String (apply str words)))

(defn sort-of
  "The data type of e, given the map `gamma` from variables to their types. In the paper's notation
  it is the t of Γ ⊢ e : t. Throws IllegalArgumentException if e has no type."
  [gamma e]
  (cond
    (boolean? e) :bool
    (and (integer? e) (not (neg? e))) :nat
    (symbol? e) (or (gamma e) (throw (malformed "The variable " e " is not bound.")))
    :else (let [{:keys [gives takes]} (when (seq? e) (operators (first e)))]
            (when-not gives
              (throw (malformed (pr-str e) " is not a natural, a boolean, a variable or a call of "
                                (str/join " " (sort (keys operators))) ".")))
            (when (not= takes (map #(sort-of gamma %) (rest e)))
              (throw (malformed "In " (pr-str e) ", " (first e) " takes " takes ".")))
            gives)))

(defn substitute [e values]
  (walk/postwalk #(if (symbol? %) (get values % %) %) e))

(defn value-of [e]
  (if (seq? e)
    (apply (:apply (operators (first e))) (map value-of (rest e)))
    e))

(defn check-variable [x]
  (when (or (not (symbol? x)) (operators x))
    (throw (malformed "A variable is a symbol that names no operator, not " (pr-str x) "."))))
