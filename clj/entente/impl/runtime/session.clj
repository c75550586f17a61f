(ns entente.impl.runtime.session
  "Runs sessions for entente.gradual. A config has:

    :opts       the user's options
    :place      the session's :file and :line
    :closed?    true if no outsider can touch a channel that is made in the session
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
   [entente.impl.runtime.supervisor :as supervisor])
  (:import
   (clojure.lang IBlockingDeref IDeref IPending)
   (entente.impl.runtime Context Proc Scope)
   (java.io Closeable Writer)
   (java.util.concurrent TimeUnit)))

(set! *warn-on-reflection* true)

(defn check-options!
  "Throws IllegalArgumentException for an unknown option or a bad value."
  [opts]
  (options/check-session opts))

(defn- prepare-protocol [{:keys [plan] :as protocol}]
  (assoc protocol
         :monitored? (or (nil? plan) (not-every? #{:off} (vals plan)))
         :pairs (linking/pair-cache)))

(defn prepare
  "The config, with the work done that all of its runs would repeat."
  [config]
  (assoc config :protocols (mapv prepare-protocol (:protocols config)) :prepared? true))

(defn- with-monitor [{:keys [automaton residual] :as protocol}]
  (if (:monitored? protocol)
    {:automaton automaton :monitor (monitor/start automaton residual)}
    protocol))

(defn- open ^Scope [config]
  (let [{:keys [opts closed? protocols] :as config} (if (:prepared? config) config (prepare config))]
    (check-options! opts)
    (supervisor/open config (or closed? (:closed opts)) opts (mapv with-monitor protocols))))

(defn- start-body
  "The body's process, and a function that runs it."
  [^Scope scope body]
  (let [{:keys [opts protocols]} (.config scope)
        referees (supervisor/referees scope)
        ks (reduce-kv #(conj %1 (linking/channel-source %3 (nth protocols %2) opts)) [] referees)
        process (Proc/start scope :body nil)]
    (some->> (:timeout opts) (supervisor/fail-after! scope))
    [process #(apply body ks)]))

(defn- over? [^Scope scope]
  (zero? (.getCount (.over scope))))

(defn- outcome [^Scope scope value]
  (if (.hasSucceeded scope)
    @value
    (throw (.failure scope))))

(defn- await-processes
  "An interrupt ends the session, since no one else holds it."
  [^Scope scope process]
  (when-not (over? scope)
    (try
      (.await (.over scope))
      (catch InterruptedException interrupt
        (.fail scope (.crashed (.owner scope) process interrupt))
        (throw interrupt)))))

(defn run
  "Calls body with a k for each protocol, and waits for its processes. Gives
  body's value, or throws the first failure, or the interrupt that was it."
  [config body]
  (let [scope (open config)
        outer (.process (Context/current))
        value (volatile! nil)
        interrupt (volatile! nil)]
    (try
      (some-> outer (.runNested scope))
      (let [[process run-body] (start-body scope body)
            nudge (supervisor/nudge-on-failure! scope process)]
        (process/run process
                     (fn [_] (run-body))
                     (fn [result thrown]
                       (vreset! value result)
                       (when (and (not (.end nudge)) (instance? InterruptedException thrown))
                         (vreset! interrupt thrown)))
                     nil)
        (some-> @interrupt throw)
        (await-processes scope process)
        (outcome scope value))
      (finally (some-> outer (.runNested nil))))))

(deftype Handle [^Scope scope value]
  IDeref
  (deref [_]
    (when-not (over? scope)
      (.await (.over scope)))
    (outcome scope value))

  IBlockingDeref
  (deref [_ milliseconds otherwise]
    (if (or (over? scope) (.await (.over scope) milliseconds TimeUnit/MILLISECONDS))
      (outcome scope value)
      otherwise))

  IPending
  (isRealized [_] (over? scope))

  Closeable
  (close [_] (supervisor/cancel! scope failure/closed)))

(defn start
  "Like run, on another thread. Gives a handle: deref it for the outcome, or close it to stop the session."
  [config body]
  (let [scope (open config)
        value (volatile! nil)
        [process run-body] (start-body scope body)]
    (process/run-on-thread process run-body :mixed (fn [result _] (vreset! value result)))
    (Handle. scope value)))

(defn status
  "The :state, :processes, :protocols and :failure of a handle, a k or a monitor."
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
  (channel/hide! ch))

(defn current-config
  "The config of the calling process's session, or nil."
  []
  (some-> (.session (Context/current)) .config))
