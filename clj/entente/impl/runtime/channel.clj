(ns entente.impl.runtime.channel
  "Entente's channel behind core.async's port protocols."
  (:require
   [clojure.core.async.impl.buffers :as buffers]
   [clojure.core.async.impl.dispatch :as dispatch]
   [clojure.core.async.impl.protocols :as impl]
   [clojure.core.protocols :as protocols]
   [entente.impl.support.wording :as wording])
  (:import
   (clojure.lang IDeref)
   (entente.impl.runtime Buffer Buffer$Fixed Channel Context Party Port Scope)
   (java.util.concurrent.locks Lock)))

(set! *warn-on-reflection* true)

(deftype Box [value]
  IDeref
  (deref [_] value))

(defmacro as-outsider
  "Runs body as no process. core.async may run anyone's callback on the thread
  that wakes it, and what that starts must not join this thread's session."
  [& body]
  `(let [context# (Context/current)
         process# (.switchTo context# nil)]
     (try ~@body (finally (.switchTo context# process#)))))

(defn- run-callback [callback result]
  (as-outsider
    (dispatch/run (if-let [hints (meta callback)]
                    (with-meta #(callback result) hints)
                    #(callback result)))))

(deftype HandlerParty [^Lock handler ^:unsynchronized-mutable callback]
  Party
  (lock [_] (.lock handler))
  (unlock [_] (.unlock handler))
  (lockId [_] (long (impl/lock-id handler)))
  (isActive [_] (boolean (impl/active? handler)))
  (mayWait [_] (boolean (impl/blockable? handler)))
  (commit [_] (set! callback (impl/commit handler)))
  (wake [_ _ result] (run-callback callback result)))

(defn- boxed [result]
  (when-not (identical? result Channel/PENDING)
    (Box. result)))

(deftype BufferStore [buffer add transduces?]
  Buffer
  (isFull [_] (boolean (impl/full? buffer)))
  (size [_] (count buffer))
  (add [_ value] (reduced? (add buffer value)))
  (remove [_] (impl/remove! buffer))
  (flush [_] (add buffer))
  (close [_] (impl/close-buf! buffer))
  (transduces [_] (boolean transduces?))
  (unread [_]
    ;; A promise keeps its value for ever, however often it is read.
    (if (instance? clojure.core.async.impl.buffers.PromiseBuffer buffer) 0 (count buffer))))

(defn- describe-store [store]
  (if (instance? Buffer$Fixed store)
    {:type 'FixedBuffer :count (.size ^Buffer store) :capacity (.capacity ^Buffer$Fixed store)}
    (protocols/datafy (.buffer ^BufferStore store))))

(deftype Chan [^Channel channel]
  Port
  (channel [_] channel)

  impl/WritePort
  (put! [_ value handler]
    (boxed (.put channel value (HandlerParty. handler nil) (Context/forTransfer))))

  impl/ReadPort
  (take! [_ handler]
    (boxed (.take channel (HandlerParty. handler nil) (Context/forTransfer))))

  impl/Channel
  (closed? [_] (.isClosed channel))
  (close! [_]
    (.close channel (Context/forClose))
    nil)

  protocols/Datafiable
  (datafy [_]
    (cond-> {:put-count (count (.waiting channel true))
             :take-count (count (.waiting channel false))
             :closed? (.isClosed channel)}
      (.store channel) (assoc :buffer (describe-store (.store channel)))))

  Object
  (toString [_]
    (if-let [link (.link channel)]
      (str (.from link) " → " (.to link))
      "unlinked channel")))

(wording/name-opaque! Chan "channel")

(defn report-uncaught
  "Hands an exception to the thread's uncaught-exception handler. Gives nil."
  [thrown]
  (let [thread (Thread/currentThread)]
    (.uncaughtException (.getUncaughtExceptionHandler thread) thread thrown)))

(defn- transducing
  "The buffer's add function under a transducer. What ex-handler gives for an
  exception, unless nil, is added instead."
  [xform ex-handler]
  (let [add (xform impl/add!)
        recover (fn [buffer thrown]
                  (if-some [substitute ((or ex-handler report-uncaught) thrown)]
                    (impl/add! buffer substitute)
                    buffer))]
    (fn
      ([buffer] (try (add buffer) (catch Throwable thrown (recover buffer thrown))))
      ([buffer value] (try (add buffer value) (catch Throwable thrown (recover buffer thrown)))))))

(defn- store [buffer xform ex-handler]
  (when xform
    (assert buffer "A channel with a transducer needs a buffer."))
  (cond
    (not buffer) nil

    (number? buffer)
    (do (assert (pos? buffer) "A buffer's size must be positive.")
        (if xform
          (recur (buffers/fixed-buffer (long buffer)) xform ex-handler)
          (Buffer$Fixed. (long buffer))))

    (or (instance? clojure.core.async.impl.protocols.Buffer buffer) (satisfies? impl/Buffer buffer))
    (BufferStore. buffer (if xform (transducing xform ex-handler) impl/add!) (some? xform))

    :else
    (throw (IllegalArgumentException.
             (str "A channel's buffer must be nil, a size or a core.async buffer, not a "
                  (.getName (class buffer))
                  ". A linked channel is made with (chan buffer? sender receiver monitor {}).")))))

(defn- wrap [^Channel channel]
  (let [port (Chan. channel)]
    (.setPort channel port)
    port))

(defn chan-in
  "A channel that belongs to a scope, or to none. `hidden?` says that no outsider can touch it."
  [scope hidden? buffer xform ex-handler]
  (wrap (Channel. (store buffer xform ex-handler) scope (boolean hidden?))))

(defn chan
  "A channel that belongs to the session of the calling process, if there is one."
  ([buffer] (chan buffer nil nil))
  ([buffer xform ex-handler]
   (let [session (.session (Context/current))]
     (chan-in session (and session (.enclosed session)) buffer xform ex-handler))))

(defn hide!
  "Marks an Entente channel as out of outsiders' reach. Gives its argument, whatever that is."
  [port]
  (when (instance? Port port)
    (.hide (.channel ^Port port)))
  port)

(defn stop!
  "Makes every operation on an Entente channel meet the failure."
  [^Port port failure]
  (.stopWith (.channel port) (Scope/stoppedBy failure)))
