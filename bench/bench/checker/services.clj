(ns bench.checker.services
  "The programs of the `sizes` rows. Nothing here is run."
  (:require
   [entente.async :as a]
   [entente.spec :as s]))

(set! *warn-on-reflection* true)

(defn setting [] (Long/parseLong (System/getenv "SIZE")))

(s/defroles ::boss ::worker ::collector)

(s/defsession ::pool [n]
  (s/causal (s/par-every [_ (range n)]
              (s/* (s/-->> Long ::boss ::worker) (s/-->> Long ::worker ::collector)))
            (s/close ::boss ::worker)
            (s/close ::worker ::collector)))

(defn drain [c]
  (a/go-loop [] (when (some? (a/<! c)) (recur))))

(defn stage
  "Starts n workers between two channels. `await` waits for one of them."
  [in out n await]
  (let [workers (mapv (fn [_]
                        (a/go-loop []
                          (when-some [job (a/<! in)]
                            (a/>! out (* job job))
                            (recur))))
                      (range n))]
    (a/thread (run! await workers) (a/close! out))
    out))

(defn jobs [c]
  (a/onto-chan! c (range (setting)))
  c)

(defn pool [k n await]
  (a/<!! (drain (stage (jobs (k ::boss ::worker)) (k ::worker ::collector) n await))))

(defn chain [stages workers size]
  (a/<!! (drain (reduce (fn [in _] (stage in (a/chan size) workers a/<!!))
                        (jobs (a/chan size))
                        (range stages)))))

(defn pipelines []
  (let [[one two three] (repeatedly 3 #(a/chan 100))]
    (a/pipeline 64 one (map inc) (jobs (a/chan)))
    (a/pipeline-blocking 64 two (filter odd?) one)
    (a/pipeline-async 64 three (fn [x c] (a/go (a/>! c x) (a/close! c))) two)
    (a/<!! (drain three))))

(defn merged []
  (a/<!! (drain (a/merge (mapv (fn [_] (a/to-chan! [1 2])) (range (setting)))))))

(defn tapped [hub join]
  (let [in (a/chan)
        hub (hub in)
        readers (mapv #(drain (join hub % (a/chan 10))) (range (setting)))]
    (jobs in)
    (run! a/<!! readers)))

(defn loops [n more]
  (let [c (a/chan)]
    (a/go (dotimes [i n] (a/>! c i)))
    (dotimes [_ (+ n more)] (a/<!! c))))

(defn service
  "Any number of callers each send a request with a reply channel, and wait a while for the reply."
  [n]
  (let [requests (a/chan 100)
        workers (mapv (fn [_]
                        (a/thread (loop []
                                    (when-some [{:keys [reply]} (a/<!! requests)]
                                      (a/>!! reply :done)
                                      (recur)))))
                      (range n))
        call (fn [_]
               (a/thread (let [reply (a/chan 1)]
                           (a/>!! requests {:reply reply})
                           (first (a/alts!! [reply (a/timeout 1000)])))))]
    (run! a/<!! (mapv call (range (setting))))
    (a/close! requests)
    (run! a/<!! workers)))
