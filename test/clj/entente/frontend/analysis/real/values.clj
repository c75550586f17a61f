(ns entente.frontend.analysis.real.values
  "Draws real values, each with an abstract value that covers it, and tests for covering.

  A `drawn` value is a map of the :real value, its :abstract one, and the :form that makes it.
  Abstract values are written as descriptions; see Descriptions.java."
  (:require
   [entente.impl.frontend.expand :as expand]
   [entente.impl.frontend.globals :as globals])
  (:import
   (clojure.lang IPersistentMap IPersistentSet IPersistentVector ISeq PersistentQueue)
   (entente.impl.frontend Descriptions Source)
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
    (let [{:keys [chunks classes]} (Source/encode (expand/expand {} form) #{} #{} nil nil)]
      [:code (Source. chunks classes nil)])))

(def compiled
  (memoize #(binding [*ns* (the-ns 'entente.frontend.analysis.real.values)] (eval %))))

;;; Real values

(def ^:private numbers
  [0 0 1 1 2 2 3 -1 7 (int 1) (int 0) (short 2) (byte 1) 1.5 0.0 2.0 (float 1) 1/2 1N 1.5M
   (biginteger 2) Double/NaN Long/MAX_VALUE Long/MIN_VALUE])

(def ^:private map-keys [:a :a :b :c 0 1 "a" nil])

(def ^:private other-scalars
  [nil nil true false \c "" "12" "a b" :a :b :n/a 's (ex-info "failed" {})])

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

(defn- unknown [types & {:keys [item filled? entries]}]
  [:unknown (vec (distinct types)) item (boolean filled?) entries])

(def ^:private anything (unknown [:nil :false Object]))

(defn- types-of [x]
  (cond
    (nil? x) [:nil]
    (false? x) [:false]
    :else (second (Descriptions/byClass x))))

(defn- by-class [random x]
  (let [wider (filter #(instance? % x)
                      [IPersistentMap IPersistentSet IPersistentVector ISeq Number Object])]
    (cond
      (or (nil? x) (boolean? x)) (pick random [anything (unknown [:nil :false Boolean])])
      (chance? random 0.5) (unknown (types-of x))
      :else (unknown [(pick random (vec wider))]))))

(declare abstract)

(defn- by-items
  "Knows the class and the items of a collection, but not how many there are."
  [random x]
  (let [items (if (empty? x) [(real random :any 1)] x)]
    (unknown [(first (filter #(instance? % x) [IPersistentVector IPersistentSet ISeq]))]
             :item [(if (next items)
                      (unknown (mapcat types-of items))
                      (abstract random (first items)))]
             :filled? (and (seq x) (seq? x) (chance? random 0.5)))))

(defn- by-entries [random x]
  (unknown [IPersistentMap]
           :entries (vec (mapcat (fn [[k part]] (when (keyword? k) [k (abstract random part)]))
                                 x))))

(defn- maybe-nil
  "Any abstract value that has been joined with nil must cover nil."
  [random]
  (let [other (real random (pick random [:collection :map]) 1)
        partly-known (cond
                       (::throws (meta other)) anything
                       (map? other) (by-entries random other)
                       (or (vector? other) (seq? other)) (by-items random other)
                       :else (unknown (types-of other)))]
    (update partly-known 1 conj :nil)))

(defn- by-parts
  "The description `known` of the collection x, with some of its parts made abstract."
  [random [tag :as known] x]
  (let [part #(if (or (coll? %) (chance? random 0.3)) (abstract random %) (globals/describe %))]
    (into (subvec known 0 (if (= :record tag) 3 1))
          (if (map? x)
            (mapcat (fn [[k value]] [(globals/describe k) (part value)]) x)
            (map part x)))))

(defn abstract
  "One of the abstract values that cover x."
  [random x]
  (let [known (globals/describe x)]
    (cond
      ;; The checker computes what a lazy seq gives, and expects that walking it may throw.
      (::throws (meta x)) (pick random [(unknown [ISeq])
                                        (unknown [ISeq] :item [(unknown [Long])])
                                        [:lazy-seq 1 (unknown [Long])]])
      (and (nil? x) (chance? random 0.6)) (maybe-nil random)
      (chance? random 0.1) anything
      (chance? random 0.2) (by-class random x)
      (and (or (vector? x) (set? x) (seq? x)) (chance? random 0.35)) (by-items random x)
      (and (map? x) (chance? random 0.25)) (by-entries random x)
      (and (seq? x) (chance? random 0.5)) (by-parts random [(pick random [:seq :lazy-seq])] x)
      (and (coll? x) (not (#{:set :unknown} (first known)))) (by-parts random known x)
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
                 :else (globals/describe f))}))

(defn draw
  "A drawn value of a kind that `real` knows, or a :function."
  [random kind]
  (if (= :function kind)
    (draw-function random)
    (let [x (when-not (and (#{:collection :map} kind) (chance? random 0.1)) (real random kind 0))]
      {:form x :real x :abstract (abstract random x)})))

;;; Covering

(declare covers?)

(defn- unknown-covers? [[types item filled? entries] x]
  (and (some #(case % :nil (nil? x) :false (false? x) (and x (instance? % x))) types)
       (or (not x)
           (throws-when-walked? x)
           (and (or (empty? item) (every? #(covers? (first item) %) (take 64 x)))
                (or (not filled?) (seq x))
                (every? (fn [[k part]] (and (contains? x k) (covers? part (get x k))))
                        (partition 2 entries))))))

(defn- parts-covered? [parts x]
  (or (throws-when-walked? x)
      (let [real-parts (take (inc (count parts)) (if (map? x) (mapcat seq x) x))]
        (and (= (count parts) (count real-parts))
             (every? identity (map covers? parts real-parts))))))

(def ^:private shape-tests
  {:array-map #(and (map? %) (not (record? %)))
   :entry map-entry?
   :hash-map #(and (map? %) (not (record? %)))
   :lazy-seq seq?
   :list #(and (seq? %) (list? %))
   :queue #(instance? PersistentQueue %)
   :seq seq?
   :set set?
   :subvector vector?
   :vector #(and (vector? %) (not (map-entry? %)))})

(defn covers? [abstract x]
  (let [[tag & [head :as content]] (if (vector? abstract) abstract [:constant abstract])]
    (case tag
      :constant (and (= (class head) (class x)) (= head x))
      :integer (and (int? x) (= head x))
      :unknown (unknown-covers? content x)
      :function (fn? x)
      :object (instance? head x)
      :record (and (instance? head x) (parts-covered? (drop 2 content) x))
      (and ((shape-tests tag) x) (parts-covered? content x)))))
