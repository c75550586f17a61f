(ns entente.impl.bridge.stepper-test
  "Copying, forcing and comparing monitors, as recovery after a violation does."
  (:require
   [clojure.test :refer [deftest is testing]]
   [entente.impl.bridge.native :as native]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.spec.automaton :as automaton]
   [entente.spec :as s]
   [entente.spec.support :refer [ab ba start step!]])
  (:import
   (entente.impl.bridge Native Stepper)
   (java.util Random)))

(set! *warn-on-reflection* true)

(defn- copy [^Stepper m]
  (.copy m))

(defn- same? [^Stepper m other]
  (.sameState m other))

(defn- force! [^Stepper m [kind from to payload]]
  (.force m (int ({:sync 0 :send 1 :receive 2 :close 3} kind)) (monitor/port m from to) payload))

(defn- allows! [m & actions]
  (not-any? #(step! m %) actions))

(defn- after [m & actions]
  (let [m (copy m)]
    (is (apply allows! m actions))
    m))

(defn- echoes
  "n loops on the same two channels, in which each reply repeats its request."
  [n]
  (s/par-every [_ (range n)]
    (s/* (s/bind [x (s/-->> "a" "b")] (s/-->> x "b" "a")))))

(deftest a-copy-moves-independently-with-its-own-payloads
  (let [m (after (start (s/* (s/bind [x (s/--> "a" "b")] (s/--> x "b" "a")))) (ab 1))
        twin (copy m)]
    (is (allows! m (ba 1) (ab 2)))
    (is (not (allows! twin (ba 2))))
    (monitor/release! m)
    (is (allows! twin (ba 1)))
    (is (monitor/accepting? twin))))

(deftest a-copy-keeps-the-order-of-enqueues
  (let [m (after (start (echoes 6)) [:send "a" "b" 1] [:send "a" "b" 2])
        twin (after m [:receive "a" "b"])]
    (is (not (allows! twin [:send "b" "a" 2])))
    (is (allows! twin [:send "b" "a" 1]))))

(deftest a-chain-of-copies-agrees-with-one-monitor-through-evictions
  (doseq [protocol [(s/* (s/bind [x (s/-->> "a" "b")] (s/-->> x "b" "a")))
                    (s/causal (s/* (s/bind [x (s/-->> "a" "b")] (s/-->> x "b" "a"))))
                    (echoes 6)]]
    (let [random (Random. 1)
          m (start protocol)
          actions (vec (for [[from to] [["a" "b"] ["b" "a"]]
                             [kind payload] [[:send 1] [:send 2] [:receive]]]
                         [kind from to payload]))]
      (native/with-handle [address (automaton/handle (monitor/automaton m))]
        (Native/protocolSetCacheBudget address 0))
      (is (nil? (loop [twin (copy m) left 400]
                  (let [action (actions (.nextInt random (count actions)))
                        next-twin (copy twin)]
                    (monitor/release! twin)
                    (cond
                      (not= (allows! m action) (allows! next-twin action)) [left action]
                      (not= (monitor/expected m) (monitor/expected next-twin)) [left :expected]
                      (not (same? m (copy m))) [left :same]
                      (pos? left) (recur next-twin (dec left))))))))))

(deftest a-forced-step-matches-every-sort-and-runs-no-predicate
  (let [runs (atom 0)
        never (fn [_] (swap! runs inc) false)
        m (start (s/alt (s/cat (s/--> never "a" "b") (s/--> 1 "b" "a"))
                        (s/cat (s/--> String "a" "b") (s/--> 2 "b" "a"))))
        before (copy m)]
    (testing "an impossible action changes nothing"
      (is (false? (force! m (ba 1))))
      (is (same? m before)))
    (is (true? (force! m (ab nil))))
    (is (zero? @runs))
    (is (= [true true false] (map #(allows! (copy m) (ba %)) [1 2 3])))))

(deftest sorts-that-read-a-forced-payload-match-anything
  (let [m (start (s/* (s/bind [x (s/--> Long "a" "b")]
                        (s/--> #(= % (inc x)) "b" "a")
                        (s/--> String "b" "a"))))]
    (dotimes [_ 3]
      (is (force! m (ab :wrong)))
      (is (allows! m (ba :anything)))
      (is (not (allows! m (ba :no-string))))
      (testing "the slot is checked again once it is used again"
        (is (allows! m (ba "") (ab 1)))
        (is (not (allows! m (ba 1))))
        (is (allows! m (ba 2) (ba "")))))))

(deftest states-differ-by-place-payload-and-order-of-enqueues
  (let [m (start (s/* (s/bind [x (s/--> "a" "b")] (s/--> x "b" "a") (s/--> "b" "a"))))]
    (is (same? m (after m (ab 1) (ba 1) (ba))))
    (is (not (same? m (after m (ab 1) (ba 1)))))
    (is (same? (after m (ab :x)) (after m (ab :x))))
    (is (not (same? (after m (ab :x)) (after m (ab :y))))))
  (let [m (after (start (s/par-every [_ (range 6)]
                          (s/bind [x (s/--> "c" "a")] (s/-->> x "a" "b") (s/--> x "b" "c"))))
                 [:sync "c" "a" :x]
                 [:sync "c" "a" :y])
        sent (fn [& payloads] (apply after m (for [x payloads] [:send "a" "b" x])))]
    (is (same? (sent :x :y) (sent :x :y)))
    (is (not (same? (sent :x :y) (sent :y :x))))))
