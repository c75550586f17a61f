(ns bench.rows.buffer
  "A buffered put and take on one thread: the cost of a message with no thread switch to hide it."
  (:require
   [bench.variants :refer [expect]]
   [clojure.core.async :as async]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(set! *warn-on-reflection* true)

(s/defroles ::sender ::receiver)

(s/defsession ::numbers []
  (s/* (s/-->> Long ::sender ::receiver)))

(s/defsession ::orders []
  (s/* (s/-->> (s/like {:id Long}) ::sender ::receiver)))

(def ^:private messages 100000)

(defmacro ^:private pump
  "Passes each number through the channel, as (wrap n), and checks the sum of (unwrap message)."
  [put take channel wrap unwrap]
  `(let [channel# ~channel]
     (loop [n# 0, sum# 0]
       (if (< n# ~messages)
         (do (~put channel# (~wrap n#))
             (recur (inc n#) (+ sum# (long (~unwrap (~take channel#))))))
         (expect ~(reduce + (range messages)) sum#)))))

(defn- order [n]
  {:id n})

(defn- row [name target baseline subject]
  {:name name :target target :baseline baseline :subject subject :per messages :unit "message"})

(defn- plain []
  (pump async/>!! async/<!! (async/chan 1) do do))

(def rows
  [(row "monitored" 1.5 plain
        #(pump a/>!! a/<!! (a/chan 1 ::sender ::receiver (a/monitor ::numbers) {}) do do))
   (row "monitored-maps" nil
        #(pump async/>!! async/<!! (async/chan 1) order :id)
        #(pump a/>!! a/<!! (a/chan 1 ::sender ::receiver (a/monitor ::orders) {}) order :id))
   (row "proved" 1.05 plain
        #(g/session [k ::numbers]
           (g/static (pump a/>!! a/<!! (k ::sender ::receiver) do do))))])
