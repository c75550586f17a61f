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

(defn- spoil [^long n]
  (if (zero? (rem n 100)) (Double/valueOf (double n)) n))

(defn- row [name target baseline subject]
  {:name name :target target :baseline baseline :subject subject :per messages :unit "message"})

(defn- plain []
  (pump async/>!! async/<!! (async/chan 1) do do))

(defn- pump-through
  "Rows that compare modes share this one loop, so that the JIT treats both sides alike."
  [channel]
  (pump a/>!! a/<!! channel do do))

(defn- linked-channel [mode]
  (a/chan 1 ::sender ::receiver (a/monitor ::numbers {:mode mode}) {}))

(defn- linked-in
  "A round on a channel whose monitor runs in this mode."
  [mode]
  #(pump-through (linked-channel mode)))

(defn- unlinked []
  (pump-through (a/chan 1)))

(defn- unlinked-beside-monitor
  "It starts a monitor too, so that only the messages differ."
  []
  (linked-channel :off)
  (unlinked))

(defn- in-session [mode]
  #(g/session [k ::numbers] {:mode mode} (pump-through (k ::sender ::receiver))))

(defn- unlinked-in-session []
  (g/session [_ ::numbers] {:mode :off} (pump-through (a/chan 1))))

(defn- observed-with-faults
  "One message in a hundred is a Double."
  []
  (let [monitor (a/monitor ::numbers {:on-violation identity})]
    (pump a/>!! a/<!! (a/chan 1 ::sender ::receiver monitor {}) spoil do)))

(def rows
  [(row "monitored" 0.8 plain
        #(pump a/>!! a/<!! (a/chan 1 ::sender ::receiver (a/monitor ::numbers) {}) do do))
   (row "unlinked" nil plain unlinked)
   (row "off-against-unlinked" 1.02 unlinked-beside-monitor (linked-in :off))
   (row "off-session-against-unlinked" 1.02 unlinked-in-session (in-session :off))
   (row "observe-against-enforce" 1.05 (linked-in :enforce) (linked-in :observe))
   (row "observe-session-against-enforce" 1.05 (in-session :enforce) (in-session :observe))
   (row "observe-with-faults" nil (linked-in :observe) observed-with-faults)
   (row "monitored-maps" 1.2
        #(pump async/>!! async/<!! (async/chan 1) order :id)
        #(pump a/>!! a/<!! (a/chan 1 ::sender ::receiver (a/monitor ::orders) {}) order :id))
   (row "proved" 1.05 plain
        #(g/session [k ::numbers]
           (g/static (pump a/>!! a/<!! (k ::sender ::receiver) do do))))])
