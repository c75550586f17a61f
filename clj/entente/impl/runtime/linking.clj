(ns entente.impl.runtime.linking
  "Monitors as users hold them, a session's k included, and the channels that are linked to them."
  (:require
   [entente.impl.runtime.channel :as channel]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.runtime.options :as options]
   [entente.impl.runtime.snapshot :as snapshot]
   [entente.impl.runtime.supervisor :as supervisor]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.role :as role]
   [entente.impl.support.wording :as wording])
  (:import
   (clojure.lang AFn IFn)
   (entente.impl.runtime Context Failure Link MonitorGuard Port Scope)
   (java.io Writer)))

(set! *warn-on-reflection* true)

(defn- refuse [& text]
  (throw (IllegalArgumentException. ^String (apply str text))))

(defn- choose-buffer [buffered? {:keys [buffer]} from to]
  (if (or (nil? buffer) (number? buffer))
    (when @buffered?
      (or buffer 1))
    (let [chosen (buffer from to)]
      (when-not (contains? #{nil false 0} chosen)
        chosen))))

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

(defn- learn-pair [^MonitorGuard referee {:keys [plan private?]} from to]
  (let [automaton (.automaton referee)]
    (Pair. (when (or (nil? plan) (not= :off (get plan [from to] :off)))
             (.withMonitor referee #(monitor/port % from to)))
           (delay (automaton/buffered? automaton from to))
           (and private? (private? from to)))))

(defn- pair ^Pair [^MonitorGuard referee {:keys [pairs] :as protocol} from to]
  (or (when pairs (get (get @pairs from) to))
      (let [learnt (learn-pair referee protocol from to)]
        ;; A session that is over has no monitor to ask for the port.
        (when (and pairs (not (.isStopped (.scope referee))) (not (.hasSucceeded (.scope referee)))
                   (< (max (count @pairs) (count (get @pairs from))) max-cached-roles))
          (swap! pairs assoc-in [from to] learnt))
        learnt)))

(defn- new-channel [^MonitorGuard referee protocol options from to]
  (let [scope (.scope referee)
        known (pair referee protocol from to)
        ^Port made (channel/chan-in scope (or (.enclosed scope) (.private? known))
                                    (choose-buffer (.buffered? known) options from to) nil nil)]
    (.linkTo (.channel made) (Link. referee from to (.port known)) false)
    made))

(defn- lasting?
  "False for a closure, of which a loop could make a new one for every message."
  [designator]
  (or (not (fn? designator)) (role/role-fn? designator)))

(defn- find-channel
  "Makes the pair's channel if need be, and files it under the names and under these designators."
  [referee protocol options channels p q]
  (let [from (role/role-name p)
        to (role/role-name q)
        file (fn [known p q ch] (assoc known p (assoc (get known p) q ch)))]
    (locking channels
      (let [ch (or (get (get @channels from) to) (new-channel referee protocol options from to))]
        (vreset! channels (cond-> (file @channels from to ch)
                            (and (lasting? p) (lasting? q)) (file p q ch)))
        ch))))

(deftype Monitor [^MonitorGuard referee protocol options channels]
  IFn
  (invoke [_ p q]
    (or (get (get @channels p) q) (find-channel referee protocol options channels p q)))
  (applyTo [this arguments] (AFn/applyToHelper this arguments))
  (invoke [_] (refuse "A session's channel is (k sender receiver), but no role was given."))
  (invoke [_ _] (refuse "A session's channel is (k sender receiver), but one role was given."))
  (invoke [_ _ _ _] (refuse "A session's channel is (k sender receiver), but three arguments were given."))

  Object
  (toString [_] (automaton/label (.automaton referee))))

(defmethod print-method Monitor [monitor ^Writer writer]
  (.write writer (str "#<monitor " monitor ">")))

(defn channel-source
  "The k of one protocol in a session's config."
  [referee protocol options]
  (Monitor. referee protocol options (volatile! nil)))

(defn monitor
  "A monitor outside any session."
  [protocol options]
  (options/check-monitor options)
  (let [automaton (automaton/automaton protocol options)
        scope (supervisor/open nil false options [{:automaton automaton :monitor (monitor/start automaton)}])]
    (channel-source (first (supervisor/referees scope)) nil nil)))

(defn monitor? [x]
  (instance? Monitor x))

(defn- referee-of ^MonitorGuard [monitor]
  (when-not (monitor? monitor)
    (refuse "Expected a monitor or a session's k, not " (wording/payload monitor) "."))
  (.referee ^Monitor monitor))

(defn scope ^Scope [monitor]
  (.scope (referee-of monitor)))

(defn automaton [monitor]
  (.automaton (referee-of monitor)))

(defn with-monitor
  "Calls f on the core's monitor under its lock. Gives nil if none is running."
  [monitor f]
  (.withMonitor (referee-of monitor) f))

(defn link [ch sender receiver monitor]
  (when-not (instance? Port ch)
    (refuse "Only a channel from entente.async/chan can be linked, not " (wording/payload ch)
            ". core.async's own cannot refuse a message."))
  (let [referee (referee-of monitor)
        channel (.channel ^Port ch)
        from (role/role-name sender)
        to (role/role-name receiver)
        link (Link. referee from to (.port (pair referee (.protocol ^Monitor monitor) from to)))]
    (when (some-> (.store channel) .transduces)
      (refuse "A channel with a transducer cannot be linked: what is taken from it is not what was put."))
    (when-not (.linkTo channel link (boolean (:closed (.options ^Monitor monitor))))
      (refuse "This channel has been used already. Link it before any put, take or close."))
    ch))

(defn finish! [monitor]
  (let [scope (scope monitor)]
    (.throwIfStopped scope)
    (when-not (.isWaived scope)
      (when-let [failure (supervisor/unfinished scope [(referee-of monitor)] snapshot/place-of-caller)]
        ;; The caller is told, so the parties that are woken need not print it.
        (when-not (.process (Context/current))
          (.claimReport ^Failure failure))
        (.breach scope failure)
        (.throwIfStopped scope)))))
