(ns entente.impl.gradual.report
  "Puts what the checker found, in ids, and what the analysis noted on the way
  into the report that `g/check` returns. Marks are applied here."
  (:require
   [entente.impl.frontend.analysis.channels :as channels]
   [entente.impl.frontend.analysis.code :as code]
   [entente.impl.frontend.analysis.globals :as globals]
   [entente.impl.frontend.analysis.precision :as precision]
   [entente.impl.frontend.analysis.value :as v]
   [entente.impl.gradual.describe :as describe]
   [entente.impl.spec.automaton :as automaton]))

(set! *warn-on-reflection* true)

(defn- notes [found]
  @(:notes (:analysis found)))

(defn- place [{:keys [origin]}]
  {:file (:file origin) :line (:line origin)})

(defn- places [sites]
  (vec (sort-by (juxt :file :line) (distinct (for [site sites :when (:origin site)]
                                               (merge (place site) (select-keys site [:class])))))))

(defn- event [{:keys [sites links channels payloads]} {:keys [link channel payload refused] :as step}]
  (let [{:keys [from to]} (some-> link links)]
    (cond-> {:type (keyword (:type step))
             :sender from
             :receiver to
             :refused? (boolean refused)
             :at (vec (distinct (keep #(some-> (% step) sites place describe/place) [:put :take :site])))}
      payload (assoc :payload (describe/value (payloads payload)))
      (and channel (not link)) (assoc :channel (describe/channel (place (:site (channels channel))))))))

(defn- trace [found steps]
  (mapv #(event found %) steps))

(defn- expected [moves]
  (mapv #(update % :type keyword) moves))

(defn- finding [found {:keys [kind certainty sites] :as raw}]
  {:kind (keyword kind)
   :certainty (keyword certainty)
   :trace (trace found (:trace raw))
   :sites (vec (distinct (for [id sites :let [site ((:sites found) id)]] (assoc (place site) :op (:op site)))))
   :expected (expected (:expected raw))})

(defn lost-code
  "The code that outsiders may run, each with the mark that it went under."
  [found]
  (concat (:lost-code (notes found))
          (when (seq (precision/escaped-channels found))
            (for [group (v/leaves #(cond-> %1 (:group %2) (conj (:group %2))) #{} (:payloads found))]
              [group nil]))))

(defn- escapes
  "Where a channel or a `k` really went out of sight."
  [found]
  (let [channels (precision/escaped-non-cells found)
        protocols (set (:protocols (:escaped (:result found))))
        linked (:linked (notes found))]
    (for [{:keys [things why] :as escape} (:escapes (notes found))
          :let [real (filter (fn [[kind id]] ((if (= :channel kind) channels protocols) id)) things)]
          :when (and (seq real) (not= :returned why))]
      (assoc escape :linked? (boolean (some (fn [[kind id]] (or (= :protocol kind) (linked id) (:link ((:channels found) id))))
                                            real))))))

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

(defn- explored-actions [{:keys [result sites links] :as found}]
  (let [always-refused (set (for [{:keys [kind certainty] :as raw} (:findings result)
                                  :when (and (:rejected result) (= "violation" kind) (= "always" certainty))
                                  id (:sites raw)]
                              id))]
    (for [{:keys [site link doubt] :as raw} (:sites result)
          :when (and site link)
          :let [entry (action (sites site) (links link) (if (:complete result) (keyword doubt) :budget))]]
      (cond-> entry
        (and doubt (always-refused site) (not= :dynamic (:mark entry))) (assoc :status :rejected)
        (and doubt (seq (:trace raw))) (assoc :trace (trace found (:trace raw)) :expected (expected (:expected raw)))))))

(defn- named-pair [origin]
  (let [[from to] (map channels/role-name (:pair origin))]
    (when (and from to) {:from from :to to})))

(defn- written-sites
  "The channel operations written in `group` and in the functions that it names."
  [found group mark]
  (for [reached (globals/reachable (:analysis found) group)
        instruction (code/instructions reached)
        :let [op (code/operation instruction)]
        :when (and op (not (:model? instruction)))]
    {:origin instruction :op op :mark (or (:mark instruction) mark)}))

(defn- unexplored-actions
  "Operations that may reach a linked channel though the checker never saw them do so."
  [{:keys [result job sites] :as found} escaped]
  (let [complete? (:complete result)
        explored (into #{} (comp (keep :site) (map (comp :origin sites))) (:sites result))]
    (for [site (cond
                 (empty? (:automata job)) nil
                 (not complete?) (concat (remove (comp explored :origin) (written-sites found (:group job) nil))
                                         (for [instruction (code/instructions (:group job))
                                               :when (and (= :static (:mark instruction)) (:tail? instruction))]
                                           {:origin instruction :op :call :mark :static}))
                 (or (some :linked? escaped) (some #(= "escaped" (:doubt %)) (:sites result)))
                 (concat (:loose-sites (notes found))
                         (mapcat (fn [[group mark]] (written-sites found group mark)) (lost-code found))
                         (for [escape escaped :when (and (:linked? escape) (= :static (:mark escape)))]
                           (assoc escape :op :call))))
          :when (:origin site)]
      (action site (named-pair (:origin site)) (if complete? :escaped :budget)))))

(def ^:private gravity {:proved 0 :cast 1 :rejected 2})

(defn- one-per-site-and-channel [actions]
  (->> (group-by (juxt ::identity :file :line :op :from :to) actions)
       vals
       (map #(apply max-key (comp gravity :status) %))
       (sort-by (juxt :file :line (comp second ::identity) :op :from :to))
       (mapv #(dissoc % ::identity))))

(defn followed?
  "True if the checker saw all that is done with the `k` of this protocol."
  [{:keys [result]} protocol]
  (and (:complete result) (not-any? #{protocol} (:protocols (:escaped result)))))

(defn elided?
  "True if the checker's plan is used. A session that may end early, or leave a
  process behind, keeps its whole monitor, which alone can say who still owes what."
  [{:keys [result job actors may-leave-actor?] :as found} protocol]
  (and (followed? found protocol)
       (not (false? (:elide (:opts job))))
       (not (and may-leave-actor? (seq actors)))
       (not-any? #(#{"incomplete" "leak"} (:kind %)) (:findings result))))

(defn- plan [{:keys [result links] :as found} actions]
  (let [modes (into {} (map (juxt :link (comp keyword :mode))) (:plan result))]
    (apply merge-with
           #(max-key {:off 0 :track 1 :check 2} %1 %2)
           (into {} (for [{:keys [from to reason]} actions :when (and from (#{:escaped :budget} reason))]
                      [[from to] :check]))
           (for [[id {:keys [protocol from to]}] (map-indexed vector links)]
             {[from to] (if (elided? found protocol) (modes id :off) :check)}))))

(defn- model
  "What `entente.calculus` needs to show the program."
  [{:keys [result job sites payloads]}]
  {:program (:program result)
   :result (dissoc result :program)
   :automata (:automata job)
   :sites (mapv #(assoc (place %) :op (:op %) :mark (:mark %)) sites)
   :describe (comp describe/value payloads)})

(defn report [{:keys [result job] :as found}]
  (let [escaped (escapes found)
        actions (one-per-site-and-channel (concat (explored-actions found) (unexplored-actions found escaped)))
        findings (vec (distinct (map #(finding found %) (:findings result))))
        locked (places (:locked (notes found)))
        throws (places (:throws (notes found)))
        complete? (boolean (and (:complete result) (empty? escaped) (empty? locked) (not-any? (comp #{:escaped} :reason) actions)))
        followed (:followed (notes found))]
    (with-meta (cond-> {:verdict (cond
                                   (or (:rejected result) (some #(= :rejected (:status %)) actions)) :rejected
                                   (and complete? (empty? findings) (every? #(= :proved (:status %)) actions)) :proved
                                   :else :cast)
                        :actions actions
                        :findings findings
                        :plan (plan found actions)
                        :complete? complete?
                        :states (:states result)
                        :place (select-keys (:unit (:group job)) [:file :line])
                        :protocols (mapv automaton/label (:automata job))}
                 (not (:complete result)) (assoc :exhausted? true)
                 (seq escaped) (assoc :escapes (vec (distinct (map #(assoc (place %) :why (:why %)) escaped))))
                 (seq locked) (assoc :locked locked)
                 (seq throws) (assoc :throws throws)
                 (seq followed) (assoc :followed (vec followed)))
      {:entente/model (model found)})))
