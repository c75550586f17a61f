(ns entente.impl.runtime.channel
  "Makes channels, and puts core.async's port protocols on them, so that core.async's own
  operations can use them. The channel itself is the Java class Channel."
  (:require
   [clojure.core.async.impl.buffers :as buffers]
   [clojure.core.async.impl.dispatch :as dispatch]
   [clojure.core.async.impl.protocols :as impl]
   [clojure.core.protocols :as protocols]
   [entente.impl.support.wording :as wording])
  (:import
   (clojure.lang IDeref)
   (entente.impl.runtime.channels Buffer Buffer$Fixed Channel Party Port)
   (entente.impl.runtime.monitors Link)
   (entente.impl.runtime.sessions Context Scope ScopeGate)
   (entente.impl.runtime.simulation ChannelRecord)
   (java.util.concurrent.locks Lock)
   (java.util.function Predicate)))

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

(defn- offer-handler
  "Offers a put or a take for one of core.async's own operations."
  [^Channel channel message handler put?]
  (let [context (Context/forTransfer)
        party (HandlerParty. handler nil)
        _ (.uses context channel)
        result (if put? (.put channel message party context) (.take channel party context))]
    (if (identical? result Channel/PENDING)
      (when-let [process (.process context)]
        (.notePlainWait process #(when (.claim party) (.wake party channel (when put? false)))))
      (Box. result))))

;; One of core.async's buffer objects. If it has a transducer, the volatile `screen` may hold a
;; Predicate that each value must pass to enter it.
(deftype PlainBuffer [buffer add screen]
  Buffer
  (isFull [_] (boolean (impl/full? buffer)))
  (size [_] (count buffer))
  (add [_ value] (reduced? (add buffer value)))
  (remove [_] (impl/remove! buffer))
  (flush [_] (add buffer))
  (close [_] (impl/close-buf! buffer))
  (transduces [_] (some? screen))
  (screen [_ admits] (vreset! screen admits))
  (dropsOldest [_] (instance? clojure.core.async.impl.buffers.SlidingBuffer buffer))
  (unread [_]
    ;; A promise keeps its value for ever, however often it is read.
    (if (instance? clojure.core.async.impl.buffers.PromiseBuffer buffer) 0 (count buffer))))

(defn- describe-buffer [own]
  (if (instance? Buffer$Fixed own)
    {:type 'FixedBuffer :count (.size ^Buffer own) :capacity (.capacity ^Buffer$Fixed own)}
    (protocols/datafy (.buffer ^PlainBuffer own))))

;; Only a channel that was made in a simulation has a record.
(deftype Chan [^Channel channel ^ChannelRecord record]
  Port
  (channel [_]
    (when record
      (.noteUse record))
    channel)

  impl/WritePort
  (put! [this value handler] (offer-handler (.channel ^Port this) value handler true))

  impl/ReadPort
  (take! [this handler] (offer-handler (.channel ^Port this) nil handler false))

  impl/Channel
  (closed? [_] (.isClosed channel))
  (close! [this]
    (let [context (Context/forClose)]
      (.uses context (.channel ^Port this))
      (.close channel context)
      nil))

  protocols/Datafiable
  (datafy [_]
    (cond-> {:put-count (count (.waiting channel true))
             :take-count (count (.waiting channel false))
             :closed? (.isClosed channel)}
      (.buffer channel) (assoc :buffer (describe-buffer (.buffer channel)))))

  Object
  (hashCode [this] (if record (.stableHash record) (System/identityHashCode this)))
  (toString [_]
    (if-let [^Link link (.link channel)]
      (str (.from link) " → " (.to link))
      "unlinked channel")))

(wording/name-opaque! Chan "channel")

(defn report-uncaught
  "Hands an exception to the thread's uncaught-exception handler. Gives nil."
  [thrown]
  (let [thread (Thread/currentThread)]
    (.uncaughtException (.getUncaughtExceptionHandler thread) thread thrown)))

(defn- adder
  "The buffer's add function, under the transducer if there is one. What ex-handler
  gives for an exception, unless nil, is added instead."
  [xform ex-handler screen]
  (let [enter (fn
                ([buffer] buffer)
                ([buffer value]
                 (let [^Predicate admits (some-> screen deref)]
                   (if (or (nil? admits) (nil? value) (.test admits value))
                     (impl/add! buffer value)
                     buffer))))
        add (if xform (xform enter) impl/add!)
        recover (fn [buffer thrown]
                  (if-some [substitute ((or ex-handler report-uncaught) thrown)]
                    (enter buffer substitute)
                    buffer))]
    (fn
      ([buffer] (try (add buffer) (catch Throwable thrown (recover buffer thrown))))
      ([buffer value] (try (add buffer value) (catch Throwable thrown (recover buffer thrown)))))))

(defn- make-buffer [buffer xform ex-handler]
  (when xform
    (assert buffer "A channel with a transducer needs a buffer."))
  (cond
    (not buffer) nil

    (number? buffer)
    (do (assert (pos? buffer) "A buffer's size must be positive.")
        (if xform
          (recur (buffers/fixed-buffer (long buffer)) xform ex-handler)
          (Buffer$Fixed. (long buffer))))

    (or (instance? clojure.core.async.impl.protocols.Buffer buffer)
        (satisfies? impl/Buffer buffer))
    (let [screen (when xform (volatile! nil))]
      (PlainBuffer. buffer (adder xform ex-handler screen) screen))

    :else
    (throw (IllegalArgumentException.
             (str "A channel's buffer must be nil, a size or a core.async buffer, not a "
                  (.getName (class buffer))
                  ". A linked channel is made with (chan buffer? sender receiver monitor {}).")))))

(defn- wrap [^Channel channel]
  (let [port (Chan. channel (ChannelRecord/forNewChannel))]
    (.setPort channel port)
    port))

(defn chan-in
  "A channel that is made in a scope, or in none. `private?` says that no outsider can touch it."
  [scope private? buffer xform ex-handler]
  (wrap (Channel. (make-buffer buffer xform ex-handler) scope (boolean private?))))

(defn chan
  "An unlinked channel. It keeps working whatever becomes of the session that makes it."
  ([buffer] (chan buffer nil nil))
  ([buffer xform ex-handler]
   (let [session (.session (Context/current))]
     (chan-in session (and session (.isEnclosed session)) buffer xform ex-handler))))

(defn make-private!
  "Marks an Entente channel as out of outsiders' reach. Gives its argument, whatever that is."
  [port]
  (when (instance? Port port)
    (.makePrivate (.channel ^Port port)))
  port)

(defn stop!
  "Makes every operation on an Entente channel meet the failure, as if of a bare monitor."
  [^Port port failure]
  (.stopWith (.channel port) (ScopeGate. (Scope/stoppedBy failure)) (Context/current)))

(defn failed-scope
  "The scope whose failure has stopped this port, or nil."
  ^Scope [port]
  (when-let [^ScopeGate gate (when (instance? Port port) (.gate (.channel ^Port port)))]
    (when (.isStopped gate)
      (.scope gate))))
