(ns entente.impl.runtime.snapshot
  "Gives the state of a session or a monitor as data: who waits where, and how far each protocol
  has come. `g/status` shows it, and failures are worded from it."
  (:require
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.support.wording :as wording])
  (:import
   (entente.impl.bridge Run ServiceStepper)
   (entente.impl.runtime.channels Channel Port)
   (entente.impl.runtime.monitors Link MonitorGuard ServiceGuard Trace Trace$Event)
   (entente.impl.runtime.sessions Operation Operation$Kind Proc Scope)))

(set! *warn-on-reflection* true)

(def ^:private library-classes
  #"^(clojure\.|javax?\.|jdk\.|sun\.|entente\.impl\.|entente\.(async|gradual|util)\$)")

(defn- users-frame? [^StackTraceElement frame]
  (and (.getFileName frame)
       (pos? (.getLineNumber frame))
       (not (re-find library-classes (.getClassName frame)))))

(defn place-in-stack
  "The :file and :line of the innermost frame of the user's own code, or nil."
  [frames]
  (when-let [^StackTraceElement frame (first (filter users-frame? frames))]
    {:file (.getFileName frame) :line (.getLineNumber frame)}))

(defn place-of-caller []
  (place-in-stack (.getStackTrace (Thread/currentThread))))

(defn place-of-process [^Proc process]
  (some-> process .place wording/parse-place))

(defn place-of-running
  "Where a process's thread is now, or else where the process was started."
  [^Proc process]
  (or (some-> (.thread process) .getStackTrace place-in-stack) (place-of-process process)))

(defn place-of-party
  "Where a party's operation is written. A thread's stack shows that, at no cost until now."
  [party]
  (when (instance? Operation party)
    (let [^Operation operation party]
      (or (wording/parse-place (.place operation))
          (some-> (.thread operation) .getStackTrace place-in-stack)))))

(defn- wait [op port]
  (let [^Link link (when (instance? Port port) (.link (.channel ^Port port)))]
    (cond-> {:op op :channel port}
      link (assoc :from (.from link) :to (.to link)))))

(defn waits
  "Each branch of an operation: its :op, its :channel, and that one's :from and :to if linked."
  [^Operation operation]
  (let [target (.target operation)]
    (condp identical? (.kind operation)
      Operation$Kind/PUT [(wait :put target)]
      Operation$Kind/TAKE [(wait :take target)]
      (mapv #(if (vector? %) (wait :put (first %)) (wait :take %)) target))))

(defn- describe-process [^Proc process]
  (let [operation (.waitingIn process)]
    (merge {:kind (.kind process) :waits (if operation (waits operation) [])}
           (or (place-of-party operation) (place-of-process process)))))

(defn- other-waiters
  "Those who wait on the scope's channels and are not its processes."
  [^Scope scope]
  (let [found (for [^Channel channel (.channels (.channels scope))
                    op [:put :take]
                    party (.waiting channel (= op :put))]
                [party (wait op (.port channel))])]
    (for [[party entries] (group-by first found)
          :let [operation? (instance? Operation party)
                process (when operation? (.process ^Operation party))]
          :when (not (and process (identical? (.session process) scope)))]
      (merge {:kind (if (.config scope) :outsider (if process (.kind process) :thread))
              :waits (if operation? (waits party) (mapv second entries))}
             (place-of-party party)))))

(defn own-processes [^Scope scope]
  (mapv describe-process (.processes scope)))

(defn processes [scope]
  (into (own-processes scope) (other-waiters scope)))

(defn- event [^Trace$Event event]
  (cond-> {:type (.keyword (.kind event))
           :sender (.from ^Link (.link event))
           :receiver (.to ^Link (.link event))}
    (some? (.payload event)) (assoc :message (.payload event))
    (.collected event) (assoc :collected (.collected event))))

(defn untraced
  "What can be said of a protocol without its lock."
  [^MonitorGuard guard]
  {:protocol (automaton/label (.automaton guard)) :trace [] :actions 0})

(defn- traced [^Trace trace]
  {:trace (if trace (mapv event (.events trace)) [])
   :actions (if trace (.count trace) 0)})

(defn history
  "A protocol's name, its recent actions, and how many actions it has seen."
  [^MonitorGuard guard]
  (locking guard
    (assoc (traced (.trace guard)) :protocol (automaton/label (.automaton guard)))))

(defn run-history
  "The history of one run of a service, with its :key. That of the root is the whole protocol's."
  [^MonitorGuard guard ^Run run]
  (if (nil? (.key run))
    (history guard)
    (assoc (traced (.history run))
           :protocol (automaton/label (.automaton guard))
           :key (.key run))))

(defn- open-keys
  "Each open :key of a service, oldest first, with its age, whether its run may stop, and what that
  expects. A million may be open, so only the oldest of those that are owed say what they expect."
  [^ServiceGuard guard ^ServiceStepper core]
  (let [now (.now guard)
        detailed (volatile! 100)]
    (mapv (fn [^Run run]
            (let [accepting? (.mayStop core run)]
              (cond-> {:key (.key run)
                       :age-ms (quot (- now (.started run)) 1000000)
                       :accepting? accepting?}
                (and (not accepting?) (<= 0 (long (vswap! detailed dec))))
                (assoc :expected (monitor/expected-of core run)))))
          (sort-by #(.started ^Run %) (.openRuns core)))))

(defn protocol
  "Its history and, while its monitor runs, what it expects, whether it may end, and for a service
  its open :keys."
  [^MonitorGuard guard]
  (locking guard
    (merge (history guard)
           (try
             (.withMonitor guard (fn [m]
                                   (cond-> {:accepting? (.mayEnd guard)
                                            :expected (monitor/expected m)}
                                     (monitor/service? m) (assoc :keys (open-keys guard m)))))
             (catch Exception error {:error error})))))

(defn unread
  "The linked buffers that still hold messages."
  [^Scope scope guards]
  (let [holding (reduce (fn [found ^Channel channel]
                          (cond-> found
                            (and (.link channel) (pos? (.unread channel))) (conj channel)))
                        []
                        (.channels (.channels scope)))]
    (if (empty? holding)
      []
      (vec (for [^Channel channel (distinct holding)
                 :let [^Link link (.link channel)]
                 :when (and (some #{(.guard link)} guards)
                            (not (.excusesUnread (.guard link) link)))]
             {:from (.from link) :to (.to link) :count (.unread channel)})))))
