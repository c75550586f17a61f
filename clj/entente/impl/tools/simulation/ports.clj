(ns entente.impl.tools.simulation.ports
  "Looks into core.async's channels and Entente's alike, without changing them.

  A *branch* is one way for an operation to go, written as in alts!: a port to take from, or
  [port message] for a put."
  (:require
   [clojure.core.async.impl.buffers]
   [clojure.core.async.impl.channels]
   [entente.impl.runtime.channel])
  (:import
   (clojure.core.async.impl.buffers PromiseBuffer)
   (clojure.core.async.impl.channels ManyToManyChannel)
   (clojure.lang IPersistentVector)
   (entente.impl.runtime.channel Chan)
   (entente.impl.runtime.channels Channel)
   (entente.impl.runtime.monitors Link)
   (entente.impl.runtime.simulation ChannelRecord)
   (java.util List)))

(set! *warn-on-reflection* true)

(defn port-of [branch]
  (if (instance? IPersistentVector branch) (.nth ^IPersistentVector branch 0) branch))

(defn channel? [port]
  (or (instance? ManyToManyChannel port) (instance? Chan port)))

(defn record
  "What a simulation knows of the channel, or nil if none made it."
  ^ChannelRecord [port]
  (cond
    (instance? ManyToManyChannel port) (let [mutex (.-mutex ^ManyToManyChannel port)]
                                         (when (instance? ChannelRecord mutex) mutex))
    (instance? Chan port) (.-record ^Chan port)))

(def ^:private stable-bits
  "A set of up to this many channels, made in a row, has its order decided by these bits alone."
  1023)

(defn with-stable-hash
  "A channel like this unused one of core.async's, which sorts the same in a set whenever the run is
  repeated. The JVM draws an object's hash at random, so copies are made until one's will do."
  [^ManyToManyChannel port]
  (let [wanted (.stableHash (record port))]
    (loop [copy port]
      (if (zero? (bit-and (bit-xor (System/identityHashCode copy) wanted) (long stable-bits)))
        copy
        (recur (ManyToManyChannel. (.-takes port) (.-puts port) (.-buf port) (.-closed port)
                                   (.-mutex port) (.-add_BANG_ port)))))))

(defn timeout? [port]
  (boolean (some-> (record port) .-isTimeout)))

(defn- own-channel
  "This reads the field, since calling the method would count as a use of the channel."
  ^Channel [port]
  (when (instance? Chan port)
    (.-channel ^Chan port)))

(defn link ^Link [port]
  (some-> (own-channel port) .link))

(defn buffered? [port]
  (some? (if (instance? ManyToManyChannel port)
           (.-buf ^ManyToManyChannel port)
           (some-> (own-channel port) .-buffer))))

(defn exhausted?
  "True, just after a take, if the channel will answer every take at once with nothing new. It is
  closed and empty, or it is a promise that has its value."
  [port]
  (if (instance? ManyToManyChannel port)
    (let [^ManyToManyChannel channel port
          buffer (.-buf channel)]
      (if (instance? PromiseBuffer buffer)
        (pos? (count buffer))
        (and @(.-closed channel) (zero? (count buffer)) (.isEmpty ^List (.-puts channel)))))
    (when-let [channel (own-channel port)]
      (and (zero? (.unread channel))
           (if (.isClosed channel)
             (.isEmpty (.waiting channel true))
             (some-> (.-buffer channel) .size pos?))))))
