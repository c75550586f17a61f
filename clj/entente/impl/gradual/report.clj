(ns entente.impl.gradual.report
  "Turns the result of the analysis into the report that `g/check` returns.

  The checker's ids become places, roles and payloads. The marks g/static and g/dynamic are applied
  here too: they decide whether an operation that is not proved is cast or rejected."
  (:require
   [entente.impl.bridge.native :as native]
   [entente.impl.gradual.describe :as describe]
   [entente.impl.spec.automaton :as automaton])
  (:import
   (entente.impl.frontend Source)))

(set! *warn-on-reflection* true)

(defn- place [{:keys [origin]}]
  {:file (:file origin) :line (:line origin)})

(defn- places [sites]
  (->> (filter :origin sites)
       (map #(merge (place %) (select-keys % [:class :from :kind])))
       distinct
       (sort-by (juxt :file :line))
       vec))

(defn- event
  [{:keys [sites links channels payloads]} {:keys [link channel payload refused] :as step}]
  (let [{:keys [from to]} (some-> link links)]
    (cond-> {:type (keyword (:type step))
             :sender from
             :receiver to
             :refused? (boolean refused)
             :at (vec (distinct (keep #(some-> (% step) sites place describe/place)
                                      [:put :take :site])))}
      payload (assoc :payload (describe/value (payloads payload)))
      (and channel (not link))
      (assoc :channel (describe/channel (place (channels channel)))))))

(defn trace
  "The checker sees a warning as a step at a site of its own, which a trace leaves out."
  [{:keys [sites] :as analysed} steps]
  (into []
        (comp (remove #(:warns? (some-> (:site %) sites))) (map #(event analysed %)))
        steps))

(defn- expected [moves]
  (mapv #(update % :type keyword) moves))

(defn untraced-finding [analysed {:keys [kind sites] :as raw} needs]
  {:kind (if (= "warning" kind) (:op ((:sites analysed) (first sites))) (keyword kind))
   :needs (set needs)
   :expected (expected (:expected raw))})

(defn- finding [analysed {:keys [certainty sites] :as raw} needs]
  (assoc (untraced-finding analysed raw needs)
         :certainty (keyword certainty)
         :trace (trace analysed (:trace raw))
         :sites (vec (distinct (for [id sites :let [site ((:sites analysed) id)]]
                                 (assoc (place site) :op (:op site)))))))

(defn- action [{:keys [op mark] :as site} link reason]
  (let [reason (if (= :dynamic mark) :marked reason)]
    (cond-> (assoc (place site)
                   :op op
                   :from (:from link)
                   :to (:to link)
                   :status (cond (nil? reason) :proved (= :static mark) :rejected :else :cast)
                   ::identity [(:root (:origin site)) (:site (:origin site)) (:protocol link 0)])
      reason (assoc :reason reason)
      mark (assoc :mark mark))))

(defn- keyed? [{:keys [job links]} link]
  (:per-key (automaton/features (nth (:automata job) (:protocol (links link) 0)))))

(defn- explored-actions [{:keys [checked sites links] :as analysed}]
  (let [always-refused (set (for [{:keys [kind certainty] :as raw} (:findings checked)
                                  :when (and (:rejected checked)
                                             (= "violation" kind)
                                             (= "always" certainty))
                                  id (:sites raw)]
                              id))]
    (for [{:keys [site link doubt] :as raw} (:sites checked)
          :when (and site link)
          :let [entry (action (sites site)
                              (links link)
                              (if (or (:complete checked) (:sites-hold? analysed))
                                (keyword doubt)
                                :budget))]]
      (cond-> entry
        (and (= "payload" doubt) (keyed? analysed link)) (assoc :keyed? true)
        (and doubt (always-refused site) (not= :dynamic (:mark entry))) (assoc :status :rejected)
        (and doubt (seq (:trace raw))) (assoc :trace (trace analysed (:trace raw))
                                              :expected (expected (:expected raw)))))))

(defn- unexplored-actions
  "The operations that the checker did not get to. None of them is proved."
  [{:keys [checked unexplored]}]
  (for [site unexplored]
    (action site (:link site) (if (:complete checked) :escaped :budget))))

(def ^:private severity {:proved 0 :cast 1 :rejected 2})

(defn- one-per-site-and-channel
  "The checker may meet one operation in several ways. This keeps its worst status on each channel."
  [actions]
  (->> (group-by (juxt ::identity :file :line :op :from :to) actions)
       vals
       (map #(apply max-key (comp severity :status) %))
       (sort-by (juxt :file :line (comp second ::identity) :op :from :to))
       (mapv #(dissoc % ::identity))))

(defn followed?
  "True if the checker saw everything that is done with the `k` of this protocol."
  [{:keys [checked]} protocol]
  (and (:complete checked) (not-any? #{protocol} (:protocols (:escaped checked)))))

(defn- may-mistake-for-actor?
  "A session waits for the processes that may act, which it knows by the go or thread form that
  starts them. If one has no such form, it also waits for any like it that unseen code leaves."
  [{:keys [actors assumptions escapes]}]
  (and (not-every? :block? actors) (or (seq assumptions) (seq escapes))))

(defn elided?
  "True if the run time may follow the checker's plan for this protocol, and so leave out checks.

  A session that may end early, or leave a process behind, keeps its whole monitor. Only the monitor
  can then say which actions are still owed."
  [{:keys [checked job actors may-leave-actor?] :as analysed} protocol]
  (and (followed? analysed protocol)
       (not (false? (:elide (:opts job))))
       (not (and may-leave-actor? (seq actors)))
       (not (may-mistake-for-actor? analysed))
       (not-any? #(#{"incomplete" "leak"} (:kind %)) (:findings checked))))

(defn- plan
  "For each pair of roles, the strictest mode that any of its channels has at run time."
  [{:keys [checked links] :as analysed} actions]
  (let [modes (into {} (map (juxt :link (comp keyword :mode))) (:plan checked))]
    (apply merge-with
           #(max-key {:off 0 :track 1 :check 2} %1 %2)
           (into {} (for [{:keys [from to reason]} actions
                          :when (and from (#{:escaped :budget} reason))]
                      [[from to] :check]))
           (for [[id {:keys [protocol from to]}] (map-indexed vector links)]
             {[from to] (if (elided? analysed protocol) (modes id :off) :check)}))))

(defn- escape [site]
  (assoc (place site) :why (:why site)))

(defn- model
  "What `entente.calculus` needs to show the program."
  [{:keys [checked job program sites payloads]}]
  {:program (when program (delay (native/decode (native/utf8 program))))
   :result checked
   :automata (:automata job)
   :sites (mapv #(assoc (place %) :op (:op %) :mark (:mark %)) sites)
   :describe (comp describe/value payloads)})

(defn- without-repeats
  "Processes that leak independently do so in every combination. A leak is kept only if it names a
  site that no earlier one with the same needs does."
  [findings]
  (reduce (fn [kept {:keys [kind needs sites] :as finding}]
            (let [alike (filter #(= [:leak needs] [(:kind %) (:needs %)]) kept)
                  known? (set (mapcat :sites alike))]
              (cond-> kept
                (not (and (= :leak kind) (seq alike) (every? known? sites))) (conj finding))))
          []
          (distinct findings)))

(defn- verdict [checked actions findings complete?]
  (cond
    (or (:rejected checked) (some #(= :rejected (:status %)) actions)) :rejected
    (and complete? (empty? findings) (every? #(= :proved (:status %)) actions)) :proved
    :else :cast))

(defn flawless?
  "True if the checker saw everything, and doubts no action. The report would then be complete and
  no rejection, which this tells in a small part of the time."
  [{:keys [checked] :as analysed}]
  (and (:complete checked)
       (not (:rejected checked))
       (every? #(empty? (% analysed)) [:assumptions :escapes :locked :unexplored])
       (not-any? :doubt (:sites checked))))

(defn report
  "The report for a result of entente.impl.frontend.analysis/analyse."
  [{:keys [checked escapes followed growth job] :as analysed}]
  (let [actions (one-per-site-and-channel (concat (explored-actions analysed)
                                                  (unexplored-actions analysed)))
        findings (without-repeats (map #(finding analysed %1 %2)
                                    (:findings checked)
                                    (:needs analysed)))
        locked (places (:locked analysed))
        throws (places (:throws analysed))
        assumptions (places (:assumptions analysed))
        followed (filter symbol? followed)
        complete? (boolean (and (:complete checked)
                                (empty? escapes)
                                (empty? locked)
                                (empty? assumptions)
                                (not-any? (comp #{:escaped} :reason) actions)))
        saw-all? (and complete? (not (:unseen-via? analysed)))]
    (with-meta (cond-> {:verdict (verdict checked actions findings saw-all?)
                        :actions actions
                        :findings findings
                        :plan (plan analysed actions)
                        :complete? complete?
                        :states (:states checked)
                        :place (.place ^Source (:source job))
                        :protocols (mapv automaton/label (:automata job))}
                 (not (:complete checked)) (assoc :exhausted? true)
                 growth (assoc :growth (merge (place growth)
                                              (select-keys growth [:kind :count :slowing?])))
                 (:uncounted analysed) (assoc :uncounted (:uncounted analysed))
                 (:counted? analysed) (assoc :sizes (places (:sizes analysed)))
                 (seq escapes) (assoc :escapes (vec (distinct (map escape escapes))))
                 (seq assumptions) (assoc :assumptions assumptions)
                 (seq locked) (assoc :locked locked)
                 (seq throws) (assoc :throws throws)
                 (seq followed) (assoc :followed (vec (sort followed))))
      {:entente/model (model analysed)})))

(defn failed
  "The report when the checker itself has gone wrong."
  [place automata message]
  {:verdict :cast :actions [] :findings [] :plan {} :complete? false :states 0 :place place
   :protocols (mapv automaton/label automata) :error message})
