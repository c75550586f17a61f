(ns entente.simulation.waits-test
  "Virtual time, and the ways to wait other than on a channel."
  (:require
   [clojure.core.async :as a]
   [clojure.test :refer [deftest is]]
   [entente.async]
   [entente.gradual :as g]
   [entente.simulate :as sim]
   [entente.simulation.support :refer [explore kinds uncontrolled values]]
   [entente.test :refer [proved?]])
  (:import
   (java.util.concurrent CountDownLatch LinkedBlockingQueue Semaphore TimeUnit)
   (java.util.concurrent.locks ReentrantLock)))

(set! *warn-on-reflection* true)

(def ^:private hour 3600000)

(deftest time-is-virtual
  (is (= #{[(* 4 hour) :late]}
         (values #(let [start (System/currentTimeMillis)]
                    (a/<!! (a/timeout hour))
                    (Thread/sleep (long hour))
                    (.sleep TimeUnit/HOURS 1)
                    (let [value (deref (promise) hour :late)]
                      [(- (System/currentTimeMillis) start) value]))))))

(deftest a-timeout-overtakes-work-only-if-it-may
  (let [program #(a/alt!! (a/go (a/<! (a/go :work))) :done (a/timeout 1) :late)]
    (is (= #{:done} (values program)))
    (is (= #{:done :late} (values {:early-timeouts true} program)))))

(deftest timeouts-keep-their-order-and-equal-ones-race
  (let [first-of (fn [x y]
                   #(let [out (a/chan 2)]
                      (a/go (a/<! (a/timeout x)) (a/>! out :x))
                      (a/go (a/<! (a/timeout y)) (a/>! out :y))
                      (a/<!! out)))]
    (is (= #{:x} (values (first-of 100 200))))
    (is (= #{:x :y} (values (first-of 100 100))))))

(deftest a-loop-that-polls-lets-time-and-others-go-on
  (is (= #{:ready}
         (values {:runs 10} #(let [ch (a/go (a/<! (a/timeout 20)) :ready)]
                               (loop [] (or (a/poll! ch) (recur)))))))
  (is (= #{1} (values {:runs 10} #(let [p (promise)]
                                    (future (deliver p 1))
                                    (while (not (realized? p)))
                                    @p)))))

(deftest promises-and-futures-are-points
  (is (= #{1 2} (values #(let [p (promise)] (future (deliver p 1)) (future (deliver p 2)) @p))))
  (is (= #{0 1} (values #(let [n (atom 0)] (future (swap! n inc)) @n))))
  (is (= #{[2 3 4]} (values #(vec (pmap inc [1 2 3])))))
  (is (= #{true} (values #(future-cancel (future @(promise))))))
  (is (= [:deadlock] (kinds (explore #(deref (future @(promise)))))))
  (is (= [:blocking-in-go] (kinds (explore #(a/<!! (a/go @(future 1))))))))

(def ^:private ^:dynamic *request* nil)

(deftest bindings-reach-every-process
  (binding [*request* 7]
    (is (= #{[7 8 8 8 8]}
           (values #(into [*request*]
                          (binding [*request* 8]
                            [(a/<!! (a/go (a/<! (a/timeout 1)) *request*))
                             (a/<!! (a/thread *request*))
                             (a/<!! (entente.async/thread *request*))
                             @(future *request*)])))))))

(deftest a-transducer-may-wait
  (is (= #{[2 3 4]}
         (values {:runs 20}
                 #(let [out (a/chan)]
                    (a/pipeline-blocking 2 out (map (fn [n] (a/<!! (a/go (inc n)))))
                                         (a/to-chan! [1 2 3]))
                    (a/<!! (a/into [] out)))))))

(def ^:private take-by-another-name a/<!!)

(deftest an-operation-that-was-kept-as-a-value-still-works
  (is (= #{1} (values #(take-by-another-name (a/go (a/<! (a/timeout hour)) 1)))))
  (is (= [:deadlock] (kinds (explore #(take-by-another-name (a/chan)))))))

(deftest calls-without-type-hints-are-simulated-too
  (let [program (binding [*warn-on-reflection* false]
                  (eval '(fn [latch pause]
                           (future (Thread/sleep pause) (.countDown latch))
                           (.await latch)
                           :done)))]
    (is (= #{:done} (values {:runs 10} #(program (CountDownLatch. 1) hour))))
    (is (= [:deadlock] (kinds (explore #(program (CountDownLatch. 2) hour)))))))

(deftest locks-that-are-taken-in-both-orders-deadlock
  (let [both (fn [^ReentrantLock x ^ReentrantLock y]
               (.lock x)
               (try (.lock y) (.unlock y) (finally (.unlock x))))
        program (fn [order]
                  #(let [locks [(ReentrantLock.) (ReentrantLock.)]
                         other (future (apply both (order locks)))]
                     (apply both locks)
                     @other))]
    (is (= [:deadlock] (kinds (explore (program reverse)))))
    (is (= #{nil} (values (program identity))))))

(deftest a-process-that-blocks-on-a-monitor-gives-way
  (let [log (fn [lock ch n] (a/thread (locking lock (a/>!! ch n) (a/>!! ch n))))]
    (is (= #{[1 1 2 2] [2 2 1 1]}
           (values {:runs 30} #(let [lock (Object.) ch (a/chan)]
                                 (log lock ch 1)
                                 (log lock ch 2)
                                 (vec (repeatedly 4 (partial a/<!! ch)))))))
    (let [program #(let [lock (Object.) ch (a/chan)]
                     (locking lock (log lock ch 1) (a/<!! ch)))
          [{:keys [sites schedule]}] (:findings (explore program))]
      (is (= [:take :lock] (map :op sites)))
      (is (every? :fits? (repeatedly 10 #(sim/replay schedule program)))))))

(deftest a-process-that-blocks-on-a-java-object-gives-way
  (is (= #{[1 2]}
         (values {:runs 20} #(let [queue (LinkedBlockingQueue. 1)]
                               (a/thread (.put queue 1) (.put queue 2))
                               [(.take queue) (.take queue)]))))
  (let [result (explore #(.acquire (Semaphore. 0)))]
    (is (= [[] #{:outside-wait}] ((juxt kinds uncontrolled) result)))))

(defn- answer-after-a-pause [ch]
  (Thread/sleep 1)
  (a/>!! ch :answer))

(deftest the-checker-still-follows-a-function-whose-calls-were-redirected
  (is (= #{true} (values {:runs 1} #(answer-after-a-pause (a/chan 1)))))
  (is (proved? (g/check [] (let [ch (a/chan 1)] (answer-after-a-pause ch) (a/<!! ch))))))
