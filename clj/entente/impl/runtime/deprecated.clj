(ns entente.impl.runtime.deprecated
  "The operations that core.async has deprecated and that start a process."
  (:refer-clojure :exclude [partition partition-by])
  (:require
   [clojure.core :as core]
   [entente.impl.runtime.channel :as channel]
   [entente.impl.runtime.continuations :as continuations :refer [from to-each]]
   [entente.impl.runtime.operation :refer [close!]]
   [entente.impl.runtime.plain :as plain]))

(set! *warn-on-reflection* true)

(defn- through [kind xform in buffer]
  (let [out (channel/chan buffer)
        step (xform conj)]
    (continuations/start kind {:made [out]}
      (fn move []
        (from in (fn [value]
                   (if (nil? value)
                     (to-each out (step []) #(close! out))
                     (to-each out (step [] value) move))))))
    out))

(defn- spread [f in out ends]
  (continuations/start :mapcat ends
    (fn move []
      (from in (fn [value]
                 (if (nil? value)
                   (close! out)
                   (to-each out (f value) #(when-not (plain/closed? out) (move)))))))))

(defn filter<
  "Deprecated: give a channel the transducer (filter pred)."
  ([pred in] (filter< pred in nil))
  ([pred in buffer] (through :filter (filter pred) in buffer)))

(defn remove<
  "Deprecated: give a channel the transducer (remove pred)."
  ([pred in] (remove< pred in nil))
  ([pred in buffer] (through :remove (remove pred) in buffer)))

(defn unique
  "Deprecated: give a channel the transducer (dedupe)."
  ([in] (unique in nil))
  ([in buffer] (through :unique (dedupe) in buffer)))

(defn partition
  "Deprecated: give a channel the transducer (partition-all n)."
  ([n in] (partition n in nil))
  ([n in buffer] (through :partition (partition-all n) in buffer)))

(defn partition-by
  "Deprecated: give a channel the transducer (partition-by f)."
  ([f in] (partition-by f in nil))
  ([f in buffer] (through :partition-by (core/partition-by f) in buffer)))

(defn mapcat<
  "Deprecated: give a channel the transducer (mapcat f)."
  ([f in] (mapcat< f in nil))
  ([f in buffer]
   (let [out (channel/chan buffer)]
     (spread f in out {:made [out]})
     out)))

(defn mapcat>
  "Deprecated: give a channel the transducer (mapcat f)."
  ([f out] (mapcat> f out nil))
  ([f out buffer]
   (let [in (channel/chan buffer)]
     (spread f in out {:made [in] :closes (constantly [out])})
     in)))
