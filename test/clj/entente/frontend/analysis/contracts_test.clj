(ns entente.frontend.analysis.contracts-test
  "Programs that send a wrong payload because an object of theirs breaks one of Java's or Clojure's
  contracts. Each must be left to run time, and must fail there."
  (:require
   [clojure.core.protocols :as protocols]
   [clojure.string :as str]
   [clojure.test :refer [deftest is testing]]
   [entente.async :as a]
   [entente.frontend.analysis.sending :refer [caught caught-at-times proved unknown]]
   [entente.gradual :as g]
   [entente.opaque :as opaque]
   [entente.runtime.support :refer [reason thrown]]
   [entente.spec :as s]))

(defrecord Untitled [title]
  Object
  (toString [_] title))

(deftype Blank []
  Object
  (toString [_] nil))

(deftype Draft [^:unsynchronized-mutable text]
  Object
  (toString [_] text))

(defrecord Money [amount]
  Object
  (toString [_] (str "$" amount)))

(def ^:private blanks
  {:record (->Untitled nil)
   :type (->Blank)
   :reify (reify Object (toString [_] nil))})

(def ^:private blank-proxy (proxy [Object] [] (toString [] nil)))

(defmacro ^:private if-text [form]
  `(if (string? ~form) 1 "no text"))

(deftest text-that-is-nil
  (testing "the body makes the object"
    (caught-at-times (if-text (str (reify Object (toString [_] nil)))))
    (caught-at-times (if-text (str (->Untitled nil))))
    (caught-at-times (if-text (str (map->Untitled {}))))
    (caught-at-times (if-text (str (->Blank))))
    (caught (if-text (str (Draft. nil))))
    (caught (if-text (str (proxy [Object] [] (toString [] nil))))))
  (testing "a var holds it"
    (caught-at-times (if-text (str (:record blanks))))
    (caught (if-text (str (:type blanks))))
    (caught (if-text (str (:reify blanks))))
    (caught (if-text (str blank-proxy))))
  (testing "the checker has lost sight of it, or meets it only later"
    (caught (if-text (str (unknown (->Blank)))))
    (caught (let [text (str (unknown nil) (unknown nil))
                  other (str ((opaque/function #(:type blanks))))]
              (if (and text other) 1 "no text"))))
  (testing "other functions give its text"
    (caught (if-text (apply str (unknown [(->Blank)]))))
    (caught (if-text (str/join [(->Blank)])))
    (caught (if-text (name (reify clojure.lang.Named (getName [_] nil))))))
  (testing "other text is still a string"
    (proved (if-text (str (unknown 1))))
    (proved (if-text (str (->Money (unknown 1)))))
    (proved (if-text (str "" (->Blank))))
    (proved (do (->Blank) (if-text (str (long (unknown 1))))))
    (proved (do (proxy [Object] [] (hashCode [] 1)) (if-text (str (unknown 1)))))))

(deftype Header [text]
  Object
  (equals [_ other] (.equalsIgnoreCase ^String text (str other))))

(def ^:private wildcard (reify Object (equals [_ _] true)))

(deftest an-object-that-equals-other-things
  (caught (if (= wildcard "text") "same" 1))
  (caught (if (= (->Header "") nil) "same" 1))
  (caught (let [x (unknown (->Header "Accept"))] (if (= x "accept") (if-text x) 1)))
  (proved (let [x (unknown "accept")] (if (= x "accept") (if-text x) 1))))

(defn- by-length [a b]
  (compare (count (name a)) (count (name b))))

(def ^:private by-lengths (sorted-map-by by-length))

(def ^:private by-names (sorted-map))

(deftype Texts [entries]
  clojure.lang.Associative
  (assoc [_ k v] (assoc entries k (str v)))
  (cons [_ _] nil)
  clojure.lang.IObj
  (withMeta [_ m] (Texts. m)))

(deftest a-collection-that-does-not-keep-what-it-is-given
  (caught (if-text (:a (assoc (sorted-map-by by-length) :a "text" :b 1))))
  (caught (:a (assoc by-lengths :a 1 :b "text")))
  (caught (if-text (:a (assoc (dissoc by-lengths :c) :a "text" :b 1))))
  (caught (if (keyword? (:a (assoc (unknown (->Texts {})) :a :word))) 1 "text"))
  (caught (:a (.-entries ^Texts (with-meta (Texts. {:a 1}) {:a "text"}))))
  (proved (:a (assoc by-names :a 1 :b "text")))
  (proved (do (sorted-map-by by-length) (:a (assoc {} :a 1 :b "text")))))

(defrecord Rows []
  clojure.lang.IReduceInit
  (reduce [_ f init] (f init 1)))

(defrecord Page [^long number]
  clojure.lang.IReduceInit
  (reduce [_ _ _] "closed"))

(def ^:private page (->Page 1))

(deftype Cursor [])

(extend-type Cursor
  protocols/CollReduce
  (coll-reduce ([_ _] "closed") ([_ _ _] "closed")))

(def ^:private rows (reify clojure.lang.IReduceInit (reduce [_ _ _] "closed")))

(deftest a-collection-that-reduces-itself
  (caught (reduce (fn [_ _] 1) 0 (reify clojure.lang.IReduceInit (reduce [_ _ _] "closed"))))
  (caught (reduce (fn [_ _] 1) 0 rows))
  (caught (reduce (fn [_ _] 1) 0 (->Cursor)))
  (caught (transduce (map identity) (fn ([n] n) ([_ _] 1)) 0 rows))
  (caught (reduce-kv (fn [_ _ _] 1) 0 (reify protocols/IKVReduce (kv-reduce [_ _ _] "closed"))))
  (testing "it need not unwrap what is reduced, nor have the items of its seq"
    (caught (reduce (fn [_ _] (reduced 1)) 0 (->Rows)))
    (caught (if (empty? (vec (->Rows))) 1 "a row"))
    (caught (if (empty? (mapv identity (->Rows))) 1 "a row")))
  (proved (:number page))
  (proved (reduce (fn [_ _] 1) 0 (unknown [1])))
  (proved (do (->Rows) (reduce + 0 [1 2]))))

(deftype Handler []
  clojure.lang.IFn
  (invoke [_ _] 1)
  (invoke [_ _ _ _ _] 1)
  (applyTo [_ _] "applied"))

(deftest an-object-that-is-applied
  (caught (apply (->Handler) [0]))
  (caught (apply (reify clojure.lang.IFn (invoke [_ _] 1) (applyTo [_ _] "applied")) [0]))
  (caught ((partial (->Handler) 0) 0 0 0 0))
  (caught ((comp identity (->Handler)) 0 0 0 0))
  (proved ((->Handler) 0)))

(defn- size
  {:inline (fn [_] "inlined") :inline-arities #{1}}
  ([_] 1)
  ([_ _] 2))

(definline twice [x]
  `(do ~x ~x))

(deftest a-function-that-is-inlined
  (caught-at-times (size 0))
  (caught-at-times (let [c (doto (a/chan 2) (a/>!! 1) (a/>!! "second"))] (twice (a/<!! c))))
  (testing "the compiler does not see that one of Clojure's has been redefined"
    (with-redefs [unchecked-negate (constantly 1)]
      (caught (unchecked-negate (unknown 1.5)))))
  (testing "the function itself runs for another arity, and as a value"
    (proved (size 0 0))
    (proved (first (map size [0])))))

(s/defsession ::relay []
  (s/--> (s/like [Long]) "a" "b")
  (s/--> Long "b" "c"))

(defmacro ^:private relaying
  "Sends a vector, runs `meanwhile`, and sends on the item of the vector that was received."
  [form made meanwhile]
  `(~form [k# ::relay]
     (let [~@made]
       (a/thread (a/>!! (k# "a" "b") ~'v))
       (let [received# (a/<!! (k# "a" "b"))]
         ~meanwhile
         (a/thread (a/>!! (k# "b" "c") (nth received# 0)))
         (a/<!! (k# "b" "c"))))))

(def ^:private cells (object-array [1]))

(def ^:private over-cells (vec cells))

(defn- port-of [{:keys [port]}] port)

(defn- new-row [] (object-array [1]))

(defn- fill! [^objects row] (aset row 0 "text"))

(deftest a-plain-function-that-uses-an-array
  (is (= :entente/violation
         (reason (thrown (relaying g/session [row (new-row) v (vec row)] (fill! row))))))
  (testing "destructuring a map is no such use"
    (is (= :off (get (:plan (relaying g/check [v (vec (unknown [1]))] (port-of (unknown {}))))
                     ["b" "c"])))))

(deftest a-vector-over-an-array-that-changes
  (is (= :entente/violation
         (reason (thrown (relaying g/session
                                   [array (object-array [1]) v (vec array)]
                                   (aset ^objects array 0 "text"))))))
  (is (= :off (get (:plan (relaying g/check [v (vec (unknown [1]))] nil)) ["b" "c"])))
  (caught (do (aset ^objects cells 0 "text") (first over-cells)))
  (aset ^objects cells 0 1))

(defn- untitled [] (->Untitled nil))

(defn- load-title [] (untitled))

(defn- open-rows [] (reify clojure.lang.IReduceInit (reduce [_ _ _] "closed")))

(defn- new-proxy [] (proxy [Object] [] (toString [] nil)))

(defn- new-ranking [] (sorted-map-by by-length))

(defn- ranking [] by-lengths)

(defn- parse-flag [^String text] (Boolean. text))

(defn- lookup [m] (StringBuilder. (str (:name m))))

(deftest a-plain-function-that-only-computes-on-data
  (caught-at-times (if-text (str (load-title))))
  (caught (reduce (fn [_ _] 1) 0 (open-rows)))
  (caught (if-text (str (new-proxy))))
  (caught (if-text (:a (assoc (new-ranking) :a "text" :b 1))))
  (caught (if-text (:a (assoc (ranking) :a "text" :b 1))))
  (caught (let [b (parse-flag "false")] (if (= b false) (if b "both" 1) 1)))
  (proved (if-text (str (lookup (unknown {}))))))

(def ^:private settings {:verbose? (Boolean. false)})

(deftest a-copy-of-a-boolean
  (caught-at-times (if (:verbose? settings) "a copy is truthy" 1))
  (caught (let [b (Boolean. "true")] (cond (true? b) 1 (false? b) 1 :else "neither")))
  (caught (let [b (Boolean. "false")] (if (and b (= b false)) "both" 1)))
  (caught (let [b (unknown (Boolean. "false"))] (if (= b false) (if b "both" 1) 1)))
  (caught (let [b (Boolean. "false")] (if (and b (not (boolean b))) "both" 1)))
  (caught (let [b (unknown (Boolean. "true"))]
            (if (boolean? b) (cond (true? b) 1 (false? b) 1 :else "neither") 1)))
  (caught (let [b (.orElseThrow (java.util.Optional/of (Boolean. "false")))]
            (if (and b (case b false true nil)) "both" 1)))
  (proved (let [b (Boolean/parseBoolean (unknown "true"))] (cond (true? b) 1 (false? b) 1))))
