(ns entente.impl.frontend.checker-test
  (:require
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.impl.frontend.checker :as checker]
   [entente.impl.spec.automaton :as automaton]
   [entente.spec :as s]))

(s/defroles ::p ::q)

(s/defsession ::times [n]
  (s/if (pos? n)
    (s/cat (s/-->> Long ::p ::q) (s/session ::times [(dec n)]))
    (s/cat)))

(defn- program
  "One process that puts and takes n times."
  [n]
  {:version 1
   :main 0
   :sites [{} {}]
   :links [{:protocol 0 :from "p" :to "q"}]
   :channels [{:buffer "fixed" :size 1 :link 0}]
   :payloads [{} {:is ["Long"]}]
   :states (conj (vec (for [state (range (* 2 n))]
                        {:op "select"
                         :site (mod state 2)
                         :branches [{:op (if (even? state) "put" "take")
                                     :channel 0
                                     :payload 1
                                     :to (inc state)}]}))
                 {:op "end"})})

(defn- explore [times n]
  (checker/explore [(automaton/automaton (s/session ::times [times]))] (program n)))

(deftest builds-the-protocol-on-demand
  (is (= {:complete true :rejected false :findings [] :plan [{:link 0 :mode "off"}]}
         (select-keys (explore 3 3) [:complete :rejected :findings :plan]))))

(deftest traces-a-violation
  (let [{[finding] :findings :as result} (explore 1 2)]
    (is (:rejected result))
    (is (= ["violation" "always" [0]] ((juxt :kind :certainty :sites) finding)))
    (is (= [["send" false] ["receive" false] ["send" true]]
           (map (juxt :type :refused) (:trace finding))))))

(deftest an-interrupt-ends-a-check-and-nothing-else
  (let [check (fn [buffer]
                (g/check [k (s/session ::times [1])] {:buffer buffer}
                  (a/>!! (k ::p ::q) 1)
                  (a/<!! (k ::p ::q))))]
    (is (thrown? InterruptedException (check (fn [_ _] (.interrupt (Thread/currentThread)) 1))))
    (is (= :proved (:verdict (check 1))))))
