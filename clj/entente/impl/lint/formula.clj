(ns entente.impl.lint.formula
  "Formulas are vectors of an operator and its arguments, as the core reads them."
  (:require
   [entente.impl.lts.arguments :as arguments]
   [entente.impl.role :as role]
   [entente.impl.spec.syntax :as syntax]))

(set! *warn-on-reflection* true)

(defn checked [x]
  (if (or (boolean? x) (and (vector? x) (keyword? (first x))))
    x
    (throw (arguments/invalid x "is not a formula. Make one with the functions of entente.lint."))))

(defn of [operator & parts]
  (into [operator] (map checked) parts))

(defn junction
  "An :and or :or, kept flat so that reducing over many parts does not nest."
  [operator parts]
  (reduce (fn [whole part]
            (if (and (vector? part) (= operator (first part)))
              (into whole (rest part))
              (conj whole (checked part))))
          [operator]
          parts))

(defn role-or-any [designator]
  (some-> designator role/role-name))

(defn on-channels [check channels]
  [check (mapv #(mapv role-or-any %) channels)])

(defn atom-form [env operator & roles]
  (into [operator] (map (fn [form] `(role-or-any ~(syntax/role-form env form)))) roles))
