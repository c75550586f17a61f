(ns entente.impl.spec.automaton-test
  "Tests that automata are shared, made again after a redefinition, and evicted."
  (:require
   [clojure.test :refer [deftest is testing]]
   [entente.impl.bridge.native :as native]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.spec.automaton :as automaton :refer [automaton]]
   [entente.spec :as s]
   [entente.spec.support :as support :refer [ab ba outcome]])
  (:import
   (entente.impl.bridge Native)
   (entente.impl.spec.encode Tables)))

(set! *warn-on-reflection* true)

(s/defsession ::listed [items] (s/cat-every [item items] (s/--> item "a" "b")))

(defn- inline [n]
  (s/--> #(= n %) "a" "b"))

(deftest equal-protocols-share-an-automaton
  (is (identical? (automaton (inline 1000)) (automaton (inline 1000))))
  (is (identical? (automaton (listed (map inc [1 2]))) (automaton (listed (map inc [1 2])))))
  (is (not (identical? (automaton (inline 1)) (automaton (inline 2)))))
  (testing "but = values that behave differently do not"
    (is (= :complete (outcome (listed (sorted-set 1 2)) (ab 1) (ab 2))))
    (is (= :complete (outcome (listed (sorted-set-by > 1 2)) (ab 2) (ab 1)))))
  (testing "and an infinite argument is no trouble"
    (let [counting #(s/loop l [[i & more] %] (s/--> i "a" "b") (s/recur l more))]
      (dotimes [_ 2]
        (is (= 2 (outcome (counting (iterate inc 0)) (ab 0) (ab 1) (ab 1))))))))

(defn small? [n] (< n 10))

(defn- reaches-new-monitors-only
  "After one action, the old protocol allows `old` and the new one `fresh`."
  [protocol redefine! old fresh]
  (let [running (support/start protocol)
        before (automaton protocol)]
    (redefine!)
    (is (not (identical? before (automaton protocol))))
    (is (identical? (automaton protocol) (automaton protocol)))
    (is (= [:complete 1] [(outcome protocol (ab) fresh) (outcome protocol (ab) old)]))
    (is (= [false true false] (mapv #(some? (support/step! running %)) [(ab) fresh old])))))

(deftest redefinition
  (s/defrole ::peer "b")
  (s/defsession ::outer [] (s/--> "a" "b") (::inner))
  (s/defsession ::inner [] (s/--> 50 ::peer "a"))
  (testing "of a protocol"
    (reaches-new-monitors-only ::outer
                               #(s/defsession ::inner [] (s/--> (fn [n] (small? n)) ::peer "a"))
                               (ba 50)
                               (ba 6)))
  (testing "of a role"
    (reaches-new-monitors-only ::outer #(s/defrole ::peer "c") (ba 6) [:sync "c" "a" 6]))
  (testing "of a predicate"
    (with-redefs [small? small?]
      (reaches-new-monitors-only ::outer #(alter-var-root #'small? complement) [:sync "c" "a" 6]
                                 [:sync "c" "a" 60])))
  (testing "of something else"
    (let [before (automaton ::outer)]
      (s/defsession ::unrelated [] (s/end))
      (s/defrole ::peer "c")
      (is (identical? before (automaton ::outer))))))

(deftest a-new-monitor-sees-what-an-atom-holds-now
  (let [limit (atom 1)
        protocol (s/cat-every [_ (range @limit)] (s/--> "a" "b"))]
    (is (= 1 (outcome protocol (ab) (ab))))
    (reset! limit 2)
    (is (= :complete (outcome protocol (ab) (ab))))))

(defn mine [] :mine)

(deftest a-definition-of-the-users-is-not-replaced
  (s/defrole ::mine)
  (is (= :mine (mine))))

(deftest automata-are-evicted-for-their-bytes-long-before-their-number
  (let [is-kept? (fn [n]
                   (let [earliest (automaton (inline n))]
                     (run! #(automaton (inline (+ n %))) (range 1 40))
                     (identical? earliest (automaton (inline n)))))]
    ;; Each automaton counts for a quarter of the limit at most, so this has room for four.
    (with-redefs [automaton/max-cached-bytes 4 automaton/nanos-between-weighings -1]
      (is (not (is-kept? 5000))))
    (is (is-kept? 6000))))

(deftest threads-count-on-while-the-cache-is-evicted-and-the-tables-stay-small
  (let [shared (automaton (s/loop l [i 0]
                            (s/--> #(= i %) "a" "b")
                            (s/? (s/--> (- i) "b" "a"))
                            (s/recur l (inc i))))
        ^Tables tables (automaton/tables shared)
        run (fn []
              (let [m (monitor/start shared)]
                (every? (fn [i]
                          (and (or (pos? (rem i 500)) (support/step! m (ab (inc i))))
                               (not (support/step! m (ab i)))
                               (not (support/step! m (ba (- i))))))
                        (range 4000))))]
    (native/with-handle [address (automaton/handle shared)]
      (Native/protocolSetCacheBudget address 10000))
    (is (every? deref (doall (repeatedly 4 #(future (run))))))
    (is (> 500 (count (.-calls tables))))
    (is (> 500 (count (.-sort-ids tables))))))

(def ^:private buffered-part (s/-->> "a" "b"))

(defn- make-buffered-part [] (s/-->> "a" "b"))

(s/defsession ::handshake [] (s/--> "a" "b"))
(s/defsession ::direct [] (s/-->> "a" "b"))
(s/defsession ::by-call [] (s/close "b" "a") ::direct)
(s/defsession ::by-var [] (s/close "b" "a") buffered-part)
(s/defsession ::by-function [] (s/close "b" "a") (make-buffered-part))
(s/defsession ::by-lookup [] (s/close "b" "a") (:part {:part (make-buffered-part)}))
(s/defsession ::by-computed-name [] (s/session (keyword (namespace ::k) "direct")))
(s/defsession ::by-graph [] (s/graph des (0, 1, 2) (0, "!(Long,a,b)", 1)))
(s/defsession ::given [part] part)
(s/defsession ::by-argument [] (::given (make-buffered-part)))

(deftest a-buffered-put-is-found-however-the-protocol-leads-to-it
  (is (not (automaton/buffered? (automaton ::handshake) "a" "b")))
  (doseq [k [::direct ::by-call ::by-var ::by-function ::by-lookup ::by-computed-name ::by-graph
             ::by-argument]]
    (is (automaton/buffered? (automaton k) "a" "b") (str k))))

(deftest metadata-sets-keys-apart
  (let [key-of #(entente.impl.bridge.StructuralKey. (with-meta {:op :ping} {:trace %}) nil)]
    (is (= (key-of 1) (key-of 1)))
    (is (= 100 (count (set (map (comp hash key-of) (range 100))))))))
