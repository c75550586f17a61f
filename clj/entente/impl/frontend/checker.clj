(ns entente.impl.frontend.checker
  "Runs the Rust checker on a program that is given as data.

  The checker never calls back into the JVM. When it lacks a protocol's body, it returns a request,
  and is called again once that is answered."
  (:require
   [entente.impl.bridge.native :as native]
   [entente.impl.spec.automaton :as automaton])
  (:import
   (entente.impl.bridge Handle Native)))

(set! *warn-on-reflection* true)

(defn protocol-list
  "The protocols of a check, for the core. Each is an automaton, or a map in the JSON format."
  ^Handle [protocols]
  (let [owner (native/own (Native/protocolListNew))]
    (native/with-unshared-handle [all owner]
      (run! (fn [protocol]
              (if (map? protocol)
                (Native/protocolListAddJson all (native/encode protocol))
                (native/with-handle [one (automaton/handle protocol)]
                  (Native/protocolListAdd all one))))
            protocols))
    owner))

(defn stop-if-interrupted []
  (when (Thread/interrupted)
    (throw (InterruptedException. "The check was interrupted."))))

(defn- with-full-monitor
  "Changes a result so that the monitor of one protocol sees every action and uses no residual."
  [result links protocol]
  (let [turn-on (fn [{:keys [link mode] :as entry}]
                  (cond-> entry
                    (and (= "off" mode) (= protocol (:protocol (nth links link) 0)))
                    (assoc :mode "track")))]
    (-> result
        (assoc-in [:residuals protocol] nil)
        (assoc-in [:keeps-monitor? protocol] true)
        (update :plan #(mapv turn-on %)))))

(defn- with-all-cast
  "Changes a result so that nothing is proved on the links of one protocol."
  [result links protocol]
  (let [own? #(and (:link %) (= protocol (:protocol (nth links (:link %)) 0)))
        doubt {:doubt "payload"}]
    (-> result
        (update :sites (partial mapv #(cond-> % (and (own? %) (not (:doubt %))) (merge doubt))))
        (update :plan (partial mapv #(cond-> % (own? %) (assoc :mode "check")))))))

(defn outlines
  "For each protocol, what entente.impl.spec.automaton/for-checker gives."
  [protocols known]
  (mapv #(if (map? %) {:automaton % :exact? true} (automaton/for-checker % known)) protocols))

(defn inexact-if-decided
  "The outlines, of which none is exact if a payload decides one of its protocol's bodies."
  [outlines protocols]
  (mapv #(cond-> %1 (and (not (map? %2)) (:decide (automaton/features %2))) (assoc :exact? false))
        outlines
        protocols))

(defn- needs-monitor?
  "Only a monitor knows the time. It also links the reply channels, and a session tells a deadlock
  from a leak by the links."
  [protocol followed {:keys [findings]}]
  (let [{:keys [via within]} (when-not (map? protocol) (automaton/features protocol))]
    (or (not (identical? followed protocol)) within (and via (seq findings)))))

(defn for-run-time
  "Changes a result to fit the monitors that will run. A protocol that reads its history must see
  every action, and so must a service, unless all that its monitor does has been proved needless."
  [protocols outlines links result]
  (reduce-kv (fn [result index protocol]
               (let [{:keys [automaton exact?]} (outlines index)]
                 (cond-> result
                   (or (and (:plan result) (needs-monitor? protocol automaton result))
                       (and (get (:residuals result) index) (automaton/history? protocol)))
                   (with-full-monitor links index)

                   (not exact?) (with-all-cast links index))))
             result
             (vec protocols)))

(defn explore
  "Runs the checker on a program, and gives its result. docs/json.md has the formats.

  The program's protocol ids are positions in `protocols`. If one of those is a map, the program
  must have :elide false. Throws InterruptedException if the thread is interrupted."
  [protocols program]
  (let [outlines (inexact-if-decided (outlines protocols {}) protocols)]
    (with-open [list-owner (protocol-list (map :automaton outlines))
                owner (native/own (native/with-unshared-handle [all list-owner]
                                    (Native/checkerNew all (native/encode program))))]
      (loop []
        (stop-if-interrupted)
        (let [{:keys [report requests]} (native/decode (native/with-unshared-handle [checker owner]
                                                         (Native/checkerAdvance checker)))]
          (if report
            (for-run-time protocols outlines (:links program) report)
            (do (doseq [{:keys [protocol request]} (:expansions requests)]
                  (automaton/answer! (:automaton (outlines protocol)) request))
                (recur))))))))
