;; The formatter would join the imports into one long line.
#_:standard-clj/ignore
(ns entente.impl.frontend.analysis.types
  "Questions about abstract values: their class, truth and equality. An answer
  is a list of cases, `[true-or-false value]`, one for each way that it can
  fall, with what is then known of the value."
  (:require
   [clojure.core.async.impl.protocols]
   [entente.impl.frontend.analysis.value :as v])
  (:import
   (clojure.core.async.impl.protocols ReadPort)
   (clojure.lang AFunction APersistentMap APersistentSet APersistentVector ASeq IFn IPersistentList
                 IPersistentMap IPersistentSet IPersistentVector IRecord ISeq Keyword LazySeq
                 Symbol)
   (java.lang.reflect Modifier)))

(set! *warn-on-reflection* true)

(defn types
  "The types that `x` may have at run time."
  [x]
  (case (v/kind x)
    :unknown (:types x)
    :chan #{(if (= :outside (:foreign x)) Object ReadPort)}
    (:closure :fn) #{AFunction}
    :session #{IFn}
    :lazy #{ISeq}
    :box #{(:class x)}
    (cond
      (nil? x) #{:nil}
      (false? x) #{:false}
      (or (instance? Integer x) (instance? Short x) (instance? Byte x))
      (conj #{Integer Long} (class x))
      (record? x) #{(class x)}
      (vector? x) #{APersistentVector}
      (map? x) #{APersistentMap}
      (set? x) #{APersistentSet}
      (seq? x) #{ISeq}
      :else #{(class x)})))

(defn with-types
  "The unknown `x`, now known to be of one of `ts`."
  [x ts]
  (condp = ts
    #{:nil} nil
    #{:false} false
    #{Boolean} true
    (v/amend x :types ts)))

(defn- extends-class? [^Class sub ^Class super]
  (.isAssignableFrom super sub))

(def ^:private families
  "No ordinary object belongs to two of these."
  [IPersistentVector IPersistentMap IPersistentSet ISeq Number CharSequence Throwable ReadPort
   AFunction])

(defn- disjoint? [^Class a ^Class b]
  (let [family (fn [c] (some #(when (extends-class? c %) %) families))]
    (and (not (extends-class? a b))
         (not (extends-class? b a))
         (or (not (or (.isInterface a) (.isInterface b)))
             (Modifier/isFinal (.getModifiers a))
             (Modifier/isFinal (.getModifiers b))
             (when-let [fa (family a)]
               (not= fa (or (family b) fa)))))))

(defn- as-class [t]
  (case t :nil Void :false Boolean t))

(defn- within? [t c]
  (and (not= :nil t)
       (or (extends-class? (as-class t) c)
           (and (= t ISeq) (extends-class? ASeq c) (extends-class? LazySeq c)))))

(defn all-of?
  "True if `x` is surely an instance of one of `classes`."
  [x classes]
  (every? (fn [t] (some #(within? t %) classes)) (types x)))

(defn- cases-by-types [x yes no]
  (let [refined #(if (v/unknown? x) (with-types x %) x)]
    (cond-> []
      (seq yes) (conj [true (refined yes)])
      (seq no) (conj [false (refined no)]))))

(defn instance-cases
  "Is `x` an instance of one of `classes`?"
  [x classes]
  ;; Which class a seq has depends on how it was made, which models do not keep.
  (if (and (coll? x) (or (not (seq? x)) (and (list? x) (some #{IPersistentList} classes))))
    [[(boolean (some #(instance? % x) classes)) x]]
    (let [ts (types x)
          inside? (fn [t] (some #(within? t %) classes))]
      (cases-by-types x
                      (into #{} (mapcat (fn [t]
                                          (cond
                                            (inside? t) [t]
                                            (class? t) (remove #(disjoint? t %) classes))))
                            ts)
                      (into #{} (remove inside?) ts)))))

(defn may-be? [x c]
  (boolean (some first (instance-cases x [c]))))

(defn truth-cases [x]
  (if (v/unknown? x)
    (let [ts (:types x)]
      (cases-by-types x (disj ts :nil :false) (into #{} (filter keyword?) ts)))
    [[(boolean x) x]]))

(defn nil-cases [x]
  (if (v/unknown? x)
    (let [ts (:types x)]
      (cases-by-types x (when (ts :nil) #{:nil}) (disj ts :nil)))
    [[(nil? x) x]]))

(defn verdict
  "True or false if all `cases` agree, else nil."
  [cases]
  (when (apply = (map first cases))
    (ffirst cases)))

(defn- equality-class
  "Values of classes that are disjoint under this are never `=`."
  [t]
  (let [c (as-class t)]
    (cond
      (extends-class? c Number) Number
      (or (extends-class? c java.util.Collection) (extends-class? c java.util.Map)
          (extends-class? c clojure.lang.IPersistentCollection)) Iterable
      :else c)))

(defn- may-equal? [a b]
  (boolean (some (fn [ta]
                   (some (fn [tb]
                           (if (or (keyword? ta) (keyword? tb))
                             (= ta tb)
                             (not (disjoint? (equality-class ta) (equality-class tb)))))
                         (types b)))
                 (types a))))

(defn- all-equal [answers]
  (cond (some false? answers) false
        (every? true? answers) true))

(defn- hidden? [x]
  (or (v/unknown? x) (:foreign (when (v/kind x) x))))

(defn equal
  "Whether `a` and `b` are `=`: true, false, or nil for maybe. Only a channel
  that has escaped can equal something unknown, so `(escaped? channel)` is asked."
  [a b escaped?]
  (cond
    (and (= :chan (v/kind a) (v/kind b)) (= (:id a) (:id b))) true
    (and (v/exact? a) (v/exact? b)) (= a b)
    (not (may-equal? a b)) false
    (and (v/own-channel? a) (hidden? b))
    (when-not (and (not= :timeout (:foreign b)) (escaped? a)) false)
    (and (v/own-channel? b) (hidden? a)) (recur b a escaped?)
    (and (keyword? a) (= :chan (v/kind b))) false
    (and (keyword? b) (= :chan (v/kind a))) false
    (or (v/kind a) (v/kind b)) nil
    (and (sequential? a) (sequential? b))
    (and (= (count a) (count b)) (all-equal (map #(equal %1 %2 escaped?) a b)))
    (and (map? a) (map? b)) (and (= (zipmap (keys a) (repeat nil)) (zipmap (keys b) (repeat nil)))
                                 (or (= (class a) (class b)) (not (or (record? a) (record? b))))
                                 (all-equal (map (fn [[k part]] (equal part (get b k) escaped?))
                                                 a)))
    :else false))

(defn- only-equal-to-itself? [x]
  (or (nil? x) (#{Boolean Character Keyword String Symbol} (class x))))

(defn equal-cases
  "Is `x` equal to `other`?"
  [x other escaped?]
  (let [answer (equal x other escaped?)]
    (cond
      (some? answer) [[answer x]]
      (not (v/unknown? x)) [[true x] [false x]]
      (nil? other) (nil-cases x)
      (and (boolean? other) (= x v/some-boolean)) [[true other] [false (not other)]]
      (or (only-equal-to-itself? other) (and (= x v/some-long) (instance? Long other)))
      [[true other] [false x]]
      :else [[true x] [false x]])))

(defn blur
  "An unknown that covers `x`, which must hold no channel."
  [x]
  (cond
    (v/unknown? x) x
    (map? x) (v/amend (v/unknown (types x)) :entries (into {} (filter (comp keyword? key)) x))
    :else (v/unknown (types x))))

(defn join
  "A value that covers both `a` and `b`, which must hold no channel."
  [a b]
  (cond
    (v/same? a b) a
    (and (map? a) (= (class a) (class b)) (= (keys a) (keys b)))
    (reduce-kv #(update %1 %2 join %3) a (into {} b))
    (and (vector? a) (= (class a) (class b)) (= (count a) (count b)) (not (map-entry? a)))
    (mapv join a b)
    :else (v/unknown (into (types a) (types b)))))

(defn join-all [xs]
  (if (seq xs) (reduce join xs) v/anything))

(defn of-java-type
  "What a field or a method of this declared type gives."
  [^Class c]
  (condp = c
    Void/TYPE nil
    Boolean/TYPE v/some-boolean
    Long/TYPE v/some-long
    Integer/TYPE v/some-int
    Double/TYPE (v/instance Double)
    Character/TYPE (v/instance Character)
    (if (.isPrimitive c) (v/instance Number) (v/or-nil (v/instance c)))))

(defn as-stored
  "What the unknown map `m` holds at the key `k` once `x` has been put there. If it may be a record,
  a primitive field may have converted `x`."
  [m k x]
  (let [as-in (fn [t]
                (cond
                  (keyword? t) x
                  (extends-class? t IRecord) (if-let [field (get (v/primitive-fields t) k)]
                                               (of-java-type field)
                                               x)
                  (extends-class? t APersistentMap) x
                  (or (may-be? x Number) (may-be? x Character))
                  (join x (v/unknown #{Number Character}))
                  :else x))]
    (join-all (map as-in (types m)))))

(defn may-run-code?
  "True if walking, printing, comparing or calling `x` may run code, as a lazy seq from outside
  would."
  [x]
  (v/holds? #(case (v/kind %)
               :unknown (if-let [[item] (:elem %)]
                          (may-run-code? item)
                          (not-every? (some-fn keyword? #{Number} v/scalar-classes) (:types %)))
               (:closure :fn :lazy) true
               false)
            x))

(defn plain?
  "True if `x` is only data: forgetting it loses no channel and no code."
  [x]
  (not (v/holds? #(not (#{:unknown :box} (v/kind %))) x)))
