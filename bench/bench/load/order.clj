(ns bench.load.order
  "A user's first namespace: a small protocol and one session. bench.load.plain-order is its twin."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(s/defroles ::buyer ::seller)

(s/defsession ::order []
  (s/--> String ::buyer ::seller)
  (s/--> Long ::seller ::buyer))

(defn run []
  (g/session [k ::order]
    (let [titles (k ::buyer ::seller)
          prices (k ::seller ::buyer)]
      (a/go (a/>! prices (long (count (a/<! titles)))))
      (a/>!! titles "book")
      (a/<!! prices))))
