(ns entente.services.reference-test
  "Compares the monitor of a service with entente.services.reference, on random protocols and runs.
  The monitor is stepped directly, so that time can be made up."
  (:require
   [clojure.test :refer [deftest is]]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.spec.automaton :as automaton]
   [entente.services.generate :as generate]
   [entente.services.reference :as reference]
   [entente.spec :as s])
  (:import
   (entente.impl.bridge Run ServiceStepper ServiceStepper$Linker ServiceStepper$Outcome)
   (java.util Random)))

(set! *warn-on-reflection* true)

(def ^:private kinds [:sync :send])

(defn- nanoseconds [milliseconds]
  (* 1000000 (long milliseconds)))

(defn- start
  "A monitor, and an atom of the run that has linked each channel. A channel is a number."
  [protocol]
  (let [value (generate/value protocol)
        core (monitor/start (automaton/automaton (s/cat (s/lossy) value)))
        linked (atom {})]
    (.start ^ServiceStepper core (reify ServiceStepper$Linker
                                   (link [_ channel run _ _]
                                     (swap! linked assoc channel run)
                                     (int channel))))
    [core linked]))

(defn- allows? [^ServiceStepper core linked queues {:keys [kind from to channel payload now]}]
  (let [^Run owner (if (= :receive kind)
                     (:run (first (queues [from to channel])))
                     (when-not (identical? (.root core) (@linked channel)) (@linked channel)))]
    (and (or (nil? owner) (.isOpen owner))
         (identical? ServiceStepper$Outcome/ALLOWED
                     (.step core (monitor/kind-code kind) (monitor/port core from to) payload owner
                            (int (or channel 0)) false (nanoseconds now))))))

(defn- times-out? [^ServiceStepper core now]
  (and (< (.nextDeadline core) (long (nanoseconds now)))
       (or (.expire core (long (nanoseconds now))) (recur core now))))

(defn- compare-run
  "Gives how the run ended and how many :steps it took, with :differs if the two disagreed. The
  options say once in how many turns the monitor is asked whether it may stop, and time passes."
  [^Random random protocol {:keys [turns ask-every wait-every]}]
  (let [[^ServiceStepper core linked] (start protocol)]
    (try
      (loop [{:keys [now queues state turn] :as world}
             {:state (reference/start protocol) :now 0 :turn 1 :queues {} :channels {}}
             trace []]
        (let [result {:steps (count trace) :trace trace}
              events (generate/events random kinds world)
              event (or (when (pos? (.nextInt random 4))
                          (first (filter #(reference/step state %) events)))
                        (first events))
              world (update world :turn inc)]
          (cond
            (and (zero? (rem (long turn) (long ask-every)))
                 (not= (reference/accepting? state) (.accepting core)))
            (assoc result :differs :accepting)

            (or (< (long turns) (long turn)) (< 50 (count state))) (assoc result :end :done)

            (zero? (.nextInt random (int wait-every)))
            (let [now (+ (long now) 8)
                  later (reference/wait state now)]
              (cond
                (not= (nil? later) (boolean (times-out? core now)))
                (assoc result :differs [:at now])

                later (recur (assoc world :now now :state later) (conj trace now))
                :else (assoc result :end :timeout)))

            :else
            (let [way (reference/step state event)]
              (cond
                (not= (some? way) (allows? core linked queues event))
                (assoc result :differs event :reference (some? way))

                way (recur (generate/after world event way {:run (.subject core)})
                           (conj trace event))
                :else (recur world trace))))))
      (catch clojure.lang.ExceptionInfo thrown
        (if (re-find #"The action fits both" (ex-message thrown))
          {:end :ambiguous :steps 0}
          (throw thrown)))
      (finally (monitor/release! core)))))

(def ^:private cases
  (parse-long (or (System/getenv "ENTENTE_SERVICE_CASES") "500")))

(deftest the-monitor-agrees-with-a-naive-reference
  (let [results (for [seed (range cases)
                      :let [random (Random. (hash seed))
                            protocol (generate/protocol random kinds)]]
                  (assoc (compare-run random protocol {:turns 24 :ask-every 1 :wait-every 8})
                         :seed seed
                         :protocol protocol))
        ends (frequencies (map :end results))]
    (is (nil? (first (sort-by :steps (filter :differs results)))))
    (is (< (* 5 cases) (reduce + (map :steps results))))
    (is (< (/ cases 50) (:timeout ends)))
    (is (< (:ambiguous ends 0) (/ cases 8)))))

;; A monitor follows the conversations that it knows without the core, until it is asked something.
(deftest so-does-one-that-sees-the-same-conversations-again-and-again
  (let [results (for [seed (range (quot cases 10))
                      :let [random (Random. (hash seed))
                            protocol (generate/short-conversations random kinds)]]
                  (assoc (compare-run random protocol {:turns 100 :ask-every 30 :wait-every 12})
                         :seed seed
                         :protocol protocol))]
    (is (nil? (first (sort-by :steps (filter :differs results)))))
    (is (< (* 2 cases) (reduce + (map :steps results))))))
