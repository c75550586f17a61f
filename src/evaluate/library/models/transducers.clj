;; Models of a transducer in a channel or a pipeline, and of clojure.core's that keep state.

;; A buffer refuses nil, which matters for an unknown output only if a handler then steps in.
(m/add-output [handler]
  (fn
    ([outputs] outputs)
    ([outputs x]
     (if (if handler (nil? x) (m/nil? x))
       (throw (new java.lang.AssertionError))
       (conj outputs x)))))

;; With no handler, an exception fails a session. Outside one it is only printed, and one that is
;; merely assumed makes no finding.
(m/unhandled [e]
  (cond
    (m/session?) (throw e)
    (m/assumed? e) (m/unreachable)))

;; What a transducer has put before it throws stays in the buffer.
(m/outputs [xf handler value]
  (if (m/library-transducer? xf)
    (try
      ((xf (m/add-output handler)) [] value)
      (catch java.lang.Throwable e
        (when-not handler
          (m/unhandled e))
        (cond
          (m/expanding? xf) (m/escape :transducer xf handler value)
          handler (if-some [instead (handler e)] [instead] [])
          :else [])))
    (m/any-outputs xf handler value)))

;; Gives a function of an input, or of nothing for the completion. That gives the outputs, and
;; whether the transducer wants no more. A transducer may ignore what `add` returns, so the outputs
;; are kept in an atom.
(m/start-transducer [xf handler]
  (let [outputs (m/atom [])
        add (fn
              ([buffer] buffer)
              ([buffer x]
               ;; A step that has lost the buffer makes the real channel throw.
               (m/reset! outputs (if (m/nil? buffer)
                                   (m/something)
                                   ((m/add-output handler) (m/deref outputs) x)))
               buffer))
        step (xf add)]
    (fn [& input]
      (let [result (try
                     (apply step :buffer input)
                     (catch java.lang.Throwable e
                       (when-some [instead (if handler (handler e) (m/unhandled e))]
                         (add :buffer instead))))]
        [(first (m/exchange outputs (constantly []))) (reduced? result)]))))

;; A pipeline gives each input a channel of its own. That completes its transducer again whenever it
;; is found empty, which is followed only if it adds nothing.
(m/any-outputs [xf handler value]
  (let [step (m/start-transducer xf handler)
        outputs (first (step value))
        at-the-end (first (step))
        again (first (step))]
    (if (or (some m/unknown? [outputs at-the-end again]) (seq again))
      (m/escape :transducer xf handler value outputs at-the-end again)
      (into outputs at-the-end))))

;; An exception in a channel's own transducer fails no session. One from its handler leaves a
;; channel of core.async locked for good.
(m/channel-handler [handler]
  (cond
    handler (fn [e]
              (try
                (handler e)
                (catch java.lang.Throwable thrown
                  (when-not (m/assumed? thrown)
                    (m/outside-wait))
                  (throw thrown))))
    (m/session?) (fn [_] nil)))

(m/put-through [put c how value]
  (let [outputs (m/outputs (first how) (m/channel-handler (second how)) value)]
    (if (and (not (m/unknown? outputs)) (= 1 (count outputs)))
      (put c (m/handle :transformed (first outputs)))
      (put c (m/handle :untransformed value)))))

;; The lock is a cell that holds :open, :ended or :completed.
(m/transducing-chan [size xf handler]
  (let [step (m/start-transducer xf (m/channel-handler handler))]
    (m/chan-through size (m/handle :transducing [(m/holding (m/cell) :open) step]))))

(m/add-all [c outputs]
  (if (m/unknown? outputs)
    (m/escape :transducer c)
    (m/for-each (fn [output] (m/add c output)) outputs)))

(m/transduce-one [c lock step value]
  (let [state (m/take lock)
        result (if (= :open state) (step value) [[] false])]
    (m/add-all c (first result))
    (when (second result)
      (a/close! c)
      (m/end c))
    (m/put lock (if (second result) :ended state))))

;; The put has reserved a place, and gives `result` once its outputs are there.
(m/after-put [c how value result]
  (if (m/handle? :transducing how)
    (m/transduce-one c (first (m/content how)) (second (m/content how)) value)
    (m/add-all c (m/outputs (first how) (m/channel-handler (second how)) value)))
  (m/release c)
  result)

;; Each take from a closed and empty channel completes its transducer. Takes that wait at the close
;; share one completion, which differs from this only if a later completion adds something too.
(m/after-close [c how paired?]
  (let [lock (first (m/content how))
        state (m/take lock)
        outputs (first ((second (m/content how))))]
    (when (and (= :completed state) (seq outputs))
      (if (m/session?) (m/escape :transducer c) (m/unfollowed)))
    (m/add-all c outputs)
    (let [left (m/take-left c)
          value (when-not (m/handle? :nothing left) left)]
      (m/put lock :completed)
      (if paired? [value c] value))))

;; `step` takes rf, the result so far, an input and a volatile that starts as `initial`. State is
;; followed only in a channel, so elsewhere such a transducer is unknown code.
(m/stateful [initial step finish]
  (fn [rf]
    (if (m/for-channel?)
      (let [state (m/volatile! initial)]
        (fn
          ([] (rf))
          ([acc] (rf (finish rf acc state)))
          ([acc x] (step rf acc x state))))
      (m/escape :unknown-code rf step))))

(m/unchanged [_ acc _]
  acc)

(m/counting [f]
  (m/stateful 0
              (fn [rf acc x state] (f rf acc x (first (m/exchange state inc))))
              m/unchanged))

(take [n]
  (m/stateful n
              (fn [rf acc x state]
                (let [left (m/exchange state dec)
                      acc (if (pos? (first left)) (rf acc x) acc)]
                  (if (pos? (second left)) acc (ensure-reduced acc))))
              m/unchanged))

(drop [n]
  (m/stateful n
              (fn [rf acc x state]
                (if (pos? (first (m/exchange state (fn [left] (if (pos? left) (dec left) left)))))
                  acc
                  (rf acc x)))
              m/unchanged))

(m/taking-while [f]
  (m/stateful nil (fn [rf acc x _] (if (f x) (rf acc x) (reduced acc))) m/unchanged))

(m/dropping-while [f]
  (m/stateful true
              (fn [rf acc x state]
                (if (and (m/deref state) (f x))
                  acc
                  (do (m/reset! state false) (rf acc x))))
              m/unchanged))

(dedupe []
  (m/stateful nil
              (fn [rf acc x state]
                (if (= [x] (first (m/exchange state (constantly [x])))) acc (rf acc x)))
              m/unchanged))

(distinct []
  (m/stateful (hash-set)
              (fn [rf acc x state]
                (if (contains? (m/deref state) x)
                  acc
                  (do (m/reset! state (conj (m/deref state) x)) (rf acc x))))
              m/unchanged))

;; The state of these two is [group mark].
(m/flush-group [rf acc state]
  (let [group (first (first (m/exchange state (fn [held] [[] (second held)]))))]
    (if (seq group) (unreduced (rf acc group)) acc)))

;; Its primitive parameter takes only a number, whereas `long` takes a character too.
(partition-all [size]
  (let [n (long (+ size 0))]
    (m/stateful [[] nil]
                (fn [rf acc x state]
                  (let [group (conj (first (m/deref state)) x)]
                    (if (= n (count group))
                      (do (m/reset! state [[] nil]) (rf acc group))
                      (do (m/reset! state [group nil]) acc))))
                m/flush-group)))

(partition-by [f]
  (m/stateful [[] nil]
              (fn [rf acc x state]
                (let [mark [(f x)]
                      held (m/deref state)]
                  (if (or (nil? (second held)) (= mark (second held)))
                    (do (m/reset! state [(conj (first held) x) mark]) acc)
                    (let [_ (m/reset! state [[] mark])
                          acc (rf acc (first held))]
                      (when-not (reduced? acc)
                        (m/reset! state [[x] mark]))
                      acc))))
              m/flush-group))

(cat [rf]
  ((mapcat identity) rf))

(unreduced [x]
  (if (reduced? x) (deref x) x))

(ensure-reduced [x]
  (if (reduced? x) x (reduced x)))

(completing
  ([f] (completing f identity))
  ([f finish] (fn ([] (f)) ([x] (finish x)) ([x y] (f x y)))))
