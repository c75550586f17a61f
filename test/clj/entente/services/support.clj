(ns entente.services.support
  "The protocols of a job service and a chat hub, and ways to play their parts by hand."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(s/defroles ::client ::worker)

(s/defsession ::jobs [milliseconds]
  (s/causal
    (s/per-key [id :id]
      (s/bind [job (s/-->> (s/like {:type keyword?}) ::client ::worker)]
        (s/within milliseconds
          (s/via (:reply job)
            (s/lossy (s/-->> (s/like {:id id}) ::worker ::client))))))
    (s/close ::client ::worker)))

(s/defsession ::visit [goodbye]
  (s/bind [join (s/-->> (s/like {:type :join}) ::client ::worker)]
    (s/par [(s/* (s/-->> (s/like {:type :say}) ::client ::worker)) goodbye]
           (s/via (:out join)
             (s/lossy (s/* (s/-->> map? ::worker ::client)))
             (s/close ::worker ::client)))))

(s/defsession ::chat []
  (s/causal (s/per-key [_ :user]
              (s/* (::visit (s/-->> (s/like {:type :leave}) ::client ::worker)))
              (s/? (::visit (s/end))))
            (s/close ::client ::worker)))

(def an-hour 3600000)

(defn start
  "A monitor, and its channel from the client to the worker."
  ([protocol] (start protocol {}))
  ([protocol options]
   (let [monitor (a/monitor protocol options)]
     [monitor (a/chan 64 ::client ::worker monitor {})])))

(defn pass!
  "Puts a message and takes it."
  [channel message]
  (a/>!! channel message)
  (a/<!! channel))

(defn job!
  "Has a job taken, and gives its reply channel."
  [queue id]
  (:reply (pass! queue {:id id :type :add :reply (a/chan 1)})))

(defn open-keys [monitor]
  (:keys (first (:protocols (g/status monitor)))))

(defmacro fault
  "The data and the :text of the failure that the body throws, or nil."
  [& body]
  `(try ~@body nil
        (catch clojure.lang.ExceptionInfo thrown#
          (assoc (ex-data thrown#) :text (ex-message thrown#) :cause (ex-cause thrown#)))))

(defn blame [failure]
  ((juxt :reason :key) failure))
