(ns entente.runtime.cleanup-test
  "After a failure, cleanup runs to its end, and everything else comes to one."
  (:require
   [clojure.core.async :as async]
   [clojure.test :refer [deftest is testing]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.runtime.support :as support :refer [in-thread-and-go reason session start thrown]]
   [entente.spec :as s])
  (:import
   (java.io PipedInputStream PipedOutputStream)
   (java.net InetAddress ServerSocket Socket)
   (java.util.concurrent CompletableFuture CountDownLatch LinkedBlockingQueue)))

(s/defroles ::a ::b)

(s/defsession ::anything []
  (s/* (s/any)))

(defn- boom []
  (throw (ex-info "boom" {})))

(defn- fail! [handle]
  (.close handle)
  (thrown @handle))

(defn- await-interrupts
  "Returns once a session that fails now has had its turn to be interrupted, and then another."
  []
  (dotimes [_ 2]
    (thrown (session [] nil (a/go (boom)) @(promise)))))

(defmacro ^:private with-cleanup [cleanup & body]
  `(try ~@body (finally ~cleanup)))

(deftest cleanup-may-use-channels
  (in-thread-and-go
    (doseq [fails-first? [true false]]
      (let [[requests replies done] (repeatedly a/chan)
            handle (start [k ::anything] nil
                     (spawn (with-cleanup (do (put requests :roll-back)
                                              (put done [(take replies) (put (k ::a ::b) :bye)]))
                              (when fails-first? (take (k ::b ::a)))))
                     (a/<!! (k ::b ::b)))]
        (support/await-waiters handle 2)
        (fail! handle)
        (is (= [:roll-back true [:rolled-back false]]
               [(a/<!! requests) (a/>!! replies :rolled-back) (a/<!! done)]))
        (support/await-exit handle)))))

(defn- hand-back [pool]
  (a/go (a/>! pool :connection)))

(deftest a-process-that-cleanup-starts-is-cleanup
  (in-thread-and-go
    (doseq [fails-first? [true false]]
      (let [pool (a/chan)
            handle (start [k ::anything] nil
                     (spawn (try (when fails-first? (take (k ::a ::b))) (finally (hand-back pool))))
                     (a/<!! (k ::b ::a)))]
        (support/await-waiters handle 2)
        (fail! handle)
        (is (= :connection (a/<!! pool)))))))

(deftest no-interrupt-lands-in-cleanup
  (let [release (promise)
        waits [#(try :done (finally @release))
               #(try (boom) (finally @release))
               #(try (boom) (catch Exception _ @release))]
        started (CountDownLatch. (count waits))
        interrupted (atom [])
        handle (start [] nil
                 (doseq [wait waits]
                   (a/thread (.countDown started)
                             (swap! interrupted conj
                                    (instance? InterruptedException (thrown (wait)))))))]
    (.await started)
    (fail! handle)
    (await-interrupts)
    (release true)
    (support/await-exit handle)
    (is (= [false false false] @interrupted))))

(defn- on-each-kind-of-thread [f]
  (when-let [start-virtual (try (.getMethod Thread "startVirtualThread" (into-array [Runnable]))
                                (catch NoSuchMethodException _ nil))]
    (.join (.invoke start-virtual nil (object-array [(bound-fn* f)]))))
  (f))

(deftest no-interrupt-lands-in-io
  (on-each-kind-of-thread
    (fn []
      (with-open [server (ServerSocket. 0 1 (InetAddress/getLoopbackAddress))
                  socket (Socket. (InetAddress/getLoopbackAddress) (.getLocalPort server))
                  peer (.accept server)
                  pipe (PipedOutputStream.)]
        (doseq [[in out] [[(.getInputStream socket) (.getOutputStream peer)]
                          [(PipedInputStream. pipe) pipe]]]
          (let [got (atom nil)]
            (thrown (session [] nil
                      (a/go (boom))
                      (future (await-interrupts) (doto out (.write 7) .flush))
                      (reset! got (.read in))))
            (is (= 7 @got))))))))

(deftest no-interrupt-leaves-a-plain-take-behind
  (let [shared (async/chan 1)
        [started got] (repeatedly promise)
        handle (start [] nil (a/thread (started true) (deliver got (async/<!! shared))))]
    @started
    (fail! handle)
    (await-interrupts)
    (async/>!! shared :message)
    (is (= :message @got))))

(deftest a-failed-session-leaves-no-thread-waiting
  (let [waits [#(deref (promise))
               #(.await (CountDownLatch. 1))
               #(.take (LinkedBlockingQueue.))
               #(.get (CompletableFuture.))
               #(do (thrown @(promise)) @(promise))
               #(async/<!! (a/chan))]
        started (CountDownLatch. (count waits))
        handle (start [] nil (doseq [wait waits] (a/thread (.countDown started) (wait))))]
    (.await started)
    (fail! handle)
    (support/await-exit handle)
    (is (= :failed (:state (g/status handle))))))

(deftest the-body-is-got-back-from-what-a-dead-process-owes
  (is (= [:entente/process-failed :entente/process-failed :entente/process-failed]
         (map reason
              [(thrown (g/session [k ::anything]
                         (let [result (CompletableFuture.)]
                           (a/thread (.complete result (boom)))
                           (.join result))))
               (thrown (g/session [k ::anything]
                         (let [done (promise)]
                           (a/thread (boom) (deliver done true))
                           (try (g/dynamic (a/<!! (k ::a ::b))) (finally @done)))))
               (thrown (session [k ::anything] {:closed true}
                         (let [done (a/chan)]
                           (a/thread (boom) (a/close! done))
                           (try (a/<!! (k ::a ::b)) (finally (a/<!! done))))))])))
  (is (false? (Thread/interrupted))))

(deftest a-promise-that-an-outsider-holds-is-waited-for-in-cleanup
  (let [got (atom nil)]
    (thrown (g/session [k ::anything]
              (let [done (promise)]
                (future (await-interrupts) (deliver done :rolled-back))
                (a/thread (boom))
                (try (g/dynamic (a/<!! (k ::a ::b))) (finally (reset! got @done))))))
    (is (= :rolled-back @got))))

(deftest a-body-that-cannot-be-got-back-is-logged-once
  (let [release (promise)
        messages (support/logged
                   (fn [seen]
                     (future (support/await-true #(seq @seen)) (release true))
                     (thrown (session [] nil
                               (a/go (boom))
                               (try (a/<!! (a/chan)) (finally @release))))))]
    (is (= 1 (count messages)))
    (is (re-find #"(?s)The body of a failed session has not ended yet.*cleanup_test.clj:\d+.*boom"
                 (first messages)))))

(defn- until-closed [ch tries]
  (while (try (a/<!! ch) (catch Throwable _ (swap! tries inc)))))

(deftest a-loop-that-catches-the-failure-ends
  (in-thread-and-go
    (let [tries (atom 0)
          handle (start [k ::anything] nil
                   (doseq [ch [(k ::a ::b) (a/chan)]]
                     (spawn (while true (try (take ch) (catch Exception _ (swap! tries inc)))))
                     (spawn (while true (try (take ch) (catch Throwable _ (swap! tries inc)))))
                     (spawn (while true (try (take ch) (catch Exception _ (take (a/timeout 1))))))
                     (a/thread (until-closed ch tries)))
                   (while true (try (a/<!! (k ::b ::a)) (catch Exception _))))]
      (support/await-waiters handle 9)
      (is (= :entente/incomplete (reason (fail! handle))))
      (support/await-exit handle)
      (is (< @tries 200))))
  (testing "under a bare monitor"
    (let [ch ((a/monitor (s/end)) ::a ::b)
          tries (atom 0)]
      (thrown (a/close! ch))
      (until-closed ch tries)
      (is (< 0 @tries)))))

(defn- with-retry [f]
  (try (f) (catch Exception _ (with-retry f))))

(defn- supervise [ch]
  (a/go (try (while (a/<! ch)) (finally (supervise ch)))))

(deftest a-retry-or-restart-from-cleanup-is-no-cleanup
  (let [shared (a/chan 1)
        handle (start [k ::anything] nil
                 (a/thread (with-retry #(a/<!! shared)))
                 (supervise shared)
                 (supervise (k ::a ::b))
                 (with-retry #(or (a/<!! (k ::b ::a)) (boom))))]
    (support/await-waiters handle 4)
    (fail! handle)
    (support/await-exit handle)
    (is (= [true :kept] [(a/offer! shared :kept) (a/poll! shared)]))))

(defn- bracket [use release]
  (try (use) (finally (release))))

(defmacro ^:private go-holding [pool & body]
  `(a/go (try ~@body (finally (a/<! (a/go (a/>! ~pool :connection)))))))

(deftest a-finally-is-cleanup-even-if-it-looks-like-a-retry
  (let [pool (a/chan 2)
        handle (start [k ::anything] nil
                 (go-holding pool (a/<! (k ::a ::b)))
                 (bracket #(a/<!! (k ::b ::a))
                          (fn [] (bracket #(a/>!! pool :connection) (constantly nil)))))]
    (support/await-waiters handle 2)
    (fail! handle)
    (support/await-exit handle)
    (is (= [:connection :connection] [(a/poll! pool) (a/poll! pool)]))))

(deftest a-result-reaches-the-process-that-will-give-it-back
  (in-thread-and-go
    (let [pool (doto (a/chan 1) (a/>!! :connection))
          failed (promise)
          handle (start [k ::anything] nil
                   (let [acquired (a/go (a/<! pool))]
                     (spawn (try (take (k ::a ::b)) (catch Exception _ (deliver failed true)))
                            (let [connection (take acquired)]
                              (try (take (k ::a ::b)) (finally (put pool connection)))))))]
      (support/await-true #(nil? (seq (filter (comp empty? :waits)
                                              (:processes (g/status handle))))))
      (fail! handle)
      (is (= [true :connection] [@failed (a/<!! pool)])))))
