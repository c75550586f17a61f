(ns entente.runtime.ownership-test
  "A session waits for its own work only, and its failure stops nothing else."
  (:require
   [clojure.core.async :as async]
   [clojure.test :refer [deftest is testing]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.runtime.support :as support :refer [in-thread-and-go reason session thrown]]
   [entente.spec :as s])
  (:import
   (java.lang.ref WeakReference)
   (java.util.concurrent ConcurrentHashMap)))

(s/defroles ::a ::b ::c)

(s/defsession ::one []
  (s/--> Long ::a ::b))

(s/defsession ::anything []
  (s/* (s/any)))

(defn- boom []
  (throw (ex-info "boom" {})))

(defn- start-service
  "Answers each request with :pong, and never rests for long."
  []
  (let [requests (a/chan)]
    (a/go-loop []
      (let [[reply port] (a/alts! [requests (a/timeout 10)])]
        (when reply (a/>! reply :pong))
        (when (or reply (not= port requests)) (recur))))
    requests))

(defn- ping [service]
  (let [reply (a/chan 1)]
    (a/>!! service reply)
    (a/<!! reply)))

(def ^:private loaded-service (atom nil))

(defn- lazy-services
  "Functions that each start a service on their first call."
  []
  (let [delayed (delay (start-service))
        table (ConcurrentHashMap.)]
    (reset! loaded-service nil)
    [#(force delayed)
     (memoize start-service)
     #(.computeIfAbsent table 1 (reify java.util.function.Function (apply [_ _] (start-service))))
     #(or @loaded-service (load-string (pr-str `(reset! @#'loaded-service (#'start-service)))))]))

(deftest a-service-that-starts-in-a-session-is-not-its-process
  (testing "the session does not wait for it"
    (doseq [service (lazy-services)]
      (is (= :pong (session [] {:closed true} (ping (service)))))
      (a/close! (service))))
  (testing "a failure does not stop it"
    (doseq [service (lazy-services)]
      (thrown (session [] nil (service) (boom)))
      (is (= :pong (ping (service))))
      (a/close! (service))))
  (testing "nor does a failure that came first"
    (doseq [service (lazy-services)]
      (thrown (session [] nil (a/go (boom)) (thrown (a/<!! (a/chan))) (service)))
      (is (= :pong (ping (service))))
      (a/close! (service)))))

(deftest a-failure-does-not-land-in-a-delay
  (in-thread-and-go
    (let [input (a/chan)
          connection (delay (a/<!! input))
          handle (support/start [k ::anything] nil @connection)]
      (support/await-waiters handle 1)
      (.close handle)
      (thrown @handle)
      (a/<!! (spawn (put input :connected)))
      (is (= :connected @connection)))))

(deftest a-delay-in-the-body-is-the-sessions-own
  (is (= :entente/process-failed (reason (thrown (session [] nil @(delay (a/go (boom)))))))))

(deftest an-unlinked-channel-outlives-the-session-that-made-it
  (let [made (promise)]
    (thrown (session [] nil
              (deliver made (doto (a/chan 1) (a/>!! 1) (a/put! 2)))
              (boom)))
    (is (= [1 2 true 3] [(a/<!! @made) (a/<!! @made) (a/>!! @made 3) (a/<!! @made)]))))

(deftest a-failed-session-takes-nothing-from-a-shared-channel
  (in-thread-and-go
    (doseq [shared [(a/chan 1) (async/chan 1)]
            _ (range 20)]
      (thrown (g/session [k ::anything]
                (spawn (take shared))
                (a/thread (async/<!! shared))
                (a/go (async/<! shared))
                (a/take! shared identity)
                (support/await-waiters k 4)
                (boom)))
      (is (= [true :kept] [(a/offer! shared :kept) (a/poll! shared)])))))

(deftest a-reply-channel-whose-reader-has-failed-holds-no-one-up
  (let [made (promise)
        abandon #(thrown (session [] {:timeout 20} (a/<!! (doto (a/chan) (->> (deliver %))))))]
    (abandon made)
    (is (= [false false] [(a/>!! @made :reply) (async/>!! @made :reply)]))
    (testing "but it works again for anyone who takes"
      (let [taken (a/thread (a/<!! @made))]
        (support/await-true #(a/offer! @made :message))
        (is (= :message (a/<!! taken)))))))

(deftest a-tap-that-is-still-read-outlives-its-session
  (let [source (a/chan)
        copies (a/mult source)
        tap (promise)]
    (thrown (session [] nil (deliver tap (a/tap copies (a/chan 1))) (boom)))
    (is (= [1 2] (mapv #(do (a/>!! source %) (a/<!! @tap)) [1 2])))))

(deftest a-failure-spares-a-shared-monitor-that-its-processes-used
  (let [m (a/monitor ::anything)
        queue (a/chan 1 ::a ::b m {})]
    (thrown (session [] {:timeout 20} (a/>!! queue 1) (a/<!! (a/chan))))
    (is (= 1 (a/<!! queue)))
    (thrown (session [] nil (a/>!! queue 2) (boom)))
    (is (= 2 (a/<!! queue)))))

(defn- consume [ch]
  (while (a/<!! ch)))

(deftest a-session-does-not-wait-for-a-leak
  (doseq [mode [:enforce :observe :off]
          shared [(a/chan) (async/chan)]]
    (is (= [1 [0 1 2] 1 1]
           [(g/session [k ::one] {:mode mode}
              (a/go (a/<! (a/chan)))
              (a/go (a/>! (k ::a ::b) 1))
              (a/<!! (k ::a ::b)))
            (g/session [k (s/end)] {:mode mode} (a/<!! (a/into [] (a/take 3 (a/to-chan! (range))))))
            (g/session [k ::one] {:mode mode}
              (a/thread (consume shared))
              (a/go (a/>! (k ::a ::b) 1))
              (a/<!! (k ::a ::b)))
            (g/session [k ::one] {:mode mode}
              (a/go (a/>! (k ::a ::b) 1) (a/<! shared))
              (a/<!! (k ::a ::b)))]))
    (a/close! shared)))

(deftest a-leak-is-found-but-does-not-reject
  (let [report (g/check [k (s/end)] (a/go (a/<! (a/chan))))]
    (is (= [:cast [:leak]] [(:verdict report) (map :kind (:findings report))]))))

(defn- fetch [ch]
  (a/<!! ch))

(deftest a-proved-session-waits-for-those-who-owe-an-action
  (let [input (a/chan)
        handle (g/start [k (s/-->> Long ::a ::b)]
                 (a/thread (fetch input)
                           (g/static (a/>!! (k ::a ::b) 1) (a/<!! (k ::a ::b))))
                 :value)]
    (support/await-true #(= [[:thread 1]] (map (juxt :kind (comp count :waits))
                                               (:processes (g/status handle)))))
    (is (= [false nil] [(realized? handle) (:expected (first (:protocols (g/status handle))))]))
    (a/>!! input :go-on)
    (is (= :value @handle))))

(deftest an-outsider-may-take-the-last-step
  (let [own (promise)
        handle (support/start [k (s/-->> Long ::a ::b)] nil
                 (a/go (a/<! (a/chan)))
                 (a/>!! (k ::a ::b) 1)
                 (deliver own k)
                 :value)]
    (support/await-true #(= [:go] (map :kind (:processes (g/status handle)))))
    (is (= [1 :value] [(a/<!! (@own ::a ::b)) @handle]))))

(deftest a-long-session-lets-abandoned-go-blocks-be-collected
  (is (= :value (session [k ::anything] nil
                  (let [watch (let [held (Object.)]
                                (a/go (a/<! (a/chan)) held)
                                (WeakReference. held))]
                    (support/await-waiters k 1)
                    (dotimes [_ 3000] (a/go (a/<! (a/chan))))
                    (support/await-collected watch)
                    :value)))))

(defn- walk-in-session [items watch]
  (g/session [k ::anything]
    (a/<!! (a/onto-chan!! (a/chan 10) items))
    (support/await-collected watch)
    :collected))

(deftest a-session-lets-go-of-its-arguments
  (let [items (mapv (fn [_] (Object.)) (range 3))
        watch (WeakReference. items)]
    (is (= :collected (walk-in-session items watch)))))

(s/defsession ::stream []
  (s/causal (s/* (s/-->> Long ::a ::b)) (s/close ::a ::b)))

(deftest puts-that-wait-at-a-close-come-before-it
  (let [drain (fn [protocol wait!]
                (let [m (a/monitor protocol)
                      ch (a/chan 1 ::a ::b m {})]
                  (a/>!! ch 1)
                  (let [after-close (wait! ch)]
                    (a/close! ch)
                    (when (fn? after-close) (after-close))
                    [(vec (take-while some? (repeatedly #(a/<!! ch)))) (a/finish! m)])))]
    (is (= [[1 2 3] nil] (drain ::stream #(run! (partial a/put! %) [2 3]))))
    (is (= :entente/violation (reason (thrown (drain ::stream #(a/put! % "two"))))))
    (testing "one that goes elsewhere is not waited for"
      (is (= [[1] nil] (drain ::stream (fn [ch]
                                         (let [other (a/chan)]
                                           (async/do-alts identity [[ch 2] other] {})
                                           #(a/close! other)))))))
    (testing "and what would have followed it is not owed"
      (let [m (a/monitor (s/causal (s/* (s/-->> ::a ::b) (s/-->> ::b ::c)) (s/close ::a ::b)))
            [in out other] [(m ::a ::b) (m ::b ::c) (a/chan)]]
        (a/>!! in 1)
        (async/do-alts identity [[in 2] other] {})
        (run! a/close! [in other])
        (a/>!! out (a/<!! in))
        (is (= [nil 1 nil] [(a/<!! in) (a/<!! out) (a/finish! m)]))))
    (testing "one for which the protocol has no room yet comes after it"
      (is (= [[1 2] nil]
             (drain (s/par (s/* (s/-->> Long ::a ::b)) (s/close ::a ::b)) #(a/put! % 2))))))
  (is (= :proved (:verdict (g/check [k ::stream]
                             (dotimes [n 3] (a/put! (k ::a ::b) n))
                             (a/close! (k ::a ::b))
                             (while (a/<!! (k ::a ::b))))))))

(deftest n-gives-up-after-threads-that-entente-did-not-start
  (let [m (a/monitor ::stream {:n 2})
        ch (a/chan 8 ::a ::b m {})]
    (dotimes [n 3] (doto (Thread. #(a/>!! ch n)) .start .join))
    (let [readers (mapv (fn [_] (a/thread (consume ch) :done)) (range 2))]
      (support/await-waiters m 2)
      (a/close! ch)
      (is (= [:done :done] (map a/<!! readers))))))

(def config nil)
(def port-count 0)

(defn- set-up! []
  (alter-var-root #'config (constantly {:port 80})))

(deftest what-a-var-holds-at-compile-time-never-rejects
  (let [compiled #(binding [*ns* (the-ns 'entente.runtime.ownership-test)] (eval (list 'fn [] %)))
        send-port '(a/go (a/>! (k ::a ::b) (:port config)))
        receive '(a/<!! (k ::a ::b))
        sessions (mapv compiled
                       [`(g/session [~'k ::one] ~send-port ~receive)
                        `(g/session [~'k ::one] (g/static ~send-port) ~receive)
                        `(g/session [~'k (s/cat-every [~'_ (range port-count)] (::one))]
                           (a/go (a/>! (~'k ::a ::b) 80))
                           ~receive)])
        sets-it (compiled `(g/session [~'k ::one] (set-up!) ~send-port ~receive))]
    (with-redefs [config {:port 80} port-count 1]
      (is (= [80 80 80] (map #(%) sessions))))
    (with-redefs [config nil]
      (is (= 80 (sets-it))))))
