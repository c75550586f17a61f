(ns entente.runtime.examples-test
  (:require
   [card-game]
   [clojure.test :refer [deftest is]]
   [dispatcher]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.runtime.support :as support :refer [reason thrown]]
   [job-service]
   [two-phase-commit]))

(set! *warn-on-reflection* true)

(deftest the-dispatcher-does-every-job-once
  (doseq [[workers jobs] [[1 3] [3 0] [3 8] [2 500]]]
    (is (= (sort (map #(str % " is " (if (even? %) "even" "odd")) (range jobs)))
           (sort (dispatcher/run workers jobs))))))

(deftest the-dispatcher-is-proved
  (is (= :proved (:verdict (let [jobs (rand-int 9)]
                             (g/check [k (:dispatcher/dispatch 3)]
                                      (dispatcher/dispatch k 3 jobs)))))))

(deftest all-commit-or-all-abort
  (is (= {:decision :commit :balances [10 30 0]} (two-phase-commit/charge [30 50 20] 20)))
  (is (= {:decision :abort :balances [30 50 20]} (two-phase-commit/charge [30 50 20] 25)))
  (is (= :entente/process-failed (reason (thrown (two-phase-commit/charge [30 nil] 1))))))

(deftest two-phase-commit-is-proved
  (is (= :proved (:verdict (let [balances (vec (repeatedly 3 #(rand-int 9)))]
                             (g/check [k (:two-phase-commit/transaction 3)]
                               (two-phase-commit/transact k 3 balances 5)))))))

(deftest every-player-of-the-card-game-goes-out-once
  (doseq [players [2 3 6]
          seed (range 3)]
    (is (= (range players) (sort (card-game/play players seed))))))

(deftest a-player-cannot-show-a-card-out-of-turn
  (let [m (a/monitor (card-game/game #{0 1}))]
    (a/put! (m (card-game/player 0) card-game/dealer) (card-game/->Card 1))
    (is (= :entente/violation
           (reason (thrown (a/<!! (m (card-game/player 0) card-game/dealer))))))))

(defn- job-service [reports settings]
  (job-service/start (merge {:workers 2 :queue-size 2 :request-ms 60000
                             :monitoring {:on-violation #(swap! reports conj (reason %))}}
                            settings)))

(deftest the-job-service-reports-each-bad-job-and-serves-them-all
  (let [reports (atom [])
        service (job-service reports nil)
        job (fn [n] {:type (if (zero? (mod n 10)) "add" :add) :numbers [n 1]})
        clients (mapv (fn [_] (future (mapv #(job-service/submit! service (job %)) (range 200))))
                      (range 8))]
    (doseq [client clients]
      (is (= (map #(when (pos? (mod % 10)) (inc %)) (range 200)) (map :value @client))))
    (is (nil? (job-service/stop service)))
    (is (= {:entente/violation 160} (frequencies @reports)))
    (is (= {:status :unavailable} (job-service/submit! service (job 1))))))

(deftest the-job-service-survives-a-timeout-and-stops-under-back-pressure
  (let [reports (atom [])
        service (job-service reports {:workers 1 :queue-size 1 :monitoring {:mode :enforce}})
        hasty (assoc-in service [:request-options :timeout] 50)
        [started release] (repeatedly promise)
        slow (future (job-service/submit! hasty {:type :call :f #(do (started true) @release)}))
        _ @started
        waiting (mapv #(future (job-service/submit! service {:type :add :numbers [%]})) (range 4))]
    (is (= {:status :timeout} @slow))
    (support/await-waiters (:monitor service) 3)
    (a/close! (:queue service))
    (release true)
    (is (nil? (job-service/stop service)))
    (is (= (range 4) (map (comp :value deref) waiting)))))
