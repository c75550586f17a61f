(ns entente.impl.tools.lint.formula
  "Builds the temporal formulas that entente.lint checks.

  A formula is a vector of an operator and its arguments, such as [:AG [:not [:close nil nil]]].
  The core reads it in that form."
  (:require
   [entente.impl.spec.error :as error]
   [entente.impl.spec.role :as role]
   [entente.impl.spec.syntax :as syntax]
   [entente.impl.tools.lts.arguments :as arguments]))

(set! *warn-on-reflection* true)

(defn checked [x]
  (if (or (boolean? x) (and (vector? x) (keyword? (first x))))
    x
    (throw (arguments/invalid x "is not a formula. Make one with the functions of entente.lint."))))

(def ^:private max-depth 100)
(def ^:private max-size 1000000)

(defn- measured
  "Records a formula's size and depth in its metadata, and throws if either is past its limit. A
  formula that uses one part twice could otherwise double in size at each level."
  [formula parts depth]
  (let [size (transduce (map #(::size (meta %) 1)) + 1 parts)]
    (when (or (< (long max-size) (long size)) (< (long max-depth) (long depth)))
      (throw (error/limit (str "A formula may have " max-size " parts, nested " max-depth
                               " deep. Check it as several.")
                          nil)))
    (with-meta formula {::size size ::depth depth})))

(defn- depth-of [formula]
  (::depth (meta formula) 1))

(defn of [operator & parts]
  (measured (into [operator] (map checked) parts)
            parts
            (inc (long (transduce (map depth-of) max 0 parts)))))

(defn junction
  "An :and or an :or of parts. It is kept flat, so that reducing over many parts does not nest."
  [operator parts]
  (let [merges? #(and (vector? %) (= operator (first %)))]
    (measured (reduce #(if (merges? %2) (into %1 (rest %2)) (conj %1 (checked %2)))
                      [operator]
                      parts)
              parts
              (transduce (map #(cond-> (depth-of %) (not (merges? %)) inc)) max 1 parts))))

(defn role-or-any [designator]
  (some-> designator role/role-name))

(defn on-channels [check channels]
  [check (mapv #(mapv role-or-any %) channels)])

(defn atom-form [env operator & roles]
  (into [operator] (map (fn [form] `(role-or-any ~(syntax/role-form env form)))) roles))
