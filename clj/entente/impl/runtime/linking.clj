(ns entente.impl.runtime.linking
  "Monitors as users hold them, a session's k included, and the channels that are linked to them.
  Calling one with two roles gives that pair's channel, and `link` adds a channel of the user's."
  (:require
   [entente.impl.runtime.channel :as channel]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.runtime.options :as options :refer [refuse]]
   [entente.impl.runtime.plain :as plain]
   [entente.impl.runtime.snapshot :as snapshot]
   [entente.impl.runtime.stats :as stats]
   [entente.impl.runtime.supervisor :as supervisor]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.role :as role]
   [entente.impl.support.wording :as wording])
  (:import
   (clojure.lang AFn IFn)
   (entente.impl.bridge ServiceStepper)
   (entente.impl.runtime.channels Port)
   (entente.impl.runtime.monitors Link MonitorGuard ServiceGuard ServiceLink)
   (entente.impl.runtime.sessions Context Failures Mode Scope)
   (java.io Writer)
   (java.util Collections Map WeakHashMap)))

(set! *warn-on-reflection* true)

(defn- choose-buffer [buffered? {:keys [buffer]} from to]
  (if (or (nil? buffer) (number? buffer))
    (when @buffered?
      (or buffer 1))
    (let [chosen (buffer from to)]
      (when-not (contains? #{nil false 0} chosen)
        chosen))))

(def ^:private ^Map buffers-in-use (Collections/synchronizedMap (WeakHashMap.)))

(defn- unshared
  "A proof counts on each (k p q) having a buffer of its own. So if the :buffer function gives the
  same object again, the next channel gets a new one like it."
  [buffer]
  (if (and buffer (not (number? buffer)) (.put buffers-in-use buffer true))
    (plain/buffer-like buffer)
    buffer))

(defn buffer-spec
  "The buffer of (k from to): nil, a size or a core.async buffer."
  [automaton options from to]
  (choose-buffer (delay (automaton/buffered? automaton from to)) options from to))

;; What holds for a pair of roles in every run of one config. One that the plan
;; leaves out has no port: it is named, and its buffer is checked, but it is never stepped.
(deftype Pair [port buffered? private?])

(def ^:private max-cached-roles 64)

(defn pair-cache []
  (atom {}))

(defn- learn-pair [^MonitorGuard guard {:keys [plan private?]} from to]
  (let [automaton (.automaton guard)]
    (Pair. (when (or (nil? plan) (not= :off (get plan [from to] :off)))
             (.withMonitor guard #(monitor/port % from to)))
           (delay (automaton/buffered? automaton from to))
           (and private? (private? from to)))))

(defn- pair ^Pair [^MonitorGuard guard {:keys [pairs] :as protocol} from to]
  (or (when pairs (get (get @pairs from) to))
      (let [learnt (learn-pair guard protocol from to)]
        ;; A session that is over has no monitor to ask for the port.
        (when (and pairs
                   (not (.isStopped (.scope guard)))
                   (not (.hasEnded (.scope guard)))
                   (< (max (count @pairs) (count (get @pairs from))) max-cached-roles))
          (swap! pairs assoc-in [from to] learnt))
        learnt)))

(defn- attach!
  "False if the channel has been used. With monitoring off, a link only names the channel."
  [^Port ch ^MonitorGuard guard from to ^Pair known vouched?]
  (let [scope (.scope guard)]
    (.linkTo (.channel ch)
             (if (instance? ServiceGuard guard)
               (ServiceLink. guard from to (.port known) (.buffer (.channel ch)))
               (Link. guard from to (.port known)))
             (not (identical? Mode/OFF (.mode scope)))
             (when vouched? scope)
             (Context/current))))

(defn- new-channel [^MonitorGuard guard protocol options from to]
  (let [scope (.scope guard)
        known (pair guard protocol from to)]
    (doto (channel/chan-in scope (or (.isEnclosed scope) (.private? known))
                           (unshared (choose-buffer (.buffered? known) options from to)) nil nil)
      (attach! guard from to known false))))

(defn- lasting?
  "False for a closure, of which a loop could make a new one for every message."
  [designator]
  (or (not (fn? designator)) (role/role-fn? designator)))

(defn- find-channel
  "Makes the pair's channel if need be, and files it under the names and under these designators."
  [guard protocol options channels p q]
  (let [from (role/role-name p)
        to (role/role-name q)
        file (fn [known p q ch] (assoc known p (assoc (get known p) q ch)))]
    (locking channels
      (let [ch (or (get (get @channels from) to) (new-channel guard protocol options from to))]
        (vreset! channels (cond-> (file @channels from to ch)
                            (and (lasting? p) (lasting? q)) (file p q ch)))
        ch))))

(deftype Monitor [^MonitorGuard guard protocol options channels]
  IFn
  (invoke [_ p q]
    (or (get (get @channels p) q) (find-channel guard protocol options channels p q)))
  (applyTo [this arguments] (AFn/applyToHelper this arguments))
  (invoke [_] (refuse "A session's channel is (k sender receiver), but no role was given."))
  (invoke [_ _] (refuse "A session's channel is (k sender receiver), but one role was given."))
  (invoke [_ _ _ _]
    (refuse "A session's channel is (k sender receiver), but three arguments were given."))

  Object
  (toString [_] (automaton/label (.automaton guard))))

(defmethod print-method Monitor [monitor ^Writer writer]
  (.write writer (str "#<monitor " monitor ">")))

(defn channel-source
  "The k of one protocol in a session's config."
  [guard protocol options]
  (when (instance? ServiceGuard guard)
    (.start ^ServiceGuard guard))
  (Monitor. guard protocol options (volatile! nil)))

(defn monitor
  "A monitor outside any session."
  [protocol options]
  (options/check-monitor options)
  (let [automaton (automaton/automaton protocol options)
        ;; A service has one monitor for its whole life, so it is the keys that are sampled.
        share (when (:per-key (automaton/features automaton)) (:sample options))
        mode (options/draw-mode (cond-> options (some-> share pos?) (dissoc :sample)))
        core (when-not (= :off mode) (monitor/start automaton))
        _ (when (and core share) (.sample ^ServiceStepper core share))
        scope (supervisor/open nil mode options
                               [{:automaton automaton
                                 :counters (stats/counters automaton)
                                 :monitor core}])
        made (channel-source (first (supervisor/guards scope)) nil nil)]
    ;; A service links some channels as it starts, which can fail.
    (when (.isStopped scope)
      (throw (.failure scope)))
    made))

(defn monitor? [x]
  (instance? Monitor x))

(defn- guard-of ^MonitorGuard [monitor]
  (when-not (monitor? monitor)
    (refuse "Expected a monitor or a session's k, not " (wording/payload monitor) "."))
  (.guard ^Monitor monitor))

(defn scope ^Scope [monitor]
  (.scope (guard-of monitor)))

(defn automaton [monitor]
  (.automaton (guard-of monitor)))

(defn with-monitor
  "Calls f on the core's monitor under its lock. Gives nil if none is running."
  [monitor f]
  (.withMonitor (guard-of monitor) f))

(defn link [ch sender receiver monitor]
  (when-not (instance? Port ch)
    (refuse "Only a channel from entente.async/chan can be linked, not " (wording/payload ch)
            ". core.async's own cannot refuse a message."))
  (let [guard (guard-of monitor)
        from (role/role-name sender)
        to (role/role-name receiver)
        known (pair guard (.protocol ^Monitor monitor) from to)]
    (when-not (attach! ch guard from to known (:closed (.options ^Monitor monitor)))
      (refuse "This channel has been used already. Link it before any put or close."))
    ch))

(defn finish! [monitor]
  (let [scope (scope monitor)
        guards [(guard-of monitor)]]
    (when-not (.isStopped scope)
      (when-let [failure (supervisor/unfinished scope guards snapshot/place-of-caller)]
        ;; The caller is told, so the parties that are woken need not print it.
        (when-not (.process (Context/current))
          (Failures/claimReport failure))
        (.breach scope failure)))
    (when (.isStopped scope)
      (throw (.failure scope)))
    (when-not (.config scope)
      (.finished (.owner scope)))))
