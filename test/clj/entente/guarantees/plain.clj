(ns entente.guarantees.plain
  "Ordinary Clojure that generated programs call. The checker follows it as it was loaded."
  (:require
   [entente.async :as a]))

(set! *warn-on-reflection* true)

(defn put [port message]
  (a/>!! port message))

(def take-from (comp #(a/<!! %) identity))

(defn putter [port]
  (partial put port))

(defmulti put-by-kind (fn [target _] (:kind target)))

(defmethod put-by-kind :now [{:keys [port]} message]
  (put port message))

(defprotocol Carrier
  (relayed [this message]))

(defrecord Relay [port]
  Carrier
  (relayed [_ message]
    (put port message)
    (take-from port)))

(deftype Outlet [port])

(extend-type Outlet
  Carrier
  (relayed [outlet message]
    (put (.-port outlet) message)))

(defn put-other
  "What `put` is redefined to between runs. No protocol expects its message."
  [port _]
  (a/>!! port \?))
