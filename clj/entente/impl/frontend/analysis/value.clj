(ns entente.impl.frontend.analysis.value
  "Abstract values. Known data stands for itself, and a known collection is a
  real one whose parts may be leaves, so core functions can run on it.

  The leaves, by `kind`:
  - `:unknown` has `:types`, a set of `:nil`, `:false` and classes (each for its
    truthy instances), and perhaps the `:elem` of a collection (`:filled?` if it
    is not empty) or some `:entries` of a map. These say nothing of nil or false.
    It never hides a channel that has not escaped.
  - `:chan` has an `:id`, and `:foreign` if it is a timeout or an outsider's.
  - `:session` is a `k`.
  - `:closure` has a `:group` of code, an `:index` in it and its `:captured` values.
  - `:fn` is a function known by `:name`; `:lazy` a seq with effects still to
    happen, as a `:thunk`; `:box` an object of a `:class` with a `:tag` and `:content`.

  A known Integer, Short or Byte may also be a Long at run time: the compiler
  boxes a primitive as either, depending on the form around it."
  (:require
   [entente.impl.spec.role :as role])
  (:import
   (clojure.lang AFunction IHashEq ILookup IPersistentList IRecord ISeq LongRange PersistentQueue)
   (java.lang.reflect Field Modifier)))

(set! *warn-on-reflection* true)

(def max-size
  "The most items that a known collection has."
  1024)

(declare same?)

(deftype Leaf [kind fields ^int hash-code]
  ILookup
  (valAt [_ k] (get fields k))
  (valAt [_ k default] (get fields k default))
  IHashEq
  (hasheq [_] hash-code)
  Object
  (hashCode [_] hash-code)
  (equals [this other]
    (or (identical? this other)
        (and (instance? Leaf other)
             (== hash-code (.-hash-code ^Leaf other))
             (identical? kind (.-kind ^Leaf other))
             (let [theirs (.-fields ^Leaf other)]
               (and (= (count fields) (count theirs))
                    (reduce-kv (fn [_ k mine]
                                 (or (if (= k :types) (= mine (k theirs)) (same? mine (k theirs)))
                                     (reduced false)))
                               true
                               fields))))))
  (toString [_] (str kind fields)))

(defn leaf [kind fields]
  (Leaf. kind fields (unchecked-int (hash fields))))

(defn kind [x]
  (when (instance? Leaf x) (.-kind ^Leaf x)))

(defn amend [^Leaf x k value]
  (leaf (.-kind x) (if (nil? value) (dissoc (.-fields x) k) (assoc (.-fields x) k value))))

(defn same?
  "Equality that tells apart all that a program can: classes and order too."
  [a b]
  (or (identical? a b)
      (and (some? a)
           (some? b)
           (identical? (class a) (class b))
           (if (coll? a)
             (loop [xs (seq a) ys (seq b)]
               (if (and xs ys)
                 (and (same? (first xs) (first ys)) (recur (next xs) (next ys)))
                 (not (or xs ys))))
             (.equals ^Object a b)))))

(defn key-of
  "A map key that compares `x` with `same?`."
  [x]
  (leaf :key {:of x}))

(defn unknown [types]
  (leaf :unknown {:types types}))

(defn unknown? [x]
  (identical? :unknown (kind x)))

(defn instance
  "Some instance of the class `c`."
  [^Class c]
  (unknown (cond-> #{c} (.isAssignableFrom c Boolean) (conj :false))))

(defn or-nil [x]
  (amend x :types (conj (:types x) :nil)))

(def anything (unknown #{:nil :false Object}))
(def something (instance Object))
(def some-boolean (instance Boolean))
(def some-long (instance Long))
(def some-int (unknown #{Integer Long}))
(def some-string (instance String))

(defn many
  "A collection of class `c` and unknown length whose items are all `elem`."
  [c elem]
  (amend (instance c) :elem (when (not= elem anything) [elem])))

(defn elem
  "What the items of the unknown collection `x` are."
  [x]
  (get (:elem x) 0 anything))

(defn known-fn [sym]
  (leaf :fn {:name sym :simple-name (symbol (name sym))}))

(defn box [tag c content]
  (leaf :box {:tag tag :class c :content content}))

(defn parts
  "The values directly inside `x`."
  [x]
  (cond
    (instance? Leaf x) (case (kind x)
                         :closure (:captured x)
                         :lazy [(:thunk x)]
                         :box [(:content x)]
                         nil)
    ;; The commonest values, by class: a failed test for an interface is slow.
    (or (instance? Number x) (keyword? x)) nil
    (vector? x) x
    (map? x) (reduce-kv #(conj %1 %3) (reduce-kv (fn [ks k _] (conj ks k)) [] x) x)
    (coll? x) x))

(def max-weight
  "The most parts, at all depths, that a value has. Sharing could double them at every step."
  16384)

(defn weight
  "How many parts `x` has at all depths; more than `max-weight` if it has more, or is nested very
  deeply."
  ^long [x]
  (let [too-much (inc (long max-weight))
        add (fn add ^long [^long total x ^long depth]
              (if (< 64 depth)
                too-much
                (loop [total (inc total) more (seq (parts x))]
                  (if (and more (< total too-much))
                    (recur (long (add total (first more) (inc depth))) (next more))
                    total))))]
    (add 0 x 0)))

(defn leaves
  "Reduces `f` over every leaf in `x`, at any depth."
  [f init x]
  (let [init (if (kind x) (f init x) init)]
    (if-let [inside (parts x)]
      (reduce #(leaves f %1 %2) init inside)
      init)))

(defn holds?
  "True if `x` has a leaf for which `pred` holds."
  [pred x]
  (or (boolean (and (kind x) (pred x)))
      (if-let [inside (parts x)]
        (reduce (fn [_ part] (and (holds? pred part) (reduced true))) false inside)
        false)))

(defn holds-lazy-seq?
  "The analysis computes a lazy seq early, but the real one may throw wherever it is walked."
  [x]
  (or (instance? clojure.lang.LazySeq x)
      (instance? clojure.lang.Cons x)
      (instance? clojure.lang.ChunkedCons x)
      (and (coll? x) (boolean (some holds-lazy-seq? (parts x))))))

(defn constant? [x]
  (not (holds? any? x)))

(defn own-channel? [x]
  (and (identical? :chan (kind x)) (not (:foreign x))))

(defn exact?
  "True if `=` on `x` here is `=` at run time."
  [x]
  (not (holds? (complement own-channel?) x)))

(defn map-parts
  "`x` with `f` applied to its parts. Keys and members of sets stay."
  [f x]
  (case (kind x)
    nil (cond (map? x) (reduce (fn [m [k part]] (assoc m k (f part))) x x)
              (map-entry? x) (clojure.lang.MapEntry/create (f (key x)) (f (val x)))
              (vector? x) (reduce-kv #(assoc %1 %2 (f %3)) x (into [] x))
              (instance? PersistentQueue x) (into PersistentQueue/EMPTY (map f) x)
              (list? x) (apply list (map f x))
              (seq? x) (doall (map f x))
              :else x)
    :closure (amend x :captured (mapv f (:captured x)))
    :lazy (amend x :thunk (f (:thunk x)))
    :box (amend x :content (f (:content x)))
    x))

(def scalar-classes
  #{Boolean Byte Character Class Double Float Integer Long Short String BigDecimal BigInteger
    clojure.lang.BigInt clojure.lang.Keyword clojure.lang.Ratio clojure.lang.Symbol java.util.UUID})

(defn boxing-sensitive?
  "True for a number that acts differently boxed and as a primitive, or under
  `with-precision`. Such a number is never known."
  [x]
  (or (instance? Float x)
      (decimal? x)
      (and (double? x) (or (Double/isNaN x) (.equals ^Double x -0.0)))))

(defn scalar? [x]
  (or (nil? x)
      (and (contains? scalar-classes (class x)) (not (boxing-sensitive? x)))
      (role/role? x)))

(def ^:private plain-collections
  #{clojure.lang.MapEntry clojure.lang.PersistentArrayMap clojure.lang.PersistentHashMap
    clojure.lang.PersistentHashSet clojure.lang.PersistentVector
    clojure.lang.APersistentVector$SubVector
    LongRange PersistentQueue})

(defn primitive-fields
  "The class of each primitive field of a record class, by its key. Such a field converts what is
  put in it, and cannot hold a leaf, so such a record is never a known collection."
  [^Class c]
  (when (.isAssignableFrom IRecord c)
    (not-empty (into {} (for [^Field field (.getFields c)
                              :when (.isPrimitive (.getType field))
                              :when (not (Modifier/isStatic (.getModifiers field)))]
                          [(keyword (Compiler/demunge (.getName field))) (.getType field)])))))

(defn summary
  "The abstract value of the real object `x`. It runs no code of the object's,
  and realises nothing. `other` is tried first on whatever is not data."
  ([x] (summary x (constantly nil)))
  ([x other]
   (let [room (volatile! (* 4 max-size))]
     ((fn visit [x ^long depth]
        (cond
          (scalar? x) x

          (and (or (plain-collections (class x))
                   (and (instance? IRecord x) (not (primitive-fields (class x))))
                   (and (seq? x) (instance? IPersistentList x)))
               (< depth 16)
               (<= (long (bounded-count (inc (long max-size)) x)) (long max-size))
               (pos? (long (vswap! room - (count x))))
               (or (not (or (map? x) (set? x)))
                   (every? #(constant? (visit % (inc depth))) (if (map? x) (keys x) x))))
          (if (every? scalar? (parts x)) x (map-parts #(visit % (inc depth)) x))

          (and (instance? IRecord x) (primitive-fields (class x)))
          (amend (instance (class x))
                 :entries
                 (into {} (filter #(and (keyword? (key %)) (scalar? (val %)))) x))

          (instance? Float x) (unknown #{Float Double})
          (instance? LongRange x) (many ISeq some-long)
          :else (or (other x) (instance (if (instance? AFunction x) AFunction (class x))))))
      x 0))))
