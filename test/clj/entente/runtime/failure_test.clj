(ns entente.runtime.failure-test
  "Each ordinary mistake ends the session with one clear error that every party sees."
  (:require
   [clojure.core.async :as async]
   [clojure.string :as str]
   [clojure.test :refer [deftest is testing]]
   [entente.async :as a]
   [entente.impl.runtime.session :as session]
   [entente.runtime.support :as support :refer [in-thread-and-go reason session start thrown]]
   [entente.spec :as s]))

(set! *warn-on-reflection* true)

(s/defroles ::a ::b ::c)

(s/defsession ::ping []
  (s/--> Long ::a ::b)
  (s/--> Long ::b ::a))

(s/defsession ::stream []
  (s/* (s/--> Long ::a ::b))
  (s/close ::a ::b))

(s/defsession ::answer-then-close []
  (s/--> Long ::a ::b)
  (s/close ::a ::b))

(s/defsession ::letter []
  (s/-->> Long ::a ::b))

(s/defsession ::anything []
  (s/* (s/any)))

(defmacro ^:private this-line []
  (:line (meta &form)))

(deftest a-wrong-order-is-one-failure-for-every-party
  (in-thread-and-go
    (let [seen (repeatedly 4 promise)
          [putter taker bystander sleeper] seen
          failure (thrown (session [k ::ping] nil
                            (spawn (deliver bystander (thrown (put (a/chan) 1))))
                            (spawn (deliver sleeper (thrown (take (a/timeout 1000000)))))
                            (spawn (deliver taker (thrown (take (k ::b ::a)))))
                            (support/await-waiters k 3)
                            (spawn (deliver putter (thrown (put (k ::b ::a) 2))))))]
      (is (= {:reason :entente/violation :type :sync :message 2 :sender "b" :receiver "a" :trace []
              :expected [{:type :sync :sender "a" :receiver "b" :sort "Long"}]}
             (select-keys (ex-data failure)
                          [:reason :type :message :sender :receiver :trace :expected])))
      (is (every? #(identical? failure @%) seen)))))

(deftest a-violation-names-the-put-whichever-end-came-last
  (let [text #(str "Protocol :entente.runtime.failure-test/ping "
                   "does not allow b → a (2) here.  failure_test.clj:" %
                   "\n  payload:  Integer, expected Long"
                   "\n  so far:   a → b (1)\n  expected: b → a (Long)")
        run (fn [reply]
              (ex-message (thrown (session [k ::ping] nil
                                    (a/put! (k ::a ::b) 1)
                                    (a/<!! (k ::a ::b))
                                    (reply (k ::b ::a))
                                    (support/await-waiters k 1)
                                    (a/<!! (k ::b ::a))))))]
    (is (= (text (this-line)) (run #(a/thread (a/>!! % (Integer/valueOf 2))))))
    (is (= (text (this-line)) (run #(a/go (a/>! % (Integer/valueOf 2))))))
    (is (= (text (this-line)) (run #(a/go (a/alt! [[% (Integer/valueOf 2)]] :sent)))))))

(deftest a-refused-message-is-never-delivered
  (doseq [protocol [::ping ::letter]]
    (let [taken (promise)
          failure (thrown (session [k protocol] nil
                            (async/take! (k ::a ::b) #(deliver taken [%]))
                            (a/>!! (k ::a ::b) "one")))]
      (is (= [:entente/violation [nil]] [(reason failure) @taken])))))

(deftest a-channel-of-the-wrong-kind-gets-a-hint
  (is (re-find #"hint: +the channel has a buffer"
               (ex-message (thrown (session [k ::ping] {:buffer (constantly 1)}
                                            (a/>!! (k ::a ::b) 1)))))))

(deftest payloads-print-bounded-and-are-not-realised
  (let [realised (atom 0)]
    (doseq [payload [(range) (repeat :x)
                     (repeatedly #(swap! realised inc)) {:deep [[[[(cycle [1])]]]]}
                     (vec (range 100000)) (str/join (repeat 10000 "line\n")) (atom (range))
                     (object-array [(range)])]]
      (let [failure (thrown (session [k ::letter] nil (a/>!! (k ::a ::b) payload)))]
        (is (identical? payload (:message (ex-data failure))))
        (is (< (count (str failure)) 500))
        (is (<= (count (str/split-lines (str failure))) 3))))
    (is (zero? @realised))))

(deftest a-forgotten-close-is-a-deadlock-that-expects-it
  (in-thread-and-go
    (let [failure (thrown (session [k ::stream] {:closed true}
                            (spawn (put (k ::a ::b) 1))
                            (spawn (while (take (k ::a ::b))))))]
      (is (= :entente/deadlock (reason failure)))
      (is (re-find #"waiting: +(thread|go block), to take from a → b  failure_test.clj:\d+"
                   (ex-message failure)))
      (is (str/includes? (ex-message failure) "close a → b")))))

(deftest an-early-end-says-who-owes-what
  (in-thread-and-go
    (let [unclosed (thrown (session [k ::answer-then-close] nil
                             (spawn (put (k ::a ::b) 1))
                             (a/<!! (k ::a ::b))))
          unread (thrown (session [k ::letter] nil (spawn (put (k ::a ::b) 1))))]
      (is (= [:entente/incomplete :entente/incomplete] (map reason [unclosed unread])))
      (is (str/includes? (ex-message unclosed) "a to close a → b"))
      (is (str/includes? (ex-message unread) "b to take from a"))
      (is (= [{:from "a" :to "b" :count 1}] (:unread (ex-data unread)))))))

(deftest an-unread-message-is-incomplete-even-if-the-protocol-may-end
  (let [failure (thrown (session [k (s/* (s/any [::a ::b ::c]))] {:buffer (constantly 1)}
                          (a/>!! (k ::a ::b) 1)
                          (dotimes [i 500]
                            (doto (a/chan 1 ::b ::c k {}) (a/>!! i) a/<!!))))]
    (is (str/includes? (ex-message failure) "b has not taken 1 message from a"))))

(deftest an-exception-in-a-worker-fails-the-session
  (in-thread-and-go
    (let [cause (ex-info "boom" {})
          failure (thrown (session [k ::ping] nil
                            (spawn (take (k ::a ::b)) (throw cause))
                            (a/>!! (k ::a ::b) 1)
                            (a/<!! (k ::b ::a))))]
      (is (= [:entente/process-failed cause] [(reason failure) (ex-cause failure)]))
      (is (re-find #"threw ExceptionInfo: boom  failure_test.clj:\d+" (ex-message failure))))))

(deftest any-kind-of-process-can-fail-the-session
  (let [cause (ex-info "boom" {})
        fail (fn [& _] (throw cause))]
    (doseq [run [fail
                 #(a/take! (a/timeout 1) fail)
                 #(a/take! (a/to-chan! []) fail false)
                 #(a/reduce fail 0 (a/to-chan! [1]))
                 #(a/pipeline 2 (a/chan) (map fail) (a/to-chan! [1]))
                 #(a/pub (a/to-chan! [1]) fail)]]
      (is (identical? cause (ex-cause (thrown (session [] nil (run) (a/<!! (a/chan))))))))))

(deftest a-nil-put-fails-the-session
  (in-thread-and-go
    (let [failure (thrown (session [k ::ping] nil
                            (spawn (put (k ::a ::b) (:missing {})))
                            (a/<!! (k ::a ::b))))]
      (is (= :entente/process-failed (reason failure)))
      (is (re-find #"Can't put nil on channel  failure_test.clj:\d+" (ex-message failure))))))

(deftest a-close-in-finally-does-not-hide-the-first-cause
  (in-thread-and-go
    (doseq [protocol [::answer-then-close ::stream]
            _ (range 20)]
      (let [cause (ex-info "first" {})
            failure (thrown (session [k protocol] nil
                              (spawn (try (throw cause) (finally (a/close! (k ::a ::b)))))
                              (spawn (try (inc (take (k ::a ::b)))
                                          (finally (a/close! (k ::b ::c)))))
                              (a/<!! (k ::b ::c))))]
        (is (identical? cause (ex-cause failure)) (str protocol))))))

(deftest nor-does-what-follows-the-close
  (in-thread-and-go
    (let [cause (ex-info "first" {})
          failure (thrown (session [k ::answer-then-close] nil
                            (spawn (try (throw cause)
                                        (catch ArithmeticException _ nil)
                                        (finally (a/close! (k ::a ::b)) (put (k ::b ::c) :done))))
                            (a/<!! (k ::a ::b))))]
      (is (identical? cause (ex-cause failure))))
    (testing "with a bare monitor"
      (support/uncaught
        (fn [printed]
          (let [cause (ex-info "first" {})
                m (a/monitor ::answer-then-close)]
            (spawn (try (throw cause) (finally (a/close! (m ::a ::b)))))
            (is (identical? cause (ex-cause (thrown (a/<!! (m ::a ::b))))))
            (support/await-true #(seq @printed))))))
    (testing "but an exception that was dealt with is no cause"
      (is (= :entente/violation
             (reason (thrown (session [k ::answer-then-close] nil
                               (spawn (try (try (throw (ex-info "handled" {}))
                                                (finally (a/close! (a/chan))))
                                           (catch Exception _ nil))
                                      (a/close! (k ::a ::b)))
                               (a/<!! (k ::a ::b))))))))))

(deftest a-timeout-does-not-wait-for-a-predicate
  (let [released (promise)
        handle (start [k (s/--> (fn [_] @released) ::a ::b)] {:timeout 50}
                 (a/thread (a/>!! (k ::a ::b) 1))
                 (a/<!! (k ::a ::b)))]
    (is (= :entente/timeout (reason (thrown @handle))))
    (deliver released true)))

(deftest a-refused-close-is-a-violation
  (in-thread-and-go
    (let [failure (thrown (session [k ::answer-then-close] nil
                            (spawn (a/close! (k ::a ::b)))
                            (a/<!! (k ::a ::b))))]
      (is (= [:entente/violation :close] ((juxt :reason :type) (ex-data failure)))))))

(deftest after-a-failure
  (let [outside (a/chan 1)
        linked (promise)
        late (promise)
        operations [a/<!! a/poll! #(a/>!! % 1) #(a/offer! % 1) #(a/put! % 1) #(a/alts!! [%])]
        failure (thrown (session [k ::letter] nil
                          (deliver linked (doto (k ::a ::b) (a/>!! 1)))
                          (a/thread (thrown (a/<!! (a/chan)))
                                    (deliver late [(mapv #(thrown (% outside)) operations)
                                                   (a/close! outside)]))
                          (support/await-waiters k 1)
                          (throw (ex-info "boom" {}))))]
    (testing "outsiders find its linked channels closed and empty"
      (is (= [nil nil false false false [nil @linked]] (mapv #(% @linked) operations)))
      (is (= [nil nil false] [(a/close! @linked) (async/<!! @linked) (async/>!! @linked 1)])))
    (testing "its processes send nothing more, but can close what others wait on"
      (is (= [[(repeat 6 failure) nil] nil] [@late (a/<!! outside)])))))

(deftest outsiders-that-wait-are-woken
  (let [waits (promise)]
    (thrown (session [k ::ping] nil
              (deliver waits [(future (a/<!! (k ::b ::a))) (future (async/>!! (k ::a ::c) 1))])
              (support/await-waiters k 2)
              (throw (ex-info "boom" {}))))
    (is (= [nil false] (map deref @waits)))))

(deftest only-the-outsider-whose-commit-is-refused-gets-the-exception
  (let [parties (promise)
        failure (thrown (session [k ::ping] nil
                          (let [taker (future (a/<!! (k ::a ::b)))]
                            (support/await-waiters k 1)
                            (deliver parties [taker (future (thrown (a/>!! (k ::a ::b) :bad)))]))
                          (a/<!! (k ::b ::a))))]
    (is (= [nil failure] (map deref @parties)))))

(deftest a-failure-is-a-plain-exception-info
  (let [failure (thrown (session [k ::letter] nil (a/>!! (k ::a ::b) :bad)))]
    (is (= clojure.lang.ExceptionInfo (type failure)))
    (is (= (into {} (ex-data failure)) (ex-data failure)))))

(deftest the-session-does-not-wait-for-a-busy-process
  (let [release (promise)]
    (is (= :entente/violation (reason (thrown (session [k ::letter] nil
                                                (a/thread @release)
                                                (thrown (a/>!! (k ::a ::b) :wrong))
                                                :ignored)))))
    (deliver release true)))

(deftest a-body-that-waits-on-something-else-is-not-left-there
  (is (= :entente/process-failed (reason (thrown (session [] nil (a/thread (/ 1 0)) @(promise))))))
  (is (= :entente/timeout (reason (thrown (session [] {:timeout 1}
                                            (thrown @(promise))
                                            (.interrupt (Thread/currentThread)))))))
  (is (false? (Thread/interrupted))))

(deftest a-wait-that-includes-a-timeout-says-so
  (let [text #(ex-message (thrown (session [] {:timeout 20}
                                    (a/alts!! [(a/chan) (a/timeout 60000)]))))
        ;; The session may time out before its body waits.
        waiting (some #(re-find #"waiting:.*" %) (repeatedly text))]
    (is (str/includes? waiting "an unlinked channel or take from a timeout"))))

(deftest a-body-that-cleans-up-is-not-interrupted
  (let [cleaned (promise)]
    (thrown (session [] {:timeout 1}
              (try (a/<!! (a/chan))
                   (finally (deliver cleaned (deref (promise) 400 :undisturbed))))))
    (is (= :undisturbed (deref cleaned 0 :interrupted)))))

(deftest a-failure-leaves-no-process-and-prints-nothing
  (is (= [] (support/uncaught
              (fn [_]
                (let [handle (start [k ::ping] nil
                               (dotimes [_ 5]
                                 (a/thread (a/<!! (k ::b ::a)))
                                 (a/go (a/alts! [(async/chan) (k ::c ::a)])))
                               (a/pipeline 2 (async/chan) (map inc) (async/chan))
                               (a/mix (a/chan))
                               (a/put! (a/chan) 1 identity)
                               (a/>!! (k ::b ::a) 1))]
                  (is (= :entente/violation (reason (thrown @handle))))
                  (support/await-exit handle)))))))

(deftest a-failed-session-closes-the-pipes-that-lead-out
  (doseq [feed [#(a/pipe (a/chan) %) #(a/pipeline 2 % (map inc) (a/chan))
                #(a/tap (a/mult (a/chan)) %)
                #(a/onto-chan! % (range)) #(a/onto-chan!! % (range))]]
    (let [out (async/chan)]
      (thrown (session [] nil
                (feed out)
                (throw (ex-info "boom" {}))))
      (is (some? (async/<!! (async/into [] out)))))))

(deftest a-hub-outlives-the-sessions-that-use-it
  (let [source (a/chan)
        topics (a/pub source identity)]
    (thrown (session [] nil
              (a/sub topics :news (a/chan))
              (throw (ex-info "boom" {}))))
    (is (= [:news :news] (session [] {:closed true}
                           (let [news (a/sub topics :news (async/chan))]
                             (a/onto-chan! source [:news :news] false)
                             [(a/<!! news) (a/<!! news)]))))))

(deftest a-timeout-shows-who-waits-where
  (let [failure (thrown (session [k ::ping] {:timeout 50} (a/<!! (k ::a ::b))))]
    (is (= :entente/timeout (reason failure)))
    (is (re-find #"within 50 ms" (ex-message failure))))
  (is (= :quick (session [] {:timeout 100000} :quick))))

(deftest a-failure-reaches-into-a-nested-session
  (let [failure (thrown (session [] {:timeout 20} (session [] nil (a/<!! (a/chan)))))]
    (is (= :entente/timeout (reason failure)))))

(deftest an-interrupt-ends-the-session-and-is-rethrown
  (doseq [body [#(a/<!! (% ::a ::b)) #(a/go (a/<! (% ::a ::b)))]]
    (let [k (promise)
          outcome (promise)
          thread (Thread. ^Runnable #(deliver outcome
                                              (thrown (session [own ::ping] nil (deliver k own)
                                                               (body own)))))]
      (.start thread)
      (support/await-waiters @k 1)
      (.interrupt thread)
      (is (instance? InterruptedException @outcome))
      (support/await-exit @k)
      (is (= :failed (:state (session/status @k)))))))

(deftest a-predicate-that-goes-wrong-is-the-cause
  (doseq [[test cause] [[#(/ 1 %) ArithmeticException]
                        [(fn [_] (a/poll! (a/chan))) IllegalStateException]]]
    (let [failure (thrown (session [k (s/-->> test ::a ::b)] nil (a/>!! (k ::a ::b) 0)))]
      (is (= :entente/violation (reason failure)))
      (is (instance? cause (ex-cause failure))))))

(s/defsession ::countdown [n]
  (s/--> Long ::a ::b)
  (s/let [_ (/ 1 n)]
    (::countdown (dec n))))

(deftest an-error-in-the-protocol-fails-the-session
  (is (= :entente/invalid-protocol
         (reason (thrown (session [k (countdown 2)] nil
                           (a/onto-chan! (k ::a ::b) (range))
                           (while (a/<!! (k ::a ::b)))))))))
