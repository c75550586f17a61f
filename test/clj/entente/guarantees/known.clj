(ns entente.guarantees.known
  "Records and functions that generated programs use, and that the checker follows."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]))

(set! *warn-on-reflection* true)

(defrecord Plain [n])

(defrecord Primitive [^long n ^double m])

(g/defn halve [^long n]
  (quot n 2))

(g/defn put [channel message]
  (a/>!! channel message))

(g/defn take-from [{:keys [channel]}]
  (a/<!! channel))

(g/defn times [n f]
  (when (pos? n)
    (f)
    (times (dec n) f)))
