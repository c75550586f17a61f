(ns entente.impl.runtime.failure
  "Builds every run-time failure: its data, and a message of a headline and a few short sections.

      Protocol :shop/quote does not allow seller → buyer (19.5) here.  shop.clj:15
        payload:  Double, expected Long
        expected: seller → buyer (Long)"
  (:require
   [clojure.string :as str]
   [entente.impl.runtime.snapshot :as snapshot]
   [entente.impl.support.wording :as wording :refer [at section]])
  (:import
   (entente.impl.runtime.channels Port)
   (entente.impl.runtime.monitors Link)
   (entente.impl.runtime.sessions Failures Operation Proc)))

(set! *warn-on-reflection* true)

(defn failure [reason place headline details data cause]
  (let [all-data (merge {:reason reason} (select-keys place [:file :line]) data)]
    (Failures/create (str headline (at place) details) all-data cause)))

(defn- so-far [{:keys [trace actions]}]
  (let [shown (take-last (if (<= actions 5) 5 4) trace)
        earlier (- actions (count shown))]
    (section "so far" 5 (cond->> (map wording/action shown)
                          (pos? earlier) (cons (str "… " earlier " earlier"))))))

(defn- expectations [expected]
  (section "expected" 6 (or (seq (distinct (map wording/action expected))) ["nothing more"])))

(defn summary [^Throwable thrown]
  (str (.getSimpleName (class thrown))
       (some->> (ex-message thrown) str/split-lines first (#(wording/clip % 200)) (str ": "))))

(defn- buffer-hint
  "What to say when the action is right, but the channel is of the wrong kind."
  [{:keys [type sender receiver]} expected]
  (let [offered (set (for [action expected
                           :when (and (= (:sender action) sender) (= (:receiver action) receiver))]
                       (keyword (:type action))))]
    (cond
      (offered type) nil

      (and (= type :send) (offered :sync))
      "the channel has a buffer, but --> is a handshake; -->> is for buffers"

      (and (= type :sync) (offered :send))
      "the channel has no buffer, but -->> needs one; --> is for handshakes")))

(defn protocol-error
  "The protocol itself went wrong while it was being stepped, by this action unless that is nil."
  [history action place error]
  (failure (get #{:entente/limit} (:reason (ex-data error)) :entente/invalid-protocol)
           place
           (str "Protocol " (:protocol history) " failed"
                (some->> action wording/action (str " at ")) ".")
           (str (section "cause" 1 [(wording/clip (or (ex-message error) (summary error)) 400)])
                (so-far history))
           (merge history action)
           error))

(defn- place-of-commit [^Link link actor peer]
  (or (snapshot/place-of-party actor)
      (snapshot/place-of-party peer)
      (when-not (instance? Operation actor) (snapshot/place-of-caller))
      (:place (.config (.scope (.guard link))))))

(defn- commit [^Link link kind message]
  {:type kind :message message :sender (.from link) :receiver (.to link)})

(defn- for-key [history]
  (when (contains? history :key)
    (str " for the key " (wording/payload (:key history)))))

(defn- queue-hint
  "What to say when a put is refused only because its sender has yet to take an answer."
  [{:keys [type sender receiver]} expected {:keys [trace] :as history}]
  (let [is? (fn [kind from to] #(= [kind from to] ((juxt :type :sender :receiver) %)))]
    (when (and (= :send type)
               (not (contains? history :key))
               (not-any? (is? :send sender receiver) expected)
               (some (is? :send sender receiver) trace)
               (some (is? :receive sender receiver) expected))
      (str "the protocol has no room for another message in this queue. A loop starts its next "
           "round only when " sender " has done its part of the last, such as taking a reply. For "
           "any number at once, use s/per-key, or s/causal with replies to another role"))))

(defn violation
  "The failure for a refused commit, after this history. Besides what entente.impl.runtime.monitor
  gives, `refused` may have a :hint, the :trouble with an expression, and whether it was :late?."
  [link kind message actor peer history {:keys [expected mismatch cause hint late? trouble]}]
  (let [action (commit link kind message)]
    (failure (if late? :entente/timeout :entente/violation)
             (place-of-commit link actor peer)
             (str "Protocol " (:protocol history) " does not allow " (wording/action action)
                  (or (for-key history) (when-not late? " here"))
                  (when late? " after its deadline") ".")
             (str (section "payload" 1 (some-> mismatch (wording/clip 300) vector))
                  (section "cause" 1 (some-> (or trouble (some-> cause summary)) vector))
                  (so-far history)
                  (expectations expected)
                  (section "hint" 1 (some-> (or (buffer-hint action expected)
                                                hint
                                                (when-not trouble
                                                  (queue-hint action expected history)))
                                            vector)))
             (merge history action {:expected expected})
             cause)))

(defn refusal
  "The failure for a commit that the monitor refused, or threw at; `refused` is nil
  if the session is over. The parties have not been woken."
  [^Link link kind message refused actor peer]
  (let [history (snapshot/history (.guard link))]
    (if (instance? Throwable refused)
      (protocol-error history (commit link kind message) (place-of-commit link actor peer) refused)
      (violation link kind message actor peer history
                 (or refused {:hint "the session has ended"})))))

(defn- names [protocols]
  (if (empty? protocols) "with no protocol" (str/join " and " (map :protocol protocols))))

(defn- owed-keys [state]
  (remove :accepting? (:keys state)))

(defn- protocol-data [protocols]
  (cond-> {:protocols protocols
           :expected (into [] (mapcat :expected) protocols)
           :trace (into [] (mapcat :trace) protocols)}
    (some :keys protocols) (assoc :keys (mapv :key (mapcat owed-keys protocols)))))

(defn- owed
  "A message in a buffer must be taken, whereas the other moves may be a matter of choice."
  [expected]
  (or (seq (filter #(= :receive (:type %)) expected)) expected))

(defn- debts [expected]
  (or (seq (distinct (map wording/debt (owed expected)))) ["nothing: the protocol is stuck"]))

(defn- owed-text [state]
  (section "owed" 6 (for [{:keys [key expected]} (owed-keys state)]
                      (when expected
                        (str "the key " (wording/payload key) " awaits "
                             (wording/clip (str/join ", or " (debts expected)) 200))))))

(defn- progress
  "What has happened and what may come next in each protocol."
  [protocols]
  (str/join (for [{:keys [protocol expected] :as state} protocols]
              (str (when (next protocols) (section "protocol" 1 [protocol]))
                   (so-far state)
                   (when expected (expectations expected))
                   (owed-text state)))))

(defn- wait-text [{:keys [op channel from to]}]
  (str (if (= op :put) "put on " "take from ")
       (cond
         from (wording/pair from to)
         (or (= op :put) (instance? Port channel)) "an unlinked channel"
         :else "a timeout or a channel of core.async's")))

(defn- process-text [{:keys [kind waits] :as process}]
  (str (if (= kind :go) "go block" (name kind))
       (when (seq waits)
         (str ", to " (wording/clip (str/join " or " (distinct (map wait-text waits))) 120)))
       (at process)))

(defn- tally [processes]
  (let [lines (map process-text processes)
        counts (frequencies lines)]
    (for [line (distinct lines)]
      (str (when (> (counts line) 1) (str (counts line) " × ")) line))))

(defn- standstill-text [{:keys [protocols processes]}]
  (str (section "waiting" 8 (tally (filter (comp seq :waits) processes)))
       (section "running" 4 (tally (remove (comp seq :waits) processes)))
       (progress protocols)))

(defn long-wait-text [{:keys [place protocols] :as snapshot} seconds]
  (str "Session " (names protocols) " is still waiting for its processes, " seconds
       " s after its body ended." (at place) (standstill-text snapshot)))

(defn- standstill [reason headline {:keys [place protocols processes] :as snapshot} data]
  (failure reason place headline
           (standstill-text snapshot)
           (merge (protocol-data protocols) {:processes processes} data)
           nil))

(defn deadlock [{:keys [protocols] :as snapshot}]
  (standstill :entente/deadlock
              (str "Deadlock in session " (names protocols) ": no one can go on.")
              snapshot
              nil))

(defn timeout [{:keys [protocols] :as snapshot} milliseconds]
  (standstill :entente/timeout
              (str "Session " (names protocols) " did not end within " milliseconds " ms.")
              snapshot
              {:timeout milliseconds}))

(defn closed [{:keys [protocols] :as snapshot}]
  (standstill :entente/incomplete
              (str "Session " (names protocols) " was closed before it ended.")
              snapshot
              {:closed true}))

(defn- subject [^Proc process]
  (case (.kind process)
    :body "The body"
    :go "A go block"
    (str "A " (name (.kind process)))))

(defn crash
  "The failure for a process's uncaught exception."
  [histories ^Proc process ^Throwable thrown session-place]
  (failure :entente/process-failed
           (or (snapshot/place-in-stack (.getStackTrace thrown))
               (snapshot/place-of-process process)
               session-place)
           (str (subject process) " of session " (names histories) " threw " (summary thrown))
           (progress histories)
           (assoc (protocol-data histories) :process (.kind process))
           thrown))

(defn stuck-text
  "What is logged about a process that its session's failure has not brought to an end."
  [process fault]
  (str (subject process) " of a failed session has not ended yet, and is left to run."
       (at (snapshot/place-of-running process))
       "\nThe failure: " (ex-message fault)))

(defn changed-var-text [changed place]
  (str changed " changed while a session ran whose proof had read it, so a fault in that run may "
       "have gone unseen. Give the session {:elide false}, or keep the value in an atom."
       (at place)))

(defn changed-methods-text [place]
  (str "A multimethod changed while a session ran whose proof had followed it, so a fault in that "
       "run may have gone unseen. Give the session {:elide false}, or add the methods before it."
       (at place)))

(defn handler-text
  "What is logged when the :on-violation function throws."
  [fault thrown]
  (str "The :on-violation function threw " (summary thrown) "\nIt was given: " (ex-message fault)))

(defn- awaiting-text [{:keys [expected] :as state}]
  (if (seq (owed-keys state))
    (owed-text state)
    (str (so-far state) (section "awaiting" 6 (debts expected)))))

(defn missed-deadline
  "The failure for an s/within whose time has run out. The state is that of the run it is in."
  [place {:keys [expected protocol] :as state} milliseconds]
  (failure :entente/timeout place
           (str "Protocol " protocol " missed a deadline of " milliseconds " ms"
                (for-key state) ".")
           (str (so-far state) (section "awaiting" 6 (debts expected)))
           (assoc state :timeout milliseconds)
           nil))

(defn- unread-text [{:keys [from to count]}]
  (str to " has not taken " count (if (= count 1) " message" " messages") " from " from))

(defn incomplete
  "The failure for protocols that may not end yet, or that left messages unread."
  [place protocols unread]
  (if-let [{:keys [error] :as state} (first (filter :error protocols))]
    (failure (:reason (ex-data error) :entente/invalid-protocol) place
             (str "Protocol " (:protocol state) " failed at the end of its session.")
             (section "cause" 1 [(summary error)])
             (protocol-data protocols)
             error)
    (let [open (filter #(false? (:accepting? %)) protocols)]
      (failure :entente/incomplete place
               (str "Session " (names (or (seq open) protocols)) " ended too early.")
               (str (str/join (map awaiting-text open))
                    (section "unread" 6 (map unread-text unread)))
               (assoc (protocol-data protocols) :unread unread)
               nil))))
