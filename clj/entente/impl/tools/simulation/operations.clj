(ns entente.impl.tools.simulation.operations
  "Makes each channel operation of a simulated process a step of its own.

  The operation itself is the real one, on the real channel. Another process may run just before
  it and just after it, so a race between a message and an atom shows too."
  (:require
   [clojure.core.async :as async]
   [entente.impl.support.wording :as wording]
   [entente.impl.tools.simulation.ports :as ports]
   [entente.impl.tools.simulation.trace :as trace])
  (:import
   (clojure.lang Indexed)
   (entente.impl.bridge Scheduler)
   (entente.impl.runtime.sessions Operation Operation$Kind)
   (entente.impl.runtime.simulation Run SimulatedProcess)))

(set! *warn-on-reflection* true)

(defn arrive!
  "Notes that the process's next step is this operation. A macro may have `written` its place."
  [^SimulatedProcess process op branches written]
  (if (.isTraced (.-run process))
    (let [place (wording/parse-place written)]
      (.arriveAt process op (if (:line place) place (.locate process)))
      (set! (.-intent process) branches))
    (.arriveAt process op nil)))

(defn- claim-port!
  "Notes who takes from the port. False if it is a channel that the run did not make."
  [^SimulatedProcess process op branch]
  (let [port (ports/port-of branch)
        record (ports/record port)]
    (cond
      (and record (identical? (.-run record) (.-run process)))
      (do (when (and (identical? port branch) (not (identical? :close op)))
            (set! (.-lastTaker record) (.-id process))
            (set! (.-abandoned record) nil))
          true)

      (ports/channel? port) (do (.noteOutsider process :outside-channel) false)
      :else true)))

(defn- claim-ports! [^SimulatedProcess process op ^Indexed branches]
  (set! (.-lastUsed process) nil)
  (loop [i 0 outsiders 0]
    (if (< i (.count branches))
      (recur (inc i) (if (claim-port! process op (.nth branches i)) outsiders (inc outsiders)))
      (zero? outsiders))))

(defn- reached-own-channel?
  "A port of the program's own making is controlled if it passes operations on to such a channel."
  [^SimulatedProcess process]
  (or (some? (.-lastUsed process))
      (do (.noteOutsider process :outside-channel) false)))

(defn- watch-for-loss!
  "The process has taken a message when the reader of its value has given up. That message is lost
  if it becomes the value, no one reads that, and another process came for the channel's next."
  [^SimulatedProcess process port message]
  (let [result (.-result process)
        source (ports/record port)
        run (.-run process)
        place (.-place process)]
    (when (and source (some-> result .-abandoned))
      (.atEnd run #(when (and (not= (.-lastTaker source) (.-id process))
                              (identical? message (some-> (.-abandoned result) async/poll!)))
                     (.report run :lost-message :take place))))))

(defn- abandon-others! [branches chosen]
  (reduce (fn [_ branch]
            (when-not (or (vector? branch) (identical? branch chosen))
              (some-> (ports/record branch) (as-> record (set! (.-abandoned record) branch)))))
          nil
          branches))

(defn- takes-from? [^Indexed branches port]
  (loop [i (dec (.count branches))]
    (and (<= 0 i) (or (identical? port (.nth branches i)) (recur (dec i))))))

(defn- note-result! [process ^Indexed branches port result]
  (when (< 1 (.count branches))
    (abandon-others! branches port))
  (when (and (some? result) (takes-from? branches port))
    (watch-for-loss! process port result)))

(defn woken!
  "Notes the result of an operation in which the process has waited."
  [process ^Operation pending]
  (let [target (.-target pending)]
    (condp identical? (.-kind pending)
      Operation$Kind/PUT nil
      Operation$Kind/TAKE (note-result! process [target] target (.uncheckedResult pending))
      (note-result! process target (.chosenPort pending) (.uncheckedResult pending)))))

(defn- channel-number ^long [branch]
  (if-let [record (ports/record (ports/port-of branch))] (long (.-id record)) 0))

(defn- step-code
  "What a run's footprint has of an operation: the way it went, from 1 to 5, and its channel."
  ^long [^long way branch]
  (+ way (* 8 (channel-number branch))))

(defn- note-waiting! [^SimulatedProcess process ^Indexed branches pending own?]
  (let [run (.-run process)]
    (.noteOperation run process (step-code 1 (when (= 1 (.count branches)) (.nth branches 0)))
                    false)
    (when-not (identical? :put (.-operation process))
      (.noteTake run process false))
    ;; A take that is left on a shared channel would swallow a message after the run.
    (when-not (or own? (vector? (nth branches 0)))
      (.atEnd run #(.withdraw ^Operation pending)))
    (when (.isTraced run)
      (trace/waits! run pending branches (.-place process)))))

(defn- note-completed! [^SimulatedProcess process op ^Indexed branches submitted waits?]
  (let [run (.-run process)
        alts? (identical? :alts op)
        port (if alts? (nth submitted 1) (ports/port-of (.nth branches 0)))
        result (if alts? (nth submitted 0) submitted)
        close? (identical? :close op)
        take? (and (not close?) (takes-from? branches port))
        exhausted? (and take? (ports/exhausted? port))
        default? (or (identical? :default port) (and (not waits?) (nil? result) (not exhausted?)))
        moved? (or close? (and (not default?) (if take? (some? result) result)))]
    (.noteOperation run process
                    (step-code (cond close? 2 default? 3 take? 4 :else 5) port)
                    (not moved?))
    (when (and take? (not (ports/timeout? port)))
      (.noteTake run process (boolean exhausted?)))
    (when-not close?
      (note-result! process branches port result))
    (when (and close? (ports/timeout? port))
      (.report process :closed-timeout nil))
    (when (and (.isTraced run)
               (not (and close? (some-> (.-result process) (identical? (ports/record port))))))
      (trace/completed! run (cond close? :close default? :default) branches port result
                        (.-place process)))))

(defn- submit-traced [^SimulatedProcess process submit]
  (set! (.-intent process) nil)
  (trace/catch-up! (.-run process))
  (try
    (submit)
    (catch Throwable thrown
      (trace/emit-refusal! (.-run process))
      (throw thrown))))

(defn perform
  "Has (submit) do a :put, :take, :alts or :close as a step. Gives the result, or the Operation to
  wait in. `waits?` is false for an offer or a poll."
  [^SimulatedProcess process op branches written waits? submit]
  (let [at-operation? (.-isAtOperation process)
        run (.-run process)]
    (if at-operation?
      (set! (.-isAtOperation process) false)
      (do (arrive! process op branches written)
          (.point process)))
    (let [own? (claim-ports! process op branches)
          submitted (try
                      (.enterOperation process)
                      (if (and (.isTraced run) (not (.isOver run)))
                        (submit-traced process submit)
                        (submit))
                      (finally (.leaveOperation process)))
          pending? (instance? Operation submitted)
          own? (and own? (or (not pending?) (reached-own-channel? process)))]
      (cond
        (.isOver run) nil
        (and pending? waits?) (note-waiting! process branches submitted own?)
        :else (note-completed! process op branches (when-not pending? submitted) waits?))
      (.runCallbacks process)
      (when-not (or at-operation? (and pending? waits?))
        (.point process))
      submitted)))

(defn in-scheduled-order
  "The branches of an alts, from the one that the schedule tries first. They are sorted before that,
  since they may come from a set, whose order differs from run to run."
  [^Run run branches]
  (let [sorted (vec (sort-by channel-number branches))
        steer (:branch (:steering (.-tracer run)))
        wanted (or (when steer (steer sorted)) Scheduler/ANY)
        start (.chooseBranch run (count sorted) (int wanted))]
    (if (zero? start) sorted (into (subvec sorted start) (subvec sorted 0 start)))))

(defn- as-if-closed
  "A loop that catches Throwable is usually meant to end when its channel closes."
  [^Operation pending]
  (.withdraw pending)
  (condp identical? (.-kind pending)
    Operation$Kind/TAKE nil
    Operation$Kind/PUT false
    [nil (ports/port-of (first (.-target pending)))]))

(defn block
  "Waits on the process's thread for what was submitted. `original` is `operation/block`."
  [^SimulatedProcess process original submitted]
  (when (identical? SimulatedProcess/GO (.-kind process))
    (.report process :blocking-in-go nil))
  (cond
    (not (instance? Operation submitted)) submitted
    (.ignoresEnd process) (as-if-closed submitted)
    :else (let [result (original submitted)]
            (woken! process submitted)
            result)))
