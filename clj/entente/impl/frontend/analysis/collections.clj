;; The formatter would join the imports into one long line.
#_:standard-clj/ignore
(ns entente.impl.frontend.analysis.collections
  "Core functions on collections that are only partly known: one of unknown
  length, a map with some known entries, or a known one with an unknown key.
  Results are as in `pure`."
  (:require
   [entente.impl.frontend.analysis.types :as t]
   [entente.impl.frontend.analysis.value :as v])
  (:import
   (clojure.lang APersistentSet APersistentVector IPersistentMap IPersistentSet IPersistentVector
                 ISeq)))

(set! *warn-on-reflection* true)

(def ^:private max-choices
  "A collection this small is tried for each of its items."
  64)

(def max-permuted 4)

(defn permutations [items]
  (if (next items)
    (for [index (range (count items))
          others (permutations (into (subvec items 0 index) (subvec items (inc (long index)))))]
      (cons (items index) others))
    [items]))

(defn- risky [& values]
  {:values (mapv :of (distinct (map v/key-of values))) :risky? true})

(defn- item
  "What the items of `x` are, if that loses nothing."
  [x]
  (cond
    (v/unknown? x) [(v/elem x)]
    (and (or (sequential? x) (set? x)) (t/plain? x)) [(t/join-all x)]))

(defn- item-or-nil [x]
  (v/or-nil (t/blur (v/elem x))))

(defn- may-be-falsy? [x]
  (some keyword? (t/types x)))

(defn- lookup [[coll k default :as args] with-default?]
  (cond
    (v/unknown? coll)
    (if (and (v/constant? k) (contains? (:entries coll) k))
      {:values (cond-> [(get (:entries coll) k)] (may-be-falsy? coll) (conj default))}
      {:values [v/anything] :risky? true :lost [default]})

    (and (coll? coll) (<= (count coll) (long max-choices)))
    (let [possible? #(not (false? (t/equal % k (constantly true))))]
      (apply risky (concat (cond (map? coll) (for [[key part] coll :when (possible? key)] part)
                                 (set? coll) (for [member coll :when (possible? member)]
                                               (if (number? member) (v/instance Number) member))
                                 :else coll)
                           (when (or with-default? (= 3 (count args)) (empty? coll)) [default]))))

    (nil? coll) {:values [default]}))

(defn- add-items
  "`coll` after `items` were added to it."
  [coll items]
  (when-let [family (and (t/plain? (cons coll items))
                         (some #(when (t/all-of? coll [%]) %)
                               [APersistentVector IPersistentVector APersistentSet IPersistentSet
                                ISeq IPersistentMap]))]
    (risky (cond
             (= family IPersistentMap) (v/unknown (t/types coll))
             :else (v/many family (t/join-all (concat items (when (or (v/kind coll) (seq coll))
                                                              (item coll)))))))))

(defn- assoc-entries [coll pairs]
  (when (and (v/unknown? coll)
             (t/plain? pairs)
             (even? (count pairs))
             (every? keyword? (take-nth 2 pairs)))
    (risky (v/amend (if (t/all-of? coll [IPersistentMap])
                      coll
                      (v/instance clojure.lang.Associative))
                    :entries
                    (into (or (when-not (may-be-falsy? coll) (:entries coll)) {})
                          (map (fn [[k x]] [k (t/as-stored coll k x)]))
                          (partition 2 pairs))))))

(defn- seq-of [x]
  (v/many ISeq (first (item x))))

(defn- endless [items]
  (v/box :cycle ISeq (vec items)))

(defn- call-on-cycle
  "A round robin over channels is usually written with `cycle`."
  [n [x y :as args]]
  (let [items #(when (and (= :box (v/kind %)) (= :cycle (:tag %))) (:content %))
        skip (fn [xs k] (take (count xs) (drop (mod k (count xs)) (cycle xs))))]
    (some->> (case [n (count args)]
               [cycle 1] (when (and (sequential? x) (seq x)) [(endless x)])
               [repeat 1] [(endless [x])]
               [seq 1] (when (items x) [x])
               [first 1] (when (items x) [(first (items x))])
               ([next 1] [rest 1]) (when (items x) [(endless (skip (items x) 1))])
               ([nth 2] [nth 3]) (when (and (items x) (nat-int? y)) [(first (skip (items x) y))])
               [take 2] (when (and (items y) (int? x) (<= x v/max-size))
                          [(doall (take x (cycle (items y))))])
               nil)
             (hash-map :values))))

(defn- call-on-vague
  [n [x y :as args]]
  (let [one? (= 1 (count args))
        vague? (v/unknown? x)]
    (case n
      get (when (<= 2 (count args) 3) (lookup args true))
      nth (when (<= 2 (count args) 3)
            (cond (not vague?) (when (sequential? x) (lookup args false))
                  (= 2 (count args)) (risky (if (may-be-falsy? x) (item-or-nil x) (v/elem x)))
                  (nil? (nth args 2)) (risky (item-or-nil x))))
      rand-nth (when (and one? (sequential? x) (<= 1 (count x) max-choices)) {:values (vec x)})
      shuffle (when (and one? (sequential? x) (<= (count x) (long max-permuted)))
                {:values (mapv vec (permutations (vec x)))})
      first (when (and one? vague?)
              (risky (if (and (:filled? x) (not (:nil (:types x)))) (v/elem x) (item-or-nil x))))
      (second last peek) (when (and one? vague?) (risky (item-or-nil x)))
      (seq next) (when (and one? vague?)
                   (if (and (= n 'seq) (:filled? x))
                     {:values [x]}
                     (risky (v/or-nil (v/amend (seq-of x) :filled? true)))))
      (rest reverse sort) (when (and one? vague?) (risky (seq-of x)))
      (take drop) (when (and (= 2 (count args)) (item y)) (risky (seq-of y)))
      vec (when (and one? vague?) (risky (v/many IPersistentVector (v/elem x))))
      conj (when (next args) (add-items x (rest args)))
      into (when (and (= 2 (count args)) (item y)) (add-items x (item y)))
      cons (when (and (= 2 (count args)) (item y) (t/plain? x))
             (risky (v/many ISeq (t/join x (first (item y))))))
      assoc (assoc-entries x (rest args))
      range (when (every? #(t/all-of? % [Long Integer]) (if one? [] args))
              (risky (v/many ISeq (if (or one? (empty? args) (t/all-of? x [Long]))
                                    v/some-long
                                    v/some-int))))
      repeat (when (and (= 2 (count args)) (t/plain? y)) (risky (v/many ISeq y)))
      with-meta (when (= 2 (count args)) {:values [x] :lost [y] :risky? true})
      nil)))

(defn call
  "The result of `(n args...)`, or nil if no more than its type is known."
  [n args]
  (or (call-on-cycle n args) (call-on-vague n args)))
