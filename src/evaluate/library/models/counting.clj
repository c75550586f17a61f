;; Models for an attempt that counts. `machine/counting/mod.rs` explains cursors and bags.

(m/first-step [items]
  (m/step (m/cursor-over items) (when-not (m/bag? items) items)))

;; A collection that may change has no one length, but a copy of it has.
(m/snapshot [items]
  (if (m/may-change? items) (vec items) items))

(m/seq-of-snapshot [items]
  (seq (vec items)))

(m/step [cursor items]
  (when-some [message (m/take-quietly cursor)]
    (m/walking cursor items message)))

(m/step-to-rest [cursor items]
  (or (m/step cursor items) (list)))

(m/test-new-index [index turns answer]
  (m/test-index (m/attach index (m/cursor-over turns)) answer))

;; `answer` is what the test gives while the index has steps left.
(m/test-index [index answer]
  (if (some? (m/take-quietly (m/cursor-of index)))
    (do (m/tested index) answer)
    (do (m/used-up index) (not answer))))

(m/last-of [_ x]
  x)

(m/gather [items item]
  (let [bag (if (m/bag? items) items (m/open-bag (m/queue)))]
    (m/put-result (m/bag-channel bag) [item])
    bag))

;; Each turn may differ from the last in the channel that it is handed, so none is counted.
(m/reduce-each-apart [f init items]
  (loop [items items acc init]
    (if (empty? items)
      acc
      (let [acc (f acc (first items))]
        (if (reduced? acc) (deref acc) (recur (rest items) acc))))))

;; The next models stand for one process that serves many channels. Each channel gets a process of
;; its own, which may run ahead of the real one. But none has to: while one holds `turn`, the others
;; wait. So they can get stuck wherever the real one can.

(m/in-turn [turn f]
  (m/put-result turn true)
  (f)
  (m/take-quietly turn))

(m/merge-many [inputs out]
  (let [turn (m/chan 1)
        forward (fn [c]
                  (a/go (loop []
                          (m/in-turn turn (fn [] nil))
                          (when-some [value (m/take c)]
                            (m/in-turn turn (fn [] (m/put out value)))
                            (recur)))))]
    (a/go (m/for-each m/take-quietly (mapv forward inputs))
          (a/close! out))))

;; A mix with many inputs, as a function that adds one. It ends when it finds `out` closed.
(m/mix-many [out]
  (let [turn (m/chan 1)
        running (m/chan nil)
        pass-on (fn [value] (when-not (m/put out value) (m/close-result running)))
        forward (fn [c]
                  (m/in-turn turn (fn [] nil))
                  (when-some [value (when (m/look running) (m/take c))]
                    (m/in-turn turn (fn [] (pass-on value)))
                    (recur c)))]
    (a/go (m/take running))
    (m/handle :mix-many (fn [c] (a/go (forward c)) nil))))

;; A mult or a pub with many taps. Each value goes to any of them, any number of times.
(m/crowd [source look]
  (let [taps (m/queue)
        turn (m/chan 1)
        send (fn [value]
               (let [c (m/try-take taps)]
                 (when-not (or (nil? c) (m/handle? :nothing c))
                   (m/put-result taps c)
                   (m/spawn (fn [] (m/in-turn turn (fn [] (m/put c value)))) nil))))]
    (a/go (loop []
            (m/in-turn turn (fn [] nil))
            (when-some [value (m/take source)]
              (look value)
              (loop [] (when (m/anything) (send value) (recur)))
              (recur)))
          (m/close-result taps)
          (loop [] (when-some [c (m/take-quietly taps)] (a/close! c) (recur))))
    (m/handle :crowd taps)))

(m/join-crowd [crowd c close?]
  (if (true? close?)
    (m/put-result (m/content crowd) c)
    (m/escape :unmodelled crowd c))
  c)
