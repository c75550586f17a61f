(ns entente.guarantees.schedule
  "Runs a session under a seeded schedule, on its real threads and channels.

  A gate stands before every channel operation and every start of a process. When
  all processes are at a gate or wait on a channel, the seed opens one gate. The
  gates are in the run time, so the checker sees programs as users write them."
  (:require
   [clojure.core.async.impl.dispatch :as dispatch]
   [clojure.walk :as walk]
   [entente.impl.runtime.failure :as failure]
   [entente.impl.runtime.operation :as operation]
   [entente.impl.runtime.process :as process]
   [entente.impl.runtime.snapshot :as snapshot]
   [entente.impl.runtime.supervisor :as supervisor])
  (:import
   (clojure.lang Agent)
   (entente.impl.runtime.channels Port)
   (entente.impl.runtime.monitors Link)
   (entente.impl.runtime.sessions Clock Context Operation Proc Scope)
   (java.io Writer)
   (java.lang StackWalker StackWalker$StackFrame)
   (java.util ArrayList Collections HashMap Map SplittableRandom WeakHashMap)
   (java.util.concurrent Semaphore)))

(set! *warn-on-reflection* true)

(def ^:private max-steps
  "A run that is longer counts as endless."
  400)

(def ^:private leak-milliseconds 2000)

;; `stands` has, for a process, the Semaphore of its gate or the Operation that its thread waits in.
(defrecord Run [^SplittableRandom random ^Map stands ^ArrayList steps sites ending])

(def ^:private ^Map runs (Collections/synchronizedMap (WeakHashMap.)))

(def ^:private ^:dynamic *run* nil)

(defn- end! [^Run run ending]
  (compare-and-set! (.ending run) nil ending))

(defn- stand [^Run run ^Proc process]
  (or (.get ^Map (.stands run) process) (.waitingIn process)))

(defn- gate? [stand]
  (instance? Semaphore stand))

(defn- at-rest? [stand]
  (or (gate? stand) (some-> ^Operation stand .isActive)))

(defn- open! [^Run run process]
  (.release ^Semaphore (.remove ^Map (.stands run) process)))

(defn- give-up! [run scope outcome]
  (end! run {:outcome outcome})
  (supervisor/cancel! scope failure/closed))

(defn- link-of ^Link [port]
  (when (instance? Port port)
    (.link (.channel ^Port port))))

(defn- only-leaks?
  "True if the session should end by itself, though these processes wait for ever."
  [^Scope scope processes stands]
  (and (not-any? #(.isBody ^Proc %) processes)
       (not-any? (comp link-of :channel) (mapcat snapshot/waits stands))
       (.mayEnd (.owner scope))))

(defn- expect-end!
  "A session that goes on waiting for a leak has deadlocked."
  [run ^Scope scope]
  (Clock/after (double leak-milliseconds)
               #(when-not (.hasEnded scope) (give-up! run scope :deadlock))))

(defn- end-cleanup!
  "After a failure, a `finally` in the body may wait for a reply from a process that was stopped. No
  session can tell that no outsider will answer, so the schedule closes that channel."
  [run processes]
  (when-let [waiting (some #(when (.isBody ^Proc %) (stand run %)) processes)]
    (Clock/after (double leak-milliseconds)
                 #(when (and (instance? Operation waiting) (.isActive ^Operation waiting))
                    (run! (comp operation/close! :channel) (snapshot/waits waiting))))))

(defn- advance!
  "Called whenever a process comes to rest. The last one to do so opens the next gate."
  [^Run run ^Scope scope]
  (locking run
    (let [processes (.processes scope)
          ;; The session may find a deadlock and end these waits meanwhile, so each is read once.
          stands (mapv #(stand run %) processes)
          gated (filterv #(gate? (stand run %)) processes)
          ^ArrayList steps (.steps run)]
      (cond
        (not (and (seq processes) (every? at-rest? stands))) nil
        (.isStopped scope) (end-cleanup! run processes)
        (empty? gated) (if (only-leaks? scope processes stands)
                         (expect-end! run scope)
                         (give-up! run scope :deadlock))
        (<= max-steps (.size steps)) (give-up! run scope :endless)
        :else (open! run (gated (.nextInt ^SplittableRandom (.random run) (count gated)))))
      (when (.isStopped scope)
        (run! #(when (gate? (stand run %)) (open! run %)) processes)))))

(defn- rest-in!
  "Gives the run, if the calling process has one."
  ^Run [stand]
  (let [process (.process (Context/current))]
    (when-let [^Run run (some->> process .session (.get runs))]
      (locking run (.put ^Map (.stands run) process stand))
      (advance! run (.session process))
      run)))

(defn- pass-gate!
  "Waits for the caller's turn, and logs `step`. Gives the run, unless the session has stopped."
  ^Run [step]
  (let [gate (Semaphore. 0)]
    (when-let [run (rest-in! gate)]
      (.acquireUninterruptibly gate)
      (when-not (.isStopped (.session (Context/current)))
        (.add ^ArrayList (.steps run) step)
        run))))

(defn- below [^Run run n]
  (if run (.nextInt ^SplittableRandom (.random run) (int n)) 0))

(defn draw
  "The schedule's choice of a number below `n`."
  [n]
  (below (pass-gate! [:draw]) n))

(def ^:private source-files #{"generated.clj" "known.clj" "plain.clj" "unknown.clj"})

(defn- calling-site
  "\"file:line\" of the program's innermost frame, or nil in a process of the library."
  []
  (.walk (StackWalker/getInstance)
         (reify java.util.function.Function
           (apply [_ frames]
             (some (fn [^StackWalker$StackFrame frame]
                     (when (and (.startsWith (.getClassName frame) "entente.guarantees.")
                                (source-files (.getFileName frame)))
                       (str (.getFileName frame) ":" (.getLineNumber frame))))
                   (iterator-seq (.iterator ^java.util.stream.Stream frames)))))))

(defn- comparable
  "`value` in a form that is equal from run to run."
  [value]
  (try
    (walk/prewalk #(cond
                     (instance? clojure.core.async.impl.protocols.ReadPort %) :channel
                     (float? %) [(class %) (str %)]
                     (map? %) (into {} %)
                     (set? %) (into #{} %)
                     :else %)
                  value)
    (catch RuntimeException _ :a-lazy-seq-that-throws)))

(defn- describe [branch]
  (let [[port message] (if (vector? branch) branch [branch])
        link (link-of port)]
    [(some-> link .from)
     (some-> link .to)
     (if ((some-fn number? string? keyword?) message) (comparable message) (class message))]))

(defn- take-turn
  "Calls `act` with the run when it is the caller's turn. `sites` keeps where
  each operation that has to wait was written, and under nil the acting one."
  [step place act]
  (let [run (pass-gate! step)
        note! (if run (partial swap! (.sites run) assoc) (fn [_ _]))
        site (or place (calling-site))
        _ (note! nil site)
        submitted (act run)]
    (when (instance? Operation submitted)
      (note! submitted site))
    submitted))

(defn- choose
  "An alts whose order is the schedule's. Its timeout, if any, is due as soon as nothing else is
  ready."
  [submit run ports options style place]
  (let [{timeouts false own true} (group-by #(instance? Port (if (vector? %) (first %) %)) ports)
        [back front] (split-at (below run (max 1 (count own))) own)
        result (submit (concat front back)
                       (cond-> (assoc options :priority true) timeouts (assoc :default nil))
                       style
                       place)]
    (if (and timeouts (= :default (second result)))
      [nil (first timeouts)]
      result)))

(defn- starting [start & arguments]
  (pass-gate! [:start])
  (apply start arguments))

(def ^:private wrappers
  {#'operation/submit-take (fn [submit port style place]
                             (take-turn [:take (describe port)]
                                        place
                                        (fn [_] (submit port style place))))
   #'operation/submit-put (fn [submit port message style place]
                            (take-turn [:put (describe [port message])]
                                       place
                                       (fn [_] (submit port message style place))))
   #'operation/submit-alts (fn [submit ports options style place]
                             (take-turn [:alts (mapv describe ports)]
                                        place
                                        #(choose submit % ports options style place)))
   #'operation/close! (fn [close! port]
                        (take-turn [:close (describe port)] nil (fn [_] (close! port))))
   #'operation/block (fn [block submitted]
                       (when (instance? Operation submitted)
                         (rest-in! submitted))
                       (block submitted))
   #'process/thread starting
   #'process/routine starting
   #'process/run (fn [run-process ^Proc process & arguments]
                   (let [scope (.session process)]
                     (when (and *run* (= :body (.kind process)))
                       (.put runs scope *run*))
                     (try
                       (apply run-process process arguments)
                       (finally (some-> (.get runs scope) (advance! scope))))))
   ;; A callback on its waker's thread would hold up two processes at one gate. And a gate holds a
   ;; thread, of which an older core.async has only eight for go blocks.
   #'dispatch/run (fn [_ ^Runnable task] (.execute Agent/soloExecutor task))
   #'failure/refusal (fn [refusal ^Link link kind message refused actor peer]
                       (when-let [^Run run (.get runs (.scope (.guard link)))]
                         (let [sites @(.sites run)]
                           (end! run {:outcome :violation
                                      :refused {:type kind
                                                :from (.from link)
                                                :to (.to link)
                                                :sites (mapv #(get sites % (sites nil))
                                                             (if peer [actor peer] [actor]))}})))
                       (refusal link kind message refused actor peer))})

(defn with-gates
  "Calls `f` with the gates in place."
  [f]
  (with-redefs-fn (into {} (for [[wrapped wrapper] wrappers] [wrapped (partial wrapper @wrapped)]))
                  f))

(defn play
  "Calls `session` under the schedule `seed`, inside `with-gates`. Gives the `:steps`
  taken and the `:outcome`, with the `:value` if that is :passed and the first
  `:refused` commit if it is :violation."
  [session seed]
  (let [run (Run. (SplittableRandom. (long seed)) (HashMap.) (ArrayList.) (atom {}) (atom nil))]
    (try
      (end! run {:outcome :passed
                 :value (comparable (binding [*run* run *out* (Writer/nullWriter)] (session)))})
      (catch clojure.lang.ExceptionInfo e
        (end! run {:outcome (keyword (name (or (:reason (ex-data e)) (throw e))))}))
      (finally
        ;; Operations refer to their session, which is this run's weak key.
        (reset! (.sites run) {})))
    (locking run
      (.removeIf (.values ^Map (.stands run))
                 (reify java.util.function.Predicate (test [_ stand] (not (gate? stand)))))
      (assoc @(.ending run) :steps (vec (.steps run))))))
