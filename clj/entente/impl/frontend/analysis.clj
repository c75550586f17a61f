(ns entente.impl.frontend.analysis
  "Runs the evaluator on the code of a session or a g/check, and gives a plain result.

  The evaluator is in src/evaluate. It runs the code on abstract values, such as \"some Long\", and
  hands each process's channel operations to the checker."
  (:require
   [entente.impl.bridge.native :as native]
   [entente.impl.frontend.checker :as checker]
   [entente.impl.frontend.decisions :as decisions]
   [entente.impl.frontend.requests :as requests]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.predicates :as predicates])
  (:import
   (clojure.lang RT)
   (entente.impl.bridge Native)
   (entente.impl.frontend Wire)))

(set! *warn-on-reflection* true)

(def ^:private ^Wire base-wire
  "The evaluator knows some classes by their handles. The first two stand for nil and false."
  (let [names (.split (native/text (Native/evaluationClasses)) " ")
        wire (Wire.)]
    (run! #(.handle wire %)
          (into [:nil :false] (map #(RT/classForNameNonLoading %)) (drop 2 names)))
    wire))

(def ^:private class-tests
  (.write base-wire (mapv (fn [[test classes]] [(name test) classes]) predicates/class-tests)))

(defn- evaluate
  "Does one of the evaluator's jobs, and answers its requests with the function `answer`. Throws
  InterruptedException if the thread is interrupted."
  [protocols job answer]
  (with-open [list-owner (checker/protocol-list protocols)
              owner (native/own (native/with-unshared-handle [all list-owner]
                                  (Native/evaluationNew all)))]
    (let [wire (Wire. base-wire)]
      (loop [input (assoc job :class-tests class-tests)]
        (checker/stop-if-interrupted)
        (let [reply (.read wire (native/with-unshared-handle [evaluation owner]
                                  (Native/evaluationResume evaluation (.write wire input))))]
          (if (identical? :done (nth reply 0))
            (nth reply 1)
            (recur (answer reply))))))))

(def ^:private allows-all
  "(s/* (s/any)), in the JSON format."
  {:version 1 :protocol {:op "star" :parts [{:op "any"}]}})

(defn- may-use-via
  "An outline does not say which channels a via links. So it proves no operation on an unlinked
  channel, which matters where g/static demands that."
  [{:keys [checked sites unseen-via?]}]
  (when unseen-via?
    (let [linked (set (keep #(when (:link %) (:site %)) (:sites checked)))]
      (keep-indexed (fn [id {:keys [mark op] :as site}]
                      (when (and (= :static mark) (#{:put :take :alts :close} op) (not (linked id)))
                        site))
                    sites))))

(defn- follow
  "What the evaluator gives for a job when it follows these outlines, and what it assumed."
  [{:keys [opts permissive?] :as job} outlines]
  (let [assumed (volatile! {:outlines outlines})
        followed (mapv :automaton outlines)
        result (evaluate followed
                         (assoc (dissoc job :automata :monitors :opts)
                                :job :analyse
                                :budget (:budget opts)
                                :count? (:count opts)
                                :reduce? (not (false? (:reduce opts)))
                                :elide? (not (or permissive? (false? (:elide opts)))))
                         #(requests/answer (assoc job :followed followed) assumed %))]
    ;; If the body changes dispatch, the attempt that stands has followed no multimethod.
    (cond-> (merge (dissoc result :changes-dispatch?) @assumed)
      (:changes-dispatch? result) (dissoc :multimethods))))

(defn- with-outlines
  "The analysis of a job in which each service is only its outline."
  [job protocols]
  ;; Reduction and counting take it that an action may go ahead of any with which it shares no role.
  ;; An action in a decided body may not go ahead of the payload.
  (let [in-order (update job :opts assoc :count nil :reduce false)
        features (into #{} (mapcat automaton/features) protocols)
        result (decisions/refined
                 #(follow (if (seq %) in-order job) (checker/outlines protocols %)))]
    (cond-> (assoc result :unseen-via? (contains? features :via))
      (not (:exact? result)) (update :outlines checker/inexact-if-decided protocols))))

(defn- with-services
  "The analysis of a job that follows the keys and the reply channels of its services. It is nil if
  their outlines do as well, or if a payload decides a body."
  [job protocols]
  (let [outlines (checker/outlines protocols {})
        whole (fn [outline protocol]
                (if (:exact? outline) outline {:automaton protocol :exact? true}))]
    (when (and (not-every? :exact? outlines)
               (not-any? (comp :decide automaton/features) protocols))
      ;; Counting knows no keys.
      (follow (assoc-in job [:opts :count] false) (mapv whole outlines protocols)))))

(defn- most-exact
  "What is proved of a service is settled only afterwards, so its sites are always needed."
  [job protocols]
  (if (or (:permissive? job) (not-any? automaton/features protocols))
    (follow job (checker/outlines protocols {}))
    (let [job (dissoc job :only-plan?)
          {:keys [checked lost-service? met-budget?] :as whole} (with-services job protocols)]
      (if (and (:complete checked) (not lost-service?))
        whole
        (with-outlines (assoc job :brief? met-budget?) protocols)))))

(defn analyse
  "Analyses a job, which is a map:

      :source         the body, as a Source
      :captured       the descriptions of the locals around it, or nil if they are unknown
      :automata       its protocols
      :monitors       if it is no session, the [automaton line] of the a/monitor for each protocol
      :opts           the options of its form
      :session?       whether it runs as a session
      :permissive?    whether to let every commit pass, as an observed session does
      :unknown-data?  whether to treat a var that holds no function as unknown
      :stalled-lines  the lines of the go blocks and threads that may wait for ever at any step
      :closed-channels  for the call of an entry point, the top-level channels that some code closes
      :count          for such a call, what an argument that is a count is taken to be
      :body-only?     whether to follow no loaded code, but only the body and g/defns
      :brief?         whether to use a quarter of the budget, as another analysis has used it up
      :explained?     whether people will read the report, as they do that of g/check
      :only-plan?     whether to leave out the sites if there is nothing to report

  A site is a map of its :mark and its :origin, which is the call in the source. The result has the
  :job, and each of these unless it is empty or false:

      :checked           the checker's report, which refers to things by id
      :sites :links      a vector each, of what those ids stand for
      :channels          the same, with the site that made each channel which a trace names
      :payloads          the same, with the description of each payload that a trace names
      :program           for g/check, the program as JSON; every payload is then described
      :residuals         the residuals of :checked as JSON, which is how a monitor takes them
      :escapes           the sites at which a channel or a k escapes, and :why
      :escaped-links     the ids of the links whose channels an outsider may touch
      :unexplored        the sites that may reach a linked channel, unseen by the checker
      :unseen-via?       whether a via may link channels that the checker took to be unlinked
      :private-makers    the numbers of the body's calls whose channels no outsider can touch
      :needs             for each finding, what it rests on; only g/check gets any
      :assumptions       the sites at which a process may wait unseen, and the :kind of wait
      :locked            the sites at which a process may wait while it holds a lock
      :throws            the sites at which a process may end by throwing
      :followed          the names of the plain defns that were followed, and true for other code
      :unknown-code?     whether code may run that was not followed
      :actors            the origins that start a process which may act on a protocol
      :may-leave-actor?  whether a process may wait for ever for an outsider, its part done
      :needs-no-outsider?  whether it may end wherever it comes to rest with a process waiting
      :top-level         for an entry point, the sites that use a top-level :channel, and their :op
      :guessed-count?    for an entry point, whether it used the job's :count
      :main-sites        for each finding, the id of the site at which the body then is
      :growth            if the budget ran out, the site that made the states so many, and its :kind
      :met-budget?       whether any attempt ran out, even if the one that stands did not
      :vars              a pair of each var that was read and the value that it had
      :read-data?        whether the evaluator read a var that holds no function
      :buffers           a map from [protocol from to] to the buffer that was assumed
      :new-monitors      the monitors that the body makes, and that the job lacks
      :multimethods      a map from each multimethod that was called to its dispatch-state"
  [{:keys [automata permissive?] :as job}]
  (let [protocols (if permissive? (mapv (constantly allows-all) automata) automata)
        {:keys [checked links outlines] :as result} (most-exact job protocols)]
    (assoc (dissoc result :decided :exact? :has-metadata? :lost-service? :outlines :undecided?)
           :job job
           :checked (checker/for-run-time protocols outlines links checked)
           :unexplored (into (vec (:unexplored result)) (may-use-via result))
           :vars (mapv vec (:vars result)))))

(defn returns
  "The descriptions of what a described function may return for described arguments, or nil if that
  is not known. The tests of the models compare these with real calls."
  [function arguments]
  (evaluate [] {:job :returns :function function :arguments arguments}
            #(requests/answer {} (volatile! {}) %)))

(def modelled
  "A delay of the names that the evaluator knows: the :pure and the :other functions of
  clojure.core, those of clojure.string under :string, and those of core.async under :async. Each is
  a set of strings."
  (delay (update-vals (evaluate [] {:job :modelled} nil) set)))
