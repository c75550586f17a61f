(ns relay
  "Bob sends one number to Carol through Alice, and then one through Dave."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(s/defroles ::alice ::bob ::carol ::dave)

(s/defsession ::relay []
  (s/--> Long ::bob ::alice)
  (s/--> Long ::alice ::carol)
  (s/--> Long ::bob ::dave)
  (s/--> Long ::dave ::carol))

(defn slow-bob
  "Nothing but the sleep keeps Bob from reaching Dave too early, so that step is cast."
  []
  (g/session [k ::relay]
    (a/thread (a/>!! (k ::alice ::carol) (a/<!! (k ::bob ::alice))))
    (a/thread (a/>!! (k ::bob ::alice) 1)
              (Thread/sleep 200)
              (a/>!! (k ::bob ::dave) 2))
    (a/thread (a/>!! (k ::dave ::carol) (a/<!! (k ::bob ::dave))))
    (+ (a/<!! (k ::alice ::carol)) (a/<!! (k ::dave ::carol)))))

(defn slow-alice
  "Now Bob does reach Dave too early, and the cast fails."
  []
  (g/session [k ::relay]
    (a/thread (let [n (a/<!! (k ::bob ::alice))]
                (Thread/sleep 200)
                (a/>!! (k ::alice ::carol) n)))
    (a/thread (a/>!! (k ::bob ::alice) 1)
              (a/>!! (k ::bob ::dave) 2))
    (a/thread (a/>!! (k ::dave ::carol) (a/<!! (k ::bob ::dave))))
    (+ (a/<!! (k ::alice ::carol)) (a/<!! (k ::dave ::carol)))))

(defn report []
  (g/check [k ::relay]
    (a/thread (a/>!! (k ::alice ::carol) (a/<!! (k ::bob ::alice))))
    (a/thread (a/>!! (k ::bob ::alice) 1)
              (a/>!! (k ::bob ::dave) 2))
    (a/thread (a/>!! (k ::dave ::carol) (a/<!! (k ::bob ::dave))))
    (+ (a/<!! (k ::alice ::carol)) (a/<!! (k ::dave ::carol)))))

(defn -main [& _]
  (println (slow-bob)))
