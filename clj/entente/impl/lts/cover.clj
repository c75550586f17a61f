(ns entente.impl.lts.cover
  "Which actions of a new protocol are sure to allow an action of the old."
  (:require
   [entente.impl.sort :as sort])
  (:import
   (java.lang.reflect Field Modifier)))

(set! *warn-on-reflection* true)

(def ^:private class-tests
  {any? Object
   boolean? Boolean
   double? Double
   keyword? clojure.lang.Keyword
   map? clojure.lang.IPersistentMap
   number? Number
   some? Object
   string? String
   vector? clojure.lang.IPersistentVector})

(defn- as-class [{:keys [kind value]}]
  (case kind
    :class value
    :predicate (class-tests value)
    nil))

(defn allows?
  "Whether a payload is of the sort. A predicate that throws does not match."
  [sort payload]
  (try
    (boolean (sort/matches? sort payload))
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

(declare includes?)

(defn- like-includes? [wide narrow]
  (if (map? wide)
    (and (map? narrow)
         (every? (fn [[k sort]] (some->> (get narrow k) (includes? sort))) wide))
    (and (vector? narrow)
         (= (count wide) (count narrow))
         (every? true? (map includes? wide narrow)))))

(defn- includes?
  "True only if every payload of narrow is one of wide."
  [wide {:keys [kind value] :as narrow}]
  (let [wide-class (as-class wide)]
    (cond
      (= Object wide-class) true
      (:reads wide) (= (:label wide) (:label narrow))
      (= :constant kind) (allows? wide value)
      (= :set kind) (every? #(allows? wide %) value)
      (and wide-class (as-class narrow)) (isa? (as-class narrow) wide-class)
      (and wide-class (= :like kind)) (isa? (class-tests (if (map? value) map? vector?)) wide-class)
      (not= kind (:kind wide)) false
      (= :like kind) (like-includes? (:value wide) value)
      :else (or (= value (:value wide)) (same-literal? wide narrow)))))

(defn cases
  "An action split by payload, where its sort lists them: the new protocol may
  spread those over several actions."
  [action]
  (let [{:keys [kind value]} (:sort (meta action))]
    (if (= :set kind)
      (mapv #(assoc action :message %) value)
      [action])))

(defn- covers? [new old]
  (let [wide (:sort (meta new))
        narrow (:sort (meta old))]
    (cond
      (not (and wide narrow)) (or (= (:sort new) (:sort old)) (= "Object" (:sort new)))
      (contains? old :message) (and (not (:reads wide)) (allows? wide (:message old)))
      :else (includes? wide narrow))))

(defn cover
  "For each case of each old action, the indices of the new ones that allow it."
  [old-actions new-actions]
  (let [shape #(dissoc % :sort :message)
        by-shape (group-by (comp shape new-actions) (range (count new-actions)))]
    (for [action old-actions]
      (for [old (cases action)]
        (concat (by-shape {:type :any})
                (filter #(covers? (new-actions %) old) (by-shape (shape old))))))))
