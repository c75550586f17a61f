(ns entente.frontend.analysis.real.scenarios
  "Small programs that use the modelled functions of entente.async, and give what they saw.

  A scenario is a form with holes. `(one-of x y)` is x or y, and a name such as `?buffer` is one of
  its row in `holes`. `(taken c)` and `(polled c)` are the next four values of c, with and without
  waiting. What a scenario sees may depend on the schedule, but whether it ends must not.")

(def holes
  '{?flag [true false]
    ?room [1 2 (a/buffer 1) (a/dropping-buffer 1) (a/sliding-buffer 1) (a/sliding-buffer 2)]
    ?buffer [nil nil ?room ?room ?room]
    ?items [[] [1] [1 2] [2 0 1] [1 2 3]]
    ;; A channel in any state.
    ?port [(a/chan ?buffer)
           (doto (a/chan ?buffer) (a/put! 1))
           (doto (a/chan ?buffer) (a/put! 1) (a/put! false))
           (doto (a/chan ?buffer) (a/take! identity))
           (doto (a/chan ?buffer) a/close!)
           (doto (a/chan ?buffer) (a/put! 1) (a/put! 2) a/close!)
           (a/promise-chan)
           (doto (a/promise-chan) (a/put! 1))]
    ;; A channel that closes after its numbers.
    ?source [(a/to-chan! ?items)
             (doto (a/chan) (a/onto-chan! ?items))
             (doto (a/chan 2) (a/put! 1) (a/put! 2) a/close!)]
    ?out [(a/chan ?buffer) (a/chan ?buffer) (doto (a/chan 1) a/close!)]
    ;; An operation on c that does not wait.
    ?step [(a/offer! c 3) (a/offer! c 4) (a/poll! c) (a/poll! c) (a/put! c 5) (a/close! c)
           (first (a/alts!! [c] :default :none)) (first (a/alts!! [[c 6]] :default :none))]
    ?reducer [+ (fn ([r] [r]) ([r x] (if (= 2 x) (reduced r) x))) (fn ([r] r) ([_ _] nil))]
    ?handler [nil (fn [_] nil) (fn [_] :handled)]
    ?plain-transducer [(map inc) (filter odd?) (remove odd?) (keep {1 :one})
                       (mapcat (fn [x] [x x])) (comp (map inc) (map -))]
    ;; Given 2, each of these throws or gives nil.
    ?failing-transducer [(map {0 :zero 1 :one 3 :three})
                         (map (fn [x] (/ 1 (- x 2))))
                         (comp (mapcat (fn [x] [1 x])) (map (fn [x] (/ 1 (- x 2)))))]
    ;; These keep state, stop early or add something at the end.
    ?stateful-transducer [(take 1) (take 0) (drop 1) (take-while odd?) (drop-while odd?) (dedupe)
                          (distinct) (partition-all 2) (partition-by odd?) (map-indexed vector)
                          (keep-indexed (fn [i x] (when (pos? i) x))) (comp (map vector) cat)
                          (comp (partition-all 2) (take 1))]
    ?rich-transducer [?stateful-transducer ?stateful-transducer
                      (fn [rf] (fn ([r] (rf r)) ([r x] (reduced (rf r x)))))
                      (fn [rf] (fn ([r] (rf (rf r :end))) ([r x] (rf r x))))
                      (fn [rf] (fn ([r] (rf (rf r :end))) ([r _] r)))]
    ?pipeline [a/pipeline a/pipeline-blocking]
    ?onto-chan [a/onto-chan! a/onto-chan!! a/onto-chan]})

(def ^:private operations
  '{:steps [16 (let [c ?port] [?step ?step ?step (polled c)])]
    :blocking [10 (let [c ?port] [(one-of (a/<!! c) (a/>!! c 3)) ?step (polled c)])]
    :overflow [6 (let [c (a/chan ?room)]
                   [(a/offer! c 1) (a/offer! c 2) (a/offer! c 3) (polled c)])]
    :shared-buffer [3 (let [buffer ((one-of a/buffer a/dropping-buffer a/sliding-buffer) 1)
                            c (a/chan buffer)
                            d (a/chan buffer)]
                        [(a/offer! c 1) (a/offer! d 2) (a/poll! d) (a/poll! c)])]
    :nil-put [4 (let [c ?port]
                  [(try (one-of (a/>!! c nil) (a/put! c nil) (a/offer! c nil)
                                (first (a/alts!! [[c nil]])))
                        (catch IllegalArgumentException _ :refused)
                        (catch AssertionError _ :refused))
                   (a/poll! c)])]
    :misuse [6 (let [c (a/chan 1)]
                 (try (one-of (a/chan 0) (a/chan nil (map inc)) (a/buffer 0) (a/timeout nil)
                              (a/close! nil) (a/<!! nil) (a/put! nil 1) (a/take! nil identity)
                              (a/alts!! []) (a/tap nil c) (a/untap nil c) (a/sub nil 1 c)
                              (a/to-chan! 1) (a/map inc 1) (a/transduce nil + 0 c)
                              (a/pipeline 0 c (map inc) (a/chan)))
                      [:returned]
                      (catch RuntimeException _ [:refused])
                      (catch AssertionError _ [:refused])))]
    :callbacks [8 (let [c ?port
                        done (a/promise-chan)
                        callback (fn [x] (a/put! done [x]))]
                    [(one-of (a/put! c 3 callback) (a/put! c 3 callback false)
                             (a/take! c callback) (a/take! c callback false))
                     (a/poll! done)
                     ?step
                     (a/<!! done)])]
    :alts [8 (let [c ?port
                   d ?port
                   [x port] (one-of (a/alts!! [c d])
                                    (a/alts!! [[c 3] d] :priority true)
                                    (a/alts!! [c d] :priority true)
                                    (a/alts!! [c [d 4]] :priority true :default :none)
                                    (a/alts!! [[c 3] [d 4]] :default :none)
                                    (a/alts!! [c [c 3]] :default :none))]
               [x (= port c) (= port :default) (a/poll! c) (a/poll! d)])]
    :alts-with-nil [3 (let [c (doto (a/chan 2) (a/put! 1))]
                        (try [(first (one-of (a/alts!! [c nil] :priority true)
                                             (a/alts!! [[c 2] nil] :priority true)
                                             (a/alts!! [nil c] :priority true)))]
                             (catch IllegalArgumentException _ [:refused])))]
    :timeout [3 (let [t (a/timeout 1) c ?port]
                  [(one-of (a/<!! t) (first (a/alts!! [c t])) (a/poll! t))])]
    ;; core.async shares a timeout among callers. So these are long, and nothing is left on them.
    :put-on-timeout [3 (let [t (a/timeout 987654) u (a/timeout 987654)]
                         (one-of [(a/put! t 1) (a/<!! t)]
                                 [(a/put! t 1) (a/poll! u) (a/poll! t)]
                                 [(= t u)]))]
    :added-to-unknown [6 (let [c (a/chan 1)
                               m (assoc (read-string (one-of "nil" "{:id 1, :c 2}")) :c c :n 3)
                               {:keys [id n] :as m} (one-of m (assoc m :id 4) (dissoc m :n)
                                                            (assoc (assoc m :c 5) :c (a/chan)))]
                           [(a/offer! (:c m) 1) (a/poll! c) n id])]
    :link [3 (let [c (a/link (a/chan (one-of 1 2)) "c" "d" k)]
               [(a/offer! c 1) (a/offer! c 2) (one-of (a/poll! c) (a/close! c)) (polled c)])]})

(def ^:private processes
  '{:threads [6 (let [c (a/chan ?buffer)
                      work (fn [] (a/>!! c 1) (a/close! c) (one-of 2 nil false))
                      result (one-of (a/thread (work)) (a/io-thread (work)) (a/thread-call work))]
                  [(a/<!! c) (a/<!! result) (a/<!! result) (a/<!! c)])]
    :go [3 (let [c (a/chan ?buffer)
                 result (a/go (one-of (a/>! c 1) (first (a/alts! [[c 1]])) [(a/<! c)]))]
             (a/put! c 2)
             (a/close! c)
             [(a/<!! c) (a/<!! c) (a/<!! result) (a/<!! result)])]
    :crash [3 (let [fail (fn [& _] (throw (ArithmeticException.)))]
                [(a/<!! (one-of (a/thread (fail)) (a/thread-call fail)
                                (a/reduce fail 0 (a/to-chan! [1]))))])]})

(def ^:private transducers
  '{:plain [6 (let [c (a/chan ?room ?plain-transducer)]
                [(a/offer! c 1) (one-of (a/offer! c 2) ?step) (a/poll! c) (a/poll! c)])]
    :failing [9 (let [c (a/chan 3 ?failing-transducer ?handler)]
                  [(a/>!! c 2) (a/put! c 1) (a/poll! c) (a/poll! c)])]
    :rich [5 (let [c (a/chan 3 ?rich-transducer)]
               [(a/>!! c 1) (a/>!! c 2) (a/close! c) (a/<!! c) (a/<!! c)])]
    :through [16 (let [c (a/chan (one-of 1 2) (one-of ?plain-transducer ?stateful-transducer))]
                   (a/onto-chan! c (one-of [1 1 2] [2 1 3 4]))
                   [(one-of (a/<!! c) (first (a/alts!! [c]))) (taken c)])]
    :chosen [6 (let [c (a/chan 1 (one-of ?plain-transducer ?stateful-transducer))]
                 [(first (a/alts!! [[c 1]])) (first (a/alts!! [[c 2]] :default :full))
                  (a/close! c) (polled c)])]
    :unused [5 (let [c (a/chan 1 ?rich-transducer)] (a/close! c) [(a/<!! c) (a/<!! c)])]
    ;; A put that waits goes through the transducer only when there is room for it.
    :waiting [6 (let [c (a/chan 1 (one-of ?plain-transducer ?failing-transducer) (fn [_] :handled))]
                  [(a/put! c 1) (a/put! c 2) (one-of nil (a/close! c)) (a/poll! c) (a/poll! c)])]
    :promise [4 (let [c (a/promise-chan (one-of ?plain-transducer ?rich-transducer))]
                  [(a/offer! c 2) ?step (a/poll! c) (a/close! c) (a/poll! c)])]})

(def ^:private combinators
  '{:onto-chan [5 (let [c ?out] [(a/<!! (?onto-chan c ?items)) (polled c) (a/offer! c 4)])]
    :onto-chan-left-open [3 (let [c (a/chan 4)]
                              [(a/<!! (?onto-chan c ?items ?flag)) (a/offer! c 4) (polled c)])]
    :to-chan [6 (taken ((one-of a/to-chan! a/to-chan!! a/to-chan)
                        (one-of ?items nil (list false 1) (map inc [1 2]) {:n 1} "ab")))]
    :pipe [6 (let [in ?source out ?out]
               [(= out (one-of (a/pipe in out) (a/pipe in out ?flag))) (taken out) (a/poll! in)])]
    :split [4 (let [[yes no] (one-of (a/split odd? ?source ?buffer 3) (a/split some? ?source))]
                [(taken yes) (taken no)])]
    :reduce [8 (let [in ?source
                     result (one-of (a/reduce ?reducer 0 in)
                                    (a/into (one-of [] nil #{0}) in)
                                    (a/transduce ?plain-transducer conj [] in)
                                    (a/transduce (map inc) ?reducer 0 in))]
                 [(a/<!! result) (a/<!! result) (taken in)])]
    :take [5 (let [in ?source]
               [(taken (one-of (a/take (one-of 0 1 2) in) (a/take 2 in ?buffer))) (taken in)])]
    :merge [5 (taken (one-of (a/merge []) (a/merge [?source] ?buffer) (a/merge [?source (a/chan)])
                             (a/merge [(a/to-chan! [1 2]) (a/to-chan! [3])])
                             (let [in ?source] (a/merge [in in]))))]
    :map [5 (let [in ?source]
              [(taken (one-of (a/map inc [in] ?buffer) (a/map vector [in (a/to-chan! [4])])
                              (a/map vector [in in])))
               (taken in)])]})

(def ^:private pipelines
  '{:pipeline [6 (let [out ?out
                       done (?pipeline (one-of 1 1 2) out (one-of ?plain-transducer (take 1))
                                       (a/to-chan! (one-of [] [1] [1 2])))]
                   [(taken out) (a/<!! done)])]
    :pipeline-left-open [2 (let [out (a/chan 2)]
                             [(a/<!! (?pipeline 1 out (map inc) (a/to-chan! [1]) ?flag))
                              (a/offer! out 3)
                              (polled out)])]
    :pipeline-failing [9 (let [out (a/chan 4)]
                           (a/<!! (?pipeline 1 out ?failing-transducer (a/to-chan! [2]) true
                                             ?handler))
                           (polled out))]
    :pipeline-rich [5 (let [out (a/chan 4)]
                        (a/<!! (?pipeline 1 out ?rich-transducer (a/to-chan! [1])))
                        (polled out))]
    :pipeline-with-effects [2 (let [out (a/chan 2)
                                    log (a/chan 2)
                                    logging (map (fn [x] (a/>!! log x) x))]
                                (a/<!! (a/pipeline-blocking (one-of 1 2) out logging
                                                            (a/to-chan! [1 2])))
                                [(polled log) (a/<!! out)])]
    :pipeline-async [5 (let [out (one-of (a/chan 4) (a/chan 4) (doto (a/chan 1) a/close!))
                             start (one-of (fn [_ c] (a/close! c))
                                           (fn [x c] (a/put! c x) (a/close! c))
                                           (fn [x c] (a/thread (a/>!! c x) (a/close! c)))
                                           (fn [x c] (a/onto-chan! c [x x])))]
                         [(a/<!! (a/pipeline-async 1 out start (a/to-chan! (one-of [1] [1 2]))
                                                   ?flag))
                          (polled out)
                          (a/offer! out 3)])]})

(def ^:private hubs
  '{:mult [6 (let [in (a/chan) hub (a/mult in) c (a/chan 3) d (one-of (a/chan 3) ?out)]
               [(= c (a/tap hub c))
                (do (a/tap hub d ?flag)
                    (one-of nil (a/tap hub c) (a/untap hub d) (a/untap hub d)))
                (a/>!! in 1)
                (a/close! in)
                (taken c)
                (a/poll! d)])]
    :tap-left-open [2 (let [in (a/chan) c (a/tap (a/mult in) (a/chan) ?flag)]
                        (a/close! in)
                        [(a/<!! c)])]
    :untap [4 (let [in (a/chan) hub (a/mult in) c (a/chan 3)]
                (a/tap hub c)
                [(a/>!! in 1)
                 (one-of (a/untap hub c) (a/untap-all hub))
                 (a/>!! in 2)
                 (a/>!! in 3)
                 (polled c)])]
    :pub [6 (let [in (a/chan)
                  hub (one-of (a/pub in odd?) (a/pub in odd? (fn [_] ?buffer)))
                  c (a/chan 3)]
              [(= c (one-of (a/sub hub true c) (a/sub hub true c ?flag)))
               (a/>!! in 1)
               (a/>!! in 2)
               (a/close! in)
               (taken c)])]
    ;; No one reads c, so the 2 gets through only if c is no longer subscribed.
    :unsub [4 (let [in (a/chan) hub (a/pub in odd?) c (a/chan) d (a/chan 1)]
                (a/sub hub true c)
                (one-of (a/unsub hub true c) (a/unsub hub false c) (a/unsub-all hub true)
                        (a/unsub-all hub))
                (a/sub hub false d)
                (a/onto-chan! in [1 1 2])
                [(a/<!! d)])]})

(def ^:private mixes
  '{:mix [8 (let [out (a/chan 4) mix (a/mix out) c (a/chan) d (a/chan)]
              (a/admix mix c)
              (one-of (a/toggle mix {d {:mute true}}) (a/toggle mix {d {:solo false}})
                      (a/admix mix d) (do (a/solo-mode mix :mute) (a/toggle mix {d {:solo true}})))
              [(a/>!! d 1) (a/>!! c 2) (a/>!! c 3) (polled out)])]
    :unmix [6 (let [out (a/chan 1) mix (a/mix out) c (a/to-chan! [1]) d (a/to-chan! [2])]
                (a/toggle mix {c {:pause true}})
                (one-of nil (a/unmix mix c) (a/unmix-all mix) (a/solo-mode mix :pause))
                (a/admix mix d)
                [(a/<!! out) (a/<!! c)])]})

(def ^:private deprecated
  '{:reading [16 (let [in ?source]
                   (taken (one-of (a/map< inc in) (a/filter< odd? in) (a/remove< odd? in ?buffer)
                                  (a/mapcat< range in) (a/unique in) (a/partition 2 in)
                                  (a/partition-by pos? in ?buffer))))]
    :writing [12 (let [out (one-of (a/chan 4) (a/chan 4) (doto (a/chan 1) a/close!))
                       in (one-of (a/map> inc out) (a/filter> odd? out) (a/remove> odd? out)
                                  (a/mapcat> range out 2))]
                   [(a/>!! in 1) (a/put! in 2) (a/close! in) (taken out)])]})

(def scenarios
  "For each name, how many cases to draw in an ordinary run, and the form."
  (into (sorted-map) (concat operations processes transducers combinators pipelines hubs mixes
                             deprecated)))

(def readers
  "Each of these reads from `in`, and no one reads what it gives."
  '[(a/pipe in (a/chan ?buffer))
    (a/pipe in (doto (a/chan) a/close!))
    (a/split odd? in ?buffer nil)
    (a/take 3 in ?buffer)
    (a/merge [in] ?buffer)
    (a/map inc [in] ?buffer)
    (a/admix (a/mix (a/chan ?buffer)) in)
    (a/filter< odd? in ?buffer)
    (a/mapcat< (fn [x] [x x]) in ?buffer)
    (a/partition 2 in)
    (a/map vector [(a/chan) in])
    (a/reduce (fn [_ x] (reduced x)) 0 in)
    (?pipeline (one-of 1 2) (a/chan) (map inc) in)
    (a/pipeline-async 1 (a/chan) (fn [x c] (a/put! c x) (a/close! c)) in)
    (a/tap (a/mult in) (a/chan ?buffer))
    (a/sub (a/pub in odd? (fn [_] ?buffer)) true (a/chan))])
