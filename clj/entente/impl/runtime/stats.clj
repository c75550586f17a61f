(ns entente.impl.runtime.stats
  "Counts sessions, monitors and faults by protocol name, for `g/stats`. A count changes when a
  session starts, ends or has a fault, and never for a message."
  (:require
   [entente.impl.spec.automaton :as automaton])
  (:import
   (java.util.concurrent ConcurrentHashMap)
   (java.util.concurrent.atomic LongAdder)))

(set! *warn-on-reflection* true)

;; `failures` maps a reason to its LongAdder.
(deftype Counters [^LongAdder started ^LongAdder monitored ^LongAdder finished failures])

(def ^:private max-names
  "Protocols that are built at run time could have any number of names. The rest count as :other."
  1000)

(def ^:private ^ConcurrentHashMap by-name (ConcurrentHashMap.))

(defn- entry [^ConcurrentHashMap table k make]
  (or (.get table k)
      (let [made (make)]
        (or (.putIfAbsent table k made) made))))

(defn counters
  "The counters of an automaton's protocol."
  [automaton]
  (let [k (or (automaton/protocol-name automaton) (automaton/label automaton))]
    (or (.get by-name k)
        (entry by-name
               (if (or (keyword? k) (< (.size by-name) (long max-names))) k :other)
               #(Counters. (LongAdder.) (LongAdder.) (LongAdder.) (ConcurrentHashMap.))))))

(defn count-start! [^Counters counters mode]
  (.increment ^LongAdder (.started counters))
  (when-not (identical? :off mode)
    (.increment ^LongAdder (.monitored counters))))

(defn count-finish! [^Counters counters]
  (.increment ^LongAdder (.finished counters)))

(defn count-fault! [^Counters counters reason]
  (.increment ^LongAdder (entry (.failures counters) reason #(LongAdder.))))

(defn- totals [^Counters counters]
  ;; Read first, so that :running is never negative.
  (let [finished (.sum ^LongAdder (.finished counters))
        monitored (.sum ^LongAdder (.monitored counters))
        started (.sum ^LongAdder (.started counters))]
    {:started started
     :monitored monitored
     :running (- started finished)
     :failures (update-vals (into {} (.failures counters)) #(.sum ^LongAdder %))}))

(defn snapshot []
  (into {}
        (comp (map (fn [[k counters]] [k (totals counters)]))
              (filter (comp pos? :started second)))
        by-name))
