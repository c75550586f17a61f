(ns entente.impl.spec.inclusion
  "Compares two sorts: is every payload of one also a payload of the other?

  For example, Number includes Long, and (s/like {:id Number}) includes (s/like {:id 7 :ok? true}).
  Two predicates cannot be compared in general, so a false answer may mean \"not known\"."
  (:require
   [entente.impl.spec.predicates :as predicates]
   [entente.impl.spec.sort :as sort])
  (:import
   (java.lang.reflect Field Modifier)))

(set! *warn-on-reflection* true)

(defn listed-payloads
  "All the payloads of a constant or a set, or nil for any other sort."
  [sort]
  (sort/decide sort {:equal-to vector :member-of identity}))

(defn allows?
  "Whether a payload is of the sort. A predicate that throws does not match."
  [sort payload]
  (try
    (sort/matches? sort payload)
    (catch Exception _ false)))

(defn- captured [f]
  (into {} (for [^Field field (.getDeclaredFields (class f))
                 :when (not (Modifier/isStatic (.getModifiers field)))]
             [(.getName field) (.get (doto field (.setAccessible true)) f)])))

(defn- same-literal?
  "Whether two functions are written out alike, and close over equal values."
  [a b]
  (and (= (:label a) (:label b))
       (every? (comp fn? :value) [a b])
       (some? (re-find #"^#?\(" (:label a)))
       (= (captured (:value a)) (captured (:value b)))))

(defn- outer-classes
  "Classes such that every payload of the sort is an instance of one, or nil if none are known."
  [sort]
  (or (sort/classes sort)
      (sort/decide sort {:map-with (fn [_] (predicates/by-function map?))
                         :vector-of (fn [_] (predicates/by-function vector?))})))

(declare includes?)

(defn- includes-parts? [wide narrow]
  (sort/decide
    wide
    {:map-with (fn [parts]
                 (when-let [others (sort/decide narrow {:map-with identity})]
                   (every? (fn [[k part]] (some->> (get others k) (includes? part))) parts)))
     :vector-of (fn [parts]
                  (when-let [others (sort/decide narrow {:vector-of identity})]
                    (and (= (count parts) (count others))
                         (every? true? (map includes? parts others)))))
     :otherwise (fn [value]
                  (and (= (:kind wide) (:kind narrow))
                       (or (= value (:value narrow)) (same-literal? wide narrow))))}))

(defn includes?
  "True only if every payload of `narrow` is one of `wide`. A sort that reads a bound payload
  includes nothing, since a state machine forgets which payload that is."
  [wide narrow]
  (let [wide-classes (sort/classes wide)
        within-wide? (fn [c] (some #(isa? c %) wide-classes))]
    (cond
      (= [Object] wide-classes) true
      (:reads wide) false
      (listed-payloads narrow) (every? #(allows? wide %) (listed-payloads narrow))
      (and wide-classes (outer-classes narrow)) (every? within-wide? (outer-classes narrow))
      :else (boolean (includes-parts? wide narrow)))))

(defn opaque?
  "Whether a sort, or a part of it, is a test whose payloads are not known."
  [sort]
  (or (not (or (outer-classes sort) (listed-payloads sort)))
      (some opaque? (sort/parts sort))))
