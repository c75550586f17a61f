(ns entente.runtime.deadlock-test
  "A deadlock is reported when it is certain, and only then."
  (:require
   [clojure.core.async :as async]
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.impl.runtime.session :as session]
   [entente.runtime.support :as support :refer [in-thread-and-go reason session start thrown]]
   [entente.spec :as s]))

(set! *warn-on-reflection* true)

(s/defroles ::a ::b)

(s/defsession ::anything []
  (s/* (s/any)))

(deftest crossed-puts-are-a-deadlock
  (in-thread-and-go
    (let [failure (thrown (session [k ::anything] {:closed true}
                            (spawn (put (k ::a ::b) 1) (take (k ::b ::a)))
                            (a/<!! (spawn (alts [[(k ::b ::a) 1] (a/chan)]) (take (k ::a ::b))))))]
      (is (= :entente/deadlock (reason failure)))
      (is (= [[[:take nil]] [[:put "a"]] [[:put "b"] [:take nil]]]
             (for [process (:processes (ex-data failure))]
               (map (juxt :op :from) (:waits process))))))))

(def ^:private leaks
  [#(a/put! % 1) #(a/take! % identity) #(a/pipe % (a/chan)) a/mult #(a/go (async/<! %))])

(deftest a-process-left-on-a-linked-channel-is-a-deadlock
  (doseq [leak leaks]
    (is (= :entente/deadlock
           (reason (thrown (session [k ::anything] {:closed true} (leak (k ::a ::b)))))))))

(deftest a-process-left-on-an-unlinked-channel-is-one-only-if-the-protocol-may-not-end
  (doseq [leak leaks]
    (is (= :value (session [k ::anything] {:closed true} (leak (a/chan)) :value)))
    (is (= :entente/deadlock
           (reason (thrown (session [k (s/--> ::a ::b)] {:closed true} (leak (a/chan)))))))))

(deftest only-vouched-channels-count
  (let [run (fn [protocol-facts body]
              (reason (thrown (session/run (update-in (support/config [::anything] {:timeout 100})
                                                      [:protocols 0] merge protocol-facts)
                                           body))))
        private {:private? #(= ["a" "b"] %&)}]
    (is (= :entente/deadlock (run private #(a/<!! (% ::a ::b)))))
    (is (= :entente/deadlock (run nil (fn [_] (a/<!! (session/vouch! (a/chan)))))))
    (is (= :entente/timeout (run private #(a/alts!! [(% ::a ::b) (% ::b ::a)]))))))

(deftest waits-that-others-can-end-are-no-deadlock
  (in-thread-and-go
    (let [plain (async/chan)
          older (a/chan)
          handle (start [k ::anything] {:closed true}
                   (let [done (spawn (take plain)
                                     (take older)
                                     (alts [(k ::a ::b) (a/timeout 20)])
                                     (alts [(k ::a ::b)] :default :none)
                                     (a/close! (k ::b ::a))
                                     (alts [(k ::a ::b) (k ::b ::a)])
                                     (alts [(k ::a ::b) [(k ::b ::a) 1]]))]
                     (first (a/<!! done))))]
      (doseq [ch [plain older]]
        (support/await-waiters handle 2)
        (a/>!! ch 1))
      (is (false? @handle)))))

(deftest a-future-is-an-outsider
  (is (= 1 (session [k ::anything] nil
             (future (support/await-waiters k 1)
                     (a/>!! (k ::a ::b) 1))
             (a/<!! (k ::a ::b)))))
  (is (= [nil nil] (session [] nil [@(future (session/current-config))
                                    (async/<!! (async/go (session/current-config)))]))))

(deftest a-channel-made-outside-is-not-covered-by-the-analysis
  (let [ch (a/chan)
        handle (session/start (assoc (support/config [::anything] nil) :closed? true)
                              #(a/<!! (a/link ch ::a ::b %)))]
    (support/await-waiters handle 1)
    (a/>!! ch 1)
    (is (= 1 @handle))))

(deftest busy-sessions-raise-no-false-alarm
  (in-thread-and-go
    (dotimes [_ 200]
      (is (= 20 (session [k ::anything] {:closed true}
                  (let [doubled (a/chan)]
                    (spawn (dotimes [i 5] (put (k ::a ::b) i)) (a/close! (k ::a ::b)))
                    (a/pipeline 2 doubled (map #(* 2 %)) (k ::a ::b))
                    (a/<!! (a/reduce + 0 (a/map identity [(a/merge [doubled])]))))))))))

(deftest a-waiter-that-runs-ahead-of-its-waker-raises-no-false-alarm
  ;; Spurious unparks let a thread see its result, and wait again, while its waker is still at work.
  (let [threads (atom [])
        handle (start [] {:closed true}
                 (let [ch (a/chan)]
                   (a/thread (swap! threads conj (Thread/currentThread))
                             (dotimes [i 50000] (a/>!! ch i)))
                   (swap! threads conj (Thread/currentThread))
                   (dotimes [_ 50000] (a/<!! ch))))]
    (while (not (realized? handle))
      (run! #(java.util.concurrent.locks.LockSupport/unpark %) @threads))
    (is (nil? (thrown @handle)))))

(deftest an-interrupted-process-counts-as-running
  (let [thread (promise)
        handle (start [k ::anything] {:closed true}
                 (a/thread (deliver thread (Thread/currentThread))
                           (thrown (a/<!! (k ::a ::b)))
                           (a/>!! (k ::b ::a) :interrupted))
                 (support/await-waiters k 1)
                 (.interrupt ^Thread @thread)
                 (support/await-true #(= [:put]
                                         (map :op (mapcat :waits (:processes (session/status k))))))
                 (a/<!! (k ::b ::a)))]
    (is (= :interrupted @handle))))

(deftest n-finds-a-deadlock-under-a-bare-monitor
  (in-thread-and-go
    (let [m (a/monitor ::anything :n 2)
          one (spawn (thrown (put (m ::a ::b) 1)))
          two (spawn (thrown (put (m ::b ::a) 1)))
          failure (a/<!! one)]
      (is (= :entente/deadlock (reason failure)))
      (is (= 2 (count (:processes (ex-data failure)))))
      (is (identical? failure (a/<!! two))))))

(deftest a-thread-that-ends-lowers-n
  (let [m (a/monitor ::anything :n 2)]
    (a/thread (a/>!! (m ::a ::b) 1))
    (is (= 1 (a/<!! (m ::a ::b))))
    (is (= :entente/deadlock (reason (thrown (a/<!! (m ::a ::b))))))))

(deftest n-counts-outsiders-in-a-session
  (is (= :entente/deadlock (reason (thrown (session [k ::anything] {:n 2}
                                             (future (thrown (a/<!! (k ::a ::b))))
                                             (a/<!! (k ::b ::a))))))))

(deftest n-ignores-waits-that-end-by-themselves
  (let [m (a/monitor ::anything :n 1)]
    (is (nil? (first (a/alts!! [(m ::a ::b) (a/timeout 5)]))))
    (is (nil? (first (a/alts!! [(a/timeout 5) (m ::a ::b)] :priority true))))
    (is (= [:none :default] (a/alts!! [(m ::a ::b)] :default :none)))
    (a/put! (m ::a ::b) 1)
    (is (= 1 (a/<!! (m ::a ::b))))))
