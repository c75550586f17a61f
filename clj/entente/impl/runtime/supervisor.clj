(ns entente.impl.runtime.supervisor
  "Sets up a scope for its protocols, and answers its questions: whether it may end, what its
  failures say, and who is told of them."
  (:require
   [entente.impl.runtime.channel :as channel]
   [entente.impl.runtime.failure :as failure]
   [entente.impl.runtime.log :as log]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.runtime.plain :as plain]
   [entente.impl.runtime.snapshot :as snapshot]
   [entente.impl.runtime.stats :as stats]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.support.lazy :as lazy])
  (:import
   (clojure.lang Var)
   (entente.impl.runtime.monitors MonitorGuard)
   (entente.impl.runtime.sessions Clock Mode Proc Scope Scope$Owner StandIns)
   (java.lang.ref Cleaner)
   (java.util.concurrent Future)
   (java.util.concurrent.atomic AtomicBoolean)))

(set! *warn-on-reflection* true)

(defn- session-place [^Scope scope]
  (:place (.config scope)))

(defn- snapshot-of [scope guards]
  {:place (session-place scope)
   :processes (snapshot/processes scope)
   :protocols (mapv snapshot/protocol guards)})

(defn- protocol-may-end? [^MonitorGuard guard]
  (try
    (.mayEnd guard)
    ;; Its snapshot will meet the error again, and show it.
    (catch Exception _ false)))

(defn unfinished
  "The failure if these protocols of the scope ended now, or nil. (place) says where they end."
  [scope guards place]
  (let [unread (snapshot/unread scope guards)]
    (when (or (seq unread) (not-every? protocol-may-end? guards))
      (failure/incomplete (place) (mapv snapshot/protocol guards) unread))))

(defn- any-timeout? [operations]
  (plain/any-timeout? (into #{} (comp (mapcat snapshot/waits) (map :channel)) operations)))

(defn- count-fault! [guards counters fault]
  (let [{:keys [reason protocol]} (ex-data fault)
        charged (for [[^MonitorGuard guard own] (map vector guards counters)
                      :when (or (nil? protocol) (= protocol (automaton/label (.automaton guard))))]
                  own)]
    (run! #(stats/count-fault! % reason) (distinct charged))))

(defn- call-handler
  "A handler that rethrows the fault asks for a failure. Any other exception is its own bug."
  [^Scope scope on-violation fault]
  (try
    (channel/as-outsider (on-violation fault))
    (catch Throwable thrown
      (cond
        (not (identical? thrown fault))
        (log/warn! :on-violation (failure/handler-text fault thrown))

        (not (.isStopped scope)) (.failReported scope fault)))))

(defn log-fault! [fault]
  (let [{:keys [reason protocol protocols]} (ex-data fault)]
    (log/warn! [reason (or protocol (mapv :protocol protocols))] (ex-message fault))))

(defn tell-user!
  "A fault is logged if there is no handler for it, and no session left that would throw it."
  [^Scope scope on-violation fault]
  (cond
    (or (:closed (ex-data fault)) (identical? Mode/OFF (.mode scope))) nil
    on-violation (call-handler scope on-violation fault)
    (or (identical? Mode/OBSERVE (.mode scope)) (.hasEnded scope)) (log-fault! fault)))

(defn- finisher
  "A function that counts the run as finished, once."
  [counters]
  (let [done (AtomicBoolean.)]
    #(when-not (.getAndSet done true)
       (run! stats/count-finish! counters))))

(defn- warn-of-changes!
  "What a proof has read is tested only on entry, so checks may have been left out wrongly."
  [^Scope scope]
  (when-not (identical? Mode/OFF (.mode scope))
    (reduce (fn [_ [^Var read root]]
              (when-not (StandIns/areSame root (.getRawRoot read))
                (log/warn! [:changed read] (failure/changed-var-text read (session-place scope)))))
            nil
            (:vars (.config scope)))
    (when-let [same-methods? (:same-methods? (.config scope))]
      (when-not (same-methods?)
        (log/warn! [:changed (session-place scope)]
                   (failure/changed-methods-text (session-place scope)))))))

;; `alarm` holds the Future of the :timeout.
(deftype Supervisor [^Scope scope guards counters count-finish on-violation alarm]
  Scope$Owner
  (deadlocked [_] (failure/deadlock (snapshot-of scope guards)))
  (crashed [_ process cause]
    (failure/crash (mapv snapshot/history guards) process cause (session-place scope)))
  (unfinished [_] (unfinished scope guards #(session-place scope)))
  (mayEnd [_] (and (every? protocol-may-end? guards) (empty? (snapshot/unread scope guards))))
  (anyTimeout [_ operations] (any-timeout? operations))
  (report [_ fault]
    (count-fault! guards counters fault)
    (tell-user! scope on-violation fault))
  (logStuck [_ process fault]
    (log/warn! [:stuck (session-place scope)] (failure/stuck-text process fault)))
  (logLongWait [_ seconds]
    (log/warn! [:long-wait (session-place scope)]
               (failure/long-wait-text (snapshot-of scope guards) seconds)))
  (staysPrivateAfterFaults [_] (boolean (force (:private-after-faults (.config scope) true))))
  (mayWaitUnseen [_] (some? (:may-leave? (.config scope))))
  (mayLeave [_ processes]
    (boolean ((:may-leave? (.config scope)) (into #{} (map #(.-place ^Proc %)) processes))))
  (finished [_]
    (count-finish)
    (warn-of-changes! scope)
    (when-let [^Future pending @alarm]
      (.cancel pending false)))
  (release [_] (run! #(.retire ^MonitorGuard %) guards)))

(defonce ^:private cleaner (delay (Cleaner/create)))

(def ^:private service-guard (lazy/resolved 'entente.impl.runtime.service/guard))

(defn open
  "A scope for a session's config, or with nil for a bare monitor. Each protocol has an :automaton,
  its :counters, and a :monitor, which is nil if nothing is left to check."
  ^Scope [config mode options protocols]
  (let [scope (Scope. config
                      (case mode :enforce Mode/ENFORCE :observe Mode/OBSERVE :off Mode/OFF)
                      (:n options))
        guard #(if (monitor/service? (:monitor %))
                 (@service-guard scope (:automaton %) (:monitor %))
                 (MonitorGuard. scope (:automaton %) (:monitor %) (nil? (:residual %))
                   monitor/refusal failure/refusal))
        counters (mapv :counters protocols)
        own-counters (if (next counters) (distinct counters) counters)
        count-finish (finisher own-counters)]
    (.setOwner scope (Supervisor. scope (mapv guard protocols) counters count-finish
                                  (:on-violation options) (volatile! nil)))
    (run! #(stats/count-start! % mode) own-counters)
    ;; Nothing obliges a program to finish a bare monitor.
    (when-not config
      (.register ^Cleaner @cleaner scope ^Runnable count-finish))
    scope))

(defn guards [^Scope scope]
  (.guards ^Supervisor (.owner scope)))

(def ^:private snapshot-milliseconds 100)

(defn- prompt-snapshot
  "A slow predicate holds the locks that a whole snapshot needs."
  [scope]
  (let [whole (promise)]
    (Clock/now #(deliver whole (snapshot-of scope (guards scope))))
    (or (try
          (deref whole snapshot-milliseconds nil)
          (catch InterruptedException _ (.interrupt (Thread/currentThread))))
        {:place (session-place scope)
         :processes (snapshot/own-processes scope)
         :protocols (mapv snapshot/untraced (guards scope))})))

(defn cancel!
  "Fails a scope that is still live with (describe snapshot)."
  [^Scope scope describe]
  (when-not (or (.isStopped scope) (.hasEnded scope))
    (.fail scope (describe (prompt-snapshot scope)))))

(defn fail-after!
  "Fails a session that has not ended by then."
  [^Scope scope milliseconds]
  (let [ring (fn [] (cancel! scope #(failure/timeout % milliseconds)))]
    (vreset! (.alarm ^Supervisor (.owner scope)) (Clock/after (double milliseconds) ring))))

(defn status [^Scope scope]
  (merge (dissoc (snapshot-of scope (guards scope)) :place)
         {:mode (keyword (.toLowerCase (.name (.mode scope)) java.util.Locale/ROOT))}
         (cond
           (.hasEnded scope) {:state :done}
           (.isStopped scope) {:state :failed :failure (.failure scope)}
           :else {:state :running})))
