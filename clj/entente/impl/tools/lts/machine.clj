(ns entente.impl.tools.lts.machine
  "A protocol's whole state machine, also called its labelled transition system (LTS).

  A monitor builds only the states that its run visits. Lint, diagrams and comparisons need them
  all. The states live in the Rust core, and this namespace wraps each native operation on them."
  (:require
   [entente.impl.bridge.native :as native :refer [with-handle]]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.error :as error]
   [entente.impl.support.lazy :as lazy]
   [entente.impl.tools.lts.action :as action])
  (:import
   (entente.impl.bridge Handle Native)
   (java.io Closeable Writer)))

(set! *warn-on-reflection* true)

(def options #{:history :in-flight :keys :max-states})

;; Two replies of Native/builderAdvance. A reply that is not negative is the id of a call to expand.
(def ^:private ^:const done -1)
(def ^:private ^:const has-request -3)

;; A protocol that has needed this many bodies may well have a counter.
(def ^:private ^:const replies-before-counting 2500)

(declare aldebaran)

;; The atom `graph` holds the native handle, once the function `build` has made it. It is not a
;; delay, so that a build can be tried again after an interrupt. `automaton` maps sort ids back to
;; sorts, and is nil unless the machine came straight from a protocol.
(deftype Machine [graph build automaton bounds]
  Closeable
  (close [_] (some-> ^Handle @graph .close))

  Object
  (toString [this] (aldebaran this false)))

(defn machine? [x]
  (instance? Machine x))

(defn- handle ^Handle [^Machine machine]
  (locking machine
    (swap! (.-graph machine) #(or % ((.-build machine))))))

(defn- owning [address]
  (Machine. (atom (native/own address)) nil nil nil))

(defn- bounds [options]
  (select-keys options [:in-flight :max-states]))

(defn- check-interrupt []
  (when (Thread/interrupted)
    (throw (InterruptedException.))))

(defn- answering
  "Repeats (call), answering the core's requests, until the reply has a value. Gives that value."
  [automaton call]
  (check-interrupt)
  (let [{:keys [request value]} (native/decode (call))]
    (if request
      (do (automaton/answer! automaton request)
          (recur automaton call))
      value)))

(defn- advance!
  "Builds some more, and says whether there is more to build."
  [automaton ^long builder]
  (check-interrupt)
  (let [reply (long (Native/builderAdvance builder))]
    (cond
      (>= reply 0) (automaton/expand! automaton reply nil)
      (== reply has-request)
      (automaton/answer! automaton (native/decode (Native/builderRequest builder))))
    (not (== reply done))))

(def ^:private more-states-than? (lazy/resolved 'entente.impl.tools.lts.counter/more-states-than?))

(defn- check-counters! [automaton ^long builder]
  (let [limit (Native/builderMaxStates builder)]
    (when (@more-states-than? automaton limit)
      (throw (error/limit (str "The state machine has more than " limit " states, and may be "
                               "unbounded: a recursion keeps counting. Give the counter a bound, "
                               "or raise max-states.")
                          nil)))))

(defn- finish
  "Builds the rest of a machine. `whole?` says that it starts where its protocol does."
  [automaton ^Handle builder whole?]
  (with-open [_ builder]
    (with-handle [address builder]
      (loop [replies 1]
        (when (advance! automaton address)
          (when (and whole? (== replies replies-before-counting))
            (check-counters! automaton address))
          (recur (inc replies))))
      (native/own (Native/builderGraph address)))))

(defn of-automaton
  "A machine that is built when it is first needed."
  ^Machine [automaton options]
  (let [builder #(with-handle [protocol (automaton/handle automaton)]
                   (native/own (Native/builderNew protocol (native/encode (bounds options)))))]
    (Machine. (atom nil) #(finish automaton (builder) true) automaton (bounds options))))

(defn deferred ^Machine [protocol options]
  (-> (automaton/automaton protocol (select-keys options [:history]))
      (automaton/outline (:keys options 2))
      (of-automaton options)))

(defn service
  "If the machine is the outline of a service, the automaton of that service."
  [^Machine machine]
  (some-> (.-automaton machine) automaton/outlined))

(defn built [machine]
  (doto machine handle))

(defn same-protocol? [^Machine a ^Machine b]
  (or (identical? a b)
      (and (some? (.-automaton a))
           (identical? (.-automaton a) (.-automaton b))
           (= (.-bounds a) (.-bounds b)))))

(defn unbounded-automaton
  "The automaton that has exactly this machine's runs. It is nil if :in-flight leaves some out, or
  if the machine did not come from a protocol."
  [^Machine machine]
  (when-not (:in-flight (.-bounds machine))
    (.-automaton machine)))

(defn remainder-builder
  "A builder for what a monitor allows from now on. The caller holds the monitor's lock."
  [core-monitor options]
  (when (monitor/service? core-monitor)
    (throw (IllegalArgumentException.
             "A running service has no one state. Draw its protocol, or see its g/status.")))
  (with-handle [address (monitor/handle core-monitor)]
    (native/own (Native/builderOfMonitor address (native/encode (bounds options))))))

(defn from-builder ^Machine [automaton builder]
  (Machine. (atom (finish automaton builder false)) nil automaton nil))

(defn using
  "Calls f with a machine. If x is a protocol, a machine is built for the call and freed after it."
  [x options f]
  (if (machine? x)
    (f x)
    (with-open [machine (deferred x options)]
      (f machine))))

(defn- labelled
  "The core's label as an action. If the sort itself is known, it is the :sort of the metadata."
  [^Machine machine {:keys [sort-id] :as label}]
  (cond-> (action/from-core label)
    sort-id (with-meta {:sort (automaton/sort-of (.-automaton machine) sort-id)})))

(defn summary
  "A map of the :start state, the numbers of :states and :transitions, and the distinct :actions."
  [machine]
  (let [summary (with-handle [graph (handle machine)] (native/decode (Native/graphSummary graph)))]
    (-> (dissoc summary :labels)
        (assoc :actions (mapv #(labelled machine %) (:labels summary))))))

(defn- with-actions [machine state]
  (update state :moves (partial mapv (fn [[label to]] [(labelled machine label) to]))))

(defn state
  "A map of whether a state is :accepting, and of its :moves, each as [action target]."
  [machine id]
  (with-handle [graph (handle machine)]
    (with-actions machine (native/decode (Native/graphState graph (int id))))))

(defn whole
  "A map of the :accepting states, and of all :transitions in the order of their sources. Each is
  [from action to], where the action is its position in the summary's :actions."
  [machine]
  (let [numbers (with-handle [graph (handle machine)] (Native/graphNumbers graph))
        at #(long (aget ^ints numbers (long %)))
        end (inc (long (at 0)))]
    {:accepting (mapv at (range 1 end))
     :transitions (mapv (fn [^long index] [(at index) (at (+ index 1)) (at (+ index 2))])
                        (range end (alength ^ints numbers) 3))}))

(defn- new-space ^Handle [automaton bounds]
  (with-handle [protocol (automaton/handle automaton)]
    (native/own (Native/spaceNew protocol (native/encode bounds)))))

(defn walking
  "Calls f with the start state and with a function from a state's id to what `state` would give.
  Only the states that f asks for are built, so the protocol may be unbounded."
  [^Machine machine f]
  (if-let [automaton (.-automaton machine)]
    (with-open [space (new-space automaton (.-bounds machine))]
      (with-handle [address space]
        (f 0 (fn [id]
               (->> (answering automaton #(Native/spaceState address (int id)))
                    (with-actions machine))))))
    (f (:start (summary machine)) #(state machine %))))

(defn read-aldebaran [^bytes text]
  (owning (Native/graphRead text)))

(defn aldebaran [machine as-file?]
  (with-handle [graph (handle machine)]
    (let [written (Native/graphWrite graph (boolean as-file?))]
      (if as-file? (native/file-text written) (native/text written)))))

(defn minimal
  "The smallest deterministic machine with the same runs. If role is not nil, it has only what that
  role sees."
  ^Machine [machine role options]
  (with-handle [graph (handle machine)]
    (owning (Native/graphMinimise graph (native/encode [(bounds options) role])))))

(defn bisimilar? [a b]
  (with-handle [left (handle a), right (handle b)]
    (Native/graphBisimilar left right)))

(defn equivalent-state
  "The state of `whole` that behaves as the start of `part` does, or nil."
  [whole part]
  (with-handle [left (handle whole), right (handle part)]
    (let [state (Native/graphTwin left right)]
      (when-not (neg? state) state))))

(defn difference [old new cover options]
  (with-handle [left (handle old), right (handle new)]
    (native/decode (Native/graphDifference left right (native/encode [(bounds options) cover])))))

(defn lint [machine request]
  (with-handle [graph (handle machine)]
    (native/decode (Native/graphLint graph (native/encode request)))))

(def ^:private most-printed 40)

(defmethod print-method Machine [^Machine machine ^Writer out]
  (let [{:keys [states transitions]} (when @(.-graph machine) (summary machine))]
    (.write out ^String (cond
                          (nil? states) "#<lts, not built yet>"
                          (> transitions most-printed)
                          (str "#<lts, " states " states, " transitions " transitions>")
                          :else (str "#<lts " machine ">")))))
