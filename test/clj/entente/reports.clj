(ns entente.reports
  "The parts of a report that tests compare."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(defn kinds [report]
  (set (map :kind (:findings report))))

(defn findings
  "The kind and the certainty of each finding."
  [report]
  (set (map (juxt :kind :certainty) (:findings report))))

(defmacro verdict-on-sending
  "The verdict on a session that sends this value where :yes is expected."
  [value]
  `(:verdict (g/check [k# (s/-->> :yes "a" "b")]
               (a/>!! (k# "a" "b") ~value)
               (a/<!! (k# "a" "b")))))
