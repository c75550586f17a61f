(ns entente.impl.tools.lts.cover
  "Which actions of a new protocol are sure to allow an action of the old."
  (:require
   [clojure.edn :as edn]
   [entente.impl.spec.predicates :as predicates]
   [entente.impl.spec.sort :as sort])
  (:import
   (java.lang.reflect Field Modifier)))

(set! *warn-on-reflection* true)

(def ^:private class-tests
  (into {any? [Object] some? [Object]}
        (for [n '[boolean? double? float? int? integer? keyword? map? number? string? vector?]]
          [@(ns-resolve 'clojure.core n) (predicates/class-tests n)])))

(defn- as-classes [{:keys [kind value]}]
  (case kind
    :class [value]
    :predicate (class-tests value)
    nil))

(defn- labelled-sort
  "The sort that a label names, if it is a class or a simple constant."
  [label]
  (let [value (try (edn/read-string label) (catch RuntimeException _ nil))
        found (when (and (some? value) (not (coll? value)) (= label (pr-str value))) (sort/of value))]
    (when (or (= :class (:kind found)) (not (symbol? value)))
      found)))

(defn sort-of
  "An action's sort, or nil if it has only a label that does not tell."
  [action]
  (or (:sort (meta action)) (some-> (:sort action) labelled-sort)))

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
  "True only if every payload of narrow is one of wide. A sort that reads a bound
  payload includes nothing, since a machine forgets which payload that is."
  [wide {:keys [kind value] :as narrow}]
  (let [wide-classes (as-classes wide)
        within? (fn [classes] (every? (fn [c] (some #(isa? c %) wide-classes)) classes))]
    (cond
      (= [Object] wide-classes) true
      (:reads wide) false
      (= :constant kind) (allows? wide value)
      (= :set kind) (every? #(allows? wide %) value)
      (and wide-classes (as-classes narrow)) (within? (as-classes narrow))
      (and wide-classes (= :like kind)) (within? (class-tests (if (map? value) map? vector?)))
      (not= kind (:kind wide)) false
      (= :like kind) (like-includes? (:value wide) value)
      :else (or (= value (:value wide)) (same-literal? wide narrow)))))

(defn cases
  "An action split by payload, where its sort lists them: the new protocol may
  spread those over several actions."
  [action]
  (let [{:keys [kind value] :as sort} (sort-of action)]
    (if-let [payloads (cond (= :set kind) value (= [Boolean] (as-classes sort)) [true false])]
      (mapv #(assoc action :message %) payloads)
      [action])))

(defn covers?
  "True only if the new action allows each payload that the old one does."
  [new old]
  (let [wide (sort-of new)
        narrow (sort-of old)]
    (cond
      (and wide (contains? old :message)) (and (not (:reads wide)) (allows? wide (:message old)))
      (and wide narrow) (includes? wide narrow)
      :else (or (= (:sort new) (:sort old)) (= "Object" (:sort new))))))

(defn- opaque? [{:keys [kind] :as sort}]
  (or (nil? sort)
      (and (#{:predicate :valid} kind) (not (as-classes sort)))
      (some opaque? (sort/parts sort))))

(defn- may-cover?
  "False only if the new action, even with its `rivals`, surely lacks a payload of the old one."
  [rivals new old]
  (let [wide (sort-of new)
        narrow (sort-of old)]
    (cond
      (covers? new old) true
      (or (contains? old :message) (= :constant (:kind narrow))) (or (nil? wide) (some? (:reads wide)))
      (or (opaque? wide) (opaque? narrow)) true
      :else (and (next rivals) (= :like (:kind wide) (:kind narrow)) (some (comp #{:set :class} :kind) (sort/parts narrow))))))

(defn cover
  "For each case of each old action, the indices of the new ones that allow it,
  or if `hopeful?`, that may."
  [old-actions new-actions hopeful?]
  (let [shape #(dissoc % :sort :message)
        by-shape (group-by (comp shape new-actions) (range (count new-actions)))]
    (for [action old-actions]
      (for [old (cases action)
            :let [candidates (by-shape (shape old))
                  fits? (if hopeful? (partial may-cover? candidates) covers?)]]
        (concat (by-shape {:type :any}) (filter #(fits? (new-actions %) old) candidates))))))
