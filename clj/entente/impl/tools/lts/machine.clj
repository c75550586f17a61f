(ns entente.impl.tools.lts.machine
  "Whole state machines, which live in the core."
  (:require
   [entente.impl.bridge.native :as native :refer [with-handle]]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.tools.lts.action :as action])
  (:import
   (entente.impl.bridge Handle Native)
   (java.io Closeable Writer)))

(set! *warn-on-reflection* true)

(def options #{:history :in-flight :max-states})

;; Replies of Native/builderAdvance. One that is not negative is a call to expand.
(def ^:private ^:const done -1)
(def ^:private ^:const has-request -3)

(declare aldebaran)

;; graph holds the handle once build has made it. Unlike a delay, it may be
;; tried again after an interrupt. automaton, which explains the sorts, is nil
;; unless the machine came straight from a protocol.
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
  "The value in the core's reply to (call), once it has no more requests."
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
      (== reply has-request) (automaton/answer! automaton (native/decode (Native/builderRequest builder))))
    (not (== reply done))))

(defn- finish [automaton ^Handle builder]
  (with-open [_ builder]
    (with-handle [address builder]
      (while (advance! automaton address))
      (native/own (Native/builderGraph address)))))

(defn of-automaton
  "A machine that is built when it is first needed."
  ^Machine [automaton options]
  (let [builder #(with-handle [protocol (automaton/handle automaton)]
                   (native/own (Native/builderNew protocol (native/encode (bounds options)))))]
    (Machine. (atom nil) #(finish automaton (builder)) automaton (bounds options))))

(defn deferred ^Machine [protocol options]
  (of-automaton (automaton/automaton protocol (select-keys options [:history])) options))

(defn built [machine]
  (doto machine handle))

(defn same-protocol? [^Machine a ^Machine b]
  (or (identical? a b)
      (and (some? (.-automaton a)) (identical? (.-automaton a) (.-automaton b)) (= (.-bounds a) (.-bounds b)))))

(defn unbounded-automaton
  "The automaton with just this machine's runs, if there is one."
  [^Machine machine]
  (when-not (:in-flight (.-bounds machine))
    (.-automaton machine)))

(defn remainder-builder
  "A builder for what a monitor allows from now on. The caller holds the monitor's lock."
  [core-monitor options]
  (with-handle [address (monitor/handle core-monitor)]
    (native/own (Native/builderOfMonitor address (native/encode (bounds options))))))

(defn from-builder ^Machine [automaton builder]
  (Machine. (atom (finish automaton builder)) nil automaton nil))

(defn using
  "Calls f on x if that is a machine, and else on the protocol's, which is freed after."
  [x options f]
  (if (machine? x)
    (f x)
    (with-open [machine (deferred x options)]
      (f machine))))

(defn- labelled
  "The core's label as an action. Its metadata has the :sort itself, if known."
  [^Machine machine {:keys [sort-id] :as label}]
  (cond-> (action/from-core label)
    sort-id (with-meta {:sort (automaton/sort-of (.-automaton machine) sort-id)})))

(defn summary
  "The :start, how many :states and :transitions, and the distinct :actions."
  [machine]
  (let [summary (with-handle [graph (handle machine)] (native/decode (Native/graphSummary graph)))]
    (-> (dissoc summary :labels)
        (assoc :actions (mapv #(labelled machine %) (:labels summary))))))

(defn- with-actions [machine state]
  (update state :moves (partial mapv (fn [[label to]] [(labelled machine label) to]))))

(defn state
  "Whether a state is :accepting, and its :moves as [action state]."
  [machine id]
  (with-handle [graph (handle machine)]
    (with-actions machine (native/decode (Native/graphState graph (int id))))))

(defn walking
  "Calls f with a start and a function like state. It builds only the states that
  are asked for, so the protocol may be unbounded."
  [^Machine machine f]
  (if-let [automaton (.-automaton machine)]
    (with-open [^Handle space (with-handle [protocol (automaton/handle automaton)]
                                (native/own (Native/spaceNew protocol (native/encode (.-bounds machine)))))]
      (with-handle [address space]
        (f 0 (fn [id] (with-actions machine (answering automaton #(Native/spaceState address (int id))))))))
    (f (:start (summary machine)) #(state machine %))))

(defn read-aldebaran [^bytes text]
  (owning (Native/graphRead text)))

(defn aldebaran [machine as-file?]
  (with-handle [graph (handle machine)]
    (let [written (Native/graphWrite graph (boolean as-file?))]
      (if as-file? (native/file-text written) (native/text written)))))

(defn minimal
  "The least deterministic machine for all roles, if role is nil, or for one."
  ^Machine [machine role options]
  (with-handle [graph (handle machine)]
    (owning (Native/graphMinimise graph (native/encode [(bounds options) role])))))

(defn bisimilar? [a b]
  (with-handle [left (handle a), right (handle b)]
    (Native/graphBisimilar left right)))

(defn twin
  "The state of whole that behaves as the start of part does, or nil."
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
                          (> transitions most-printed) (str "#<lts, " states " states, " transitions " transitions>")
                          :else (str "#<lts " machine ">")))))
