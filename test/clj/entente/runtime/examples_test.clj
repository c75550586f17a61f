(ns entente.runtime.examples-test
  (:require
   [card-game]
   [clojure.test :refer [deftest is]]
   [dispatcher]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.runtime.support :refer [reason thrown]]
   [two-phase-commit]))

(set! *warn-on-reflection* true)

(deftest the-dispatcher-does-every-job-once
  (doseq [[workers jobs] [[1 3] [3 0] [3 8] [2 500]]]
    (is (= (sort (map #(str % " is " (if (even? %) "even" "odd")) (range jobs)))
           (sort (dispatcher/run workers jobs))))))

(deftest the-dispatcher-is-proved
  (is (= :proved (:verdict (let [jobs (rand-int 9)]
                             (g/check [k (:dispatcher/dispatch 3)] (dispatcher/dispatch k 3 jobs)))))))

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
    (is (= :entente/violation (reason (thrown (a/<!! (m (card-game/player 0) card-game/dealer))))))))
