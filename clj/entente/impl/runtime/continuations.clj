(ns entente.impl.runtime.continuations
  "Runs pipe, mult and their kin as processes that are written with continuations. As go blocks
  they would take longer to compile than all the rest of Entente.

  Such a process is a *script*: a channel operation and a function that gives the rest. This one
  moves one value: (from in (fn [value] (to out value (fn [open?] :done))))"
  (:require
   [entente.impl.runtime.channel :as channel]
   [entente.impl.runtime.go :as go]
   [entente.impl.runtime.operation :as operation]
   [entente.impl.runtime.plain :as plain]
   [entente.impl.runtime.process :as process])
  (:import
   (clojure.lang Var)
   (entente.impl.runtime.sessions Context Failures Operation Operation$Style)))

(set! *warn-on-reflection* true)

;; A script is a Step, or else it has ended with that value.
(deftype Step [request style continue])

(defn from
  "Takes from the port, and goes on with (continue value)."
  [port continue]
  (Step. (go/taking port nil) Operation$Style/CHECKED continue))

(defn to
  "Puts on the port, and goes on with (continue open?)."
  [port message continue]
  (Step. (go/putting port message nil) Operation$Style/CHECKED continue))

(defn from-any
  "Takes from one of the ports, and goes on with (continue [value port])."
  [ports continue]
  (Step. (go/choosing nil ports) Operation$Style/CHECKED continue))

(defn tolerant
  "Makes a step read a failed bare monitor's channel as closed."
  [^Step step]
  (Step. (.request step) Operation$Style/TOLERANT (.continue step)))

(defn to-each
  "Puts the messages in order, whether or not the port is open, and goes on with (continue)."
  [port messages continue]
  (if-let [messages (seq messages)]
    (to port (first messages) (fn [_] (to-each port (rest messages) continue)))
    (continue)))

(defn- advancer [begin]
  (let [bindings (Var/getThreadBindingFrame)
        resume (volatile! (fn [_] (begin)))]
    (fn [woken]
      (let [outer-bindings (Var/getThreadBindingFrame)
            continue @resume]
        (vreset! resume nil)
        (Var/resetThreadBindingFrame bindings)
        (try
          (loop [script (continue (some-> woken operation/outcome))]
            (if (instance? Step script)
              (let [^Step step script
                    submitted (go/submit-request (.request step) (.style step))]
                (if (instance? Operation submitted)
                  (do (vreset! resume (.continue step))
                      submitted)
                  (recur ((.continue step) submitted))))
              script))
          (finally (Var/resetThreadBindingFrame outer-bindings)))))))

(defn- end [outputs closes thrown]
  (let [session (.session (Context/current))]
    (cond
      (and session (.isStopped session)) (run! plain/close! (concat outputs (closes)))
      (Failures/isFailure thrown) (do (run! #(channel/stop! % thrown) outputs)
                                      (run! plain/close! (closes)))
      :else (plain/close! (first outputs)))))

(defn start
  "Runs the script that (begin) gives as a process. Gives its result channel.

  If a failure ends it, those who read its output must not wait for ever. So the channels that it
  `:made`, and those that (`:closes`) gives, are closed. A bare monitor has no session to throw its
  failure, so that is passed on to the readers of the channels that the script made."
  [kind {:keys [made closes]} begin]
  (let [result (channel/chan 1)]
    (process/routine kind nil nil (advancer begin)
                     (fn [value thrown]
                       (if thrown
                         (end (cons result made) (or closes (constantly nil)) thrown)
                         (process/deliver-result result value))))
    result))

(defn gather
  "Calls (start-one item callback) for each item, of which there must be some.
  Gives a channel that gets a vector of what the callbacks got, once all have been called.
  `own?` says that the callbacks are all processes of the caller's session."
  [items own? start-one]
  (let [results (object-array (count items))
        awaited (java.util.concurrent.atomic.AtomicInteger. (count items))
        all (channel/chan-in (.session (Context/current)) own? 1 nil nil)]
    (reduce (fn [i item]
              (start-one item (fn [result]
                                (aset results i result)
                                (when (zero? (.decrementAndGet awaited))
                                  (process/deliver-result all (vec results)))))
              (inc i))
            0
            items)
    all))
