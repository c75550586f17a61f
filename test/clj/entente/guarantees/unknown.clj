(ns entente.guarantees.unknown
  "Functions that generated programs call, and that the checker cannot follow."
  (:require
   [entente.async :as a]
   [entente.opaque :as opaque])
  (:import
   (entente.impl.runtime.simulation RuntimeCalls)))

(set! *warn-on-reflection* true)

(defn coin
  "The schedule's choice. Outside a simulation it is false, which the generator relies on."
  []
  (and (RuntimeCalls/isSimulated) (= 1 (rand-int 2))))

(defn either [x y]
  (if (coin) y x))

(defn hide [x]
  x)

(defn small? [n]
  (< n 5))

(defn fail []
  (throw (ArithmeticException. "planned")))

(defn may-fail []
  (when (coin) (fail)))

(defn call [f]
  (f))

(defn put [channel message]
  (a/>!! channel message))

(defn take-from [k from to]
  (a/<!! (k from to)))

(defn close [channel]
  (a/close! channel))

;; A session that called a plain defn would never be :proved, and so would test less.
(doseq [function (vals (ns-publics *ns*))]
  (alter-var-root function opaque/function))
