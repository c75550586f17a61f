(ns entente.impl.runtime.session
  "Runs sessions for entente.gradual. A config has:

    :opts       the user's options
    :mode       the mode of this run, if it has been drawn already
    :place      the session's :file and :line
    :closed?    true if no outsider can touch a channel that is made in the session
    :private-after-faults  a delay: whether channels stay as private when no commit is refused
    :vars       the vars, with their values, on which leaving out checks rests
    :same-methods?  if it rests on multimethods too, a test of whether they are unchanged
    :awaited    the places at which processes start that may act on an unmonitored protocol
    :may-leave?  if they run unknown code, a test of whether it may end while some places wait
    :protocols  for each k, its :automaton, and what a proof has established:
      :plan      {[from to] :check, :track or :off}, absent pairs being :off; nil checks all
      :residual  the monitor to run in place of the full one
      :private?  (fn [from to]), true if no outsider can touch that (k from to)"
  (:require
   [entente.impl.runtime.channel :as channel]
   [entente.impl.runtime.failure :as failure]
   [entente.impl.runtime.linking :as linking]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.runtime.options :as options]
   [entente.impl.runtime.process :as process]
   [entente.impl.runtime.stats :as stats]
   [entente.impl.runtime.supervisor :as supervisor])
  (:import
   (clojure.lang IBlockingDeref IDeref IPending)
   (entente.impl.runtime.sessions Context Mode Proc Scope)
   (entente.impl.runtime.simulation ProgramCalls)
   (java.io Closeable Writer)
   (java.util.concurrent TimeUnit)))

(set! *warn-on-reflection* true)

(defn check-options!
  "Throws IllegalArgumentException for an unknown option or a bad value."
  [opts]
  (options/check-session opts))

(defn draw-mode
  "Checks the options, and gives the mode of one run under them."
  [opts]
  (check-options! opts)
  (options/draw-mode opts))

(defn- monitored? [{:keys [plan]}]
  (or (nil? plan) (not-every? #{:off} (vals plan))))

(defn- prepare-protocol [protocol]
  (assoc protocol
         :monitored? (monitored? protocol)
         :counters (stats/counters (:automaton protocol))
         :pairs (linking/pair-cache)))

(defn- observed
  "A proof holds only until the first fault. So if one protocol may have a fault, all are watched
  whole."
  [protocols]
  (if (some monitored? protocols)
    (mapv #(dissoc % :plan :residual) protocols)
    protocols))

(defn- protocols-in [mode protocols]
  (mapv prepare-protocol (case mode
                           :enforce protocols
                           :observe (observed protocols)
                           :off (mapv #(assoc % :plan {}) protocols))))

(defn prepare
  "The config, made to keep the work that all of its runs in one mode would repeat."
  [{:keys [protocols] :as config}]
  (let [in-mode #(delay (protocols-in % protocols))]
    (assoc config :by-mode {:enforce (in-mode :enforce)
                            :observe (in-mode :observe)
                            :off (in-mode :off)})))

(defn- with-monitor [{:keys [automaton residual counters] :as protocol}]
  (if (:monitored? protocol)
    {:automaton automaton
     :counters counters
     :residual residual
     :monitor (monitor/start automaton residual)}
    protocol))

(defn- open
  "A session's scope, its body's process, and a function that runs the body."
  [config body parent]
  (let [{:keys [opts closed? awaited by-mode]} config
        mode (or (:mode config) (draw-mode opts))
        protocols (or (force (get by-mode mode)) (protocols-in mode (:protocols config)))
        scope (supervisor/open config mode opts (mapv with-monitor protocols))
        ks (reduce-kv #(conj %1 (linking/channel-source %3 (nth protocols %2) opts))
                      []
                      (supervisor/guards scope))]
    (.begin scope body parent (boolean closed?) (boolean (:closed opts))
            (or (when-not (identical? :off mode) awaited) #{}))
    (let [process (Proc/startIn scope :body nil)]
      (some->> (:timeout opts) (supervisor/fail-after! scope))
      [scope process #(apply body ks)])))

;; What the body gave, or threw.
(deftype Result [value thrown])

(defn- outcome [^Scope scope ^Result result]
  (cond
    (not (.hasEnded scope)) (throw (.finalFailure scope))
    (.thrown result) (throw (.thrown result))
    :else (.value result)))

(defn- await-processes
  "An interrupt ends the session, since no one else holds it. Only :enforce throws for that."
  [^Scope scope process]
  (try
    (.awaitProcesses scope)
    (catch InterruptedException interrupt
      (if (identical? Mode/ENFORCE (.mode scope))
        (do (.fail scope (.crashed (.owner scope) process interrupt))
            (throw interrupt))
        (do (.abandon scope)
            (.interrupt (Thread/currentThread)))))))

(defn run
  "Calls body with a k for each protocol, and waits for its processes. Gives
  body's value, or throws the first failure, or the interrupt that was it."
  [config body]
  (let [context (Context/current)
        outer (.process context)
        [^Scope scope ^Proc process run-body] (open config body (.session context))
        result (volatile! nil)]
    (try
      (some-> outer (.runNested scope))
      (process/run process (fn [_] (run-body)) #(vreset! result (Result. %1 %2)) nil)
      (let [thrown (.thrown ^Result @result)]
        (when (and (instance? InterruptedException thrown) (not (.wasInterrupted process)))
          (throw thrown)))
      (await-processes scope process)
      (outcome scope @result)
      (finally (some-> outer (.runNested nil))))))

(defn- over? [^Scope scope]
  (zero? (.getCount (.over scope))))

(deftype Handle [^Scope scope result]
  IDeref
  (deref [_]
    (when-not (over? scope)
      (ProgramCalls/await (.over scope)))
    (outcome scope @result))

  IBlockingDeref
  (deref [_ milliseconds otherwise]
    (if (or (over? scope)
            (ProgramCalls/await (.over scope) milliseconds TimeUnit/MILLISECONDS))
      (outcome scope @result)
      otherwise))

  IPending
  (isRealized [_] (over? scope))

  Closeable
  (close [_] (supervisor/cancel! scope failure/closed)))

(defn start
  "Like run, on another thread. Gives a handle: deref it for the outcome, or close it to stop."
  [config body]
  (let [[scope process run-body] (open config body nil)
        result (volatile! nil)]
    (process/run-on-thread process run-body :mixed #(vreset! result (Result. %1 %2)))
    (Handle. scope result)))

(defn status
  "The :state, :mode, :processes, :protocols and :failure of a handle, a k or a monitor."
  [x]
  (supervisor/status (if (instance? Handle x) (.scope ^Handle x) (linking/scope x))))

(defmethod print-method Handle [handle ^Writer writer]
  (.write writer (str "#<session " (name (:state (status handle))) ">")))

(defn buffer-spec
  "The buffer of (k from to): nil, a size or a core.async buffer."
  [automaton opts from to]
  (linking/buffer-spec automaton opts from to))

(defn vouch!
  "Marks a channel as out of outsiders' reach, and gives it."
  [ch]
  (channel/make-private! ch))

(defn current-config
  "The config of the calling process's session, or nil."
  []
  (some-> (.session (Context/current)) .config))
