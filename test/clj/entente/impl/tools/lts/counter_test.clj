(ns entente.impl.tools.lts.counter-test
  (:require
   [clojure.test :refer [deftest is]]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.node :as node]
   [entente.impl.spec.sort :as sort]
   [entente.impl.tools.lts.counter :as counter]
   [entente.spec :as s]
   [entente.spec.lts :as lts])
  (:import
   (clojure.lang ExceptionInfo)
   (java.io Closeable)
   (java.util Random)))

(defn- more-than? [protocol limit]
  (counter/more-states-than? (automaton/automaton protocol) limit))

(defn- states [protocol options]
  (with-open [^Closeable machine (apply lts/lts protocol options)]
    (:states (lts/size machine))))

(s/defsession ::round [] (s/--> "a" "b") (s/? (s/--> "b" "a") ::round))

(s/defsession ::stock [n]
  (s/alt [(s/--> "a" "b") (::stock (inc n))]
         (s/if (pos? n) [(s/--> "b" "a") (::stock (dec n))])))

(s/defsession ::nested [n] (s/--> "a" "b") (s/? (::nested (inc n))) (s/--> "b" "a"))

(defn- by-function [n]
  (s/cat (s/--> "a" "b") (by-function (inc n))))

(deftest endless-counters-pass-any-limit
  (doseq [protocol [(s/loop again [i 0] (s/-->> "a" "b") (s/recur again (inc i)))
                    (s/loop again [i 0] ::round (s/recur again (- i 2)))
                    (s/loop again [seen []] (s/--> "a" "b") (s/recur again (conj seen 0)))
                    (s/loop again [i 0] (s/bind [_ (s/--> "a" "b")] (s/recur again (inc i))))
                    (s/par (s/* (s/--> "c" "d")) (::stock 0))
                    (s/cat (::nested 0))
                    (by-function 0)]]
    (is (more-than? protocol 20000) (str protocol))))

(deftest a-counter-is-refused-only-past-the-limit
  (let [up-to (fn [n]
                (s/loop again [i 0] (s/if (< i n) [(s/--> "a" "b") (s/recur again (inc i))])))]
    (is (= 6001 (states (up-to 6000) [:max-states 6001])))
    (is (thrown-with-msg? ExceptionInfo #"more than 5000 states.*keeps counting"
                          (states (up-to 7000) [:max-states 5000])))))

(defn- shape
  "A random body as data. Its calls are functions of the counter."
  [^Random random depth]
  (let [pick #(nth % (.nextInt random (count %)))]
    (if (or (zero? depth) (zero? (.nextInt random 5)))
      (pick [[:sync] [:sync] [:async] [:round] [:stuck] [:end]
             [:call inc] [:call inc] [:call #(* 2 %)] [:call #(inc (* 2 %))] [:call #(- % 3)]])
      [(pick [:cat :cat :cat :alt :alt :par :plus :star :even])
       (shape random (dec depth))
       (shape random (dec depth))])))

(defn- shaped
  "The tree of a shape. Its counter stays below 12, by wrapping round or by ending the recursion."
  [scope body wraps? i]
  (let [part (fn part [[op a b]]
               (case op
                 (:sync :async) (node/action scope op sort/object "a" "b" nil)
                 :round (node/session scope ::round [] nil)
                 :stuck node/stuck
                 :end node/end
                 :call (if (or wraps? (< -1 (a i) 12))
                         (node/call shaped [body wraps? (mod (a i) 12)] nil)
                         node/end)
                 (:alt :cat :par) (node/group op [(part a) (part b)])
                 (:plus :star) (node/group :cat [(node/group op [(part a)]) (part b)])
                 :even (part (if (even? i) a b))))]
    (part body)))

(deftest the-count-is-never-above-the-size-of-the-machine
  (let [random (Random. 20)
        close (for [_ (range 300)
                    :let [round [:cat [:sync] (shape random 2)]
                          body (if (.nextBoolean random) round [:alt [:async] round])
                          wraps? (.nextBoolean random)
                          protocol (node/protocol {} #(shaped % body wraps? 0))
                          size (try
                                 (states protocol [:max-states 300])
                                 (catch ExceptionInfo _ nil))]
                    :when size]
                (do (is (not (more-than? protocol size)) (pr-str body))
                    (more-than? protocol (quot size 2))))]
    (is (< 5 (count (filter true? close))))))
