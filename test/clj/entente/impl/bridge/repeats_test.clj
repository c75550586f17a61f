(ns entente.impl.bridge.repeats-test
  "A monitor repeats known steps by itself, and unfolds a loop that counts. A fresh copy does
  neither, so a chain of copies is the reference here."
  (:require
   [clojure.test :refer [deftest is]]
   [entente.impl.bridge.native :as native]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.encode :as encode]
   [entente.runtime.support :as runtime]
   [entente.spec :as s]
   [entente.spec.support :refer [ab ba failure start step!]])
  (:import
   (entente.impl.bridge Native Stepper)
   (entente.impl.spec.encode Tables)
   (java.lang.ref WeakReference)
   (java.util Random)))

(set! *warn-on-reflection* true)

(def ^:private tests-run (atom 0))

(defn- counted [f]
  (fn [payload] (swap! tests-run inc) (f payload)))

(defn- residue [i]
  #(= % (mod i 3)))

(def ^:private loops
  [(s/* (s/-->> Long "a" "b") (s/alt (s/--> String "b" "a") (s/--> 1 "b" "a")))
   (s/* (s/alt [(s/--> (counted #{0 1}) "a" "b") (s/--> 0 "b" "a")]
               [(s/--> (counted #{1 2}) "a" "b") (s/--> 1 "b" "a")]))
   (s/* (s/bind [x (s/-->> Long "a" "b")] (s/* (s/--> "a" "b")) (s/--> x "b" "a")))
   (s/par (s/* (s/bind [x (s/--> Long "a" "b")] (s/--> x "b" "a")))
          (s/* (s/bind [y (s/-->> "a" "b")] (s/--> (counted #(not= y %)) "a" "b"))))
   ;; This has more states than a monitor keeps, so it forgets them again and again.
   (s/* (s/cat-every [i (range 40)] (s/+ (s/--> 0 "a" "b")) (s/--> (residue i) "b" "a")))])

(def ^:private counters
  [(s/loop again [i 0] (s/-->> Long "a" "b") (s/recur again (inc i)))
   (s/loop again [i 0] (s/--> (residue i) "a" "b") (s/recur again (inc i)))
   (s/loop again [i 0, j 0]
     (s/alt [(s/--> (residue i) "a" "b") (s/recur again (inc i) j)]
            [(s/* (s/--> String "b" "a")) (s/--> (residue j) "b" "a") (s/recur again i (inc j))]))
   (s/* (s/loop again [i 0]
          (s/if (< i 150)
            [(s/if (odd? i) (s/--> (residue i) "a" "b") (s/end)) (s/recur again (inc i))]))
        (s/--> String "b" "a"))
   (s/loop again [i 0]
     (s/bind [x (s/--> Long "a" "b")]
       (s/--> #(= % (mod (+ x i) 3)) "b" "a")
       (s/recur again (inc i))))
   (s/loop again [i 0]
     (s/--> (residue i) "a" "b")
     (s/* (s/--> (residue i) "b" "a"))
     (s/? (s/recur again (inc i))))
   (s/par (s/loop again [i 0] (s/--> (residue i) "a" "b") (s/recur again (inc i)))
          (s/* (s/-->> Long "a" "b"))
          (s/* (s/--> 1 "a" "b") (s/--> "b" "a")))
   ;; Each of these has some rounds that cannot be unfolded.
   (s/loop again [i 0]
     (s/bind [x (s/--> Long "a" "b")]
       (s/if (zero? (mod i 90))
         (s/loop echo [] (s/--> x "b" "a") (s/alt (s/recur echo) (s/recur again (inc i))))
         (s/recur again (inc i)))))
   (s/loop again [i 0]
     (s/if (< 80 (mod i 90)) (s/? (s/--> (residue i) "b" "a")) (s/--> (residue i) "a" "b"))
     (s/recur again (inc i)))
   (s/loop again [i 0]
     (s/--> (residue i) "a" "b")
     (s/if (zero? (mod i 90)) (s/? (s/any)))
     (s/recur again (inc i)))
   (s/loop again [i 0]
     (s/alt [(s/--> (residue i) "a" "b") (s/recur again (inc i))]
            (s/if (zero? (mod i 90))
              [(s/--> Long "a" "b") (s/recur again (+ i 2))]
              [(s/--> "b" "a") (s/recur again (inc i))])))
   (s/loop again [i 0]
     (s/if (zero? (mod i 90))
       (s/par (s/--> "a" "b") (s/--> "b" "a"))
       (s/--> (residue i) "a" "b"))
     (s/recur again (inc i)))])

(def ^:private actions
  (into [[:receive "a" "b"]]
        (for [[kind from to] [[:sync "a" "b"] [:sync "b" "a"] [:send "a" "b"]]
              payload [0 1 2 "text"]]
          [kind from to payload])))

(defn- outcome
  "What becomes of an action, and how many predicates it runs. Explaining a refusal asks the core."
  [^Stepper m [kind from to payload :as action] explain?]
  (reset! tests-run 0)
  [(if explain?
     (update (step! m action) :expected set)
     (.step m (monitor/kind-code kind) (monitor/port m from to) payload))
   @tests-run])

(defn- first-difference [start-monitor seed]
  (let [random (Random. seed)
        m (start-monitor)]
    (native/with-handle [address (automaton/handle (monitor/automaton m))]
      (Native/protocolSetCacheBudget address (if (odd? seed) 5000 1000000)))
    (loop [^Stepper reference (start-monitor) turn 0]
      (let [action (actions (.nextInt random (count actions)))
            asks? (zero? (.nextInt random 1000))
            copy (.copy reference)]
        (monitor/release! reference)
        (cond
          (not= (outcome m action asks?) (outcome copy action asks?)) [seed turn action]
          (and asks? (not= (monitor/accepting? m) (monitor/accepting? copy))) [seed turn :accepting]
          (< turn 5000) (recur copy (inc turn)))))))

(deftest a-monitor-agrees-with-a-chain-of-copies
  (doseq [protocol (concat loops counters)
          seed [1 2]]
    (is (nil? (first-difference #(start protocol) seed)) (str protocol))))

(deftest so-does-one-that-follows-a-residual
  (let [shared (automaton/automaton (s/--> Long "a" "b"))
        [a b] (map #(encode/role-id (automaton/tables shared) %) ["a" "b"])
        step (fn [from to cases] {:action {:kind :sync :from from :to to} :asks [0] :cases cases})
        ;; It is a ring, with more states than a monitor can learn.
        residual (native/encode
                   {:states (for [at (range 300)]
                              {:accepting (even? at)
                               :expected []
                               :steps [(if (zero? (mod at 3))
                                         (step a b [[[0] (mod (inc at) 300)] [[] at]])
                                         (step b a [[[0] (mod (inc at) 300)]]))]})})]
    (is (nil? (first-difference #(monitor/start shared residual) 1)))))

(deftest a-loop-over-an-endless-seq-lets-go-of-its-head
  (let [head (atom nil)
        m (start (s/loop outer []
                   (s/loop again [items (let [items (iterate inc 0)]
                                          (reset! head (WeakReference. items))
                                          items)]
                     (s/--> "a" "b")
                     (s/recur again (rest items)))))]
    (native/with-handle [address (automaton/handle (monitor/automaton m))]
      (Native/protocolSetCacheBudget address 200000))
    (is (not-any? (fn [_] (step! m (ab))) (range 3000)))
    (runtime/await-collected @head)
    (is (nil? (step! m (ab))))))

(deftest the-rounds-of-a-counter-add-nothing-to-the-tables
  (let [m (start (s/loop again [i 0] (s/--> i "a" "b") (s/recur again (inc i))))
        ^Tables tables (automaton/tables (monitor/automaton m))]
    (is (not-any? #(step! m (ab %)) (range 3000)))
    (is (> 100 (max (count (.-calls tables)) (count (.-sort-ids tables)))))
    (is (= ["3000"] (map :sort (:expected (step! m (ab 0))))))
    (is (nil? (step! m (ab 3000))))))

(deftest a-late-round-fails-as-an-early-one-does
  (let [failure-in (fn [last-round fail]
                     (let [m (start (s/loop again [i 0]
                                      (s/if (< i last-round)
                                        (s/--> "b" "a")
                                        (s/if (fail) (s/end)))
                                      (s/recur again (inc i))))]
                       (dotimes [_ last-round] (step! m (ba)))
                       (dissoc (failure #(step! m (ba))) :cause)))]
    (doseq [fail [#(throw (ArithmeticException. "No more.")) (constantly true)]]
      (is (:reason (failure-in 200 fail)))
      (is (= (failure-in 2 fail) (failure-in 200 fail))))))
