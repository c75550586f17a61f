(ns entente.impl.tools.simulation.stand-ins
  "Puts stand-ins into the vars of core.async and of Entente's runtime, while any simulation runs.

  A stand-in calls its original at once, unless its thread is simulated. core.async's operations
  are carried out by Entente's, which work on any port and can be withdrawn."
  (:require
   [clojure.core.async :as async]
   [clojure.core.async.impl.channels :as channels]
   [clojure.core.async.impl.dispatch :as dispatch]
   [clojure.core.async.impl.mutex :as mutex]
   [clojure.core.async.impl.timers :as timers]
   [entente.impl.gradual.runtime :as gradual]
   [entente.impl.runtime.channel :as channel]
   [entente.impl.runtime.failure :as failure]
   [entente.impl.runtime.go :as go]
   [entente.impl.runtime.operation :as operation]
   [entente.impl.runtime.plain :as plain]
   [entente.impl.runtime.process :as process]
   [entente.impl.runtime.supervisor :as supervisor]
   [entente.impl.tools.simulation.findings :as findings]
   [entente.impl.tools.simulation.operations :as operations]
   [entente.impl.tools.simulation.ports :as ports]
   [entente.impl.tools.simulation.processes :as processes]
   [entente.impl.tools.simulation.redirects :as redirects]
   [entente.impl.tools.simulation.trace :as trace])
  (:import
   (clojure.lang MapEntry Var)
   (entente.impl.runtime.sessions Operation Operation$Style StandIns)
   (entente.impl.runtime.simulation ChannelRecord SimulatedProcess)
   (java.util.concurrent Executor)))

(set! *warn-on-reflection* true)

(defmacro ^:private stand-in
  "A function from an original to its stand-in. The arities say what a simulated thread does. They
  may use `original`, and `process`, which is the caller."
  [& arities]
  `(fn [~'original]
     (fn ~@(for [[parameters & body] (if (vector? (first arities)) [arities] arities)
                 :let [arguments (map #(with-meta % nil) (remove #{'&} parameters))]]
             `(~parameters
                (if-let [~'process (SimulatedProcess/current)]
                  (do ~@body)
                  (~@(when (some #{'&} parameters) [`apply]) ~'original ~@arguments)))))))

(defn- waits? [style]
  (not (identical? Operation$Style/IMMEDIATE style)))

(def ^:private closing
  (stand-in [port] (operations/perform process :close [port] nil true #(original port))))

(def ^:private entente-operations
  {#'operation/submit-take
   (stand-in [port style place]
     (operations/perform process :take [port] place (waits? style) #(original port style place)))

   #'operation/submit-put
   (stand-in [port message style place]
     (operations/perform process :put [(MapEntry/create port message)] place (waits? style)
                         #(original port message style place)))

   #'operation/submit-alts
   (stand-in [branches options style place]
     (let [branches (vec branches)]
       (operations/perform process :alts branches place true
                           #(original (cond->> branches
                                        (not (:priority options))
                                        (operations/in-scheduled-order (.-run process)))
                                      (assoc options :priority true)
                                      style
                                      place))))

   #'operation/close! closing
   #'operation/block (stand-in [submitted] (operations/block process original submitted))})

(defn- call-back [submitted callback on-caller?]
  (process/call-back submitted callback on-caller? #(channel/as-outsider (process/start-callback))))

(defn- put-later [port message callback on-caller?]
  (let [submitted (operation/submit-put port message Operation$Style/TOLERANT nil)]
    (call-back submitted callback on-caller?)
    (or (instance? Operation submitted) submitted)))

(defn- take-later [port callback on-caller?]
  (call-back (operation/submit-take port Operation$Style/TOLERANT nil) callback on-caller?))

(def ^:private plain-operations
  {#'async/<!! (stand-in [port] (operation/plain-take port))
   #'async/>!! (stand-in [port message] (operation/plain-put port message))
   #'async/alts!! (stand-in [branches & options] (apply operation/plain-alts branches options))
   #'async/close! closing
   #'async/poll! (stand-in [port]
                   (operations/perform process :take [port] nil false #(original port)))
   #'async/offer! (stand-in [port message]
                    (operations/perform process :put [[port message]] nil false
                                        #(original port message)))
   #'async/put! (stand-in
                  ([port message] (put-later port message nil true))
                  ([port message callback] (put-later port message callback true))
                  ([port message callback on-caller?]
                   (put-later port message callback on-caller?)))
   #'async/take! (stand-in
                   ([port callback] (take-later port callback true))
                   ([port callback on-caller?] (take-later port callback on-caller?)))})

(defn- parkers
  "The stand-ins for the three functions at which a state machine stops, with `park` for each."
  [take-var put-var alts-var park]
  {take-var (stand-in [state block port] (park process state block (go/taking port nil)))
   put-var (stand-in [state block port message]
             (park process state block (go/putting port message nil)))
   alts-var (stand-in [state block branches & options]
              (park process state block (apply go/choosing nil branches options)))})

(defn- go-blocks []
  ;; core.async has moved these between versions.
  (let [home (or (find-ns 'clojure.core.async.impl.runtime)
                 (find-ns 'clojure.core.async.impl.ioc-macros))
        run @(ns-resolve home 'run-state-machine-wrapped)]
    (merge (parkers (ns-resolve home 'take!) (ns-resolve home 'put!) #'async/ioc-alts!
                    (fn [process state block request]
                      (processes/park process state block request
                                      (processes/plain-resumer run state))))
           (parkers #'go/park-take #'go/park-put #'go/park-alts
                    (fn [process state block request]
                      (processes/park process state block request
                                      (processes/own-resumer process state)))))))

(defn- threads []
  (if-let [exec (resolve 'clojure.core.async.impl.dispatch/exec)]
    {exec (stand-in [task workload] (processes/start! process :thread task))}
    {(resolve 'clojure.core.async/thread-macro-executor)
     (fn [^Executor original]
       (reify Executor
         (execute [_ task]
           (if-let [process (SimulatedProcess/current)]
             (processes/start! process :thread task)
             (.execute original task)))))}))

(def ^:private processes-and-time
  {#'dispatch/run (stand-in [task] (processes/dispatch! process original task))
   #'plain/thread-call (stand-in [task workload]
                         (processes/start! process :thread (bound-fn* task)))
   #'process/routine (stand-in [kind origin result advance on-end]
                       (processes/start-routine! process kind origin result advance on-end))
   #'process/call-back (stand-in [submitted callback on-caller? start]
                         (processes/call-back process original submitted callback on-caller?
                                              start))
   #'process/call-later (fn [original]
                          (fn [proc callback result on-caller?]
                            (processes/call-later original proc callback result on-caller?)))
   #'mutex/mutex (stand-in [] (ChannelRecord/forNewChannel))
   #'channels/chan (stand-in
                     ([buffer] (channels/chan buffer nil nil))
                     ([buffer xform] (channels/chan buffer xform nil))
                     ([buffer xform handler]
                      (cond-> (original buffer xform handler)
                        (.hasStableHashes (.-run process)) ports/with-stable-hash)))
   #'timers/timeout (stand-in [^long milliseconds] (processes/timeout process milliseconds))
   #'plain/any-timeout? (stand-in [port-set]
                          (or (boolean (some ports/timeout? port-set)) (original port-set)))})

(defn- virtual-threads
  "Some versions of core.async run a go block as a thread, in which <! works only if it is virtual."
  []
  (when-let [in-virtual? (resolve 'clojure.core.async.impl.dispatch/in-vthread?)]
    {in-virtual? (stand-in [] (identical? :thread (.-kind process)))}))

(defn- note-refusal! [^SimulatedProcess process [link kind message _ actor peer]]
  (when (.isTraced (.-run process))
    (trace/note-refusal! (.-run process) link kind message (if peer [actor peer] [actor])
                         (.-place process))))

(def ^:private failures
  {#'failure/refusal (stand-in [& arguments]
                       (note-refusal! process arguments)
                       (apply original arguments))
   #'supervisor/tell-user! (stand-in [scope on-violation fault]
                             (.noteSessionFailure (.-run process) fault)
                             (original scope on-violation fault))
   #'supervisor/log-fault! (stand-in [fault] (.report process (findings/kind-of fault) fault))})

(def ^:private done-once
  "Only the first run would do these, so they must be no part of any."
  (zipmap [#'load #'gradual/proof-for #'gradual/check]
          (repeat (stand-in [& arguments] (.unsimulated process #(apply original arguments))))))

(defonce ^:private state
  ;; How many `:simulations` are running, and the `:installed` stand-in of each var.
  (volatile! {:simulations 0}))

(defn- install [^Var target make]
  (alter-var-root target
                  (fn [root]
                    ;; A with-redefs that outlasted a simulation has put an old stand-in back.
                    (let [original (StandIns/original root)]
                      (doto (make original) (StandIns/register original))))))

(defn- enter! []
  (redirects/install!)
  (locking state
    (when (zero? (long (:simulations @state)))
      (vswap! state assoc :installed
              (into {} (for [[target make] (merge entente-operations plain-operations (go-blocks)
                                                  (threads) (virtual-threads) processes-and-time
                                                  failures done-once)]
                         [target (install target make)]))))
    (vswap! state update :simulations inc)))

(defn- leave! []
  (locking state
    (when (zero? (long (:simulations (vswap! state update :simulations dec))))
      (doseq [[target installed] (:installed @state)]
        (alter-var-root target #(if (identical? installed %) (StandIns/original %) %)))
      (vswap! state dissoc :installed))))

(defn with-stand-ins
  "Calls f with the stand-ins in place. Any number of threads may be inside at once."
  [f]
  (enter!)
  (try (f) (finally (leave!))))
