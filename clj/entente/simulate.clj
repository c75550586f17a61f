(ns entente.simulate
  "Runs real code under many schedules, in virtual time, and replays the one that fails.

      (is (no-findings? (sim/explore {:runs 1000} (fn [] (run-the-system)))))

  It works on core.async's own names and on Entente's. One process runs at a time, and a scheduler
  decides which. Threads outside the simulation are not affected.

  Each function gives a result that g/explain, no-findings? and diagram/sequence-diagram take:

    :runs          how many runs were made
    :findings      each has a :kind, a :schedule, a :trace and :sites. The kinds are the checker's,
                   and :exception for a throw or a failed assertion
    :uncontrolled  what the simulation could not control, each with a :kind and, if known, a place
    :complete?     false if that may have hidden a finding"
  (:require
   [entente.impl.tools.simulation.search :as search]
   [entente.impl.tools.simulation.stand-ins]))

(set! *warn-on-reflection* true)

(defn explore
  "Calls f under one schedule after another, until a run has a finding. That run is then shrunk.
  f takes no arguments, and should make all its channels and state itself.

    :runs n              the most runs to make (1000)
    :seed n              the same seed gives the same runs (0)
    :early-timeouts true lets a timeout fire while processes could still run
    :ignore #{kind}      leaves out these kinds of finding, or of what is not controlled
    :max-steps n         stops a run after so many steps (100000)
    :patience ms         the real time to wait for a thread outside the simulation (1000)
    :stall-after ms      the real time after which one step counts as endless (20000)"
  ([f] (explore nil f))
  ([options f] (search/explore options f)))

(defn run
  "Calls f once, under the schedule of the :seed. It takes `explore`'s options, but for :runs. The
  result also has f's :value, and the run's :trace and :schedule."
  ([f] (run nil f))
  ([options f] (search/run options f)))

(defn replay
  "Calls f once, under the :schedule of a finding. The result is that of `run`, with :fits?, which
  is false if the code no longer does what it did. The schedule itself holds :early-timeouts and
  :max-steps."
  ([schedule f] (replay nil schedule f))
  ([options schedule f] (search/replay options schedule f)))

(defn confirm
  "Steers f along the trace of a finding from g/check, where f runs the code that was checked. The
  result has :reproduced?, and if that is true the finding, with its :schedule. It makes up to 200
  :runs, and lets timeouts fire early if the finding needs that."
  ([finding f] (confirm nil finding f))
  ([options finding f] (search/confirm options finding f)))
