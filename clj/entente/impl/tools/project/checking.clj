(ns entente.impl.tools.project.checking
  "Runs the checker on each entry point, on all processors."
  (:require
   [entente.impl.frontend.expand :as expand]
   [entente.impl.frontend.recompile :as recompile]
   [entente.impl.gradual.explain :as explain]
   [entente.impl.gradual.proof :as proof]
   [entente.impl.gradual.report :as report]
   [entente.impl.tools.project.entries :as entries])
  (:import
   (clojure.lang DynamicClassLoader)
   (entente.impl.frontend Source)
   (java.util Collection)
   (java.util.concurrent Executors Future ThreadFactory)))

(set! *warn-on-reflection* true)

(defn- analyse-call [{:keys [body f file line]} {:keys [budget closed-channels guess]}]
  (let [environment (expand/bind {:plain? true :line line} [entries/function-name])
        {:keys [chunks classes free]} (Source/encode (expand/expand environment `(fn* [] ~body))
                                                     #{entries/function-name} #{} file line)]
    (proof/explained (Source. chunks classes nil) [] {:budget budget} (mapv (constantly f) free)
                     :closed-channels (vec closed-channels) :count guess)))

(defn- analyse [{:keys [analysis] :as entry} options]
  (if analysis (analysis) (analyse-call entry options)))

(defn- location [{:keys [origin op]}]
  (assoc (select-keys origin [:file :line :column]) :op op))

(defn- finding [{:keys [sites] :as analysed} raw needs main-site]
  (let [located #(location (sites %))]
    (assoc (report/untraced-finding analysed raw needs)
           :sites (mapv located (sort-by #(not= main-site %) (:sites raw)))
           :trace (vec (for [step (:trace raw)
                             event (report/trace analysed [step])]
                         (assoc (some-> (some step [:put :take :site]) located (dissoc :op))
                                :text (explain/step-text event)))))))

(defn- casts [{:keys [actions]}]
  (count (remove #(= :proved (:status %)) actions)))

(defn- gaps
  "A sentence for each thing that was not checked. A wait on a channel from outside is none, since
  whoever is at its other end is taken to behave."
  [{:keys [kind]} {:keys [actions] :as summary}]
  (let [casts (casts summary)]
    (concat (explain/gap-texts
              (cond-> (dissoc summary :throws)
                (not= :session kind)
                (-> (update :escapes (partial remove #(= :unknown-channel (:why %))))
                    (update :assumptions (partial remove #(= :outside-channel (:kind %)))))))
            (when (and (= :session kind) (pos? casts))
              [(str casts " of its " (count actions) " operations are checked at run time.")]))))

(defn- result [{:keys [kind] :as entry} analysed]
  (let [summary (report/report analysed)]
    {:findings (mapv #(finding analysed %1 %2 %3)
                     (:findings (:checked analysed)) (:needs analysed) (:main-sites analysed))
     :gaps (vec (if (or (seq (:followed analysed)) (#{:session :top-level} kind))
                  (gaps entry summary)
                  ["Its code could not be followed."]))
     :proved (- (count (:actions summary)) (casts summary))
     :casts (casts summary)
     :throws (:throws summary)
     :finished? (not (:exhausted? summary))
     :top-level (mapv #(merge % (location %)) (:top-level analysed))}))

(defn- finding-places [{:keys [checked needs sites] :as analysed}]
  (set (for [[raw needed] (map vector (:findings checked) needs)
             :let [{:keys [kind]} (report/untraced-finding analysed raw needed)]
             id (:sites raw)]
         [kind (location (sites id))])))

(defn- judge
  "Takes each count to be 2. A finding that is gone with 5 in its place rests on that guess, unless
  the checker had to keep less of the larger program."
  [entry options]
  (let [analysed (analyse entry (assoc options :guess 2))
        small (result entry analysed)
        larger (when (and (:guessed-count? analysed) (some (comp empty? :needs) (:findings small)))
                 (analyse entry (assoc options :guess 5)))]
    (if (and larger (:complete (:checked larger)) (not (:met-budget? larger)))
      (let [remaining (finding-places larger)
            doubt (fn [{:keys [kind sites] :as finding}]
                    (cond-> finding
                      (not-any? #(remaining [kind %]) sites) (update :needs conj :unknown-value)))]
        (update small :findings (partial mapv doubt)))
      small)))

(defn- check-one [{:keys [kind analysis] :as entry} {:keys [loader] :as options}]
  (merge entry
         (if (and (= :session kind) (not analysis))
           {:gaps ["Its protocol is known only at run time."]}
           (recompile/at-top-level
             entry (DynamicClassLoader. loader)
             (fn []
               (try
                 (proof/or-else #(judge entry options)
                                (fn [message] {:gaps [message]}))
                 ;; Such as a mistake in a protocol, or a class that a macro cannot find.
                 (catch Exception e {:gaps [(ex-message e)]})
                 (catch LinkageError e {:gaps [(str e)]})))))))

(defn- in-parallel [f items]
  (let [threads (reify ThreadFactory
                  (newThread [_ work]
                    (doto (Thread. nil work "entente-check" (bit-shift-left 64 20))
                      (.setDaemon true))))
        pool (Executors/newFixedThreadPool (.availableProcessors (Runtime/getRuntime)) threads)
        ^Collection tasks (mapv (fn [item] (bound-fn [] (f item))) items)]
    (try (mapv #(.get ^Future %) (.invokeAll pool tasks))
         (finally (.shutdownNow pool)))))

(defn check-all
  "Each entry point with its :findings, its :gaps, and its uses of :top-level channels. Those that
  take from a top-level channel which another one closes are checked again, knowing that."
  [entry-points {:keys [progress] :as options}]
  (let [check (fn [options entry]
                (progress (str "Checking " (:name entry)))
                (check-one entry options))
        checked (in-parallel #(check options %) entry-points)
        closed (into #{} (comp (mapcat :top-level) (filter #(= :close (:op %))) (map :channel))
                     checked)
        affected? (fn [entry] (some #(and (= :take (:op %)) (closed (:channel %)))
                                    (:top-level entry)))]
    (in-parallel #(if (affected? %) (check (assoc options :closed-channels closed) %) %) checked)))
