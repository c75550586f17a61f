(ns entente.impl.tools.simulation.explain
  "Puts the result of a simulation into words."
  (:require
   [clojure.string :as str]
   [entente.impl.gradual.describe :as describe]
   [entente.impl.gradual.explain :as explain]
   [entente.impl.support.wording :as wording]))

(set! *warn-on-reflection* true)

(defn- headline [{:keys [runs findings fits? reproduced?]}]
  (let [in-runs (str " in " (explain/counted runs "run"))]
    (cond
      (true? reproduced?) (str "The finding was reproduced" in-runs ".")
      (false? reproduced?) (str "The finding was not reproduced" in-runs
                                ". That does not show that it cannot happen.")
      (false? fits?) (str "The schedule no longer fits the code, so this was another run. It had "
                          (explain/counted (count findings) "finding")
                          ". Explore again to test the code as it is now.")
      :else (str "Simulation: " (explain/counted (count findings) "finding") in-runs "."))))

(defn- finding-text [{:keys [kind sites assertion] :as finding}]
  (let [at (when (some :line sites) (str " at " (explain/places-text sites)))]
    (cond
      assertion (str "an assertion fails" at ".")
      (= :exception kind) (str "an exception is not caught" at ".")
      :else (explain/finding-text finding))))

(defn- form-text [form]
  (binding [*print-length* 20 *print-level* 8]
    (wording/clip (pr-str form) 400)))

(defn- detail-lines [{:keys [assertion exception waiting]}]
  (cond
    (seq waiting) [(str "Waiting all the while: " (explain/sites-text waiting) ".")]
    assertion (concat (some-> (:message assertion) str str/split-lines)
                      [(str "expected: " (form-text (:expected assertion)))
                       (str "  actual: " (form-text (:actual assertion)))])
    exception (str/split-lines (explain/exception-text exception))))

(defn- finding-lines [finding]
  (concat [(str "  Found: " (finding-text finding))]
          (explain/trace-lines (:trace finding))
          (map #(str "    " %) (detail-lines finding))))

(defn- replay-line [{:keys [ignore]} schedule]
  (str "    (is (no-findings? (sim/replay " (when ignore (str (pr-str {:ignore ignore}) " "))
       (pr-str schedule) " f)))"))

(def ^:private uncontrolled-texts
  {:outside-channel "a process uses a channel that was not made in its run. Make it inside."
   :outside-thread (str "a thread takes part that the simulation did not start. Use a/thread or "
                        "future, or give the program a stub.")
   :outside-wait "a process waits on a Java object, and any thread might end that wait."
   :step-limit (str "a run did not end, and was stopped at the bound on steps. Stop what the "
                    "program starts, or raise :max-steps.")
   :stall (str "a process ran or blocked for too long in one step, and the simulation was "
               "stopped. If it only needs more time, raise :stall-after.")
   :stuck-thread "a process could not be ended after its run, and still holds a thread."
   :does-not-repeat (str "the code did not do the same under the same schedule. It may depend on "
                         "earlier runs, or on the order of a set or a map of channels.")})

(defn- uncontrolled-line [{:keys [kind line] :as place}]
  (str "  Not controlled: " (when line (str "at " (describe/place place) " "))
       (uncontrolled-texts kind)))

(defn text [{:keys [findings uncontrolled withheld] :as result}]
  (str/join "\n" (concat [(headline result)]
                         (mapcat finding-lines findings)
                         (when-let [schedule (:schedule (first findings))]
                           ["  To run it again, where f is the simulated function:"
                            (replay-line result schedule)])
                         (map uncontrolled-line uncontrolled)
                         (when withheld
                           [(str "  So these may not be real, and are not reported: "
                                 (str/join ", " (sort withheld)) ".")]))))
