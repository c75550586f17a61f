(ns mailer.outbox
  "Ordinary core.async code with a mistake in it, for entente.check to find."
  (:require
   [clojure.core.async :as a]))

(defprotocol Lifecycle
  (start [this])
  (stop [this]))

(defn- sender [queue deliver!]
  (a/thread
    (loop []
      (when-some [mail (a/<!! queue)]
        (deliver! mail)
        (recur)))))

(defrecord Outbox [config queue senders]
  Lifecycle
  (start [this]
    (let [queue (a/chan (:queue-size config))
          senders (mapv (fn [_] (sender queue (:deliver! config))) (range (:senders config)))]
      (assoc this :queue queue :senders senders)))
  (stop [this]
    (doseq [sender senders]
      (a/<!! sender))
    (a/close! queue)
    this))

(defn send! [outbox mail]
  (a/>!! (:queue outbox) mail))
