(ns entente.frontend.analysis.real.values
  "Draws real values, each with an abstract value that covers it, and tests for covering.

  A `drawn` value is a map of the :real value, its :abstract one, and the :form that makes it."
  (:require
   [entente.impl.frontend.analysis.code :as code]
   [entente.impl.frontend.analysis.expand :as expand]
   [entente.impl.frontend.analysis.globals :as globals]
   [entente.impl.frontend.analysis.lower :as lower]
   [entente.impl.frontend.analysis.types :as t]
   [entente.impl.frontend.analysis.value :as v])
  (:import
   (clojure.lang IPersistentMap IPersistentSet IPersistentVector ISeq PersistentQueue)
   (java.util SplittableRandom)))

(defrecord Plain [a])

(defrecord Primitive [^long a ^double b])

(defn pick [^SplittableRandom random choices]
  (nth choices (.nextInt random (count choices))))

(defn chance? [^SplittableRandom random share]
  (< (.nextDouble random) share))

(defn lowered
  "The abstract function for a `fn` form."
  [form]
  (binding [*ns* (the-ns 'entente.frontend.analysis.real.values)]
    (let [{:keys [source classes]} (lower/lower-fn (expand/expand {} form) [] {})]
      (globals/closure (code/load-source source classes) []))))

(def compiled
  (memoize #(binding [*ns* (the-ns 'entente.frontend.analysis.real.values)] (eval %))))

;;; Real values

(def ^:private numbers
  [0 0 1 1 2 2 3 -1 7 (int 1) (int 0) (short 2) (byte 1) 1.5 0.0 2.0 (float 1) 1/2 1N 1.5M
   (biginteger 2) Double/NaN Long/MAX_VALUE Long/MIN_VALUE])

(def ^:private map-keys [:a :a :b :c 0 1 "a" nil])

(def ^:private other-scalars [nil nil true false \c "" "12" "a b" :a :b :n/a 's])

(def ^:private functions
  '[identity inc vector list + conj first even? nil? str :a #{1 :a} {:a 1}
    (fn [& _] nil) (fn [x] [x x]) (fn [x] (when x 1)) (fn [a b] b) (fn [a b c] [b c])
    (fn [a b] (reduced b)) (fn [x] (reduced x)) (fn [& _] (throw (Exception.)))
    (fn ([] 0) ([a] [a]) ([a b] a)) (fn [^long n] n) (fn [^double n] n)])

(declare real)

(defn- items [random depth]
  (let [same-kind (when (chance? random 0.5) (pick random [:number :map :entry]))]
    (vec (repeatedly (pick random [0 0 1 1 2 2 3 5])
                     #(real random (or same-kind :any) (inc depth))))))

(defn- some-map [random depth]
  (let [plain (zipmap (repeatedly #(pick random map-keys)) (items random depth))
        by-keyword (into {} (filter (comp keyword? key)) plain)]
    (case (pick random [:array :array :array :hash :sorted :record :primitive :java])
      :array plain
      :hash (into (hash-map 9 9) plain)
      :sorted (into (sorted-map) by-keyword)
      :record (map->Plain by-keyword)
      :primitive (->Primitive 1 2.0)
      :java (java.util.HashMap. ^java.util.Map plain))))

(defn- some-collection [random depth]
  (let [xs (items random depth)]
    (case (pick random [:vector :vector :vector :list :lazy :cons :range :set :sorted :queue :nil
                        :map :string :java :array :subvec :primitive :throwing])
      :vector xs
      :list (apply list xs)
      :lazy (map identity xs)
      :cons (cons 1 xs)
      :range (range (count xs))
      :set (set (remove coll? xs))
      :sorted (into (sorted-set) (filter int?) xs)
      :queue (into PersistentQueue/EMPTY xs)
      :nil nil
      :map (some-map random depth)
      :string (pick random ["" "ab"])
      :java (java.util.ArrayList. ^java.util.Collection xs)
      :array (long-array (count xs))
      :subvec (subvec (conj xs 1) 1)
      :primitive (vector-of :double 1 2)
      :throwing (with-meta (cons 1 (lazy-seq (throw (IllegalStateException.)))) {::throws true}))))

(defn real
  "A value of one of the kinds below, or of :any."
  [random kind depth]
  (case (if (= :any kind)
          (pick random (cond-> [:number :scalar] (< depth 2) (conj :collection :map)))
          kind)
    :number (pick random numbers)
    :scalar (pick random other-scalars)
    :key (pick random map-keys)
    :string (pick random ["" "12" "a b" " A\n"])
    :pattern #" "
    :path (vec (repeatedly (pick random [0 1 1 2]) #(pick random map-keys)))
    :entry (clojure.lang.MapEntry/create (pick random map-keys) (real random :any (inc depth)))
    :reference ((pick random [atom atom volatile! reduced]) (pick random [1 true :a nil]))
    :class (pick random [Long Number String ISeq IPersistentMap java.util.List clojure.lang.IFn])
    :map (if (< depth 3) (some-map random depth) {})
    :collection (some-collection random depth)))

;;; Abstract values

(defn throws-when-walked? [x]
  (and (seq? x) (try (dorun (take 64 x)) (catch Throwable _ true))))

(defn- by-class [random x]
  (let [wider (filter #(instance? % x)
                      [IPersistentMap IPersistentSet IPersistentVector ISeq Number Object])]
    (cond
      (or (nil? x) (boolean? x)) (pick random [v/anything (v/or-nil v/some-boolean)])
      (chance? random 0.5) (t/blur (v/summary x))
      :else (v/instance (pick random (vec wider))))))

(declare abstract)

(defn- by-items
  "Knows the class and the items of a collection, but not how many there are."
  [random x]
  (let [item (t/join-all (map #(abstract random %) x))]
    (cond-> (v/many (first (filter #(instance? % x) [IPersistentVector IPersistentSet ISeq]))
                    (if (empty? x) (abstract random (real random :any 1)) item))
      (and (seq x) (seq? x) (chance? random 0.5)) (v/amend :filled? true))))

(defn- by-entries [random x]
  (v/amend (v/instance IPersistentMap)
           :entries
           (into {} (for [[k part] x :when (keyword? k)] [k (abstract random part)]))))

(defn- maybe-nil
  "Any abstract value that has been joined with nil must cover nil."
  [random]
  (v/or-nil (t/blur (abstract random (or (real random (pick random [:collection :map]) 1) 1)))))

(defn abstract
  "One of the abstract values that cover x."
  [random x]
  (let [known (when-not (::throws (meta x)) (v/summary x))]
    (cond
      ;; The checker computes what a lazy seq gives, and expects that walking it may throw.
      (::throws (meta x)) (pick random [(v/instance ISeq) (doall (map identity [1 v/some-long]))])
      (and (nil? x) (chance? random 0.6)) (maybe-nil random)
      (chance? random 0.1) v/anything
      (chance? random 0.2) (by-class random x)
      (and (or (vector? x) (set? x) (seq? x)) (chance? random 0.35)) (by-items random x)
      (and (map? x) (chance? random 0.25)) (by-entries random x)

      (and (coll? known) (not (set? known)))
      (v/map-parts #(if (or (coll? %) (chance? random 0.3)) (abstract random %) (v/summary %)) x)

      :else known)))

(def ^:private lowered-once (memoize lowered))

(defn- draw-function [random]
  (let [form (pick random functions)
        f (compiled form)]
    {:form form
     :real f
     :abstract (cond
                 (chance? random 0.2) (by-class random f)
                 (seq? form) (lowered-once form)
                 :else (v/summary f globals/function-value))}))

(defn draw
  "A drawn value of a kind that `real` knows, or a :function."
  [random kind]
  (if (= :function kind)
    (draw-function random)
    (let [x (when-not (and (#{:collection :map} kind) (chance? random 0.1)) (real random kind 0))]
      {:form x :real x :abstract (abstract random x)})))

;;; Covering

(declare covers?)

(defn- unknown-covers? [{:keys [types elem entries filled?]} x]
  (and (some #(case % :nil (nil? x) :false (false? x) (and x (instance? % x))) types)
       (or (not x)
           (throws-when-walked? x)
           (and (or (not elem) (every? #(covers? (first elem) %) (take 64 x)))
                (or (not filled?) (seq x))
                (every? (fn [[k part]] (and (contains? x k) (covers? part (get x k)))) entries)))))

(defn- same-shape? [known x]
  (and (every? #(= (% known) (% x)) [map? map-entry? record? seq? set? vector?])
       (or (not (record? x)) (= (class known) (class x)))
       (or (throws-when-walked? x)
           (and (= (count known) (bounded-count (inc (count known)) x))
                (every? identity (map covers? (seq known) (seq x)))))))

(defn covers? [abstract x]
  (case (v/kind abstract)
    :unknown (unknown-covers? abstract x)
    (:closure :fn) (fn? x)
    :lazy (seq? x)
    :box (instance? (:class abstract) x)
    nil (cond
          (coll? abstract) (and (coll? x) (same-shape? abstract x))
          (#{Integer Short Byte} (class abstract)) (and (int? x) (= abstract x))
          :else (v/same? abstract x))))
