(ns entente.impl.frontend.analysis.sorts
  "Decides whether an abstract payload is of a protocol's sorts, by answering sort/decide's tests.

  No predicate of the user's is run. Only classes, constants, sets, s/like and the core predicates
  that `pure` knows give a sure answer."
  (:require
   [entente.impl.frontend.analysis.globals :as globals]
   [entente.impl.frontend.analysis.pure :as pure]
   [entente.impl.frontend.analysis.types :as t]
   [entente.impl.frontend.analysis.value :as v]
   [entente.impl.spec.sort :as sort])
  (:import
   (clojure.lang IPersistentMap IPersistentVector)))

(set! *warn-on-reflection* true)

(def ^:private max-outcomes 1024)

(def ^:private may-be-anywhere (constantly true))

(defn- maybe [x]
  [[true x] [false x]])

(defn- member-cases [members x]
  (cond
    (not (and (set? members) (v/constant? members))) (maybe x)
    (v/exact? x) [[(contains? members x) x]]
    :else (loop [[member & more] (remove nil? members), x x, found []]
            (if (some? member)
              (let [{[yes] true [no] false} (group-by first
                                                      (t/equal-cases x member may-be-anywhere))
                    found (cond-> found yes (conj yes))]
                (if no (recur more (second no) found) found))
              (conj found [false x])))))

(defn- predicate-cases [f x]
  (let [n (when (fn? f) (some-> (globals/core-name f) name symbol pure/names))
        {:keys [cases values ran? throws]} (when n (pure/call n [x] may-be-anywhere))]
    (cond
      cases cases
      throws [[false x]]
      ran? (for [answer (distinct (map first (mapcat t/truth-cases values)))] [answer x])
      :else (maybe x))))

(declare cases)

(defn- part-cases
  "Matches the parts of `x` in turn. `(part x k)` is a vector of one, or empty if there is none."
  [sorts x part with-part]
  (reduce (fn [so-far [k sort]]
            (mapcat (fn [[matches? x :as settled]]
                      (cond
                        (not matches?) [settled]
                        (empty? (part x k)) [[false x]]
                        :else (for [[answer known] (cases sort (first (part x k)))]
                                [answer (with-part x k known)])))
                    so-far))
          [[true x]]
          sorts))

(defn- known-part [x k]
  (when (contains? x k) [(get x k)]))

(defn- map-cases [sorts x]
  (cond
    (not (v/constant? (keys sorts))) (maybe x)
    (map? x) (part-cases sorts x known-part assoc)
    (not (v/unknown? x)) [[false x]]
    :else (let [sure? (and (t/all-of? x [IPersistentMap])
                           (every? #(contains? (:entries x) %) (keys sorts)))
                entry (fn [m k] [(get (:entries m) k v/anything)])
                with-entry (fn [m k part] (v/amend m :entries (assoc (:entries m) k part)))]
            (concat (for [[is-map? as-map] (t/instance-cases x [IPersistentMap])
                          :when is-map?
                          [matches? :as found] (part-cases sorts as-map entry with-entry)
                          :when (or matches? sure?)]
                      found)
                    (when-not sure? [[false x]])))))

(defn- vector-cases [sorts x]
  (cond
    (vector? x) (if (= (count x) (count sorts))
                  (part-cases (map-indexed vector sorts) x known-part assoc)
                  [[false x]])
    (and (v/unknown? x) (t/may-be? x IPersistentVector))
    (cons [false x] (filter first (vector-cases sorts (mapv (constantly (v/elem x)) sorts))))

    :else [[false x]]))

(defn- cases [sort x]
  (sort/decide sort
               {:instance-of #(t/instance-cases x [%])
                :equal-to #(t/equal-cases x (v/summary %) may-be-anywhere)
                :member-of #(member-cases (v/summary %) x)
                :satisfies #(predicate-cases % x)
                :map-with #(map-cases % x)
                :vector-of #(vector-cases % x)
                :otherwise (fn [_] (maybe x))}))

(defn- variants
  "`x` with each of its first few unknown booleans tried both ways, since sorts
  for true and for false leave no third case."
  [x]
  (cond
    (= x v/some-boolean) [true false]
    (and (or (map? x) (vector? x)) (v/holds? #{v/some-boolean} x))
    (reduce (fn [done k]
              (let [choices (variants (get x k))]
                (if (< 16 (* (count done) (count choices)))
                  done
                  (for [so-far done, choice choices] (assoc so-far k choice)))))
            [x]
            (if (map? x) (keys x) (range (count x))))

    :else [x]))

(defn outcomes
  "Each way that `payload` can match `sorts`, a seq of `[id sort]`: the ids that
  match, and what is then known of the payload. Nil if there are too many."
  [payload sorts]
  (let [ways (fn [x]
               (reduce (fn [so-far [id sort]]
                         (let [wider (for [[ids x] so-far
                                           [matches? known] (cases sort x)]
                                       [(cond-> ids matches? (conj id)) known])]
                           (if (< (long max-outcomes) (count wider)) (reduced nil) wider)))
                       [[[] x]]
                       sorts))
        whole (ways payload)
        found (if (next whole) (map ways (variants payload)) [whole])]
    (when (every? some? found)
      (distinct (for [[ids known] (apply concat found)]
                  [ids (v/key-of (if (seq ids) known payload))])))))
