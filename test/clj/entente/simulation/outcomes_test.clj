(ns entente.simulation.outcomes-test
  "The simulator reaches exactly the outcomes of the exhaustive reference."
  (:require
   [clojure.core.async :as async]
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.simulate :as sim]
   [entente.simulation.reference :as reference]))

(set! *warn-on-reflection* true)

(defmacro ^:private interpreter
  "A function that starts a process of a generated program, with these operations of a library."
  [library & names]
  (let [[spawn take put alts offer poll close] (map #(symbol (name library) (name %))
                                                    (concat names '[offer! poll! close!]))]
    `(fn [channels# shared# log# instructions#]
       (~spawn
         (doseq [[op# x# y#] instructions#]
           (log# (case op#
                   :put (~put (channels# x#) y#)
                   :take (~take (channels# x#))
                   :offer (~offer (channels# x#) y#)
                   :poll (~poll (channels# x#))
                   :close (~close (channels# x#))
                   :write (do (reset! shared# x#) nil)
                   :read @shared#
                   :alts (let [branches# (mapv (fn [[c# v#]] (cond-> (channels# c#) v# (vector v#)))
                                               x#)
                               [result# port#] (if y#
                                                 (~alts branches# :default nil)
                                                 (~alts branches#))]
                           [result# (get (zipmap channels# (range)) port# :default)]))))))))

(def ^:private styles
  [{:chan async/chan :start (interpreter async go <! >! alts!)}
   {:chan async/chan :start (interpreter async thread <!! >!! alts!!)}
   {:chan a/chan :start (interpreter a go <! >! alts!)}
   {:chan a/chan :start (interpreter a thread <!! >!! alts!!)}])

(defn- reached
  "The outcomes of a batch of runs. An hour passes only when no process can do any more."
  [{:keys [buffers processes]} {:keys [chan start]} seed]
  (let [seen (atom #{})
        program (fn []
                  (let [channels (mapv #(chan (when (pos? %) %)) buffers)
                        logs (atom (mapv (constantly []) processes))
                        shared (atom nil)]
                    (doseq [[p instructions] (map-indexed vector processes)]
                      (start channels shared #(swap! logs update p conj %) instructions))
                    (Thread/sleep 3600000)
                    (swap! seen conj @logs)))]
    (assert (:complete? (sim/explore {:runs 100 :seed seed :ignore #{:leak}} program)))
    @seen))

(defn difference
  "What the simulator :missed or :invented, or nil. It explores until it has missed nothing."
  [seed]
  (let [program (reference/generate seed)
        expected (reference/outcomes program)
        seen (reduce (fn [seen batch]
                       (cond-> (into seen (reached program (styles (mod seed 4)) batch))
                         (every? seen expected) reduced))
                     #{}
                     (range 1000))]
    (when (not= expected seen)
      {:program program :missed (remove seen expected) :invented (remove expected seen)})))

(deftest the-outcomes-are-those-of-the-reference
  (let [seeds (range (or (some-> (System/getenv "ENTENTE_SIMULATED_PROGRAMS") parse-long) 48))]
    (is (< (* 2 (count seeds))
           (reduce + (map (comp count reference/outcomes reference/generate) seeds)))
        "The programs have races.")
    (doseq [seed seeds]
      (is (nil? (difference seed)) seed))))
