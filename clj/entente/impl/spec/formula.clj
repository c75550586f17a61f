(ns entente.impl.spec.formula
  "Formulas, by which the checker works out a key, a reply channel or a bound part of a sort.

  The checker runs no code of the user's. So an expression that only calls clojure.core is also kept
  as data, which the evaluator can apply to a payload that is partly unknown.

      [:name index whole?]   a bound name, or unless whole? the payload that it is a part of
      [:payload]             the argument of a key function
      [:constant value]
      [:call name formula...]

  For example, the formula of (:reply job) is [:call \"get\" [:name 0 true] [:constant :reply]].
  nil stands for a value that cannot be worked out."
  (:require
   [entente.impl.spec.sort :as sort]
   [entente.impl.spec.source :as source])
  (:import
   (entente.impl.spec.sort Bound Dependent)))

(set! *warn-on-reflection* true)

(defn- lookup [function from k]
  [:call function from [:constant k]])

(defn- literal? [form]
  (or (nil? form) (boolean? form) (keyword? form) (string? form) (int? form)))

(defn picks
  "For each name that a pattern surely binds to a part of a value, a function from the formula of
  the value to that of the part."
  [pattern]
  (let [inside (fn [inner step] (update-vals (picks inner) #(comp % step)))
        entry (fn [inner k] (inside inner #(lookup "entry" % k)))]
    (cond
      (simple-symbol? pattern) {pattern identity}

      (vector? pattern)
      (into {}
            (map-indexed (fn [index inner]
                           (inside inner #(conj (lookup "nth" % index) [:constant nil]))))
            (take-while (complement #{'& :as}) pattern))

      (and (map? pattern) (not (:or pattern)))
      (into {}
            (mapcat (fn [[target k]]
                      (cond
                        (= :keys target) (mapcat #(entry (symbol (name %)) (keyword %)) k)
                        (and (not (keyword? target)) (literal? k)) (entry target k))))
            pattern))))

(defn- core-name [{:keys [locals]} form]
  (when-let [found (source/var-named locals form)]
    (when (and (= "clojure.core" (namespace (symbol found))) (not (:macro (meta found))))
      (name (symbol found)))))

(declare of-form)

(defn- applied
  "The formula for a call of the function that a form gives. `names` has the formulas of locals."
  [ctx names form arguments]
  (let [[head & parts] (when (seq? form) form)
        [parameters body & more] parts]
    (cond
      (keyword? form) (when (= 1 (count arguments)) (lookup "get" (first arguments) form))
      (= "identity" (core-name ctx form)) (first arguments)
      (and (= "get-in" (core-name ctx form)) (= 2 (count arguments))
           (= [:call "vector"] (take 2 (second arguments))))
      (reduce #(vector :call "get" %1 %2) (first arguments) (drop 2 (second arguments)))

      (core-name ctx form) (into [:call (core-name ctx form)] arguments)
      (= "juxt" (core-name ctx head)) (into [:call "vector"]
                                            (map #(applied ctx names % arguments))
                                            parts)
      (= "comp" (core-name ctx head)) (first (reduce #(vector (applied ctx names %2 %1))
                                                     arguments
                                                     (reverse parts)))
      (and ('#{fn fn*} head) (vector? parameters) (not more)
           (= 1 (count parameters) (count arguments)))
      (let [hidden (map (comp symbol name) (filter ident? (tree-seq coll? seq parameters)))]
        (of-form (update ctx :locals into hidden)
                 (merge (apply dissoc names hidden)
                        (update-vals (picks (first parameters)) #(% (first arguments))))
                 body)))))

(defn- of-form [ctx names form]
  (let [inner #(of-form ctx names %)]
    (cond
      (literal? form) [:constant form]
      (symbol? form) (names form)
      (vector? form) (into [:call "vector"] (map inner) form)
      (not (seq? form)) nil
      (and (= '-> (first form)) (not (contains? (:locals ctx) '->)))
      (reduce #(applied ctx names %2 [%1]) (inner (second form)) (nnext form))
      :else (applied ctx names (first form) (mapv inner (rest form))))))

(defn- bound-names [ctx reads]
  (into {}
        (map-indexed (fn [index sym]
                       (let [pick (get-in ctx [:picks sym] identity)]
                         [sym (pick [:name index (identical? identity pick)])])))
        reads))

(defn of-value
  "The formula of a form, which reads the bound names in the vector `reads`."
  [ctx reads form]
  (of-form ctx (bound-names ctx reads) form))

(defn of-key
  "The formula of what a key function gives for a payload."
  [ctx reads form]
  (applied ctx (bound-names ctx reads) form [[:payload]]))

(defn for-evaluator
  "The formula of a sort or an expression, as src/evaluate/library/formulas.rs reads it. Its inputs
  are the payloads of the variables in `reads`, and then that of the message."
  [{:keys [formula value]} reads describe]
  (letfn [(input [index whole?]
            (let [^Bound bound (nth (.-names ^Dependent value) index)]
              (when (and (sort/bound? bound) (= whole? (nil? (.-pick bound))))
                [:input (.indexOf ^java.util.List reads (.-variable bound))])))
          (convert [[tag detail & parts]]
            (case tag
              :name (when (instance? Dependent value) (input detail (first parts)))
              :payload [:input (count reads)]
              :constant [:constant (describe detail)]
              :call (into [:call detail] (map convert) parts)
              nil nil))]
    (convert (if (keyword? value) (lookup "get" [:payload] value) formula))))
