(ns entente.guarantees.known
  "Functions that generated programs call, and that the checker follows."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]))

(set! *warn-on-reflection* true)

(g/defn put [channel message]
  (a/>!! channel message))

(g/defn take-from [{:keys [channel]}]
  (a/<!! channel))

(g/defn times [n f]
  (when (pos? n)
    (f)
    (times (dec n) f)))
