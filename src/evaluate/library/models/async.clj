;; Models of core.async's library: small processes that read ahead and buffer as the real ones do.
;; `m/put` and `m/take` are the operations that no interrupt ends.

(m/with-result [f] (let [result (m/result-chan)] (m/spawn f result) result))
(m/deliver-result [result value]
                  (when (some? value) (m/put-result result value))
                  (m/close-result result))
(m/deliver-taken [result value] (m/put-taken result value) (m/close-result result))
(a/chan ([from to k _] (a/link (a/chan) from to k))
        ([buffer from to k _] (a/link (a/chan buffer) from to k)))

(m/monitor-once [made monitor]
  (if (= :full (m/try-put made true))
    (m/escape :unknown-link monitor)
    monitor))

(m/spec.protocol [site body]
  (if (m/session?) (m/escape :unknown-code body) (body nil)))

(m/spec.session [_ k args _]
  (m/handle :protocol [k args]))

(m/call-back [f on-caller? value]
  (cond (nil? f) nil on-caller? (f value) :else (m/spawn (fn [] (f value)) nil)))
;; A callback that had to wait runs on the thread that completes its operation.
(m/call-back-later [f on-caller? value]
  (cond (nil? f) nil on-caller? (m/on-completer (fn [x] (f x) nil) value) :else (f value)))
(m/on-completer [f value] (first [(f value)]))
(a/put! ([c value] (a/put! c value nil))
        ([c value f] (a/put! c value f true))
        ([c value f on-caller?]
         (let [result (m/try-put c value)]
           (if (= :full result)
             (do (m/spawn (fn [] (m/call-back-later f on-caller? (m/parked-put c value))) nil)
                 true)
             (do (m/call-back f on-caller? result)
                 result)))))
(a/take! ([c f] (a/take! c f true))
         ([c f on-caller?]
          (let [value (m/try-take c)]
            (if (m/handle? :nothing value)
              (m/spawn (fn [] (m/call-back-later f on-caller? (m/take c))) nil)
              (m/call-back f on-caller? value))
            nil)))

(m/each-taken [c f] (loop [] (when-some [value (m/take c)] (f value) (recur))))
(a/pipe ([from to] (a/pipe from to true))
        ([from to close?]
         (a/go (loop []
                 (if-some [value (m/take from)]
                   (when (m/put to value) (recur))
                   (when close? (a/close! to)))))
         to))
(a/split ([pred c] (a/split pred c nil nil))
         ([pred c yes-buffer no-buffer]
          (let [yes (a/chan yes-buffer) no (a/chan no-buffer)]
            (a/go (loop []
                    (if-some [value (m/take c)]
                      (when (m/put (if (pred value) yes no) value) (recur))
                      (do (a/close! yes) (a/close! no)))))
            [yes no])))
(a/reduce [f init c]
          (a/go (loop [acc init]
                  (if-some [value (m/take c)]
                    (let [acc (f acc value)] (if (reduced? acc) (deref acc) (recur acc)))
                    acc))))
(a/transduce [xf f init c] (let [rf (xf f)] (a/go (rf (m/take (a/reduce rf init c))))))
(a/into [coll c] (a/reduce conj coll c))
(a/take ([n c] (a/take n c nil))
        ([n c buffer]
         (let [out (a/chan buffer)]
           (a/go (loop [taken 0]
                   (when (< taken n)
                     (when-some [value (m/take c)]
                       (m/put out value)
                       (recur (inc taken)))))
                 (a/close! out))
           out)))
(a/merge ([inputs] (a/merge inputs nil))
         ([inputs buffer]
          (let [out (a/chan buffer)]
            (if (m/matters-who-walks? inputs)
              (let [later (m/hand-over inputs)] (a/go (m/merge (vec (later)) out)))
              (m/merge (vec inputs) out))
            out)))
(m/merge [inputs out] (if (m/bag? inputs) (m/merge-many inputs out) (m/merge-few inputs out)))
(m/merge-few [inputs out]
  (a/go (loop [open inputs]
          (if (empty? open)
            (a/close! out)
            (let [chosen (a/alts! open) value (nth chosen 0 nil) c (nth chosen 1 nil)]
              (if (nil? value)
                (recur (filterv (fn [other] (not= c other)) open))
                (do (m/put out value) (recur open))))))))
;; Gives nil if any channel is closed. A vector that grew would be widened, and `f` could then not
;; be applied to it. So each value goes in at the end of one that keeps its length.
(m/take-each [channels]
  (loop [left (seq channels) values (mapv (fn [_] false) channels)]
    (if left
      (let [value (m/take (first left))]
        (recur (next left) (when (and values (some? value)) (conj (vec (rest values)) value))))
      values)))
(a/map ([f inputs] (a/map f inputs nil))
       ([f inputs buffer]
        (let [out (a/chan buffer)
              inputs (vec inputs)]
          (a/go (loop []
                  (let [values (m/take-each
                                 (mapv (fn [c] (m/with-result (fn [] (m/take c)))) inputs))]
                    (if (empty? values)
                      (a/close! out)
                      (do (m/put out (apply f values)) (recur))))))
          out)))
(a/onto-chan! ([c xs] (a/onto-chan! c xs true))
              ([c xs close?]
               (let [xs (m/snapshot xs)]
                 (a/go (loop [xs (seq xs)]
                         (if (and xs (m/put c (first xs)))
                           (recur (next xs))
                           (when close? (a/close! c))))))))
(a/onto-chan!! [& args] (apply a/onto-chan! args))
(a/onto-chan [& args] (apply a/onto-chan! args))
(a/to-chan! [xs]
  (let [xs (m/snapshot (m/realise-ahead xs))]
    (cond (and (not (m/measured? xs)) (empty? xs)) (let [c (a/chan)] (a/close! c) c)
          (m/source-item xs) (m/any-number-of (first (m/source-item xs)))
          :else (let [c (a/chan (min 100 (count xs)))] (a/onto-chan! c xs) c))))
;; The caller realises only the first hundred items, and the new process the others.
(m/realise-ahead [xs]
  (let [used (when (m/matters-who-walks? xs) (m/channels-in xs))
        items (m/force xs)]
    (when (and used (or (m/unknown? items) (< 100 (count items)))) (m/escape :lazy used))
    items))
;; A full buffer would multiply the states of its readers by its size.
(m/any-number-of [item]
  (let [c (m/source-chan)]
    (a/go (loop [] (when (m/anything) (m/put-result c item) (recur)))
          (m/close-result c))
    c))
(a/to-chan!! [xs] (a/to-chan! xs))
(a/to-chan [xs] (a/to-chan! xs))

;; `start` gives a job's outputs or a channel that will hold them, and `drain` sends them on. A job
;; that cannot wait needs no worker, until one that can has been started and may be holding it up.
(m/in-order [n to from close? start drain]
            (let [results (m/chan n)
                  workers (m/chan n)]
              (a/go (loop [all-idle? true]
                      (when-some [value (m/take from)]
                        (let [job (start workers all-idle? value)]
                          (m/put results job)
                          (recur (m/handle? :done job)))))
                    (a/close! results))
              (a/go (m/each-taken results (fn [job] (drain (m/job-outputs job))))
                    (when close? (a/close! to)))))
;; The outputs of a job that has thrown are awaited for ever.
(m/job-outputs [job]
  (let [done (if (m/handle? :done job) [(m/content job)] (m/take job))]
    (if (m/nil? done) (m/take (m/chan nil)) (first done))))
(m/on-worker [workers all-idle? work]
  (if (and all-idle? (m/only-starts? work))
    (m/handle :done (work))
    (a/go (m/put workers true)
          (let [outputs (work)] (m/take workers) [outputs]))))
(a/pipeline ([n to xf from] (a/pipeline n to xf from true))
            ([n to xf from close?] (a/pipeline n to xf from close? nil))
            ([n to xf from close? handler]
             (m/in-order n to from close?
                         (fn [workers all-idle? value]
                           (let [work (fn [] (m/outputs xf handler value))]
                             (if (and all-idle? (not handler) (m/no-channels? [xf value]))
                               (m/handle :done (work))
                               (m/on-worker workers all-idle? work))))
                         (fn [outputs] (every? (fn [output] (m/put to output)) outputs)))))
(a/pipeline-blocking [& args] (apply a/pipeline args))
(a/pipeline-async ([n to start from] (a/pipeline-async n to start from true))
                  ([n to start from close?]
                   (m/in-order n to from close?
                               (fn [workers all-idle? value]
                                 (m/on-worker workers all-idle?
                                              (fn [] (let [c (a/chan 1)] (start value c) c))))
                               (fn [outputs]
                                 (loop [] (when-some [output (m/take outputs)]
                                            (when (m/put to output) (recur))))))))

;; An alts with :priority. `default` holds its :default, if it has one.
(m/alts-in-order [ports default blocking?]
  (let [try-all (fn [ports value]
                  (if blocking? (a/alts!! ports :default value) (a/alts! ports :default value)))]
    (loop [index 0]
      (if (< (inc index) (count ports))
        (let [chosen (try-all [(nth ports index)] nil)]
          (if (= :default (nth chosen 1)) (recur (inc index)) chosen))
        (cond (seq default) (try-all ports (first default))
              blocking? (a/alts!! ports)
              :else (a/alts! ports))))))
