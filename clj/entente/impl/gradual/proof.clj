(ns entente.impl.gradual.proof
  "Analyses a session's code, and makes a proof of the result.

  A proof says how to run the session, and when that is still valid. It is a map:

      :config     the plan and the residuals, ready for entente.impl.runtime.session
      :rejection  if the checker rejects the session, a function that makes the exception
      :automata   the protocols that it was made for
      :vars       each var that the analysis read, with the value that it had
      :fits?      a test of whether the proof also serves other options and locals

  entente.impl.gradual.runtime keeps proofs, and tests the last three on each entry."
  (:require
   [entente.impl.bridge.native :as native]
   [entente.impl.frontend.analysis :as analysis]
   [entente.impl.frontend.expanded :as expanded]
   [entente.impl.frontend.globals :as globals]
   [entente.impl.frontend.requests :as requests]
   [entente.impl.gradual.report :as report]
   [entente.impl.runtime.log :as log]
   [entente.impl.runtime.session :as session]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.support.lazy :as lazy]
   [entente.impl.support.wording :as wording])
  (:import
   (entente.impl.frontend Descriptions Source)
   (entente.impl.runtime.sessions StandIns)))

(set! *warn-on-reflection* true)

(def ^:dynamic *on-session*
  "If set, sessions are not checked as they are compiled. This is called in place of that, with the
  form and, if its protocols are known, a function that gives its analysis."
  nil)

(defn- holds-function? [description]
  (and (vector? description)
       (not (contains? #{"loaded" "unfollowed"} (second description)))
       (or (#{:code :function :helper :made-by} (first description))
           (some holds-function? description))))

(defn- describe-locals
  "The descriptions of the `captured` locals, or nil if `captured` is nil. If `by-class?`, only the
  class of a local is kept, unless it holds a known function or the protocol is made from it."
  [^Source source captured by-class?]
  (when captured
    (mapv (fn [value in-protocol?]
            (let [known (globals/describe value)]
              (if (and by-class? (not in-protocol?) (not (holds-function? known)))
                (Descriptions/byClass value)
                known)))
          captured
          (.inProtocol source))))

(defn- analyse
  "Analyses a job, and takes care over a rejection that may rest on what a var holds.

  A var's value may prove something, since the proof is made again when that value changes. But the
  var may yet be set before the session runs. So if every run fails, the body is analysed again with
  such vars unknown. If it then no longer fails, the result has :rests-on-vars?. That second result
  is the one to use if the body runs unknown code, which could set the vars."
  [job]
  (let [analysed (analysis/analyse job)
        fails? (:rejected (:checked analysed))]
    (if (and (:session? job) fails? (:read-data? analysed))
      (let [wary (analysis/analyse (assoc job :unknown-data? true))]
        (cond
          (:rejected (:checked wary)) analysed

          (:unknown-code? analysed)
          (assoc wary :rests-on-vars? true :vars (into (:vars analysed) (:vars wary)))

          :else (assoc analysed :rests-on-vars? true)))
      (assoc analysed :rests-on-vars? (and (not fails?) (:read-data? analysed))))))

(def ^:private max-monitors 16)

(defn- with-monitors
  "Analyses a job again for as long as that shows more calls of a/monitor."
  [job]
  (let [{:keys [new-monitors] :as analysed} (analyse job)
        monitors (into (vec (:monitors job)) (distinct) new-monitors)]
    (if (and new-monitors (<= (count monitors) (long max-monitors)))
      (recur (assoc job :monitors monitors :automata (mapv first monitors)))
      analysed)))

(defn or-else
  "Gives (attempt). If the checker itself goes wrong, gives (fallback message) in its place. A
  mistake in a protocol, and an interrupt, are not the checker's own."
  [attempt fallback]
  (try
    (attempt)
    (catch Throwable thrown
      (if (or (:reason (ex-data thrown))
              (not (or (instance? RuntimeException thrown)
                       (instance? AssertionError thrown)
                       (instance? StackOverflowError thrown))))
        (throw thrown)
        (fallback (str "The checker failed, so nothing is proved. This is a bug in Entente: " thrown
                       ", at " (first (.getStackTrace thrown))))))))

(defn explained
  "The analysis of a body for people to read. `more` has further keys of the job."
  [source automata opts captured & {:as more}]
  (with-monitors (merge {:source source
                         :captured (describe-locals source captured false)
                         :automata automata
                         :opts opts
                         :session? (boolean (seq automata))
                         :explained? true}
                        more)))

(defn check
  "The report of `g/check`."
  [chunks classes automata opts captured]
  (session/check-options! opts)
  (let [source (Source. chunks classes nil)]
    (or-else #(report/report (explained source automata opts captured))
             #(report/failed (.place source) automata %))))

(defn- protocol-config [{:keys [checked links] :as analysed} index automaton]
  (let [elide? (and (report/elided? analysed index) (not (get (:keeps-monitor? checked) index)))
        escaped (set (for [id (:escaped-links analysed)
                           :let [{:keys [protocol from to]} (links id)]
                           :when (= index protocol)]
                       [from to]))]
    {:automaton automaton
     :plan (when elide?
             (reduce (fn [plan {:keys [link mode]}]
                       (let [{:keys [protocol from to]} (links link)]
                         (cond-> plan (= index protocol) (assoc [from to] (keyword mode)))))
                     {}
                     (:plan checked)))
     :residual (when (and elide? (get (:residuals checked) index))
                 (native/utf8 (get (:residuals analysed) index)))
     :private? (when (report/followed? analysed index) (fn [from to] (not (escaped [from to]))))}))

(defn- same-methods?
  "True if the multimethods that the analysis called still dispatch as they did."
  [multimethods]
  (every? (fn [[multimethod state]]
            (every? true? (map identical? state (requests/dispatch-state multimethod))))
          multimethods))

(defn- fits
  "Gives a function of options and locals. It tells whether the analysis serves them too, with
  the methods that multimethods now have and the vars that names now lead to."
  [{:keys [job buffers multimethods vars]} given by-class?]
  (let [{:keys [source automata opts captured]} job
        {:keys [budget elide] counts? :count} opts
        buffer (if (fn? (:buffer opts)) ::by-pair (:buffer opts))
        users-vars (globals/users-vars (mapv first vars))]
    (fn [other locals]
      (and (or (nil? other) (map? other))
           (same-methods? multimethods)
           (not-any? expanded/replaced? users-vars)
           (= budget (:budget other))
           (= elide (:elide other))
           (= counts? (:count other))
           (if (fn? (:buffer other))
             (and (= ::by-pair buffer)
                  (every? (fn [[[index from to] shape]]
                            (= shape (requests/buffer-shape (automata index) other from to)))
                          buffers))
             (= buffer (:buffer other)))
           (or (empty? given) (= captured (describe-locals source locals by-class?)))))))

(defn- elides? [{:keys [job] :as analysed}]
  (some #(report/elided? analysed %) (range (count (:automata job)))))

(defn- misses-actions?
  "True if the protocol's monitor, if it has one, cannot tell by itself whether it may end."
  [{:keys [plan residual]}]
  (and plan (or residual (empty? plan) (some #(identical? :off %) (vals plan)))))

(defn- awaited-places
  "The places that start the processes which may act on a protocol. For a process that no macro
  starts, the place is nil."
  [{:keys [actors]}]
  (into #{}
        (map (fn [{:keys [block? file line]}]
               (when block?
                 (str (wording/file-name (or file "NO_SOURCE_PATH")) ":" line))))
        actors))

(defn- private-after-faults
  "A delay of whether no more channels escape when the
  program runs on past a commit that the protocol refuses."
  [job analysed]
  (let [places #(set (map :origin (:escapes %)))
        known (places analysed)]
    (delay (let [permissive (analysis/analyse (assoc job :permissive? true))]
             (and (:complete (:checked permissive)) (every? known (places permissive)))))))

(defn- rests-on-same?
  "True if a later analysis has read nothing that the first did not, or that has changed since."
  [first-one later]
  (let [roots (into {} (:vars first-one))]
    (and (every? (fn [[read root]] (StandIns/areSame root (get roots read ::unread))) (:vars later))
         (= (:multimethods first-one) (:multimethods later)))))

(defn- may-leave
  "Gives a test of a set of places. It tells whether the protocols may end wherever the session
  comes to rest, if the processes that start there may wait for ever at any step. There is no test
  if an outsider, a key or a payload may decide what is owed."
  [job analysed]
  (when (and (empty? (:escapes analysed)) (not-any? automaton/features (:automata job)))
    (let [line #(some->> % (re-find #"\d+$") parse-long)
          stalled #(-> (assoc job :stalled-lines (into [] (keep line) %))
                       (assoc-in [:opts :count] false))]
      (memoize (fn [places]
                 (or-else #(let [later (analysis/analyse (stalled places))]
                             (and (:needs-no-outsider? later)
                                  (empty? (:escapes later))
                                  (rests-on-same? analysed later)))
                          (constantly false)))))))

(def ^:private rejection-text (lazy/resolved 'entente.impl.gradual.explain/rejection))

(defn- rests-on-loaded-code?
  "True if only the plain functions that the body calls make it fail. They may yet be redefined."
  [{:keys [job followed]}]
  (and (seq followed)
       (not (:rejected (:checked (analysis/analyse (assoc job :body-only? true)))))))

(defn- rejection [summary analysed]
  (let [text (@rejection-text summary)
        marked-static? (some #(and (= :static (:mark %)) (= :rejected (:status %)))
                             (:actions summary))]
    {:rejection #(ex-info text {:reason :entente/rejected :report summary})
     :marked-static? marked-static?
     :rests-on-vars? (or (:rests-on-vars? analysed)
                         (and (not marked-static?) (rests-on-loaded-code? analysed)))}))

(defn- prove [^Source source automata opts captured by-class?]
  (let [job {:source source
             :captured (describe-locals source captured by-class?)
             :automata automata
             :opts opts
             :session? true
             :only-plan? true}
        {:keys [multimethods vars] :as analysed} (analyse job)
        elides? (elides? analysed)
        summary (when-not (report/flawless? analysed) (report/report analysed))
        closed? (and (:complete? summary true) (not (:unknown-code? analysed)))
        protocols (vec (map-indexed #(protocol-config analysed %1 %2) automata))
        awaits? (some misses-actions? protocols)]
    (merge {:automata automata
            :vars vars
            :fits? (fits analysed (not-empty (map some? captured)) by-class?)
            :config (session/prepare
                      {:place (.place source)
                       :closed? closed?
                       :vars (when elides? vars)
                       :same-methods? (when (and multimethods elides?)
                                        #(same-methods? multimethods))
                       :private-after-faults (private-after-faults job analysed)
                       :private (when-not closed? (set (:private-makers analysed)))
                       :awaited (when awaits? (awaited-places analysed))
                       :may-leave? (when (and awaits? (:unknown-code? analysed))
                                     (may-leave job analysed))
                       :protocols protocols})}
           (when (= :rejected (:verdict summary))
             (rejection summary analysed)))))

(defn- no-proof
  "Leaves everything to run time."
  [^Source source automata message]
  (log/warn! :checker (str message (wording/at (.place source))))
  {:automata automata
   :fits? (constantly true)
   :config (session/prepare {:place (.place source)
                             :protocols (mapv #(hash-map :automaton %) automata)})})

(def ^:private exact-proofs
  "After a form has this many proofs, its locals are taken to be data that differs on each run. They
  then count only by their class, so that one proof serves many runs."
  8)

(defn on-entry
  "Makes a proof for the session form with this code. `earlier` is how many proofs the form has."
  [chunks classes automata opts captured earlier]
  (session/check-options! opts)
  (let [source (Source. chunks classes nil)
        by-class? (and (seq captured) (<= (long exact-proofs) (long earlier)))]
    (or-else #(let [by-class (when by-class? (prove source automata opts captured true))]
                (if (and by-class (not (:rejection by-class)))
                  by-class
                  (prove source automata opts captured false)))
             #(no-proof source automata %))))
