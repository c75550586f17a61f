(ns entente.impl.spec.sort
  "Sorts, which say what payloads an action allows: Long, :ok, odd? or (s/like {:id Long}).

  `kinds` defines each kind of sort once. It says how the sort matches a payload at run time, how
  it explains a mismatch, and how it is decided statically, when there is no payload to look at.

  A sort may read a payload that s/bind has named, as the reply does here:

      (s/bind [n (s/--> Long ::a ::b)] (s/--> (inc n) ::b ::a))

  While the protocol is built, n is a Bound, which stands in for the payload. (inc n) becomes a
  :dependent sort, and is evaluated at each step with the payloads that the monitor has kept."
  (:refer-clojure :exclude [bound?])
  (:require
   [entente.impl.spec.error :as error]
   [entente.impl.spec.predicates :as predicates]
   [entente.impl.spec.scope :as scope]
   [entente.impl.support.lazy :as lazy])
  (:import
   (clojure.lang IKVReduce PersistentArrayMap PersistentVector)))

(set! *warn-on-reflection* true)

;; `payloads` is an array that has the payload of each s/bind variable in the list `reads`.
(definterface Kind
  (^boolean matches [sort payload reads payloads])
  (explain [sort payload reads payloads])
  (decide [value deciders]))

;; `definition` is the entry of `kinds` for the keyword `kind`, and `value` is what the user wrote,
;; such as the class. `reads` lists the s/bind variables that the sort reads, or is nil.
(defrecord Sort [kind ^Kind definition value label reads])

(defmethod print-method Sort [sort ^java.io.Writer writer]
  (.write writer ^String (:label sort)))

(defn sort? [x]
  (instance? Sort x))

;; Stands in for a payload that s/bind has named. Any use outside a sort throws. If the name comes
;; from destructuring, `pick` is the function that takes its part out of the payload.
(deftype Bound [variable symbol pick]
  entente.impl.bridge.StructuralKey$Wrapper
  (content [_] [variable pick])
  clojure.lang.ILookup
  (valAt [this k] (.valAt this k nil))
  (valAt [_ _ _] (throw (error/bound-outside-predicate symbol nil)))
  Object
  (toString [_] (str symbol))
  (equals [_ _] (throw (error/bound-outside-predicate symbol nil))))

;; The value of a :dependent sort. `make` takes the values of the vector `names`, and gives the sort
;; to match.
(deftype Dependent [names make]
  entente.impl.bridge.StructuralKey$Wrapper
  (content [_] [names make]))

(defn bound? [x]
  (instance? Bound x))

(defn bound-part [^Bound whole symbol pick]
  (Bound. (.-variable whole) symbol pick))

;;; Matching, explaining and deciding

(defn matches?
  "Whether a payload is of a sort. A predicate's exception passes through.
  `payloads` is an array of the bound payloads that the sort reads. If it is left out, a sort that
  reads any counts as matching."
  ([sort payload] (or (some? (:reads sort)) (matches? sort payload nil)))
  ([^Sort sort payload payloads]
   (.matches ^Kind (.-definition sort) sort payload (.-reads sort) payloads)))

(defn explain
  "Why a payload is not of a sort, as data for entente.impl.spec.mismatch to put into words.

  The part at fault is :found at :path in the payload. :wanted is what should have been there; it
  is text, or a map of one key for a more exact cause. :progress grows with the parts that match."
  [^Sort sort payload payloads]
  (.explain ^Kind (.-definition sort) sort payload (.-reads sort) payloads))

(defn decide
  "Decides a sort without a payload. Each sort comes down to one of the tests below. This calls
  the function that `deciders` has for that test, or else the one for :otherwise, or gives nil.

      :instance-of class    :equal-to value    :member-of set    :satisfies function
      :map-with {key sort}  :vector-of [sort]  :branch details

  A spec and a sort that reads a bound payload have no such test, and always go to :otherwise."
  [^Sort sort deciders]
  (.decide ^Kind (.-definition sort) (.-value sort) deciders))

(defn classes
  "The classes whose instances are exactly a sort's payloads, or nil if it is not such a sort."
  [sort]
  (decide sort {:instance-of vector :satisfies predicates/by-function}))

(defn- by-test [deciders test value]
  (when-let [decider (get deciders test (:otherwise deciders))]
    (decider value)))

;; The JVM remembers only one interface for each class, and testing for another takes a search. So
;; the code that runs at each step first tries the usual classes of maps and vectors.

(defn- same-form? [parts payload]
  (if (instance? PersistentVector parts)
    (and (vector? payload) (== (count parts) (count payload)))
    (or (instance? PersistentArrayMap payload) (map? payload))))

(defn- every-part? [parts f]
  (let [step (fn [_ k part] (or (f k part) (reduced false)))]
    (if (instance? PersistentArrayMap parts)
      (.kvreduce ^PersistentArrayMap parts step true)
      (.kvreduce ^IKVReduce parts step true))))

(defn- part-matches? [payload k ^Sort part reads payloads]
  (let [found (if (instance? PersistentArrayMap payload)
                (.valAt ^PersistentArrayMap payload k ::missing)
                (get payload k ::missing))]
    (and (not (identical? found ::missing))
         (.matches ^Kind (.-definition part) part found reads payloads))))

(def ^:private spec-valid? (lazy/resolved 'clojure.spec.alpha/valid?))

(defn- current-value [x ^java.util.List reads ^objects payloads]
  (if (instance? Bound x)
    (let [index (if (== 1 (alength payloads)) 0 (.indexOf reads (.-variable ^Bound x)))
          payload (aget payloads index)]
      (if-let [pick (.-pick ^Bound x)] (pick payload) payload))
    x))

(defn- evaluate
  "The value of a :dependent sort's expression, now that there are payloads."
  [^Sort sort reads payloads]
  (let [^Dependent dependent (.-value sort)
        ^PersistentVector names (.-names dependent)]
    (if (== 1 (.count names))
      ((.-make dependent) (current-value (.nth names 0) reads payloads))
      (apply (.-make dependent) (map #(current-value % reads payloads) names)))))

(defn- plain-constant?
  "Whether a value is one of the usual ones that stand only for themselves."
  [x]
  (or (instance? Long x) (instance? String x) (instance? clojure.lang.Keyword x)))

(declare of)

(def ^:private kinds
  {:class
   (reify Kind
     (matches [_ sort payload _ _] (.isInstance ^Class (.-value ^Sort sort) payload))
     (explain [_ sort payload _ _] {:found payload :wanted {:instance-of sort}})
     (decide [_ type deciders] (by-test deciders :instance-of type)))

   :constant
   (reify Kind
     (matches [_ sort payload _ _] (= (.-value ^Sort sort) payload))
     (explain [_ sort payload _ _] {:found payload :wanted (.-label ^Sort sort)})
     (decide [_ constant deciders] (by-test deciders :equal-to constant)))

   :set
   (reify Kind
     (matches [_ sort payload _ _]
       ;; An infinite seq has no hash, so a seq is compared with each member.
       (if (seq? payload)
         (boolean (some #(= % payload) (.-value ^Sort sort)))
         (boolean (contains? (.-value ^Sort sort) payload))))
     (explain [_ sort payload _ _] {:found payload :wanted (.-label ^Sort sort)})
     (decide [_ members deciders] (by-test deciders :member-of members)))

   :predicate
   (reify Kind
     (matches [_ sort payload _ _] (boolean ((.-value ^Sort sort) payload)))
     (explain [_ sort payload _ _] {:found payload :wanted (.-label ^Sort sort)})
     (decide [_ f deciders] (by-test deciders :satisfies f)))

   :valid
   (reify Kind
     (matches [_ sort payload _ _] (boolean (@spec-valid? (.-value ^Sort sort) payload)))
     (explain [_ sort payload _ _] {:found payload :wanted {:spec (.-value ^Sort sort)}})
     (decide [_ spec deciders] (by-test deciders :otherwise spec)))

   :dependent
   (reify Kind
     (matches [_ sort payload reads payloads]
       ;; The tests only save making a sort at each step.
       (let [made (evaluate sort reads payloads)]
         (cond
           (plain-constant? made) (= made payload)
           (instance? clojure.lang.AFunction made) (boolean (made payload))
           :else (let [^Sort now (if (instance? Sort made) made (of nil made "" false nil))]
                   (.matches ^Kind (.-definition now) now payload reads payloads)))))
     (explain [_ sort payload reads payloads]
       (let [^Sort now (of nil (evaluate sort reads payloads) (.-label ^Sort sort) false nil)]
         (if (identical? :constant (.-kind now))
           {:found payload :wanted {:value-of now}}
           (.explain ^Kind (.-definition now) now payload reads payloads))))
     (decide [_ dependent deciders] (by-test deciders :otherwise dependent)))

   :expression
   (reify Kind
     (decide [_ value deciders] (by-test deciders :otherwise value)))

   :branch
   (reify Kind
     (decide [_ branch deciders] (by-test deciders :branch branch)))

   :like
   (reify Kind
     (matches [_ sort payload reads payloads]
       (let [parts (.-value ^Sort sort)]
         (boolean (and (same-form? parts payload)
                       (every-part? parts #(part-matches? payload %1 %2 reads payloads))))))
     (explain [_ sort payload reads payloads]
       (let [parts (.-value ^Sort sort)
             misses (when (same-form? parts payload)
                      (reduce-kv #(if (try (part-matches? payload %2 %3 reads payloads)
                                           (catch Throwable _ false))
                                    %1
                                    (conj %1 %2))
                                 []
                                 parts))
             k (first misses)
             ^Sort part (get parts k)]
         (if misses
           (assoc (if (contains? payload k)
                    (-> (.explain ^Kind (.-definition part) part (get payload k) reads payloads)
                        (update :path conj k))
                    {:found payload :wanted {:key k}})
                  :progress (inc (- (count parts) (count misses))))
           {:found payload :wanted {:form-of parts}})))
     (decide [_ parts deciders] (by-test deciders (if (map? parts) :map-with :vector-of) parts)))})

;;; Making sorts

(defn- make [kind value label reads]
  (Sort. kind (kinds kind) value label reads))

(def object (make :class Object "Object" nil))

(defn- class-named [sym home]
  (let [found (when (simple-symbol? sym)
                (try
                  (ns-resolve (or (some-> home symbol find-ns) (the-ns 'entente.impl.spec.sort))
                              sym)
                  (catch Exception _ nil)))]
    (when (class? found) found)))

(defn- class-label [^Class type]
  (if (= "java.lang" (.getPackageName type)) (.getSimpleName type) (.getName type)))

(defn- constant [value source indirect?]
  (make :constant
        value
        (cond
          (not indirect?) source
          (or (int? value) (keyword? value)) (str value)
          :else (error/brief value))
        nil))

(defn of
  "The sort that a value stands for.

  `source` is the value's source text, and becomes the label. `indirect?` says that the text only
  refers to the value, as a parameter's name does; a value that prints well is then its own label.
  `home` names the namespace in which a quoted class name is looked up."
  ([value] (of nil value "a predicate" true nil))
  ([scope value source indirect? home]
   (cond
     (plain-constant? value) (constant value source indirect?)
     (class? value) (make :class value (if indirect? (class-label value) source) nil)
     (sort? value) (if indirect? value (make (:kind value) (:value value) source (:reads value)))
     (var? value) (recur scope
                         (scope/read scope value)
                         (if indirect? (str (symbol value)) source)
                         false
                         home)
     (bound? value) (throw (error/bound-outside-predicate value nil))
     (set? value) (make :set value (if indirect? (error/brief value) source) nil)
     (and (ifn? value) (not (or (ident? value) (coll? value)))) (make :predicate value source nil)
     :else (if-let [type (when (symbol? value) (class-named value home))]
             (make :class type (str value) nil)
             (constant value source indirect?)))))

(defn- variables-of
  "The different variables of the names that are Bound, or nil."
  [names]
  (reduce (fn [^PersistentVector found x]
            (cond
              (not (bound? x)) found
              (nil? found) [(.-variable ^Bound x)]
              (.contains found (.-variable ^Bound x)) found
              :else (conj found (.-variable ^Bound x))))
          nil
          names))

(defn dependent
  "The sort that (make-sort value...) gives for the values of `names`. If any of them is a Bound,
  the call is put off until there is a payload."
  [names make-sort source]
  (if-let [variables (variables-of names)]
    (make :dependent (Dependent. names make-sort) source variables)
    (of nil (apply make-sort names) source false nil)))

(defn expression
  "Something to evaluate at run time, such as a key function: (make-value value...) for the values
  of `names`. It is no test of a payload, but it has an id and reads bound payloads as a sort does."
  [names make-value source]
  (if-let [variables (variables-of names)]
    (make :expression (Dependent. names make-value) source variables)
    (make :expression (apply make-value names) source nil)))

(defn value-of
  "The value of an expression. `payloads` is an array of the bound payloads that it reads."
  [^Sort expression payloads]
  (if-let [reads (.-reads expression)]
    (evaluate expression reads payloads)
    (.-value expression)))

(defn branch
  "For the checker, the payloads of a sort that take one branch of a body which they decide. See
  entente.impl.frontend.decisions."
  [^Sort sort details]
  (make :branch (assoc details :sort sort) (.-label sort) (.-reads sort)))

(def ^:private constant-kind (:constant kinds))

(defn equal-to
  "The sort of just this value, even if it is a set, a class or a function."
  [value]
  (Sort. :constant constant-kind value nil nil))

(defn- reads-of [parts]
  (reduce-kv (fn [reads _ ^Sort part]
               (if-let [more (.-reads part)] (into [] (distinct) (concat reads more)) reads))
             nil
             parts))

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
      (throw (error/invalid (str "s/like takes a map or a vector, not " (error/brief shape) ".")
                            nil)))
    (make :like value (or source (error/brief value)) (reads-of value))))

(defn- append-parts!
  "Prints a map or vector of sorts. A loop that counts does this in each round, and the printer
  would take longer than all the rest of the round."
  [^StringBuilder text parts]
  (let [keyed? (not (instance? PersistentVector parts))]
    (.append text (if keyed? "{" "["))
    (reduce-kv (fn [^String gap k ^Sort part]
                 (.append text gap)
                 (when keyed?
                   (-> text (.append (str (if (keyword? k) k (error/in-full k)))) (.append " ")))
                 (.append text ^String (.-label part))
                 (if keyed? ", " " "))
               ""
               parts)
    (.append text (if keyed? "}" "]"))))

(defn like-by-parts
  "`like` for a literal map or vector of sorts that has locals in it. Its source text would not tell
  one such shape from another, so it is labelled with its parts."
  [parts ^String head]
  (let [text (StringBuilder.)]
    (when head (-> text (.append "(") (.append head) (.append " ")))
    (append-parts! text parts)
    (when head (.append text ")"))
    (make :like parts (.toString text) (reads-of parts))))

(defn valid [spec source]
  (make :valid spec source nil))

(defn parts
  "The sorts directly inside a sort."
  [sort]
  (decide sort {:map-with vals :vector-of identity}))

(def ^:private check-registered! (lazy/resolved 'entente.impl.spec.clojure-spec/check-registered!))

(defn check-specs!
  "Throws if a sort names a spec that is not registered."
  [^Sort sort place]
  (case (.-kind sort)
    :valid (@check-registered! (.-value sort) place)
    :like (every-part? (.-value sort) (fn [_ part] (check-specs! part place) true))
    nil))
