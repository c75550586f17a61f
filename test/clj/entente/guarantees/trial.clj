(ns entente.guarantees.trial
  "Checks and runs one program, and says which guarantees it breaks."
  (:require
   [clojure.walk :as walk]
   [entente.guarantees.edits :as edits]
   [entente.guarantees.home :refer [home]]
   [entente.guarantees.plain :as plain]
   [entente.guarantees.program :as program]
   [entente.guarantees.schedule :as schedule]
   [entente.impl.frontend.analysis :as analysis]
   [entente.impl.gradual.report :as report]))

(set! *warn-on-reflection* true)

(def ^:private ^:dynamic *schedules* 3)

;; The few programs with more states would take most of the time.
(def ^:private optimised {:budget 500})
(def ^:private unoptimised (assoc optimised :elide false :reduce false :count false))
(def ^:private counted (assoc optimised :count true))

(def ^:private ^:dynamic *seen*
  "A volatile of what the checker has done for this thread's trial."
  nil)

(defn- noting [what f]
  (fn [& arguments]
    (let [result (apply f arguments)]
      (some-> *seen* (vswap! update what conj result))
      result)))

(defn- always-reporting
  "A flawless session makes no report. This makes one, which must agree."
  [flawless?]
  (fn [analysed]
    (and (flawless? analysed)
         (let [{:keys [complete? verdict]} (report/report analysed)]
           (or (and complete? (not= :rejected verdict))
               (throw (Error. "The session was taken to be flawless, and is not.")))))))

(defn with-harness
  "Calls `f`, which may make trials on any number of threads."
  [f]
  (with-redefs [report/report (noting :reports report/report)
                report/flawless? (always-reporting report/flawless?)
                analysis/analyse (noting :searches analysis/analyse)]
    (f)))

(defn- observe
  "The `:report` that the session acted on, whether each search for it `:finished?`,
  and unless it was rejected, its `:runs`."
  [session options]
  (let [seen (volatile! {:reports [] :searches []})
        play #(schedule/play (partial session options) %)
        first-run (binding [*seen* seen] (play 0))
        {:keys [reports searches]} @seen]
    (assert (seq reports) "The checker failed.")
    {:report (peek reports)
     :finished? (not-any? :met-budget? searches)
     :runs (when-not (= :rejected (:outcome first-run))
             (into [first-run] (map play) (range 1 *schedules*)))}))

(defn- doubted?
  "True if the report leaves the refused commit at this \"file:line\" to run time. A report whose
  budget ran out may not list an operation that it did not reach, unless it has proved some."
  [{:keys [actions exhausted? verdict]} refused site]
  (cond
    (or (nil? site) (re-find #"^unknown" site)) (not= :proved verdict)
    (and exhausted? (not-any? #(= :proved (:status %)) actions)) true
    :else
    (some (fn [{:keys [file line from to status]}]
            (and (not= :proved status)
                 (= site (str (re-find #"[^/]*$" file) ":" line))
                 (or (nil? from) (= [from to] [(:from refused) (:to refused)]))))
          actions)))

(defn- foreseen?
  "True if the report allows for this run. A proved session has no findings, so it may not
  deadlock."
  [{:keys [complete? findings] :as report} {:keys [outcome refused]}]
  (let [found? #(or (not complete?) (some (comp % :kind) findings))]
    (case outcome
      :violation (some #(doubted? report refused %) (:sites refused))
      :deadlock (found? #{:deadlock})
      :incomplete (found? #{:incomplete :orphan})
      (:passed :process-failed :endless) true)))

(defn- statuses-and-kinds [{:keys [verdict actions findings]}]
  {:verdict verdict
   :actions (frequencies (map (juxt :file :line :op :from :to :status) actions))
   :kinds (set (map :kind findings))})

(defn- marked? [program mark]
  (some #(= mark %) (tree-seq sequential? seq (:body program))))

(defn- all-dynamic [program]
  (update program :body #(cons 'g/dynamic (rest %))))

(defn- static->dynamic [program]
  (update program :body #(walk/postwalk-replace '{g/static g/dynamic} %)))

(defn- test-of
  "`cases` are those that the guarantee speaks of, and `holds?` must be true of each."
  [guarantee holds? cases]
  {:guarantee guarantee :cases (count cases) :broken (first (remove holds? cases))})

(defn- same? [[x y]]
  (= x y))

(defn- same-run?
  "A session that has failed wakes its processes only on the channels that the checker knows to be
  private. So if one check stopped short, its run may lack those last steps."
  [finished? [x y]]
  (or (= x y)
      (and (not finished?)
           (#{:deadlock :process-failed :violation} (:outcome x))
           (= (:outcome x) (:outcome y))
           (let [[a b] (map #(remove (comp #{:closed-put :closed-take} :type) (:steps %)) [x y])]
             (every? true? (map = a b))))))

(defn- own-put
  "A var that holds plain/put, and that this thread may redefine."
  []
  (intern home (symbol (str "put-" (.getId (Thread/currentThread)))) plain/put))

(defn- after-redefinition
  "A run with elision and one without, once a function that their proofs followed has changed."
  [session ^clojure.lang.Var put]
  (.bindRoot put plain/put-other)
  (try (mapv #(schedule/play (partial session %) 0) [optimised unoptimised])
       (finally (.bindRoot put plain/put))))

(defn- examine [program]
  (let [put (own-put)
        session (program/compiled
                  (update program :body #(walk/postwalk-replace {'plain/put (symbol put)} %)))
        {:keys [report runs finished?] :as by-search} (observe session optimised)
        reference (observe session unoptimised)
        by-counting (observe session counted)
        all-finished? (every? #(and (:finished? %) (not (:exhausted? (:report %))))
                              [by-search reference by-counting])
        rejected? (= :rejected (:verdict report))
        redefined (when (marked? program 'plain/put) [(after-redefinition session put)])
        static? (marked? program 'g/static)
        loosened (when static? (examine (static->dynamic program)))
        forced (when (and rejected? (not static?))
                 (or (:runs (observe (program/compiled (all-dynamic program)) unoptimised))
                     [{:outcome :rejected}]))
        checked (or forced (:runs reference))]
    {:verdict (:verdict report)
     :runs runs
     :outcomes (map :outcome (or runs forced))
     :tests (into [(test-of 1 #(and (foreseen? report %) (foreseen? (:report by-counting) %))
                            (remove (comp #{:rejected} :outcome) checked))
                   (test-of 2 (partial same-run? all-finished?)
                            (concat (map vector runs (:runs reference))
                                    (map vector (:runs by-counting) (:runs reference))
                                    redefined))
                   (test-of 3 same? (when (and static? (not rejected?))
                                      (cons [false (= :rejected (:verdict loosened))]
                                            (filter (comp #{:passed} :outcome first)
                                                    (map vector runs (:runs loosened))))))
                   (test-of 4 same? (when (and finished? (:finished? reference)
                                            (not (:sizes report)))
                                      [(mapv statuses-and-kinds [report (:report reference)])]))
                   (test-of 5 (comp not #{:passed :rejected} :outcome) forced)]
                  (:tests loosened))}))

(defn trial
  "The program's `:verdict`, the `:outcomes` of its runs, how many `:cases` each
  guarantee had, and for those that are `:broken`, the case. An exception from
  the compiler or the checker breaks :accepted. Call it inside `with-harness`."
  [program]
  (try
    (let [{:keys [tests] :as result} (examine program)]
      (assoc (select-keys result [:verdict :outcomes])
             :cases (apply merge-with + (for [{:keys [guarantee cases]} tests] {guarantee cases}))
             :broken (into {} (for [{:keys [guarantee broken]} tests :when broken]
                                [guarantee broken]))))
    (catch Throwable e
      {:verdict :error
       :broken {:accepted (mapv (juxt :type :message :at) (:via (Throwable->map e)))}})))

(defn thorough-trial
  "A trial under many schedules."
  [program]
  (binding [*schedules* 20] (trial program)))

(defn- smaller
  "`form` with one list replaced by one of its parts, or with one part left out.
  The inside of a loop stays, or it might go round for ever with no channel operation in it."
  [form]
  (for [path (edits/paths some? form)
        :when (not-any? #(and (seq? %) ('#{loop while} (first %)))
                        (butlast (reductions nth form path)))
        :let [parts (vec (reduce nth form path))]
        index (range 1 (count parts))
        replacement (cond-> []
                      (and (seq path) (seq? (parts index))) (conj (parts index))
                      ('#{do let s/cat s/causal s/par s/alt} (first parts))
                      (conj (apply list
                                   (concat (subvec parts 0 index) (subvec parts (inc index))))))]
    (edits/edit-at form path (constantly replacement))))

(defn shrink
  "A program, as small as can be found, that still breaks `guarantee`."
  [program guarantee]
  (let [candidates #(for [part [:body :protocol] form (smaller (part %))] (assoc % part form))
        breaks? #(get (:broken (binding [*schedules* 6] (trial %))) guarantee)
        sweep (fn [program tried]
                (if-let [candidate (nth (candidates program) tried nil)]
                  (if (breaks? candidate) (recur candidate tried) (recur program (inc tried)))
                  program))
        swept (sweep program 0)]
    (if (= swept program) program (recur swept guarantee))))
