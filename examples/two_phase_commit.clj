(ns two-phase-commit
  "Two-phase commit with map messages: all participants commit, or all abort."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(set! *warn-on-reflection* true)

(s/defroles ::coordinator ::participant)

(s/defsession ::tell-all [n type]
  (s/par-every [i (range n)]
    (s/--> (s/like {:type type}) ::coordinator (::participant i))))

(s/defsession ::transaction [n]
  (::tell-all n :prepare)
  (s/par-every [i (range n)]
    (s/--> (s/like {:type :vote :ok? Boolean}) (::participant i) ::coordinator))
  (s/alt (::tell-all n :commit) (::tell-all n :abort)))

(g/defn participate
  "Votes to pay the amount if the balance allows. Its result is the balance afterwards."
  [k i balance]
  (a/go
    (let [{:keys [amount]} (a/<! (k ::coordinator (::participant i)))]
      (a/>! (k (::participant i) ::coordinator) {:type :vote :ok? (>= balance amount)})
      (case (:type (a/<! (k ::coordinator (::participant i))))
        :commit (- balance amount)
        :abort balance))))

(g/defn coordinate [k n amount]
  (dotimes [i n]
    (a/>!! (k ::coordinator (::participant i)) {:type :prepare :amount amount}))
  (let [votes (mapv #(a/<!! (k (::participant %) ::coordinator)) (range n))
        decision (if (every? :ok? votes) :commit :abort)]
    (dotimes [i n]
      (a/>!! (k ::coordinator (::participant i)) {:type decision}))
    decision))

(g/defn transact [k n balances amount]
  (let [participants (mapv #(participate k % (nth balances %)) (range n))]
    {:decision (coordinate k n amount)
     :balances (mapv a/<!! participants)}))

(defn charge
  "Takes the amount from every balance, or from none."
  [balances amount]
  (let [n (count balances)]
    (g/session [k (::transaction n)]
      (transact k n balances amount))))

(defn -main [& _]
  (prn (charge [30 50 20] 20))
  (prn (charge [30 50 20] 25)))
