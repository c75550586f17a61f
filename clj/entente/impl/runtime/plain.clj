(ns entente.impl.runtime.plain
  "What the runtime needs of core.async's own ports, buffers, timers and threads.

  A namespace that requires core.async cannot be precompiled, so these few uses are kept apart."
  (:require
   [clojure.core.async :as async]
   [clojure.core.async.impl.buffers :as buffers]
   [clojure.core.async.impl.dispatch :as dispatch]
   [clojure.core.async.impl.protocols :as impl]
   [clojure.core.async.impl.timers :as timers])
  (:import
   (clojure.core.async.impl.buffers DroppingBuffer FixedBuffer SlidingBuffer)
   (clojure.core.async.impl.timers TimeoutQueueEntry)))

(set! *warn-on-reflection* true)

(defn read-port? [x]
  (instance? (:on-interface impl/ReadPort) x))

(defn close!
  "Closes any port as core.async does, so a refused close is not thrown."
  [port]
  (impl/close! port))

(defn closed? [port]
  (impl/closed? port))

(defn buffer-like
  "A new, empty buffer of the same kind and size. A buffer of an unknown kind is given back."
  [buffer]
  (condp instance? buffer
    FixedBuffer (buffers/fixed-buffer (.n ^FixedBuffer buffer))
    DroppingBuffer (buffers/dropping-buffer (.n ^DroppingBuffer buffer))
    SlidingBuffer (buffers/sliding-buffer (.n ^SlidingBuffer buffer))
    buffer))

(defn buffer-shape
  "The kind and the size of one of core.async's own buffers, if it is empty."
  [buffer]
  (when-let [shape (condp instance? buffer
                     FixedBuffer [:fixed (.n ^FixedBuffer buffer)]
                     DroppingBuffer [:dropping (.n ^DroppingBuffer buffer)]
                     SlidingBuffer [:sliding (.n ^SlidingBuffer buffer)]
                     nil)]
    (when (zero? (count buffer)) shape)))

(defn any-timeout?
  "A timeout is an ordinary channel of core.async's, but for being in the timer's queue."
  [port-set]
  (boolean (some #(contains? port-set (.channel ^TimeoutQueueEntry %)) @#'timers/timeouts-queue)))

(defn dispatch
  "Runs a task where core.async runs go blocks and callbacks."
  [task]
  (dispatch/run task))

(def ^:private has-workloads?
  (some? (resolve 'clojure.core.async/io-thread)))

(defn thread-call
  "Runs a task on a thread. Only the later versions of core.async heed the workload."
  [task workload]
  (if has-workloads? (async/thread-call task workload) (async/thread-call task)))

(def ^ThreadLocal go-thread-mark
  "Where go blocks have no threads of their own, this is how core.async tells that one runs."
  (some-> (resolve 'clojure.core.async.impl.dispatch/in-go-dispatch) deref))
