(ns entente.impl.frontend.checker-test
  (:require
   [clojure.test :refer [deftest is]]
   [entente.impl.frontend.checker :as checker]
   [entente.impl.spec.automaton :as automaton]
   [entente.spec :as s]))

(s/defroles ::p ::q)

(s/defsession ::times [n]
  (s/if (pos? n)
    (s/cat (s/-->> Long ::p ::q) (s/session ::times [(dec n)]))
    (s/cat)))

(def ^:private program
  {:version 1
   :main 0
   :sites [{} {}]
   :links [{:protocol 0 :from "p" :to "q"}]
   :channels [{:buffer "fixed" :size 1 :link 0}]
   :payloads [{} {}]
   :states [{:op "select" :site 0 :branches [{:op "put" :channel 0 :payload 1}]}]})

(defn- host
  "Unfolds a process that puts and takes n times, one state for each request."
  [n]
  (let [added (atom [])
        take-state {:op "select" :site 1 :branches [{:op "take" :channel 0}]}]
    {:edge (fn [state _ input]
             (swap! added conj (cond
                                 (= :done input) take-state
                                 (< (inc state) (* 2 n)) (first (:states program))
                                 :else {:op "end"}))
             (inc state))
     :match (fn [payload _ sorts] [{:sorts sorts :payload payload}])
     :drain (fn [] {:states (first (reset-vals! added []))})}))

(defn- explore [times host]
  (checker/explore [(automaton/automaton (s/session ::times [times]))] program host))

(deftest builds-program-and-protocol-on-demand
  (let [result (explore 3 (assoc (host 3) :program? true))]
    (is (= {:complete true :rejected false :findings [] :plan [{:link 0 :mode "off"}]}
           (select-keys result [:complete :rejected :findings :plan])))
    (is (= [{:payload 1 :to 2}] (get-in @(:program result) [:states 1 :branches 0 :on])))))

(deftest traces-a-violation
  (let [{[finding] :findings :as result} (explore 1 (host 2))]
    (is (:rejected result))
    (is (= ["violation" "always" [0]] ((juxt :kind :certainty :sites) finding)))
    (is (= [["send" false] ["receive" false] ["send" true]]
           (map (juxt :type :refused) (:trace finding))))))

(deftest a-spent-host-proves-nothing
  (is (= {:complete false :rejected false :plan [{:link 0 :mode "check"}]}
         (select-keys (explore 1 (assoc (host 1) :edge (constantly nil)))
                      [:complete :rejected :plan]))))

(deftest an-interrupt-ends-a-check-and-nothing-else
  (let [interrupting (update (host 2) :match
                             (fn [match]
                               (fn [& request]
                                 (.interrupt (Thread/currentThread))
                                 (apply match request))))]
    (is (thrown? InterruptedException (explore 2 interrupting)))
    (is (:complete (explore 2 (host 2))))))
