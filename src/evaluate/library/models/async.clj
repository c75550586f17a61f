;; Models of core.async's library: small processes that read ahead and buffer as the real ones do.
;; `m/put` and `m/take` are the operations that no interrupt ends.

(m/with-result [f] (let [result (m/result-chan)] (m/spawn f result) result))
(m/deliver-result [result value]
                  (when (some? value) (m/put-result result value))
                  (m/close-result result))
(m/deliver-taken [result value] (m/put-taken result value) (m/close-result result))
(a/chan ([from to k _] (a/link (a/chan) from to k))
        ([buffer from to k _] (a/link (a/chan buffer) from to k)))

;; A channel's transducer is followed while it gives one output for each input.
(m/put-through [put c xf value]
               (let [outputs (if (m/session?)
                               (try (into [] xf [value]) (catch java.lang.Throwable _ nil))
                               (m/outputs xf nil value))]
                 (if (and (not (m/unknown? outputs))
                          (= 1 (count outputs))
                          (if (m/session?)
                            (some? (first outputs))
                            (not (m/nil? (first outputs)))))
                   (put c (m/handle :transformed (first outputs)))
                   (do (m/escape :transducer c value outputs)
                       (put c (m/handle :transformed true))))))

(m/call-back [f on-caller? value] (if on-caller? (f value) (m/spawn (fn [] (f value)) nil)))
(a/put! ([c value] (a/put! c value identity))
        ([c value f] (a/put! c value f true))
        ([c value f on-caller?]
         (let [result (m/try-put c value)]
           (if (= :full result)
             (do (m/spawn (fn [] (f (m/parked-put c value))) nil)
                 true)
             (do (m/call-back f on-caller? result)
                 result)))))
(a/take! ([c f] (a/take! c f true))
         ([c f on-caller?]
          (let [value (m/try-take c)]
            (if (m/handle? :nothing value)
              (m/spawn (fn [] (f (m/take c))) nil)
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
          (let [out (a/chan buffer)
                inputs (vec inputs)]
            (a/go (loop [open inputs]
                    (if (empty? open)
                      (a/close! out)
                      (let [chosen (a/alts! open) value (nth chosen 0 nil) c (nth chosen 1 nil)]
                        (if (nil? value)
                          (recur (filterv (fn [other] (not= c other)) open))
                          (do (m/put out value) (recur open)))))))
            out)))
(a/map ([f inputs] (a/map f inputs nil))
       ([f inputs buffer]
        (let [out (a/chan buffer)
              inputs (vec inputs)]
          (a/go (loop []
                  (let [values (mapv m/take
                                     (mapv (fn [c] (m/with-result (fn [] (m/take c)))) inputs))]
                    (if (or (empty? values) (some nil? values))
                      (a/close! out)
                      (do (m/put out (apply f values)) (recur))))))
          out)))
(a/onto-chan! ([c xs] (a/onto-chan! c xs true))
              ([c xs close?]
               (a/go (loop [xs (seq xs)]
                       (if (and xs (m/put c (first xs)))
                         (recur (next xs))
                         (when close? (a/close! c)))))))
(a/onto-chan!! [& args] (apply a/onto-chan! args))
(a/onto-chan [& args] (apply a/onto-chan! args))
(a/to-chan! [xs]
            (if (empty? xs)
              (let [c (a/chan)] (a/close! c) c)
              (let [c (a/chan (min 100 (count xs)))] (a/onto-chan! c xs) c)))
(a/to-chan!! [xs] (a/to-chan! xs))
(a/to-chan [xs] (a/to-chan! xs))

;; `start` gives a channel that will hold a job's outputs, which `drain` sends on.
(m/in-order [n to from close? start drain]
            (let [results (m/chan n)
                  workers (m/chan n)]
              (a/go (m/each-taken from (fn [value] (m/put results (start workers value))))
                    (a/close! results))
              (a/go (m/each-taken results (fn [job] (drain (m/take job))))
                    (when close? (a/close! to)))))
(m/on-worker [workers work]
             (a/go (m/put workers true)
                   (let [outputs (work)] (m/take workers) outputs)))
;; A buffer refuses nil, which matters for an unknown output only if a handler then steps in.
(m/add-output [handler]
              (fn ([outputs] outputs)
                ([outputs x]
                 (if (if handler (nil? x) (m/nil? x))
                   (throw (new java.lang.AssertionError))
                   (conj outputs x)))))
;; What a transducer has put before it throws stays in the buffer.
(m/outputs [xf handler value]
           (if (m/library-transducer? xf)
             (try
               ((xf (m/add-output handler)) [] value)
               (catch java.lang.Throwable e
                 (cond (and (not handler) (or (m/session?) (m/assumed? e))) (throw e)
                       (m/expanding? xf) (m/escape :transducer xf handler value)
                       handler (if-some [instead (handler e)] [instead] [])
                       :else [])))
             (m/any-outputs xf handler value)))
;; Any other transducer may ignore what `add` returns, so the outputs are kept in an atom. The real
;; channel completes it again whenever it is found empty, which is followed only if that adds
;; nothing.
(m/any-outputs [xf handler value]
               (let [outputs (m/atom [])
                     add (fn ([buffer] buffer)
                           ([buffer x]
                            (m/reset! outputs ((m/add-output handler) (m/deref outputs) x))
                            buffer))
                     step (xf add)
                     guarded (fn [& args]
                               (try
                                 (apply step :buffer args)
                                 (catch java.lang.Throwable e
                                   (if (and (not handler) (or (m/session?) (m/assumed? e)))
                                     (throw e)
                                     (when-some [instead (when handler (handler e))]
                                       (add :buffer instead))))))]
                 (guarded value)
                 (guarded)
                 (let [all (m/deref outputs)]
                   (guarded)
                   (if (= (count all) (count (m/deref outputs)))
                     all
                     (m/escape :transducer xf handler value)))))
(a/pipeline ([n to xf from] (a/pipeline n to xf from true))
            ([n to xf from close?] (a/pipeline n to xf from close? nil))
            ([n to xf from close? handler]
             (m/in-order n to from close?
                         (fn [workers value]
                           (if (m/no-channels? [xf handler value])
                             (m/holding (m/chan 1) (m/outputs xf handler value))
                             (m/on-worker workers (fn [] (m/outputs xf handler value)))))
                         (fn [outputs] (every? (fn [output] (m/put to output)) outputs)))))
(a/pipeline-blocking [& args] (apply a/pipeline args))
(a/pipeline-async ([n to start from] (a/pipeline-async n to start from true))
                  ([n to start from close?]
                   (m/in-order n to from close?
                               (fn [workers value]
                                 (m/on-worker workers
                                              (fn [] (let [c (a/chan 1)] (start value c) c))))
                               (fn [outputs]
                                 (loop [] (when-some [output (m/take outputs)]
                                            (when (m/put to output) (recur))))))))

;; A cell is a one-slot channel that holds a vector of [key value] entries.
(m/new-cell [] (m/holding (m/cell) []))
(m/alter [cell f] (let [entries (f (m/take cell))] (m/put cell entries) entries))
(m/without [entries k] (filterv (fn [entry] (not= k (first entry))) entries))
(m/lookup [entries k] (some (fn [entry] (when (= k (first entry)) (second entry))) entries))
(m/inside [tag handle]
          (if (m/handle? tag handle) (m/content handle) (m/escape :unknown-channel handle)))
(m/for-each [f xs] (loop [xs (seq xs)] (when xs (f (first xs)) (recur (next xs)))))
(m/all-at-once [f xs]
               (if (next xs)
                 (let [done (m/chan (count xs))]
                   (m/for-each (fn [x] (a/go (f x) (m/put-result done true)) nil) xs)
                   (m/for-each (fn [_] (m/take done)) xs))
                 (when (seq xs) (f (first xs)))))
(a/mult [source]
        (let [taps (m/new-cell)
              send-to (fn [value]
                        (fn [entry]
                          (let [c (nth entry 0 nil)]
                            (when-not (m/put c value)
                              (m/alter taps (fn [entries] (m/without entries c)))))))]
          (a/go (m/each-taken source (fn [value]
                                       (m/all-at-once (send-to value) (m/alter taps identity))))
                (m/all-at-once (fn [entry] (when (nth entry 1 nil) (a/close! (nth entry 0 nil))))
                               (m/alter taps identity)))
          (m/handle :mult [source taps])))
(a/tap ([mult c] (a/tap mult c true))
       ([mult c close?]
        (m/alter (second (m/inside :mult mult))
                 (fn [entries] (conj (m/without entries c) [c close?])))
        c))
(a/untap [mult c]
         (m/alter (second (m/inside :mult mult)) (fn [entries] (m/without entries c)))
         nil)
(a/untap-all [mult] (m/alter (second (m/inside :mult mult)) (constantly [])) nil)
(a/pub ([source topic-of] (a/pub source topic-of (constantly nil)))
       ([source topic-of buffer-for]
        (let [topics (m/new-cell)
              input (fn [mult] (first (m/inside :mult mult)))]
          (a/go (m/each-taken source (fn [value]
                                       (let [topic (topic-of value)]
                                         (when-some [mult (m/lookup (m/alter topics identity)
                                                                    topic)]
                                           (m/put (input mult) value)))))
                (m/for-each (fn [entry] (a/close! (input (nth entry 1 nil))))
                            (m/alter topics identity)))
          (m/handle :pub [source topics buffer-for]))))
(a/sub ([pub topic c] (a/sub pub topic c true))
       ([pub topic c close?]
        (let [parts (m/inside :pub pub)
              topics (nth parts 1 nil)
              buffer-for (nth parts 2 nil)
              ensure (fn [entries]
                       (if (m/lookup entries topic)
                         entries
                         (conj entries [topic (a/mult (a/chan (buffer-for topic)))])))]
          (a/tap (or (m/lookup (m/alter topics ensure) topic) (m/anything)) c close?))))
(a/unsub [pub topic c]
         (when-some [mult (m/lookup (m/alter (second (m/inside :pub pub)) identity) topic)]
           (a/untap mult c)))
(a/unsub-all ([pub] (m/alter (second (m/inside :pub pub)) (constantly [])) (m/anything))
             ([pub topic]
              (m/alter (second (m/inside :pub pub)) (fn [entries] (m/without entries topic)))
              (m/anything)))
