(ns entente.impl.runtime.supervisor
  "Sets up a scope for its protocols, and judges how it ends."
  (:require
   [clojure.core.async :as async]
   [entente.impl.runtime.failure :as failure]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.runtime.snapshot :as snapshot])
  (:import
   (entente.impl.runtime BodyInterrupter MonitorGuard Scope Scope$Owner)
   (java.util.concurrent Future ScheduledThreadPoolExecutor ThreadFactory TimeUnit)))

(set! *warn-on-reflection* true)

(defn- session-place [^Scope scope]
  (:place (.config scope)))

(defn- picture-of [scope referees]
  {:place (session-place scope)
   :processes (snapshot/processes scope)
   :protocols (mapv snapshot/protocol referees)})

(defn- may-end? [^MonitorGuard referee]
  (try
    (not (false? (.withMonitor referee monitor/accepting?)))
    ;; Its picture will meet the error again, and show it.
    (catch Exception _ false)))

(defn unfinished
  "The failure if these protocols of the scope ended now, or nil. (place) says where they end."
  [scope referees place]
  (let [unread (snapshot/unread scope referees)]
    (when (or (seq unread) (not-every? may-end? referees))
      (failure/incomplete (place) (mapv snapshot/protocol referees) unread))))

(defonce ^:private clock
  (delay
    (doto (ScheduledThreadPoolExecutor. 1 (reify ThreadFactory
                                            (newThread [_ task]
                                              (doto (Thread. task "entente-timeouts") (.setDaemon true)))))
      (.setRemoveOnCancelPolicy true))))

(defn- after! [milliseconds ^Runnable task]
  (.schedule ^ScheduledThreadPoolExecutor @clock task
             (.longValue (Double/valueOf (* 1000.0 (double milliseconds)))) TimeUnit/MICROSECONDS))

(def ^:private nudge-milliseconds
  "How long the body of a failed session has to notice by itself."
  250)

(defn- keep-nudging [^BodyInterrupter nudge]
  (when (and nudge (.isNeeded nudge))
    (after! nudge-milliseconds #(do (.sendIfWaiting nudge) (keep-nudging nudge)))))

(deftype Supervisor [^Scope scope referees alarm nudge]
  Scope$Owner
  (deadlocked [_] (failure/deadlock (picture-of scope referees)))
  (crashed [_ process cause] (failure/crash (mapv snapshot/history referees) process cause (session-place scope)))
  (unfinished [_] (unfinished scope referees #(session-place scope)))
  (release [_]
    (when-let [^Future pending @alarm]
      (.cancel pending false))
    (keep-nudging @nudge)
    ;; Where outsiders may still hold channels, they stay monitored, and the collector frees the monitor.
    (when (or (.isStopped scope) (.enclosed scope))
      (run! #(.retire ^MonitorGuard % monitor/release!) referees))))

(defn open
  "A scope for a session's config, or with nil for a bare monitor. Each protocol
  is an :automaton and a :monitor, which is nil if nothing is left to check."
  ^Scope [config enclosed? options protocols]
  (let [scope (Scope. config (boolean enclosed?) (:n options) (:on-violation options))
        referee #(MonitorGuard. scope (:automaton %) (:monitor %) monitor/step! failure/refusal)]
    (.setOwner scope (Supervisor. scope (mapv referee protocols) (volatile! nil) (volatile! nil)))
    scope))

(defn referees [^Scope scope]
  (.referees ^Supervisor (.owner scope)))

(defn- live? [^Scope scope]
  (not (or (.isStopped scope) (.hasSucceeded scope))))

(def ^:private picture-milliseconds 100)

(defn- prompt-picture
  "A slow predicate holds the locks that a whole picture needs."
  [scope]
  (let [whole (promise)]
    (async/thread-call #(deliver whole (picture-of scope (referees scope))))
    (or (try
          (deref whole picture-milliseconds nil)
          (catch InterruptedException _ (.interrupt (Thread/currentThread))))
        {:place (session-place scope)
         :processes (snapshot/own-processes scope)
         :protocols (mapv snapshot/untraced (referees scope))})))

(defn cancel!
  "Fails a scope that is still live with (describe picture)."
  [^Scope scope describe]
  (when (live? scope)
    (.fail scope (describe (prompt-picture scope)))))

(defn fail-after!
  "Fails a session that has not ended by then."
  [^Scope scope milliseconds]
  ;; On a thread of its own, since waking runs callbacks, and all sessions share the clock.
  (let [ring (fn [] (async/thread-call (fn [] (cancel! scope #(failure/timeout % milliseconds)))))]
    (vreset! (.alarm ^Supervisor (.owner scope)) (after! milliseconds ring))))

(defn nudge-on-failure!
  "Says that the calling thread is about to run the body."
  ^BodyInterrupter [^Scope scope body]
  (let [nudge (vreset! (.nudge ^Supervisor (.owner scope)) (BodyInterrupter. body))]
  ;; A very short timeout may have passed already.
    (when (.isStopped scope)
      (keep-nudging nudge))
    nudge))

(defn status [^Scope scope]
  (merge (dissoc (picture-of scope (referees scope)) :place)
         (cond
           (.hasSucceeded scope) {:state :done}
           (.isStopped scope) {:state :failed :failure (.failure scope)}
           :else {:state :running})))
