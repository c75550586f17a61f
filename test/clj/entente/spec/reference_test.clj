(ns entente.spec.reference-test
  "Compares monitors with a naive interpreter, on random protocols that are written as data."
  (:require
   [clojure.test :refer [deftest is]]
   [entente.impl.bridge.native :as native]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.spec.automaton :as automaton]
   [entente.spec :as s]
   [entente.spec.support :as support])
  (:import
   (entente.impl.bridge Native)
   (java.util Random)))

(set! *warn-on-reflection* true)

(def ^:private sorts
  {Long #(instance? Long %) Number number? 1 #(= 1 %) #{1 "x"} #{1 "x"} string? string?})

(def ^:private payloads [1 2 2.5 "x" "y"])
(def ^:private pairs [["a" "b"] ["b" "a"] ["a" "c"]])

(defn- pick [^Random random choices]
  (nth choices (.nextInt random (count choices))))

(defn- generate [^Random random depth]
  (let [several (fn [most] (vec (repeatedly (.nextInt random most) #(generate random (dec depth)))))
        [from to] (pick random pairs)]
    (case (if (zero? depth)
            :leaf
            (pick random [:leaf :cat :cat :alt :alt :par :star :omega :times]))
      :leaf [(pick random [:sync :sync :async :close])
             from
             to
             (pick random [Long Number 1 #{1 "x"} string?])]
      :cat [:cat (several 4)]
      :alt [:alt (several 4)]
      :par [:par (several (if (= 1 depth) 8 3))]
      :star [:star (generate random (dec depth))]
      :omega [:cat [[:star (generate random (dec depth))] [:alt []]]]
      :times [:times (.nextInt random 4) (generate random (dec depth))])))

(defn- protocol [[op a b c]]
  (case op
    :sync (s/--> c a b)
    :async (s/-->> c a b)
    :close (s/close a b)
    :cat (s/cat-every [part a] (protocol part))
    :alt (s/alt-every [part a] (protocol part))
    :par (s/par-every [part a] (protocol part))
    :star (s/* (protocol a))
    :times (s/loop again [left a]
             (s/if (pos? left) [(protocol b) (s/recur again (dec left))]))))

(defn- stops? [[op a b]]
  (case op
    (:cat :par) (every? stops? a)
    :alt (boolean (some stops? a))
    :star true
    :times (or (zero? a) (stops? b))
    false))

(defn- after
  "Everything that may be left of a term after an action."
  [[op a b c :as term] [kind from to payload :as action]]
  (let [done [:cat []]
        here? (and (= a from) (= b to))]
    (case op
      :sync (when (and here? (= kind :sync) ((sorts c) payload)) [done])
      :async (when (and here? (= kind :send) ((sorts c) payload)) [[:receive a b]])
      (:receive :close) (when (and here? (= kind op)) [done])
      :alt (mapcat #(after % action) a)
      :par (for [index (range (count a))
                 left (after (a index) action)]
             [:par (assoc a index left)])
      :star (for [left (after a action)] [:cat [left term]])
      :times (after [:cat (vec (repeat a b))] action)
      :cat (when (seq a)
             (concat (for [left (after (first a) action)] [:cat (assoc a 0 left)])
                     (when (stops? (first a)) (after [:cat (subvec a 1)] action)))))))

(def ^:private actions
  (vec (for [[from to] pairs
             [kind payload] (concat [[:close] [:receive]]
                                    (for [kind [:sync :send] payload payloads] [kind payload]))]
         [kind from to payload])))

(defn- compare-on-a-run
  "Compares the two along a random run, and gives the number of actions that were allowed."
  [seed]
  (let [random (Random. (* 7919 seed))
        term (generate random 3)
        shared (automaton/automaton (protocol term))
        m (monitor/start shared)]
    (when (odd? seed)
      (native/with-handle [address (automaton/handle shared)]
        (Native/protocolSetCacheBudget address 0)))
    (loop [states #{term} run []]
      (let [allowed? (fn [action] (boolean (some #(seq (after % action)) states)))
            {allowed true refused false} (group-by allowed? actions)
            action (when allowed (pick random allowed))
            agrees? (and (= (boolean (some stops? states)) (monitor/accepting? m))
                         (every? #(support/step! m %)
                                 (take 4 (when refused (repeatedly #(pick random refused)))))
                         (or (nil? action) (nil? (support/step! m action))))]
        (is agrees? (pr-str seed term run action))
        (if (and agrees? action (< (count run) 10) (< (count states) 50))
          (recur (into #{} (mapcat #(after % action)) states) (conj run action))
          (count run))))))

(deftest monitors-agree-with-the-reference
  (is (< 1500 (transduce (map compare-on-a-run) + (range 500)))))
