(ns job-service
  "A pool of workers behind a queue, monitored as it would be in production. One monitor watches the
  queue for as long as the service runs, and each request is a short session of its own."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(set! *warn-on-reflection* true)

(s/defroles ::client ::worker)

(s/defsession ::queue []
  (s/causal (s/* (s/-->> (s/like {:job {:type keyword?}}) ::client ::worker))
            (s/close ::client ::worker)))

;; There is no reply if the service has stopped.
(s/defsession ::request []
  (s/? (s/-->> (s/like {:status #{:ok :error}}) ::worker ::client)))

(defmulti perform :type)

(defmethod perform :add [{:keys [numbers]}]
  (reduce + numbers))

(defmethod perform :call [{:keys [f]}]
  (f))

(defn- answer [job]
  (try
    {:status :ok :value (perform job)}
    (catch Exception e
      {:status :error :message (ex-message e)})))

(defn- start-worker [queue]
  (a/thread
    (loop []
      (when-some [{:keys [job reply]} (a/<!! queue)]
        ;; If the request has timed out, this finds its channel closed.
        (a/>!! reply (answer job))
        (recur)))))

(defn start
  "Starts the service. `:monitoring` holds options such as :mode, :on-violation and :sample."
  [{:keys [workers queue-size request-ms monitoring]}]
  (let [monitor (a/monitor ::queue (dissoc monitoring :sample))
        queue (a/link (a/chan queue-size) ::client ::worker monitor)]
    {:monitor monitor
     :queue queue
     :request-options (assoc monitoring :timeout request-ms)
     :workers (mapv (fn [_] (start-worker queue)) (range workers))}))

(defn submit!
  "Gives the job's answer, or a :status of :timeout or :unavailable."
  [{:keys [queue request-options]} job]
  (try
    (g/session [k ::request] request-options
      (let [reply (k ::worker ::client)]
        (if (a/>!! queue {:job job :reply reply})
          (a/<!! reply)
          {:status :unavailable})))
    (catch clojure.lang.ExceptionInfo e
      (if (= :entente/timeout (:reason (ex-data e)))
        {:status :timeout}
        (throw e)))))

(defn stop
  "Takes no more jobs, and waits for those that have been accepted."
  [{:keys [monitor queue workers]}]
  (a/close! queue)
  (run! a/<!! workers)
  (a/finish! monitor))

(defn -main [& _]
  (let [service (start {:workers 4 :queue-size 16 :request-ms 1000 :monitoring {:mode :observe}})]
    (println (submit! service {:type :add :numbers [1 2 3]}))
    (println (submit! service {:type "add" :numbers [1 2 3]}))
    (stop service)
    (println (g/stats))))
