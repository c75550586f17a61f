(ns entente.impl.tools.simulation.steering
  "Steers a run along the trace of one of the checker's findings.

  The checker's trace has channel operations only, and of an abstract program. So it is a hint.
  Processes that are between operations run first, and then one whose operation is the trace's
  next. Where none is, the scheduler's own strategy decides."
  (:require
   [entente.impl.gradual.describe :as describe]
   [entente.impl.tools.simulation.ports :as ports]
   [entente.impl.tools.simulation.trace :as trace])
  (:import
   (entente.impl.bridge Scheduler)
   (entente.impl.runtime.simulation Run SimulatedProcess)
   (java.util Random)))

(set! *warn-on-reflection* true)

(def ^:private lookahead
  "How many of the trace's events a run may lack in a row."
  3)

(def ^:private decisions-for-each-event
  "Steering is not fair, so it ends even if the run has left the trace."
  50)

(defn- same-channel? [event fields]
  (every? #(= (% event) (% fields)) [:sender :receiver :channel]))

(defn- same-event? [expected actual]
  (and (= (:type expected) (:type actual))
       (or (#{:wait :default} (:type actual)) (same-channel? expected actual))))

(defn- serves?
  "True if this branch of an operation could be part of the event."
  [{:keys [type] :as event} op branch]
  (let [port (ports/port-of branch)]
    (case type
      :wait (ports/timeout? port)
      :default true
      (and (same-channel? event (trace/channel-fields port))
           (contains? (cond
                        (= :close op) #{:close}
                        (vector? branch) #{:sync :send :closed-put :nil-put}
                        :else #{:sync :receive :closed-take})
                      type)))))

(defn- rank
  "How well the process's next step suits the event, or nil if it does not."
  [event ^SimulatedProcess process]
  (cond
    (nil? (.-intent process)) 3
    (not-any? #(serves? event (.-operation process) %) (.-intent process)) nil
    (some #{(describe/place (.-place process))} (:at event)) 2
    :else 1))

(defn steering
  "The state of steering one run along the events. `seed` breaks ties. It has three functions: one
  to call :on-event with a delay of the event, and two that choose a :branch and a :process."
  [events seed]
  (let [left (volatile! (seq events))
        budget (volatile! (* (long decisions-for-each-event) (inc (count events))))
        random (Random. (hash seed))
        pick #(when (seq %) (nth % (.nextInt random (count %))))
        due #(when (pos? (long (vswap! budget dec))) (first @left))]
    {:on-event (fn [actual]
                 (when-let [skipped (first (keep-indexed #(when (same-event? %2 @actual) %1)
                                                         (take lookahead @left)))]
                   (vswap! left nthnext (inc (long skipped)))))
     :branch (fn [branches]
               (when-let [event (due)]
                 (pick (keep-indexed #(when (serves? event :alts %2) %1) branches))))
     :process (fn [ready timeout-may-fire?]
                (when-let [event (due)]
                  (let [ranked (dissoc (group-by #(rank event %) ready) nil)
                        best (some ranked [3 2 1])]
                    (cond
                      best (.-id ^SimulatedProcess (pick best))
                      (and timeout-may-fire? (= :wait (:type event))) Scheduler/CLOCK))))}))

(defn guide
  "The id of the process that a traced run should choose, or nil."
  [^Run run ready timeout-may-fire?]
  (when-let [steering (:steering (.-tracer run))]
    (trace/catch-up! run)
    ((:process steering) ready timeout-may-fire?)))
