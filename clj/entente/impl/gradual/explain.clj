(ns entente.impl.gradual.explain
  "Puts a report of the checker into words.

  Each finding is shown with its run. Each cast is shown with why it is there, and with what would
  remove it."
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

(defn step-text [event]
  (move event (:payload event)))

(def ^:private shown-steps 12)

(defn trace-lines [trace]
  (let [hidden (max 0 (- (count trace) (long shown-steps)))
        steps (drop hidden trace)
        texts (map step-text steps)
        layout (str "    %d. %-" (reduce max 1 (map count texts)) "s  %s%s")
        line (fn [number text {:keys [at refused?]}]
               (str/trimr
                 (format layout number text (str/join ", " at) (if refused? "  ← refused" ""))))]
    (concat (when (pos? hidden) [(str "    … " hidden " earlier steps")])
            (map line (iterate inc (inc hidden)) texts steps))))

(defn- expected-lines [{:keys [expected trace]} protocol?]
  (cond
    (seq expected) [(str "    expected: "
                         (str/join ", " (map #(move % (:sort %)) (take 6 expected)))
                         (when (< 6 (count expected))
                           (str ", or " (- (count expected) 6) " more")))]
    (and protocol? (some :refused? trace)) ["    expected: nothing more"]))

(defn sites-text [sites]
  (str/join ", " (distinct (map #(str "the " (name (:op %)) " at " (describe/place %)) sites))))

(def ^:private need-texts
  {:throw "a call inside try throws"
   :timeout "a timeout fires while other work could still go on"
   :unknown-value "a value that is not known makes the program take this way"})

(defn places-text [sites]
  (str/join ", " (distinct (map describe/place sites))))

(defn finding-text [{:keys [kind sites]}]
  (case kind
    :violation "the protocol refuses a step."
    :deadlock (str "a deadlock. Waiting for ever: " (sites-text sites) ".")
    :leak (str "a leak. After the body ends, waiting for ever: " (sites-text sites)
               ".")
    :orphan "a message is left in a buffer."
    :incomplete "the session ends before its protocol does."
    :spin (str "a loop spins on a closed channel: " (sites-text sites) ".")
    :overflow (str "over 1,024 operations wait on one channel, and the next throws: "
                   (sites-text sites) ". Wait for each before starting another. "
                   "The queue starts to grow as here.")
    :nil-put (str "nil is put by " (sites-text sites) ".")
    :parking-outside-go (str "at " (places-text sites) " a parking operation runs "
                             "where no go block has rewritten it, and throws. Write "
                             "it in the go block itself, or use its blocking twin.")
    :blocking-in-go (str "at " (places-text sites) " a go block blocks, and holds a "
                         "thread that others need. Park there, or use a/thread.")
    :lost-message (str "at " (places-text sites) " a process takes a message for a "
                       "reader that has given up on it. Give the channel itself to "
                       "alts!, and not a process that reads it.")
    :closed-timeout (str "at " (places-text sites) " a timeout is closed, though "
                         "core.async may have given it to other callers too.")))

(defn- finding-lines [{:keys [certainty needs trace] :as finding}]
  (concat [(str "  " (if (= :always certainty) "Every run fails, as here: " "Possible: ")
                (finding-text finding))]
          (when (seq needs)
            [(str "    It happens only if " (str/join ", and " (map need-texts (sort needs))) ".")])
          (trace-lines trace)
          (expected-lines finding true)))

(def ^:private escape-texts
  "For each way to escape, what happens to the channel and how to avoid that."
  {:unknown-code {:what "goes to code that is not followed"
                  :remedy (str "pass that code values in place of channels; or, if it is yours, "
                               "save its file and load it again, or define it with g/defn")}
   :outsider {:what "goes to a process of core.async's own"
              :remedy "start it with entente.async"}
   :interop {:what "goes to Java"
             :remedy "keep it in locals and immutable data"}
   :lost-in-data {:what "goes into mutable or unknown data"
                  :remedy "keep it in locals and immutable data"}
   :lazy {:what "is used by a lazy seq that is walked in a way that is not followed"
          :remedy "use mapv, doseq or run!"}
   :widened {:what "is in a value that keeps growing"
             :remedy "give that loop or recursion a known bound"}
   :unknown-channel {:what "is used together with an unknown channel"
                     :remedy "make that channel inside the body"}
   :unknown-role {:what "is asked for a role that is not known or not declared"
                  :remedy "declare the role, and index it with known numbers"}
   :unknown-link {:what "is linked in a way that is not followed"
                  :remedy "link a fresh a/chan to k, with known roles"}
   :unknown-buffer {:what "has a buffer of unknown size"
                    :remedy "give it a constant size"}
   :transducer {:what "has a transducer that cannot be followed"
                :remedy "transform in the process that puts"}
   :unmodelled {:what "goes to a function that has no model"
                :remedy "write that part as a go loop"}})

(defn- escape-lines [escapes]
  (for [{:keys [why line] :as escape} escapes
        :let [{:keys [what remedy]} (escape-texts why)]]
    (str "  " (if line (str "At " (describe/place escape) " a") "A")
         " channel, or a session's k, " what ". To follow it, " remedy ".")))

(def ^:private assumption-texts
  {:unfollowed-code (str "calls Clojure code that was not followed, and that may wait, or run a "
                         "function or a lazy seq that throws. Your own code is followed if a file "
                         "has it as it was loaded, or if g/defn defined it.")
   :outside-channel "waits on a channel from outside, which is taken to be ready in the end."
   :outside-wait (str "may wait for a promise, future, latch or lock, or in a callback. The wait is"
                      " taken to end.")})

(defn- reason-lines [{:keys [keyed? reason trace] :as action}]
  (case (cond (not= :payload reason) reason (nil? trace) :service keyed? :key :else reason)
    :key (concat [(str "    Its payload (" (:payload (peek trace) "unknown")
                       ") is not known to have a key and a sort that are expected.")]
                 (expected-lines action false)
                 ["    Only the monitor can check a key that is made at run time."])
    :service ["    It depends on keys, reply channels or payloads, which are checked at run time."]
    :order (concat ["    The protocol may not allow it yet, as in this run:"]
                   (trace-lines trace)
                   (expected-lines action true)
                   [(str "    To prove it, add a message that forces the order, "
                         "or loosen the protocol with s/par or s/causal.")])
    :payload (concat [(str "    Its payload (" (:payload (peek trace) "unknown")
                           ") is not known to be of the sort expected.")]
                     (expected-lines action false)
                     [(str "    To prove it, convert or test the value first, "
                           "as with (long x) or (string? x), or make it in Clojure code.")
                      "    A predicate of your own is always left to run time."])
    :escaped ["    Its channel escapes the analysis."]
    :marked ["    It is inside g/dynamic. Remove the mark to have it proved where possible."]
    :budget ["    The checker did not finish."]))

(defn- action-line [{:keys [status op from to mark] :as action}]
  (str "  " (cond
              (= :cast status) "Cast"
              (= :static mark) "Marked static, but not proved"
              :else "Refused")
       ": the " (name op) (when from (str " on " from " → " to)) " at " (describe/place action)))

(defn- doubt-lines
  "The lines for operations that are not proved. Those with the same cause, such as the two ends of
  a handshake, are listed together, and the cause is given once."
  [actions]
  (let [cause (juxt :reason :trace)
        groups (group-by cause actions)]
    (mapcat #(concat (map action-line (groups %)) (reason-lines (first (groups %))))
            (distinct (map cause actions)))))

(defn counted [n noun]
  (str n " " noun (when (not= 1 n) "s")))

(defn- headline [{:keys [verdict protocols place actions findings states]}]
  (let [by-status (frequencies (map :status actions))]
    (str (if (seq protocols) (str "Session of " (str/join " and " protocols)) "Code")
         " at " (describe/place place)
         (case verdict :proved " is proved" :cast " is checked in part" :rejected " is rejected")
         (cond
           (= :rejected verdict) "."
           (seq protocols) (str ": " (counted (:proved by-status 0) "operation") " proved, "
                                (:cast by-status 0) " cast.")
           :else (str ": " (counted (count findings) "finding") " in " (counted states "state")
                      ".")))))

(defn- growth-text [{:keys [kind slowing?] n :count :as growth}]
  (str (case kind
         :processes (str "Up to " n " processes are at " (describe/place growth)
                         " at once. Check with fewer of them")
         :buffer (str "The buffer of " (if (:line growth) (describe/channel growth) "a k's channel")
                      " can hold too many different things. Check with a smaller one")
         :data (str "A process reaches " (describe/place growth) " with too many different "
                    "values. Check with less data")
         nil "The body computes too much before it uses a channel. Check a smaller part")
       (if slowing? ", or raise :budget, as the search was nearing its end." ".")))

(defn- gap-lines
  [{:keys [assumptions error escapes exhausted? findings growth locked sizes throws uncounted]}]
  (concat (escape-lines escapes)
    (for [{:keys [kind] :as place} assumptions]
      (str "  At " (describe/place place) " a process " (assumption-texts kind)))
    (for [place locked]
      (str "  At " (describe/place place) " a process may wait while it holds a lock, and "
           "a deadlock on that is not ruled out."))
    (for [{^Class thrown :class :as place} throws]
      (str "  At " (describe/place place) " a process may end by throwing "
           (.getSimpleName thrown) "."))
    (when error [(str "  " error)])
    (when (and growth (not exhausted?))
      [(str "  A more exact check, which may have followed more, ran out of budget. "
            (growth-text growth))])
    (when (and exhausted? (not-any? #(= :overflow (:kind %)) findings))
      [(str (if (and sizes (not growth))
              "  There may be more findings."
              (str "  The budget ran out, so there may be more findings. " (growth-text growth)))
            (when uncounted (str " " uncounted)))])))

(defn gap-texts
  "A sentence for each thing that the checker has not seen."
  [report]
  (map str/triml (gap-lines report)))

(defn- size-lines
  "What a result that was reached by counting covers."
  [{:keys [sizes findings]}]
  (when sizes
    (concat (for [[from same] (sort-by key (group-by :from sizes))]
              (str "  This covers every size from " from " at "
                   (str/join ", " (map describe/place same)) ", if it is a whole number and leaves"
                   " no more than 1,024 operations waiting on a channel."))
            (when (seq findings)
              ["  The runs that are shown have smaller loops, pools and buffers than the code."]))))

(defn- lines
  [{:keys [findings] :as report} actions]
  (let [explained (set (keep :trace actions))
        certain (set (map :trace (filter #(= :always (:certainty %)) findings)))]
    (concat [(headline report)]
            (mapcat finding-lines
                    (remove #(and (= :possible (:certainty %)) (explained (:trace %))) findings))
            (doubt-lines (remove #(certain (:trace %)) actions))
            (size-lines report)
            (gap-lines report))))

(defn text [report]
  (str/join "\n" (lines report (remove #(= :proved (:status %)) (:actions report)))))

(defn rejection
  "The text of a rejected report. It shows only what stops the session from compiling."
  [report]
  (str/join "\n" (lines (-> (dissoc report :assumptions)
                            (update :findings (partial filter #(= :always (:certainty %)))))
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
