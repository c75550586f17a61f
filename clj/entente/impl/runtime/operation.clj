(ns entente.impl.runtime.operation
  "Puts, takes and alts on any core.async port.

  Submitting one gives its result if it committed at once, and otherwise the
  Operation, for the caller to wait in as suits a thread, a go block or a callback."
  (:require
   [clojure.core.async.impl.dispatch :as dispatch]
   [clojure.core.async.impl.protocols :as impl]
   [entente.impl.runtime.channel :as channel])
  (:import
   (clojure.lang IFn IMeta)
   (entente.impl.runtime.channels Channel Port)
   (entente.impl.runtime.sessions Context Operation Operation$Kind Operation$Style)
   (java.util.concurrent ThreadLocalRandom)
   (java.util.concurrent.locks Lock)))

(set! *warn-on-reflection* true)

(definterface Choice
  (^boolean isChosen []))

;; The handler that stands for an operation on one port that is not Entente's. It is also its own
;; callback, which saves making a function for each commit.
(deftype Branch [^Operation operation port ^:unsynchronized-mutable ^boolean chosen]
  Choice
  (isChosen [_] chosen)

  IFn
  (invoke [_ result] (.complete operation port result))

  IMeta
  (meta [_] {:on-caller? true})

  Lock
  (lock [_] (.lock operation))
  (unlock [_] (.unlock operation))

  impl/Handler
  (active? [_] (.isActive operation))
  (blockable? [_] (.mayWait operation))
  (lock-id [_] (.lockId operation))
  (commit [this]
    (.commit operation)
    (set! chosen (boolean true))
    this))

(defn- offer-to-foreign [^Operation operation port message]
  (.noteForeignPort operation)
  (let [branch (Branch. operation port false)
        box (channel/as-outsider
              (if (nil? message) (impl/take! port branch) (impl/put! port message branch)))]
    ;; A closed channel answers a put even when another port has been chosen.
    (if (and box (or (.isChosen branch) (.claim operation)))
      (.checked operation nil @box)
      Channel/PENDING)))

(defn- offer [^Operation operation port message]
  (cond
    (.isCancelled operation) (when (some? message) false)
    (instance? Port port) (.offerTo operation (.channel ^Port port) message)
    :else (offer-to-foreign operation port message)))

(defn- submit [operation port message]
  (let [result (offer operation port message)]
    (if (identical? result Channel/PENDING) operation result)))

(defn submit-take [port style place]
  (submit (Operation/begin Operation$Kind/TAKE port style place) port nil))

(defn submit-put [port message style place]
  (let [operation (Operation/begin Operation$Kind/PUT port style place)]
    (when (nil? message)
      (throw (IllegalArgumentException. "Can't put nil on channel")))
    (submit operation port message)))

(defn- offer-each
  "Offers the operation to the branches, in order or shuffled, until one commits
  at once. Gives its [result port], or nil."
  [operation ^objects branches in-order?]
  (loop [i 0]
    (when (< i (alength branches))
      (let [left (int (- (alength branches) i))
            pick (if in-order? i (+ i (.nextInt (ThreadLocalRandom/current) left)))
            branch (aget branches pick)
            put? (vector? branch)
            port (if put? (nth branch 0) branch)
            result (offer operation port (when put? (nth branch 1)))]
        (if (identical? result Channel/PENDING)
          (do (aset branches pick (aget branches i))
              (recur (inc i)))
          [result port])))))

(defn submit-alts [ports options style place]
  (let [ports (vec ports)
        operation (Operation/begin Operation$Kind/ALTS ports style place)
        branches (.toArray ^java.util.List ports)]
    (assert (pos? (alength branches)) "alts needs at least one channel operation")
    (dotimes [i (alength branches)]
      (let [branch (aget branches i)]
        (assert (not (and (vector? branch) (nil? (nth branch 1)))) "can't put nil on channel")))
    (or (try
          (offer-each operation branches (:priority options))
          (catch Throwable thrown
            ;; No one would collect what an earlier branch took later on.
            (.withdraw operation)
            (throw thrown)))
        (if (and (contains? options :default) (.withdraw operation))
          [(:default options) :default]
          operation))))

(defn outcome
  "The result of an operation that has been woken. Throws the failure that woke it."
  [^Operation operation]
  (let [result (.result operation)]
    (if (identical? (.kind operation) Operation$Kind/ALTS)
      [result (.chosenPort operation)]
      result)))

(def go-checking?
  "core.async's switch for finding blocking calls in go blocks."
  (Boolean/getBoolean "clojure.core.async.go-checking"))

(defn check-may-block []
  (when go-checking?
    (dispatch/check-blocking-in-dispatch)))

(defn block
  "The result of what was submitted, for which the thread waits if need be."
  [submitted]
  (if (instance? Operation submitted)
    (do (.await ^Operation submitted)
        (outcome submitted))
    submitted))

(defn now-or-nil [submitted]
  (when-not (instance? Operation submitted)
    submitted))

(defn plain-take
  "core.async's own <!!, but that a failure or an interrupt can withdraw it. So too the next two."
  [port]
  (check-may-block)
  (block (submit-take port Operation$Style/TOLERANT nil)))

(defn plain-put [port message]
  (check-may-block)
  (block (submit-put port message Operation$Style/TOLERANT nil)))

(defn plain-alts [ports & {:as options}]
  (check-may-block)
  (block (submit-alts ports options Operation$Style/TOLERANT nil)))

(defn close!
  "A refused close throws, but not in a process of the session that it stops:
  there it may be in a finally block, and would replace the exception on its way out."
  [port]
  (let [context (Context/forClose)]
    (if (instance? Port port)
      (let [channel (.channel ^Port port)]
        (.uses context channel)
        (when-not (.close channel context)
          (let [scope (channel/failed-scope port)]
            (when-not (identical? scope (.session context))
              (throw (.failure scope))))))
      (channel/as-outsider (impl/close! port)))))
