(ns entente.impl.tools.lts.walk
  "Follows a trace through a state machine, or draws random runs from it. It may be unbounded.

  An action can fit several branches of a choice, and all of them stay open. So a walk is in a set
  of states at once."
  (:require
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.spec.inclusion :as inclusion]
   [entente.impl.tools.lts.action :as action]
   [entente.impl.tools.lts.cover :as cover]
   [entente.impl.tools.lts.machine :as machine])
  (:import
   (clojure.lang PersistentQueue)
   (entente.impl.bridge Run ServiceStepper ServiceStepper$Linker ServiceStepper$Outcome)
   (java.util Random)))

(set! *warn-on-reflection* true)

(defn- fits? [step offered]
  (let [sort (cover/sort-of offered)]
    (or (= :any (:type offered))
        (and (= (dissoc step :sort :message) (dissoc offered :sort))
             (cond
               (contains? step :message) (or (nil? sort) (inclusion/allows? sort (:message step)))
               (contains? step :sort)
               (or (= (:sort step) (:sort offered)) (cover/covers? offered step))
               :else true)))))

(defn- in-order [actions]
  (vec (sort-by (juxt :sender :receiver :type :sort :label) (distinct actions))))

(defn- position [state ids]
  (let [states (mapv state ids)
        moves (into [] (mapcat :moves) states)]
    {:moves moves
     :accepting? (boolean (some :accepting states))
     :expected (in-order (map first moves))}))

(defn- targets [{:keys [moves]} wanted?]
  (into #{} (comp (filter (comp wanted? first)) (map second)) moves))

(defn- outcome [done refused here]
  (cond-> {:allowed? (nil? refused) :trace done}
    refused (assoc :refused refused)
    :always (into (select-keys here [:accepting? :expected]))))

(defn- follow-states [machine trace]
  (machine/walking
    machine
    (fn [start state]
      (loop [here (position state [start])
             taken 0]
        (let [step (get trace taken)]
          (if-let [ids (when step (not-empty (targets here #(fits? step %))))]
            (recur (position state ids) (inc taken))
            (outcome (subvec trace 0 taken) step here)))))))

(def ^:private refuse-channels
  (reify ServiceStepper$Linker
    (link [_ _ _ _ _]
      (throw (IllegalArgumentException.
               (str "A trace does not say which channel of an s/via a message is on. "
                    "Leave out a payload, to follow the order alone."))))))

(defn- service-steps
  "A function that takes a step of a service, and says whether it was allowed. No time passes, and a
  take gets the oldest message of its pair."
  [^ServiceStepper run]
  (let [queues (volatile! {})]
    (.start run refuse-channels)
    (fn [type port pair message]
      (let [[^Run owner :as queued] (when (= :receive type) (@queues pair))
            allowed? (if (and (= :receive type) (not (some-> owner .isOpen)))
                       (boolean (seq queued))
                       (identical? ServiceStepper$Outcome/ALLOWED
                                   (.step run (monitor/kind-code type) port message owner
                                          ServiceStepper/SHARED false 0)))]
        (case (when allowed? type)
          :send (vswap! queues update pair (fnil conj PersistentQueue/EMPTY)
                        (when-not (.untracked run) (.subject run)))
          :receive (vswap! queues update pair pop)
          nil)
        allowed?))))

(defn- all-expected [run]
  (concat (monitor/expected run)
          (when (monitor/service? run)
            (mapcat #(monitor/expected-of run %) (.openRuns ^ServiceStepper run)))))

(defn- follow-monitor [automaton trace]
  (let [run (monitor/start automaton)]
    (try
      (let [step! (if (monitor/service? run)
                    (service-steps run)
                    (fn [type port _ message] (nil? (monitor/step! run type port message))))
            allowed? (fn [{:keys [type sender receiver message]}]
                       (step! type (monitor/port run sender receiver) [sender receiver] message))
            done (into [] (take-while allowed?) trace)
            expected (map #(into {} (filter val) %) (all-expected run))]
        (outcome done
                 (get trace (count done))
                 {:accepting? (monitor/accepting? run) :expected (in-order expected)}))
      (finally (monitor/release! run)))))

(defn- concrete? [step]
  (and (:sender step) (or (not (action/put? step)) (some? (:message step)))))

(defn follow
  "Follows a trace as far as the machine allows. A machine forgets the payloads that s/bind names.
  So if the trace gives every payload, a monitor follows it instead."
  [machine trace]
  (let [trace (mapv action/coerce trace)
        automaton (machine/unbounded-automaton machine)]
    (if (and automaton (every? concrete? trace) (or (seq trace) (not (machine/service machine))))
      (follow-monitor (or (machine/service machine) automaton) trace)
      (follow-states machine trace))))

(defn- sample [start state ^Random random max-length]
  (loop [ids [start]
         run []]
    (let [{:keys [accepting? expected] :as here} (position state ids)
          ;; Stopping is one more choice.
          choices (cond-> expected accepting? (conj nil))
          step (when (seq choices) (choices (.nextInt random (count choices))))]
      (if (and step (< (count run) max-length))
        (recur (targets here #{step}) (conj run step))
        {:trace run :finished? accepting?}))))

(defn samples [machine seed runs max-length]
  ;; Random's first numbers hardly differ between small seeds.
  (let [random (Random. (hash seed))]
    (machine/walking machine
                     (fn [start state]
                       (let [state (memoize state)]
                         (vec (repeatedly runs #(sample start state random max-length))))))))
