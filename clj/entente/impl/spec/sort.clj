(ns entente.impl.spec.sort
  "Payload sorts: making them from values, and matching payloads against them."
  (:refer-clojure :exclude [bound?])
  (:require
   [entente.impl.spec.error :as error]
   [entente.impl.spec.scope :as scope]
   [entente.impl.support.lazy :as lazy]))

(set! *warn-on-reflection* true)

;; `reads` lists the variables of s/bind that it reads. A predicate that reads any is opaque: its
;; value is a Dependent, not a function.
(defrecord Sort [kind value label reads])

(defmethod print-method Sort [sort ^java.io.Writer writer]
  (.write writer ^String (:label sort)))

(defn sort? [x]
  (instance? Sort x))

;; What a name bound by s/bind holds while the protocol is built, when there is no payload yet.
;; `pick` is nil, or gives the part of the payload that destructuring has named.
(deftype Bound [variable symbol pick]
  entente.impl.bridge.StructuralKey$Wrapper
  (content [_] [variable pick])
  clojure.lang.ILookup
  (valAt [this k] (.valAt this k nil))
  (valAt [_ _ _] (throw (error/bound-outside-predicate symbol nil)))
  Object
  (toString [_] (str symbol))
  (equals [_ _] (throw (error/bound-outside-predicate symbol nil))))

;; `make` takes the values of `names` and gives what to match against.
(deftype Dependent [names make]
  entente.impl.bridge.StructuralKey$Wrapper
  (content [_] [names make]))

(defn bound? [x]
  (instance? Bound x))

(defn bound-part [^Bound whole symbol pick]
  (Bound. (.-variable whole) symbol pick))

(def object (Sort. :class Object "Object" nil))

(def ^:private spec-valid? (lazy/resolved 'clojure.spec.alpha/valid?))
(def ^:private spec-registry (lazy/resolved 'clojure.spec.alpha/registry))

(defn- class-named [sym home]
  (let [found (when (simple-symbol? sym)
                (try
                  (ns-resolve (or (some-> home symbol find-ns) (the-ns 'entente.impl.spec.sort)) sym)
                  (catch Exception _ nil)))]
    (when (class? found) found)))

(defn- class-label [^Class type]
  (if (= "java.lang" (.getPackageName type)) (.getSimpleName type) (.getName type)))

(defn of
  "A value as a sort. `source` is its text; if that is `indirect?`, as a
  parameter's name is, a value that prints well is labelled as it prints.
  `home` names the namespace in which a quoted class name is looked up."
  ([value] (of nil value "a predicate" true nil))
  ([scope value source indirect? home]
   (cond
     (class? value) (Sort. :class value (if indirect? (class-label value) source) nil)
     (sort? value) (if indirect? value (Sort. (:kind value) (:value value) source (:reads value)))
     (var? value) (recur scope (scope/read scope value) (if indirect? (str (symbol value)) source) false home)
     (bound? value) (throw (error/bound-outside-predicate value nil))
     (set? value) (Sort. :set value (if indirect? (error/brief value) source) nil)
     (and (ifn? value) (not (or (ident? value) (coll? value)))) (Sort. :predicate value source nil)
     :else (if-let [type (when (symbol? value) (class-named value home))]
             (Sort. :class type (str value) nil)
             (Sort. :constant value (cond (not indirect?) source (int? value) (str value) :else (error/brief value)) nil)))))

(defn dependent
  "The sort that (make value...) gives once the bound ones among `names` have payloads."
  [names make source]
  (if-let [variables (seq (keep #(when (bound? %) (.-variable ^Bound %)) names))]
    (Sort. :predicate (Dependent. names make) source (vec (distinct variables)))
    (of nil (apply make names) source false nil)))

(defn equal-to
  "The sort of just this value, even if it is a set, a class or a function."
  [value]
  (Sort. :constant value nil nil))

(defn like
  "A sort for maps or vectors. The parts are sorts, or values that stand for them."
  [shape source]
  (let [part (fn [x]
               (if (and (not (record? x)) (or (map? x) (vector? x)))
                 (like x nil)
                 (of x)))
        value (cond
                (sort? shape) nil
                (map? shape) (update-vals shape part)
                (vector? shape) (mapv part shape))]
    (when-not value
      (throw (error/invalid (str "s/like takes a map or a vector, not " (error/brief shape) ".") nil)))
    (Sort. :like
           value
           (or source (error/brief value))
           (not-empty (into [] (comp (mapcat :reads) (distinct)) (if (map? value) (vals value) value))))))

(defn like-by-parts
  "`like` for a shape whose source could stand for several, labelled with its parts."
  [shape head]
  (let [text (error/in-full shape)]
    (like shape (if head (str "(" head " " text ")") text))))

(defn valid [spec source]
  (Sort. :valid spec source nil))

(defn parts [{:keys [kind value]}]
  (when (= :like kind)
    (if (map? value) (vals value) value)))

(defn check-specs!
  "Throws if a sort names a spec that is not registered."
  [{:keys [kind value] :as sort} place]
  (when (and (= :valid kind) (ident? value) (not (contains? (@spec-registry) value)))
    (let [known (remove #(some-> (namespace %) (.startsWith "clojure.")) (keys (@spec-registry)))]
      (throw (error/unknown "spec" value known "Register it before the protocol is used." place))))
  (run! #(check-specs! % place) (parts sort)))

(defn- current-value [x ^java.util.List reads ^objects payloads]
  (if (instance? Bound x)
    (let [payload (aget payloads (if (== 1 (alength payloads)) 0 (.indexOf reads (.-variable ^Bound x))))]
      (if-let [pick (.-pick ^Bound x)] (pick payload) payload))
    x))

(defn resolved
  "The sort that a Dependent stands for. `payloads` has one for each of `reads`."
  ^Sort [^Sort sort reads payloads]
  (let [^Dependent dependent (.-value sort)
        names (.-names dependent)
        made (if (== 1 (count names))
               ((.-make dependent) (current-value (nth names 0) reads payloads))
               (apply (.-make dependent) (map #(current-value % reads payloads) names)))]
    (if (fn? made)
      (Sort. :predicate made (.-label sort) nil)
      (of nil made (.-label sort) false nil))))

(defn matches-with?
  [^Sort sort payload reads payloads]
  (let [value (.-value sort)]
    (case (.-kind sort)
      :class (instance? value payload)
      :constant (= value payload)
      ;; An infinite seq has no hash.
      :set (if (seq? payload) (boolean (some #(= % payload) value)) (contains? value payload))
      :predicate (if (instance? Dependent value)
                   (recur (resolved sort reads payloads) payload reads payloads)
                   (boolean (value payload)))
      :valid (boolean (@spec-valid? value payload))
      :like (and (if (map? value)
                   (map? payload)
                   (and (vector? payload) (== (count value) (count payload))))
                 (reduce-kv (fn [_ k part]
                              (let [found (get payload k ::missing)]
                                (or (and (not (identical? found ::missing))
                                         (matches-with? part found reads payloads))
                                    (reduced false))))
                            true
                            value)))))

(defn matches?
  "Whether a payload is of a sort. A predicate's exception passes through.
  Without the array of the bound payloads that it reads, a sort that reads any matches."
  ([sort payload] (or (some? (:reads sort)) (matches-with? sort payload nil nil)))
  ([^Sort sort payload payloads] (matches-with? sort payload (.-reads sort) payloads)))
