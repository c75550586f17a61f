(ns entente.impl.frontend.forms
  "Takes forms apart and puts them together again, so that they still mean the same to the compiler.

  A long `cond` expands to hundreds of levels. So a walk over forms uses loops and not lazy seqs,
  which would take more stack for each level than the compiler does."
  (:import
   (clojure.lang PersistentArrayMap PersistentList)
   (java.util ArrayList Collection)))

(set! *warn-on-reflection* true)

(defn parts
  "The form and everything inside it."
  [form]
  (tree-seq coll? seq form))

(defn call-of?
  "True for a list whose head is among these symbols."
  [heads form]
  (and (seq? form) (symbol? (first form)) (contains? heads (first form))))

(defn like
  "The list of `items` with the metadata of `form`."
  [form ^Collection items]
  (with-meta (PersistentList/create (ArrayList. items)) (meta form)))

(defn- parks?
  "True if the form has a parking operation of the go block around it."
  [form]
  (let [calls? (fn [names part]
                 (and (seq? part) (symbol? (first part)) (names (name (first part)))))]
    (some #(calls? #{"<!" ">!" "alts!"} %)
          (tree-seq #(and (coll? %) (not (calls? #{"go" "go-loop"} %))) seq form))))

(defn- as-go-block
  "Code for a map or a set as a go block that parks in it builds it. That evaluates all keys before
  any value, and allows equal keys."
  [form items]
  (if (map? form)
    `(apply hash-map (interleave ~(mapv first items) ~(mapv second items)))
    `(hash-set ~@items)))

(defn- in-order
  "Code that evaluates the items in turn, and then makes a map or a set like `form` of them."
  [form items]
  (let [values (if (map? form) (into [] cat items) items)
        names (mapv (fn [_] (gensym "item")) values)]
    (list 'let*
          (vec (interleave names values))
          (with-meta (if (map? form) (apply array-map names) (set names)) (meta form)))))

(defn literal-like
  "Code for a vector, a set or a map like `form`, with these items or entries in place of its own.
  New keys may hash to another order or be equal, and each must still be evaluated in its turn."
  [form items]
  (let [built (if (instance? PersistentArrayMap form)
                (PersistentArrayMap/createAsIfByAssoc (to-array (into [] cat items)))
                (into (empty form) items))]
    (cond
      (or (vector? form) (= (seq built) (seq items))) (with-meta built (meta form))
      (parks? items) (as-go-block form items)
      :else (in-order form items))))

(defn map-parts
  "The form with f applied to each of its direct parts. What is quoted has none. If f changes no
  part, it is the same object."
  [f form]
  (if (or (not (coll? form)) (record? form) (call-of? #{'quote} form))
    form
    (loop [done [] todo (seq form) changed? false]
      (cond
        todo (let [part (first todo)
                   result (f part)]
               (recur (conj done result) (next todo) (or changed? (not (identical? part result)))))
        (not changed?) form
        (seq? form) (like form done)
        (map-entry? form) done
        :else (literal-like form done)))))

(defn rewrite
  "The form with f applied, innermost first, to each part for which `wanted?` holds. A part that
  holds none of those stays the same object."
  [wanted? f form]
  ((fn walk [form]
     (let [inner (map-parts walk form)]
       (if (wanted? inner) (f inner) inner)))
   form))
