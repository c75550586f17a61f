(ns entente.impl.tools.simulation.player
  "Plays runs of a program, and gives what came of them as data.

  An *outcome* describes the last run of a series. It has the :runs of the series, and that run's
  :value, :steps, :findings and :schedule. Its :script is the same schedule in the form that can be
  shrunk. A traced run has its :trace, and a replayed one says whether it :fits?."
  (:require
   [clojure.test :as test]
   [entente.impl.tools.simulation.findings :as findings]
   [entente.impl.tools.simulation.stand-ins :as stand-ins]
   [entente.impl.tools.simulation.trace :as trace])
  (:import
   (clojure.lang Var)
   (entente.impl.bridge Scheduler Scheduler$Facts Scheduler$Settings)
   (entente.impl.runtime.simulation SimulatedProcess Simulation Simulation$Host Simulation$Series)))

(set! *warn-on-reflection* true)

(def ^:private host
  (reify Simulation$Host
    (locate [_ stack] (findings/place-in-stack stack))
    (kindOf [_ thrown] (findings/kind-of thrown))))

(defn- reporting-to-run
  "clojure.test's `report` for a simulation. A failed assertion is a finding, and one that passes is
  not counted again for every run."
  [report]
  (fn [{:keys [type actual] :as event}]
    (let [process (SimulatedProcess/current)]
      (cond
        (not (and process (#{:pass :fail :error} type))) (report event)
        (= :fail type) (.report process :exception event)
        (= :error type) (.report process (findings/kind-of actual) actual)))))

(defn- body
  "f as the body of a run, with the caller's bindings."
  [f]
  (let [bindings (binding [test/report (reporting-to-run test/report)]
                   (Var/cloneThreadBindingFrame))]
    (fn []
      (let [process (SimulatedProcess/current)]
        (Var/resetThreadBindingFrame bindings)
        (try
          (f)
          (catch Throwable thrown
            (.noteBodyThrew (.-run process))
            (throw thrown)))))))

(defn with-simulation
  "Calls `use` with a simulation of f. When this returns, its threads have ended."
  [{:keys [ignore patience stall-after]} f use]
  (when (SimulatedProcess/current)
    (throw (IllegalStateException. "A simulation cannot be started inside another.")))
  (stand-ins/with-stand-ins
    #(with-open [simulation (Simulation. host (body f) (set ignore) patience stall-after)]
       (use simulation))))

(defn facts
  "What a schedule says of its run. Throws IllegalArgumentException if it is no schedule."
  ^Scheduler$Facts [^String schedule]
  (try
    (Scheduler$Facts. schedule)
    (catch clojure.lang.ExceptionInfo refusal
      (throw (IllegalArgumentException. (.getMessage refusal))))))

(defn- play [^Simulation simulation ^Scheduler scheduler expected
             {:keys [runs tracers guide ends verify?]}]
  (with-open [scheduler scheduler]
    (let [series (Simulation$Series.)
          _ (do (set! (.-scheduler series) scheduler)
                (set! (.-runs series) (long (or runs 1)))
                (set! (.-tracers series) tracers)
                (set! (.-guide series) guide)
                (set! (.-ends series) ends)
                (set! (.-expected series) expected)
                (set! (.-verifies series) (boolean verify?)))
          run (.play simulation series)
          schedule (.schedule run false)]
      (when (and (.isTraced run) (not (.isCancelled simulation)))
        (trace/catch-up! run))
      (cond-> {:runs (.runs simulation)
               :value (.value run)
               :steps (.steps run)
               :schedule schedule
               :script (.schedule run true)
               :outsiders? (.hasOutsiders run)
               :findings (findings/findings run schedule)}
        (.isTraced run) (assoc :trace (trace/events run))
        expected (assoc :fits? (.fits run expected))))))

(def traced
  {:tracers #(trace/tracer nil)})

(defn search
  "Plays different runs until one has a finding. `how` has the number of :runs, and says whether to
  :verify? that no outsider explains a fault. Its other keys are fields of Simulation$Series."
  [simulation {:keys [seed early-timeouts stable-hashes max-steps]} how]
  (let [settings (Scheduler$Settings. (boolean early-timeouts) (boolean stable-hashes)
                                      (int max-steps))]
    (play simulation (Scheduler. (long seed) settings) nil how)))

(defn replay
  "Plays the run of a schedule. Where the schedule does not fit, the default choices are made. A run
  that fits was verified when it was found, unless `how` says that it is :unverified?."
  [simulation ^String schedule how]
  (let [expected (facts schedule)]
    (play simulation (Scheduler. schedule) (when-not (:unverified? how) expected) how)))
