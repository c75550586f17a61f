(ns entente.frontend.analysis.against-waits-test
  "Tests the models that only a check with no protocol uses, such as those of promises, threads,
  locks and vars, against the real things. Each program is run, and the checker must allow its
  outcome and rule a strange one out."
  (:require
   [clojure.core.async :as a]
   [clojure.core.async.lab :as lab]
   [clojure.test :refer [deftest is]]
   [entente.frontend.analysis.real.cases :refer [cases]]
   [entente.gradual :as g])
  (:import
   (java.util.concurrent CompletableFuture CountDownLatch Executors Semaphore TimeUnit)
   (java.util.concurrent.locks ReentrantLock)))

(def ^:private shared-lock (Object.))
(def system nil)

(defn- fetch [n] n)
(defn- fetch-one [] (fetch 1))

(def ^:private ending
  "Programs that end, whatever the schedule."
  '[(let [p (promise)] (deliver p (one-of 1 nil false)) (deliver p 2) [@p (realized? p)])
    (let [p (promise)] [(realized? p) (deref p 1 :late)])
    (let [p (promise)] (future (deliver p 1)) (future (deliver p 2)) [@p (= @p @p)])
    (let [f (future (one-of 1 nil (throw (Error.))))]
      [(try (one-of @f (.get f)) (catch java.util.concurrent.ExecutionException _ :failed))])
    (let [f (CompletableFuture.)] (a/thread (.complete f 1)) [(one-of (.join f) @f) (.isDone f)])
    (let [c (a/chan 1) t (Thread. #(a/>!! c 1) "named")]
      (doto t (.setDaemon true) (.setName "renamed") .start .join)
      [(a/poll! c)])
    (let [c (a/chan 2) t (Thread. #(a/>!! c 1))
          start #(try (.start t) :started (catch IllegalThreadStateException _ :again))]
      (.join t)
      [(start) (start) (do (.join t) (a/poll! c)) (a/poll! c)])
    [(try (one-of (CountDownLatch. -1) (Executors/newFixedThreadPool 0))
          (catch IllegalArgumentException _ :refused))]
    (let [permits (Semaphore. 0)] (dotimes [_ 1030] (.release permits)) [(.acquire permits)])
    (let [pool (one-of (Executors/newFixedThreadPool 2) (Executors/newSingleThreadExecutor))
          c (a/chan 2)
          task #(a/>!! c 2)
          last-one (do (.execute pool #(a/>!! c 1)) (one-of (.submit pool ^Callable task)
                                                            (.submit pool ^Runnable task)))]
      (.shutdown pool)
      [@last-one
       (a/<!! c)
       (try (.execute pool #())
            (catch java.util.concurrent.RejectedExecutionException _ :refused))
       (if (.awaitTermination pool 1 TimeUnit/MINUTES) :stopped :running)])
    (let [pool (Executors/newCachedThreadPool) c (a/chan)
          taker (.submit pool ^Callable (bound-fn [] (a/<!! c)))]
      (.execute pool #(a/>!! c 1))
      (.shutdown pool)
      [@taker
       (try (.execute pool #())
            (catch java.util.concurrent.RejectedExecutionException _ :refused))])
    (let [latch (CountDownLatch. (one-of 0 1 2))]
      (.countDown latch)
      [(.await latch 1 TimeUnit/MILLISECONDS) (do (.countDown latch) (.await latch))])
    (let [permits (Semaphore. (one-of 0 1)) c (a/chan 1)]
      (a/thread (a/>!! c 1) (.release permits))
      (.acquire permits)
      [(a/poll! c)])
    (let [lock (ReentrantLock.) c (a/chan 1)]
      (.lock lock)
      (.lock lock)
      (.unlock lock)
      (a/thread (.lock lock) (a/>!! c 1) (.unlock lock))
      [(a/poll! c)
       (do (.unlock lock) (a/<!! c))
       (try (.unlock lock) (catch IllegalMonitorStateException _ :not-held))])
    (let [c (a/chan 1) d (a/chan 1) place (atom [c])]
      (a/<!! (a/thread (one-of (swap! place conj d) (reset! place [d]))))
      (a/>!! (peek @place) 1)
      [(a/poll! c) (a/poll! d)])
    (let [c (a/chan 1) d (a/chan 1) place (atom c)
          [before after] (one-of (swap-vals! place (constantly d)) (reset-vals! place d))]
      (a/>!! before 1)
      (a/>!! after 2)
      [(a/poll! c) (a/poll! d)])
    (let [c (a/chan 2)]
      (try (with-redefs [fetch #(a/>!! c %)]
             (one-of (fetch 1) (fetch-one))
             (one-of nil (throw (Error.))))
           (catch Error _))
      (fetch-one)
      [(a/poll! c) (a/poll! c)])
    (let [c (a/chan 2) once (delay (a/>!! c 1) (one-of 2 nil (throw (Error.))))
          read #(try (one-of @once (force once)) (catch Error _ :failed))
          other (future (read))]
      [(read) @other (a/poll! c) (a/poll! c)])
    (let [lock (one-of (Object.) shared-lock) c (a/chan 1)
          visit #(locking lock (locking lock [(a/>!! c %) (a/<!! c)]))
          other (future (visit 1))]
      [(visit 2) @other])
    (let [c (a/chan 1)]
      (one-of (alter-var-root #'system (fn [_ x] {:port x}) c) (def system {:port c}))
      (a/<!! (a/thread (a/>!! (:port (one-of system @#'system)) 1)))
      [(a/poll! c)])
    (let [c (a/chan 1) place (volatile! [])]
      (vswap! place conj c)
      (a/>!! (first @place) 1)
      [(a/poll! c)])
    (let [log (a/chan 4)
          c (a/chan (one-of 1 2) (map (fn [x] (a/put! log x) (quot 2 x))) #(do % (a/offer! log 9)))]
      (a/put! c (one-of 0 1))
      (a/put! c 2)
      (a/close! c)
      [(a/>!! c 3) (a/<!! c) (a/<!! c) (a/poll! log) (a/poll! log) (a/poll! log)])
    (let [c (a/chan 2) d (a/chan) both (one-of (lab/multiplex c d) (apply lab/multiplex [d c c]))]
      (a/>!! c 1)
      (a/put! d 2)
      [(a/<!! both)
       (a/<!! (a/go (a/<! both)))
       (do (a/close! c) (a/close! d) (a/<!! both))])])

(def ^:private stuck
  "Programs that always wait for ever."
  '[@(promise)
    @(future (a/<!! (a/chan)))
    (.join (CompletableFuture.))
    (doto (Thread. #(a/<!! (a/chan))) .start .join)
    (let [pool (Executors/newSingleThreadExecutor) p (promise)]
      (.execute pool #(deref p))
      (.execute pool #(deliver p 1))
      @p)
    (doto (CountDownLatch. 2) .countDown .await)
    @(delay (a/<!! (a/chan)))
    (let [c (a/chan)] (with-redefs [fetch (fn [_] (a/<!! c))] (fetch-one)))
    (locking shared-lock (a/<!! (a/thread (locking shared-lock 1))))
    (a/<!! (lab/multiplex (a/chan) (doto (a/chan) a/close!)))
    (doto (Semaphore. 1) .acquire .acquire)
    (let [lock (ReentrantLock.)] (a/<!! (a/thread (.lock lock))) (.lock lock))])

(defn- evaluated [form]
  (binding [*ns* (the-ns 'entente.frontend.analysis.against-waits-test)]
    (eval form)))

(defn- deadlocks [program]
  (let [report (evaluated `(g/check [] ~program nil))]
    (is (:complete? report) (pr-str program))
    (into #{} (comp (filter #(= :deadlock (:kind %))) (map :certainty)) (:findings report))))

(defn- allows? [program outcome]
  (boolean (seq (deadlocks `(when (= '~outcome ~program) (a/<!! (a/chan)))))))

(deftest the-checker-allows-every-real-outcome-and-no-strange-one
  (doseq [program (mapcat #(cases % 6) ending)
          outcome (set (repeatedly 10 (evaluated (list 'fn [] program))))]
    (is (allows? program outcome) (pr-str program outcome))
    (is (not-any? #(allows? program (assoc outcome % :strange)) (range (count outcome)))
        (pr-str program))))

(deftest the-checker-finds-each-endless-wait
  (doseq [program stuck]
    (is (= #{:always} (deadlocks program)) (pr-str program))))
