(ns entente.impl.spec.sort-test
  (:require
   [clojure.spec.alpha :as spec]
   [clojure.test :refer [are deftest is testing]]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.predicates :as predicates]
   [entente.spec :as s]
   [entente.spec.support :as support :refer [ab ba mismatch outcome]])
  (:import
   (entente.impl.bridge Stepper)))

(set! *warn-on-reflection* true)

(deftest classes-predicates-and-constants
  (let [limit 3]
    (are [sort good bad text] (let [protocol (s/--> sort "a" "b")]
                                (and (= :complete (outcome protocol (ab good)))
                                     (= text (mismatch protocol bad))))
      Long 1 (int 1) "Integer, expected Long"
      CharSequence "x" {} "a map, expected CharSequence"
      #(when (< % limit) :yes) 2 3 "3, expected #(when (< % limit) :yes)"
      int? (int 1) 1.5 "1.5, expected int?"
      #'odd? 1 2 "2, expected clojure.core/odd?"
      #{:x false} false (range) "(0 1 2 3 4 5 6 7 ...), expected #{false :x}"
      :ok :ok {:ok 1} "{:ok 1}, expected :ok"
      (inc limit) 4 5 "5, expected 4")))

(deftest a-predicate-that-tests-only-a-class-agrees-with-its-function
  (doseq [predicate (keys predicates/by-function)
          payload [1 (int 1) 1N 1/2 1.5 (float 1) 1M \a "a" :a 'a false [] () (range 2) #{} {} inc
                   (random-uuid) (reduced 1) (first {1 2}) (Object.)]]
    (is (= (predicate payload) (= :complete (outcome (s/--> predicate "a" "b") (ab payload))))
        [predicate payload])))

(deftest a-predicate-runs-only-when-its-transition-asks
  (let [calls (java.util.concurrent.atomic.AtomicInteger.)
        counted (fn [_] (.incrementAndGet calls))
        protocol (s/cat (s/alt (s/--> "a" "b") (s/--> counted "b" "a")) (s/--> counted "a" "b"))]
    (is (= [:unfinished 0] [(outcome protocol (ab)) (.get calls)]))
    (is (= [:complete 1] [(outcome protocol (ab) (ab)) (.get calls)]))))

(deftest a-predicate-that-throws-does-not-match
  (is (= :complete (outcome (s/alt (s/--> odd? "a" "b") (s/--> string? "a" "b")) (ab "x"))))
  (let [m (support/start (s/--> odd? "a" "b"))]
    (is (instance? IllegalArgumentException (:cause (support/step! m (ab "x")))))
    (is (nil? (support/step! m (ab 1))))))

(deftest a-predicate-cannot-use-its-monitor-but-may-release-it
  (let [self (promise)
        m (support/start (s/alt (s/--> (fn [_] (support/step! @self (ab))) "a" "b")
                                (s/--> (fn [_] (monitor/release! @self) true) "b" "a")))]
    (deliver self m)
    (is (instance? IllegalStateException (:cause (support/step! m (ab)))))
    (is (nil? (support/step! m (ba))))
    (is (= [nil true []] [(support/step! m (ab)) (monitor/accepting? m) (monitor/expected m)]))))

(deftest more-class-sorts-than-fit-in-a-word
  (let [classes (take 70 (remove #{Object}
                                 (sort-by str (vals (ns-imports 'entente.impl.spec.sort-test)))))
        protocol (s/cat (s/? (s/alt-every [type classes] (s/--> type "b" "a")))
                        (s/--> java.util.Date "a" "b"))]
    (is (= :complete (outcome protocol (ab (java.util.Date.)))))
    (is (= "Long, expected java.util.Date" (mismatch protocol 1)))))

(def ^:private vote (s/like {:type :vote :ok? Boolean :by {:at [Long pos?]}}))

(deftest like-names-the-key
  (let [good {:type :vote :ok? false :by {:at [1 2]} :extra 1}
        protocol (s/--> vote "a" "b")]
    (is (= :complete (outcome protocol (ab good))))
    (are [payload text] (= text (mismatch protocol payload))
      "x" "String, expected a map"
      (dissoc good :ok?) "the key :ok? is missing"
      (assoc good :ok? nil) "at :ok?: nil, expected Boolean"
      (assoc-in good [:by :at] [1]) "at [:by :at]: a vector of 1, expected a vector of 2"
      (assoc-in good [:by :at 1] 0) "at [:by :at 1]: 0, expected pos?"))
  (testing "of the shape that fits best"
    (is (= "at :n: String, expected Long"
           (mismatch (s/alt-every [type [:x :y :z]] (s/--> (s/like {:type type :n Long}) "a" "b"))
                     {:type :y :n ""})))))

(spec/def ::quantity pos-int?)
(spec/def ::order (spec/keys :req-un [::quantity]))

(deftest valid-names-the-spec
  (let [protocol (s/--> (s/valid ::order) "a" "b")]
    (is (= :complete (outcome protocol (ab {:quantity 1}))))
    (is (= (str "at :quantity: 0 fails pos-int? in spec " ::quantity " of " ::order)
           (mismatch protocol {:quantity 0})))))

(defn- reply-to [request]
  (s/like {:id (:id request)}))

(s/defsession ::answer [sort] (s/--> sort "b" "a"))

(deftest a-bound-payload-reaches-sorts-of-every-kind
  (are [protocol] (= [:complete 3]
                     (for [id [2 1]]
                       (outcome (s/* protocol) (ab {:id 1}) (ba {:id 1}) (ab {:id 2})
                                (ba {:id id}))))
    (s/bind [req (s/--> "a" "b")] (s/--> #(= (:id %) (:id req)) "b" "a"))
    (s/bind [req (s/--> "a" "b")] (s/--> req "b" "a"))
    (s/bind [{:keys [id] :as req} (s/--> "a" "b")]
      (s/--> (s/like {:id id}) "b" "a")
      (s/? (s/--> req "b" "c")))
    (s/bind [req (s/--> "a" "b")] (s/--> (s/like {:id (:id req)}) "b" "a"))
    (s/bind [req (s/--> "a" "b")] (s/--> (reply-to req) "b" "a"))
    (s/bind [req (s/--> "a" "b")] (::answer (s/predicate #(= % req))))
    (s/bind [req (s/--> "a" "b")] (s/loop l [] (s/--> req "b" "a")))
    (s/bind [req (s/--> "a" "b")] (first [(s/--> req "b" "a")]))))

(deftest several-names-and-shadowing
  (let [sum (s/bind [x (s/--> "a" "b") y (s/--> "a" "b")] (s/--> (+ x y) "b" "a"))
        inner (s/bind [x (s/--> "a" "b")]
                (s/bind [x (s/--> (inc x) "a" "b")] (s/--> x "b" "a"))
                (s/--> x "b" "a"))
        rising (s/loop l [above Long]
                 (s/bind [x (s/--> above "a" "b")]
                   (s/? (s/--> above "b" "a"))
                   (s/recur l (s/predicate #(< x %)))))]
    (is (= [:complete 2] (for [n [5 4]] (outcome sum (ab 2) (ab 3) (ba n)))))
    (is (= :complete (outcome inner (ab 1) (ab 2) (ba 2) (ba 1))))
    (is (= 4 (outcome rising (ab 1) (ab 5) (ba 2) (ab 6) (ab 6))))))

(deftest like-keeps-the-parts-that-read-nothing-in-view
  (let [m (support/start (s/bind [tx (s/--> "a" "b")]
                           (s/--> (s/like {:type :commit :tx tx}) "b" "a")))
        _ (support/step! m (ab 7))
        sort (some #(let [sort (automaton/sort-of (monitor/automaton m) %)]
                      (when (= :like (:kind sort)) sort))
                   (range 70))]
    (is (= {:type :constant :tx :dependent} (update-vals (:value sort) :kind)))
    (is (= "at :tx: 8, expected 7, which is tx"
           (:mismatch (support/step! m (ba {:type :commit :tx 8})))))))

(defn- payloads-held [m]
  (remove nil? (.get (doto (.getDeclaredField Stepper "slots") (.setAccessible true)) m)))

(deftest a-payload-is-held-only-until-its-last-reader
  (let [m (support/start (s/causal (s/* (s/bind [x (s/-->> "a" "b")] (s/-->> x "b" "c")))))
        run (fn [actions] (is (not-any? #(support/step! m %) actions)))]
    (run (for [id (range 50)] [:send "a" "b" id]))
    (run (mapcat (fn [id] [[:receive "a" "b"] [:send "b" "c" id]]) (range 48)))
    (is (= #{48 49} (set (payloads-held m))))))

(deftest a-shape-with-locals-is-labelled-as-the-printer-would
  (let [[n word] [7 :a/b]]
    (is (= "(s/like {:id 7, \"k\" [:a/b Long], 3 {:n 7}})"
           (pr-str (s/like {:id n "k" [word Long] 3 {:n n}}))))))
