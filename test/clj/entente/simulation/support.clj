(ns entente.simulation.support
  "Short ways to explore a program in a test."
  (:require
   [clojure.test :refer [is]]
   [entente.simulate :as sim]
   [entente.test :refer [no-findings?]]))

(set! *warn-on-reflection* true)

(defn explore
  "Explores a program that has no outsiders, and so waits for none."
  ([f] (explore {} f))
  ([options f] (sim/explore (merge {:patience 0} options) f)))

(defn kinds [result]
  (mapv :kind (:findings result)))

(defn uncontrolled [result]
  (set (map :kind (:uncontrolled result))))

(defn values
  "The set of what f gives, in runs that must have no finding."
  ([f] (values {} f))
  ([options f]
   (let [seen (atom #{})]
     (is (no-findings? (explore (merge {:runs 100} options) #(swap! seen conj (f)))))
     @seen)))
