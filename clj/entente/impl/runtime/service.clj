(ns entente.impl.runtime.service
  "Words the failures of a protocol that has keys, reply channels or deadlines. A failure names the
  key that is to blame, and shows only that key's actions.

      Protocol :jobs/jobs does not allow put worker → client ({:id 2}) for the key 1.  pool.clj:27
        payload:  at :id: 2, expected 1, which is id"
  (:require
   [entente.impl.runtime.failure :as failure]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.runtime.snapshot :as snapshot]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.encode :as encode]
   [entente.impl.support.wording :as wording :refer [section]])
  (:import
   (entente.impl.bridge ServiceStepper ServiceStepper$Outcome ServiceStepper$Trouble)
   (entente.impl.runtime.channels Port)
   (entente.impl.runtime.monitors Link MonitorGuard ServiceGuard ServiceGuard$Describer)))

(set! *warn-on-reflection* true)

(defn- trouble-text
  "Says what an expression did, which is (what value) unless it threw."
  [form ^ServiceStepper$Trouble trouble what]
  (when trouble
    (str form " " (wording/clip (:label (.expression trouble)) 80)
         (if-let [thrown (.thrown trouble)]
           (str " threw " (failure/summary thrown))
           (str " gave " (what (.value trouble)))))))

(defn- key-text [^ServiceStepper core]
  (trouble-text "the key function" (.keyTrouble core) (constantly "nil")))

(defn- channel-text [^ServiceStepper core]
  (trouble-text "s/via's" (.channelTrouble core)
                #(cond
                   (nil? %) "nil, and not a channel"
                   (instance? Port %) "a channel that is already in use; make a new one each time"
                   :else (str (wording/payload %) ", and not a channel from entente.async/chan"))))

(defn- hint [^ServiceStepper core outcome]
  (let [run (.subject core)]
    (condp identical? outcome
      ServiceStepper$Outcome/HELD "this key's run is not far enough for that"
      ServiceStepper$Outcome/CHANNEL_IS_OVER "the body of this channel's s/via is over"
      ServiceStepper$Outcome/NO_CHANNEL nil
      (when (and (some? (.key run)) (not (.isOpen run)))
        "this key has no open run: none has started, or it is over"))))

(defn- expected
  "A key with no run may only start one, which the root knows how to do."
  [^ServiceStepper core outcome]
  (let [run (.subject core)
        over? (identical? ServiceStepper$Outcome/CHANNEL_IS_OVER outcome)]
    (monitor/moves core (.expected core (if (or over? (.isOpen run)) run (.root core))))))

(defn- refusal [^ServiceStepper core ^Link link kind payload outcome actor peer]
  (let [misses (.takeMisses core)
        history (snapshot/run-history (.guard link) (.subject core))
        troubles (keep identity [(.channelTrouble core) (.keyTrouble core)])
        refused (monitor/explain-refusal core kind (.port link) payload misses
                                         (expected core outcome))]
    (failure/violation link kind payload actor peer history
                       (cond-> (assoc refused
                                      :late? (identical? ServiceStepper$Outcome/LATE outcome)
                                      :trouble (or (channel-text core) (key-text core))
                                      :hint (hint core outcome))
                         (.channelTrouble core) (dissoc :mismatch)
                         (seq troubles)
                         (assoc :cause (.thrown ^ServiceStepper$Trouble (first troubles)))))))

(defn- session-place [^MonitorGuard guard]
  (:place (.config (.scope guard))))

(defn- timeout [guard ^ServiceStepper core]
  (let [run (.subject core)
        exact (/ (.timeAllowed core) 1000000)]
    (failure/missed-deadline (session-place guard)
                             (assoc (snapshot/run-history guard run)
                                    :expected (monitor/expected-of core run))
                             (if (integer? exact) (long exact) (double exact)))))

(defn- error [guard ^ServiceStepper core thrown]
  (let [history (snapshot/history guard)]
    (if thrown
      (failure/protocol-error history nil (session-place guard) thrown)
      (failure/failure :entente/violation (session-place guard)
                       (str "Protocol " (:protocol history) " cannot start.")
                       (section "cause" 1 [(channel-text core)])
                       history
                       (some-> (.channelTrouble core) .thrown)))))

(def ^:private describer
  (reify ServiceGuard$Describer
    (refusal [_ core link action payload outcome thrown actor peer]
      (if thrown
        (failure/refusal link (.keyword action) payload thrown actor peer)
        (refusal core link (.keyword action) payload outcome actor peer)))
    (timeout [_ guard core] (timeout guard core))
    (error [_ guard core thrown] (error guard core thrown))
    (roleName [_ guard id] (encode/role-name (automaton/tables (.automaton guard)) id))))

(defn guard [scope automaton core]
  (ServiceGuard. scope automaton core (contains? (automaton/features automaton) :within) describer))
