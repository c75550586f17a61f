(ns bench.checker.cost
  "Measures the time and memory of one check.

  The peak memory is that of the whole process, so it means something only in a fresh JVM, and it is
  known only on Linux."
  (:require
   [bench.harness :as harness]
   [entente.impl.frontend.checker :as checker]
   [entente.impl.spec.automaton :as automaton])
  (:import
   (java.lang.management ManagementFactory)
   (java.nio.file Files Path)))

(set! *warn-on-reflection* true)

(defn- peak-megabytes []
  (let [status (Files/readString (Path/of "/proc/self/status" (make-array String 0)))]
    (/ (double (parse-long (second (re-find #"VmHWM:\s*(\d+)" status)))) 1024)))

(defn- processor-seconds []
  (/ (.getCurrentThreadCpuTime (ManagementFactory/getThreadMXBean)) 1e9))

(defn of-call
  "The map that `f` gives, with the `:seconds` and `:megabytes` that it took."
  [f]
  (processor-seconds)
  (let [resident (harness/resident-megabytes)
        start (processor-seconds)
        result (f)]
    (assoc result
           :seconds (- (double (processor-seconds)) (double start))
           :megabytes (- (double (peak-megabytes)) (double resident)))))

(defn of-check
  "The cost of checking `program`, after warming up on a small part of it."
  [protocols program]
  (let [automata (mapv automaton/automaton protocols)]
    (dotimes [_ 20]
      (checker/explore automata (assoc program :budget 100)))
    (of-call #(let [{:keys [complete findings states]} (checker/explore automata program)
                    kinds (set (map :kind findings))]
                (when (kinds "violation")
                  (throw (ex-info "The model violates its protocol." {})))
                {:states states
                 :complete? complete
                 :deadlock? (boolean (some kinds ["deadlock" "leak"]))}))))
