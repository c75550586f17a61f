(ns entente.simulation.other-features-test
  "Simulation together with the checker, and with protocols for services."
  (:require
   [clojure.core.async :as async]
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.simulate :as sim]
   [entente.spec :as s]))

(set! *warn-on-reflection* true)

(defn- slow-answer [c]
  (async/thread (Thread/sleep 1) (async/>!! c (System/nanoTime))))

(deftest a-function-is-still-followed-once-its-calls-are-redirected
  (sim/run #(async/<!! (doto (async/chan) slow-answer)))
  (is (= :proved (:verdict (eval `(g/check [] (async/<!! (doto (async/chan) (#'slow-answer)))))))))

(s/defsession ::hourly []
  (s/causal (s/per-key [id :id]
              (s/-->> Object "client" "worker")
              (s/within 3600000 (s/-->> Object "worker" "client")))))

(defn- answer-after [milliseconds]
  (g/session [k ::hourly]
    (a/thread (let [job (a/<!! (k "client" "worker"))]
                (a/<!! (a/timeout milliseconds))
                (a/>!! (k "worker" "client") job)))
    (a/>!! (k "client" "worker") {:id 7})
    (a/<!! (k "worker" "client"))))

(deftest a-deadline-is-in-virtual-time
  (let [outcome (fn [milliseconds]
                  (:value (sim/run #(try (answer-after milliseconds)
                                         (catch clojure.lang.ExceptionInfo e
                                           (select-keys (ex-data e) [:key :reason]))))))]
    (is (= {:id 7} (outcome 3599000)))
    (is (= {:key 7 :reason :entente/timeout} (outcome 3601000)))))
