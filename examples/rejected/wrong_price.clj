(ns rejected.wrong-price
  "Does not compile: the seller quotes a String where the protocol has a Long."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]
   [two-buyers :as t]))

(defn run []
  (g/session [k ::t/purchase]
    (a/thread (t/ann k "Emma"))
    (a/thread (t/seller k {"Emma" "thirty"}))
    (t/ben k 20)))
