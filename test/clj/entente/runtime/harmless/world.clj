(ns entente.runtime.harmless.world
  "What a generated program finds around it: pools, services, and helpers that know no Entente.
  It is all made with the operations of one library, which are passed in."
  (:require
   [clojure.core.async :as async]
   [entente.async :as a])
  (:import
   (entente.impl.runtime.sessions Context)))

(def pool-size 64)

(def plain
  {:chan async/chan
   :put async/>!!
   :take async/<!!
   :serve (fn [requests]
            (async/go-loop []
              (when-some [[n reply] (async/<! requests)]
                (async/>! reply (inc n))
                (recur))))
   :tick (fn [stop]
           (async/go-loop []
             (when-not (= stop (second (async/alts! [stop (async/timeout 20)])))
               (recur))))})

(def entente
  {:chan a/chan
   :put a/>!!
   :take a/<!!
   :serve (fn [requests]
            (a/go-loop []
              (when-some [[n reply] (a/<! requests)]
                (a/>! reply (inc n))
                (recur))))
   :tick (fn [stop]
           (a/go-loop []
             (when-not (= stop (second (a/alts! [stop (a/timeout 20)])))
               (recur))))})

(defn world
  "The point numbered `fault`, if there is one, throws."
  [{:keys [chan put serve tick] :as library} fault]
  (let [pool #(let [made (chan pool-size)] (dotimes [n pool-size] (put made n)) made)
        service #(doto (chan) serve)
        stop (chan)]
    (assoc library
           :fault fault
           :stop stop
           :pool (pool)
           :lazy-pool (delay (pool))
           :service (service)
           :lazy-service (delay (tick stop) (service))
           :memoised-service (memoize (fn [] (service)))
           :open (atom 0)
           :sessions (atom #{})
           :points (atom #{}))))

(defn point
  "Gives n, unless the fault is to be injected here."
  [{:keys [fault points sessions]} n]
  (swap! points conj n)
  (some->> (.session (Context/current)) (swap! sessions conj))
  (when (= n fault)
    (throw (AssertionError. "injected")))
  n)

(defn ask [{:keys [chan put take]} service n]
  (let [reply (chan 1)]
    (put service [n reply])
    (take reply)))

(defn with-transaction
  "Calls f, and always has the service confirm the end of the transaction."
  [{:keys [open service] :as world} f]
  (swap! open inc)
  (try
    (f)
    (finally
      (ask world service 0)
      (swap! open dec))))

(defn with-connection [{:keys [put take]} pool f]
  (let [connection (take pool)]
    (try
      (f)
      (finally (put pool connection)))))

(defn wait-for [pending]
  @pending)

(defn drain
  "The contents of a pool, once it is full again."
  [{:keys [take]} pool]
  (set (repeatedly pool-size #(take pool))))

(defn shut-down [{:keys [stop service lazy-service memoised-service]}]
  (run! async/close! [stop service @lazy-service (memoised-service)]))
