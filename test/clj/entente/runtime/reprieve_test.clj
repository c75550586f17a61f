(ns entente.runtime.reprieve-test
  "A failure stops a parent before its children, so that its cleanup can still use them."
  (:require
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.runtime.support :as support :refer [in-thread-and-go start thrown]]
   [entente.spec :as s]))

(s/defroles ::a ::b)

(s/defsession ::anything []
  (s/* (s/any)))

(defn- fail-once-waiting! [handle waiters]
  (support/await-waiters handle waiters)
  (.close handle)
  (thrown @handle)
  (support/await-exit handle))

(defn- start-worker [in done]
  (a/go (while (a/<! in)) (a/close! done)))

(deftest cleanup-may-drain-a-worker
  (in-thread-and-go
    (let [pool (a/chan 1)]
      (-> (start [k ::anything] nil
            (spawn (let [[in done] (repeatedly a/chan)]
                     (start-worker in done)
                     (try (take (k ::a ::b))
                          (finally (a/close! in) (take done) (put pool :connection)))))
            (a/<!! (k ::b ::a)))
          (fail-once-waiting! 3))
      (is (= :connection (a/poll! pool))))))

(defn- open-connection [log]
  (let [requests (a/chan)]
    (a/go-loop []
      (let [[command reply] (a/<! requests)]
        (a/<! (a/thread (swap! log conj command) nil))
        (a/>! reply :ok)
        (recur)))
    requests))

(defn- call [connection command]
  (let [reply (a/chan)]
    (a/>!! connection [command reply])
    (a/<!! reply)))

(deftest cleanup-may-ask-a-worker-which-is-stopped-afterwards
  (let [log (atom [])]
    (-> (start [k ::anything] nil
          (let [connection (open-connection log)]
            (try (a/<!! (a/go (a/<! (a/chan))))
                 (catch Exception e
                   (swap! log conj (call connection :roll-back))
                   (throw e)))))
        (fail-once-waiting! 3))
    (is (= [:roll-back :ok] (take-last 2 @log)))))

(deftest a-worker-that-cleanup-waits-for-in-vain-is-stopped
  (let [pool (a/chan 1)
        shared (a/chan)]
    (-> (start [k ::anything] nil
          (let [worker (a/go (a/alts! [shared (a/chan)]))]
            (try (a/<!! (k ::a ::b))
                 (finally (a/<!! worker) (a/>!! pool :connection)))))
        (fail-once-waiting! 2))
    (is (= [:connection nil] [(a/poll! pool) (a/offer! shared :job)]))))

(deftest a-child-takes-no-more-shared-work-during-its-parents-cleanup
  (let [jobs (a/chan)
        closed (promise)
        offered (promise)
        handle (start [k ::anything] nil
                 (a/go (a/>! (k ::a ::b) (a/<! jobs)))
                 (try (a/<!! (k ::b ::a))
                      (finally @closed (deliver offered (a/offer! jobs :job)))))]
    (support/await-waiters handle 2)
    (.close handle)
    (deliver closed true)
    (is (nil? @offered))
    (support/await-exit handle)))

(deftest a-child-does-not-take-a-stream-that-the-failure-cut-for-complete
  (let [seen (a/chan 1)]
    (-> (start [k ::anything] nil
          (let [out (a/pipe (k ::a ::b) (a/chan))
                reader (a/go (while (a/<! out)) (a/offer! seen :complete))]
            (try (a/<!! (k ::b ::a))
                 (finally (a/<!! reader)))))
        (fail-once-waiting! 3))
    (is (nil? (a/poll! seen)))))
