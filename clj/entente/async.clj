(ns entente.async
  "All of clojure.core.async, on channels that can follow a protocol, plus
  `monitor`, `link` and `finish!`.

  An unlinked channel behaves as core.async's, and the two kinds mix freely. Once
  a session has failed, an operation by one of its processes throws that failure,
  except in cleanup, and outsiders find its linked channels closed."
  (:refer-clojure :exclude [into map merge partition partition-by reduce take transduce])
  (:require
   [clojure.core.async :as async]
   [clojure.core.async.impl.buffers :as buffers]
   [entente.impl.frontend.instrument :as instrument]
   [entente.impl.runtime.channel :as channel]
   [entente.impl.runtime.combinators :as combinators]
   [entente.impl.runtime.deprecated]
   [entente.impl.runtime.go :as go]
   [entente.impl.runtime.hub]
   [entente.impl.runtime.linking :as linking]
   [entente.impl.runtime.operation :as operation]
   [entente.impl.runtime.plain]
   [entente.impl.runtime.process :as process]
   [entente.impl.support.lazy :as lazy])
  (:import
   (entente.impl.runtime.goblocks Thrown)
   (entente.impl.runtime.sessions Operation$Style)))

(set! *warn-on-reflection* true)

;;; Monitors

(defn monitor
  "Starts a monitor for a protocol, or for the keyword of one without parameters.
  `link` channels to it, or call it as (m sender receiver) for the pair's own channel.

    :n n              n threads use its channels; it is a deadlock when all wait
    :mode m           :enforce, :observe or :off
    :on-violation f   call f with each fault; this makes :observe the default mode
    :sample share     monitor only this share of such monitors, from 0 to 1,
                      or under s/per-key this share of the keys
    :on-the-fly false build every state now, so that an error in the protocol shows now
    :history true     provide &hist

  Under :enforce it fails at a violation, and when a thread or go block that has
  used its channels throws."
  [protocol & {:as options}]
  (linking/monitor protocol options))

(defn link
  "Makes ch the channel from sender to receiver under a monitor or a session's k,
  and returns it. It must come from `chan`, and have had no put or close; takes may
  be waiting. With a transducer, the protocol sees what enters the buffer. Linking it
  again replaces the link. There are no options: they are ignored."
  ([ch sender receiver monitor] (linking/link ch sender receiver monitor))
  ([ch sender receiver monitor _options] (linking/link ch sender receiver monitor)))

(defn finish!
  "Checks that the monitor's protocol may end now and that no message is left in
  its buffers, and returns nil. Otherwise the monitor fails with
  :entente/incomplete. Throws that failure, or an earlier one. Under :observe
  the fault is only reported."
  [monitor]
  (linking/finish! monitor))

;;; Channels

(defn chan
  "Makes a channel. A buffer is nil, a positive size or a core.async buffer. A
  transducer needs a buffer; if it throws, (ex-handler exception), unless nil,
  is put instead. With a sender, a receiver and a monitor the channel is linked,
  as by `link`."
  ([] (channel/chan nil))
  ([buffer] (channel/chan buffer))
  ([buffer xform] (channel/chan buffer xform nil))
  ([buffer xform ex-handler] (channel/chan buffer xform ex-handler))
  ([sender receiver monitor options]
   (when (linking/monitor? options)
     (throw (IllegalArgumentException.
              (str "A linked channel needs options after its monitor: "
                "(chan buffer sender receiver monitor {})."))))
   (chan nil sender receiver monitor options))
  ([buffer sender receiver monitor options]
   (link (channel/chan buffer) sender receiver monitor options))
  ([buffer xform sender receiver monitor options]
   (chan buffer xform nil sender receiver monitor options))
  ([buffer xform ex-handler sender receiver monitor options]
   (link (channel/chan buffer xform ex-handler) sender receiver monitor options)))

(defn promise-chan
  "Makes a channel that gives the first value put on it to every take, for ever,
  or nil if it is closed first. xform and ex-handler are as for `chan`."
  ([] (promise-chan nil nil))
  ([xform] (promise-chan xform nil))
  ([xform ex-handler] (channel/chan (buffers/promise-buffer) xform ex-handler)))

(defn close!
  "Closes a channel; later puts give false. What is buffered, and puts that wait
  already, can still be taken. Closing again does nothing. Returns nil.

  A close that the protocol refuses is a failure. It is thrown here, except in a
  process of that session, so that a close! in `finally` hides no exception."
  [ch]
  (operation/close! ch))

;;; Blocking

(defn <!!
  "Takes a value, and blocks until there is one. Gives nil if the port is closed
  and drained. If the thread is interrupted, nothing is taken. Not for go blocks."
  [port]
  (operation/check-may-block)
  (operation/block (operation/submit-take port Operation$Style/CHECKED nil)))

(defn >!!
  "Puts a value, which must not be nil, and blocks until it is accepted. Gives
  true, or false if the port was closed already. If the thread is interrupted,
  nothing is put. Not for go blocks."
  [port value]
  (operation/check-may-block)
  (operation/block (operation/submit-put port value Operation$Style/CHECKED nil)))

(defn alts!!
  "Completes one of several operations, and blocks until it can. A port stands
  for a take and [port value] for a put. Gives [result port].

    :priority true  tries them in order, not at random
    :default x      gives [x :default] if none is ready

  The protocol has no say in the choice: a branch that it forbids fails if it is chosen."
  [ports & {:as options}]
  (operation/check-may-block)
  (operation/block (operation/submit-alts ports options Operation$Style/CHECKED nil)))

(defmacro alt!!
  "Like `alt!`, but blocks."
  [& clauses]
  (async/do-alt `alts!! clauses))

;;; Parking

(defmacro <!
  "Like `<!!`, but parks. Only in a go block, Entente's or core.async's."
  [port]
  `(Thrown/unwrap (async/<! (go/taking ~port ~(go/place &form)))))

(defmacro >!
  "Like `>!!`, but parks. Only in a go block, Entente's or core.async's."
  [port value]
  `(Thrown/unwrap (async/>! (go/putting ~port ~value ~(go/place &form)) true)))

(defmacro alts!
  "Like `alts!!`, but parks. Only in a go block, Entente's or core.async's."
  [ports & options]
  `(Thrown/unwrap (async/<! (go/choosing ~(go/place &form) ~ports ~@options))))

(defmacro alt!
  "Chooses as `alts!` does, and evaluates the expression that goes with the
  choice. Clauses are pairs: a port to take from, or a vector of operations, and
  then an expression, or a list that starts with bindings for [result port].

    (alt! [a b]     ([value port] (handle value))
          [[out x]] :sent
          :default  :nothing)"
  [& clauses]
  (async/do-alt (with-meta `alts! (meta &form)) clauses))

;;; Without waiting

(defn put!
  "Puts a value, which must not be nil, without waiting. Returns false if the port
  was closed already, else true. The callback gets the same once the put is done,
  on this thread if that is at once and on-caller? is not false; it must not
  block. If its linked channel fails while it waits, the callback gets false."
  ([port value] (put! port value nil true))
  ([port value callback] (put! port value callback true))
  ([port value callback on-caller?]
   (process/put! port value callback on-caller?)))

(defn take!
  "Takes without waiting, and gives the value to the callback as `put!` does. If
  the port closes, or fails meanwhile, the callback gets nil. Returns nil."
  ([port callback] (process/take! port callback true))
  ([port callback on-caller?] (process/take! port callback on-caller?)))

(defn offer!
  "Puts a value if that can be done at once. Gives true, false if the port is closed, or else nil."
  [port value]
  (operation/now-or-nil (operation/submit-put port value Operation$Style/IMMEDIATE nil)))

(defn poll!
  "Takes a value if there is one now, else gives nil."
  [port]
  (operation/now-or-nil (operation/submit-take port Operation$Style/IMMEDIATE nil)))

;;; Processes

(def ^:private go-code (lazy/resolved 'entente.impl.frontend.go-block/code))

(defmacro go
  "Runs body as a process that parks, and holds no thread, in the `<!`, `>!`,
  `alts!` and `alt!` that are written in it. It must not block. Returns a channel
  that gets body's value, unless nil, and closes."
  [& body]
  (@go-code &form &env body))

(defmacro go-loop
  "(go (loop bindings body...))"
  [bindings & body]
  (with-meta `(go (loop ~bindings ~@body)) (meta &form)))

(defn thread-call
  "Calls f as `thread` runs its body. The workload, :mixed, :io or :compute, picks
  the executor in versions of core.async that have several."
  ([f] (thread-call f :mixed))
  ([f workload] (process/thread :thread nil workload f)))

(defn- thread-code [form workload body]
  `(process/thread :thread ~(go/origin form) ~workload
                   (^:once fn* [] ~@(mapv instrument/process-code body))))

(defmacro thread
  "Runs body as a process on another thread. Returns a channel that gets body's
  value, unless nil, and closes. An uncaught exception fails the session."
  [& body]
  (thread-code &form :mixed body))

(defmacro io-thread
  "Like `thread`, for blocking I/O. The thread is virtual if the JVM and core.async offer that."
  [& body]
  (thread-code &form :io body))

;;; The rest of core.async

(defn- export!
  "Makes a var public here, with its documentation."
  ([source] (export! source (:name (meta source)) nil))
  ([source name more-meta]
   (let [facts (select-keys (meta source) [:arglists :deprecated :doc :macro])]
     ;; A protocol's method gets a new root whenever the protocol is extended.
     (intern *ns*
       (with-meta name (conj facts more-meta))
       (if (:protocol (meta source)) source @source)))))

(doseq [library '[entente.impl.runtime.combinators entente.impl.runtime.hub]
        source (vals (ns-publics library))]
  (export! source))

(doseq [source (vals (ns-publics 'entente.impl.runtime.deprecated))]
  (export! source (:name (meta source)) {:deprecated "core.async"}))

(export! #'combinators/pipeline 'pipeline-blocking
  {:doc "Like `pipeline`, for a transducer that blocks."})
(export! #'combinators/onto-chan! 'onto-chan
  {:deprecated "core.async" :doc "Deprecated: use onto-chan!."})
(export! #'combinators/to-chan! 'to-chan
  {:deprecated "core.async" :doc "Deprecated: use to-chan!."})

;; What is left neither makes an Entente channel nor starts a process: buffers,
;; timeout, tap, sub, admix and the like.
(doseq [[name source] (ns-publics 'clojure.core.async)
        :when (not (some-> (.findInternedVar ^clojure.lang.Namespace *ns* name) bound?))]
  (export! source))
