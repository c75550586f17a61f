(ns entente.impl.gradual.explain
  "Words a report: each finding with its run, and each cast with why it is there
  and what would remove it."
  (:require
   [clojure.string :as str]
   [entente.impl.gradual.describe :as describe]))

(set! *warn-on-reflection* true)

(defn- move [{:keys [type sender receiver channel]} detail]
  (let [pair (if sender (str sender " → " receiver) channel)
        with-detail #(cond-> % detail (str " (" detail ")"))]
    (case type
      :sync (with-detail (if sender pair (str "handshake on " pair)))
      :send (with-detail (str "put " (when-not sender "on ") pair))
      :receive (with-detail (str "take " (when-not sender "from ") pair))
      :close (str "close " pair)
      :closed-take (str "take nil from " pair ", which is closed")
      :closed-put (str "put on " pair ", which is closed")
      :wait "a timeout or an outside channel is ready"
      :default "nothing is ready"
      :nil-put "put nil"
      :any "anything")))

(def ^:private shown-steps 12)

(defn- trace-lines [trace]
  (let [hidden (max 0 (- (count trace) (long shown-steps)))
        steps (drop hidden (map-indexed (fn [index step] [(inc (long index)) (move step (:payload step)) step]) trace))
        width (reduce max 1 (map (comp count second) steps))]
    (concat (when (pos? hidden) [(str "    … " hidden " earlier steps")])
            (for [[number text {:keys [at refused?]}] steps]
              (str/trimr (format (str "    %d. %-" width "s  %s%s") number text (str/join ", " at) (if refused? "  ← refused" "")))))))

(defn- expected-lines [{:keys [expected trace]} protocol?]
  (cond
    (seq expected) [(str "    expected: "
                         (str/join ", " (map #(move % (:sort %)) (take 6 expected)))
                         (when (< 6 (count expected)) (str ", or " (- (count expected) 6) " more")))]
    (and protocol? (some :refused? trace)) ["    expected: nothing more"]))

(defn- sites-text [sites]
  (str/join ", " (distinct (map #(str "the " (name (:op %)) " at " (describe/place %)) sites))))

(defn- finding-lines [{:keys [kind certainty sites trace] :as finding}]
  (concat [(str "  " (if (= :always certainty) "Every run fails, as here: " "Possible: ")
                (case kind
                  :violation "the protocol refuses a step."
                  :deadlock (str "a deadlock. Waiting for ever: " (sites-text sites) ".")
                  :leak (str "a leak. After the body ends, waiting for ever: " (sites-text sites) ".")
                  :orphan "a message is left in a buffer."
                  :incomplete "the session ends before its protocol does."
                  :spin (str "a loop spins on a closed channel: " (sites-text sites) ".")
                  :nil-put (str "nil is put by " (sites-text sites) ".")))]
          (trace-lines trace)
          (expected-lines finding true)))

(def ^:private escape-texts
  {:unknown-code ["goes to code that is not followed" "define that function with g/defn, or pass it values in place of channels"]
   :outsider ["goes to a process of core.async's own" "start it with entente.async"]
   :interop ["goes to Java" "keep it in locals and immutable data"]
   :lost-in-data ["goes into mutable or unknown data" "keep it in locals and immutable data"]
   :lazy ["is used by a lazy seq that is not walked whole at once" "use mapv, doseq or run!"]
   :widened ["is in a value that keeps growing" "give that loop or recursion a known bound"]
   :unknown-channel ["is used together with an unknown channel" "make that channel inside the body"]
   :unknown-role ["is asked for a role that is not known or not declared" "declare the role, and index it with known numbers"]
   :unknown-link ["is linked in a way that is not followed" "link a fresh a/chan to k, with known roles"]
   :unknown-buffer ["has a buffer of unknown size" "give it a constant size"]
   :transducer ["has a transducer that may not give one output for each input" "transform in the process that puts"]
   :unmodelled ["goes to a function that has no model" "write that part as a go loop"]})

(defn- escape-lines [escapes]
  (for [{:keys [why line] :as escape} escapes
        :let [[what remedy] (escape-texts why)]]
    (str "  " (if line (str "At " (describe/place escape) " a") "A") " channel or k " what ". To follow it, " remedy ".")))

(defn- reason-lines [{:keys [reason trace] :as action}]
  (case reason
    :order (concat ["    The protocol may not allow it yet, as in this run:"]
                   (trace-lines trace)
                   (expected-lines action true)
                   ["    To prove it, add a message that forces the order, or loosen the protocol with s/par or s/causal."])
    :payload (concat [(str "    Its payload (" (:payload (peek trace) "unknown") ") is not known to be of the sort expected.")]
                     (expected-lines action false)
                     ["    To prove it, convert or test the value first, as with (long x) or (string? x), or make it in a g/defn."
                      "    A predicate of your own is always left to run time."])
    :escaped ["    Its channel escapes the analysis."]
    :marked ["    It is inside g/dynamic. Remove the mark to have it proved where possible."]
    :budget ["    The budget ran out. Raise :budget, or check fewer processes or messages."]))

(defn- action-line [{:keys [status op from to mark] :as action}]
  (str "  " (cond (= :cast status) "Cast" (= :static mark) "Marked static, but not proved" :else "Refused")
       ": the " (name op) (when from (str " on " from " → " to)) " at " (describe/place action)))

(defn- doubt-lines
  "Operations that are in doubt for one reason, such as both ends of a handshake, share it."
  [actions]
  (let [cause (juxt :reason :trace)
        groups (group-by cause actions)]
    (mapcat #(concat (map action-line (groups %)) (reason-lines (first (groups %))))
            (distinct (map cause actions)))))

(defn- counted [n noun]
  (str n " " noun (when (not= 1 n) "s")))

(defn- headline [{:keys [verdict protocols place actions findings states]}]
  (let [by-status (frequencies (map :status actions))]
    (str (if (seq protocols) (str "Session of " (str/join " and " protocols)) "Code")
         " at " (describe/place place)
         (case verdict :proved " is proved" :cast " is checked in part" :rejected " is rejected")
         (cond
           (= :rejected verdict) "."
           (seq protocols) (str ": " (counted (:proved by-status 0) "operation") " proved, " (:cast by-status 0) " cast.")
           :else (str ": " (counted (count findings) "finding") " in " (counted states "state") ".")))))

(defn- lines [{:keys [findings escapes exhausted? followed locked protocols throws] :as report} actions]
  (let [explained (set (keep :trace actions))
        certain (set (map :trace (filter #(= :always (:certainty %)) findings)))]
    (concat [(headline report)]
            (mapcat finding-lines (remove #(and (= :possible (:certainty %)) (explained (:trace %))) findings))
            (doubt-lines (remove #(certain (:trace %)) actions))
            (escape-lines escapes)
            (for [place locked]
              (str "  At " (describe/place place) " a process may wait while it holds a lock, and a deadlock on that is not ruled out."))
            (for [{^Class thrown :class :as place} throws]
              (str "  At " (describe/place place) " a process may end by throwing " (.getSimpleName thrown) "."))
            (when (and exhausted? (empty? actions)) ["  The budget ran out, so there may be more. Raise :budget."])
            (when (and (seq followed) (seq protocols))
              [(str "  g/session will follow " (str/join ", " followed) " only once defined with g/defn.")]))))

(defn text [report]
  (str/join "\n" (lines report (remove #(= :proved (:status %)) (:actions report)))))

(defn rejection
  "Only what stops the session from compiling."
  [report]
  (str/join "\n" (lines (update report :findings (partial filter #(= :always (:certainty %))))
                        (filter #(= :rejected (:status %)) (:actions report)))))

(defn report? [x]
  (and (map? x) (keyword? (:verdict x)) (contains? x :actions)))

(defn exception-text
  "The message of the first of Entente's exceptions among the causes, or else the root cause."
  [thrown]
  (let [causes (take-while some? (iterate ex-cause thrown))
        ours? #(let [reason (:reason (ex-data %))]
                 (and (keyword? reason) (= "entente" (namespace reason))))]
    (or (some-> (first (filter ours? causes)) ex-message) (str (last causes)))))
