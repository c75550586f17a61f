(ns entente.frontend.analysis.unseen-waits-test
  "Programs that hang because of the thread that some code runs on, or a wait in a function that is
  handed on, none of which may be proved. And programs that only seem to hang."
  (:require
   [clojure.core.async :as core]
   [clojure.test :refer [are deftest is testing]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.reports :refer [findings]]
   [entente.spec :as s]
   [entente.test :as et])
  (:import
   (java.util.concurrent CompletableFuture Executors Semaphore)
   (java.util.concurrent.locks ReentrantLock)))

(defn- assumed [report]
  (map :kind (:assumptions report)))

(g/defn relay-by-callback [register]
  (let [c (a/chan) d (a/chan)]
    (register c (fn [x] (a/>!! d x)))
    (a/>!! c 1)
    (a/<!! d)))

(deftest a-callback-that-blocks-holds-up-whoever-completes-its-operation
  (is (= [:outside-wait] (assumed (g/check [] (relay-by-callback a/take!)))))
  (is (= [:outside-wait] (assumed (g/check [k (s/end)] (relay-by-callback a/take!)))))
  (is (= [:outside-wait] (assumed (g/check [] (let [c (a/chan) p (promise)]
                                                (core/put! c 1 (fn [_] @p))
                                                (a/<!! c)
                                                (deliver p 1)
                                                nil)))))
  (testing "unless it runs elsewhere, or does not wait"
    (is (et/proved? (g/check [] (relay-by-callback #(a/take! %1 %2 false)))))
    (is (et/proved? (g/check [] (relay-by-callback (fn [c f] (a/take! c #(a/thread (f %))))))))
    (is (et/proved? (g/check [] (let [c (a/chan) d (a/chan)]
                                  (a/take! c #(a/put! d %))
                                  (a/>!! c 1)
                                  (a/<!! d)))))))

(deftest a-go-block-that-parks-cannot-keep-a-lock
  (is (seq (:locked (g/check [] (let [lock (Object.)]
                                  (a/<!! (a/go (locking lock (a/<! (a/timeout 1))))))))))
  (is (seq (:locked (g/check [] (let [lock (ReentrantLock.)]
                                  (a/<!! (a/go (.lock lock)
                                               (a/<! (a/timeout 1))
                                               (.unlock lock))))))))
  (is (et/proved? (g/check [] (let [lock (ReentrantLock.)]
                                (a/<!! (a/go (a/<! (a/timeout 1))
                                             (.lock lock)
                                             (.unlock lock))))))))

(def ^:private settings (atom {}))

(defmacro ^:private lists-a-wait? [form]
  `(some? (seq (assumed (g/check [k# (s/end)] (let [~'p (promise)] ~form nil))))))

(deftest a-wait-in-a-function-that-unfollowed-code-calls-is-listed
  (is (lists-a-wait? (sort-by deref [p p])))
  (is (lists-a-wait? (sort-by #(deref %) [p p])))
  (is (lists-a-wait? (max-key deref p p)))
  (is (lists-a-wait? (doall (pmap deref [p]))))
  (is (lists-a-wait? (swap! (atom p) deref)))
  (is (lists-a-wait? (swap! (atom 1) (fn [_] @p))))
  (is (lists-a-wait? (str (map deref [p]))))
  (is (not (lists-a-wait? (sort-by hash [p p]))))
  (is (not (lists-a-wait? (sort-by #(get @settings %) [:a :b]))))
  (is (not (lists-a-wait? (swap! (atom {}) #(assoc % :v @settings)))))
  (is (not (lists-a-wait? (swap! (atom {}) assoc :read (fn [] @p)))))
  (is (not (lists-a-wait? (swap! (atom []) conj p)))))

(deftest a-task-that-may-be-cancelled-is-not-taken-to-wait-for-ever
  (doseq [report [(g/check [] (let [done (promise)
                                    f (future (try (a/<!! (a/chan)) (finally (deliver done 1))))]
                                (future-cancel f)
                                @done))
                  (g/check [] (doto (Thread. #(a/<!! (a/chan))) .start .interrupt .join) nil)
                  (g/check [] (doto (Executors/newCachedThreadPool)
                                (.execute #(a/<!! (a/chan)))
                                .shutdownNow)
                           nil)]]
    (is (= [:cast #{}] [(:verdict report) (findings report)]))))

(deftest cancelling-a-task-that-is-done-makes-no-finding
  (is (empty? (findings (g/check [] (let [c (a/chan) f (future (a/>!! c 1))]
                                      (a/<!! c)
                                      (future-cancel f))))))
  (is (et/proved? (g/check [] (let [c (a/chan)]
                                (future (a/>!! c 1))
                                (.cancel (java.util.Timer. true))
                                (a/<!! c))))))

(deftest a-future-may-throw-where-it-is-read-inside-try
  (let [report (g/check [] (let [c (a/chan 1) f (future (Long/parseLong "x"))]
                             (try (a/>!! c @f) (catch Exception _))
                             (a/<!! c)))]
    (is (= [[:deadlock #{:throw}]] (map (juxt :kind :needs) (:findings report))))))

(deftest a-certain-leak-makes-no-other-finding-certain
  (is (= #{[:leak :always] [:deadlock :possible]}
         (findings (g/check [] (a/go (a/<! (a/chan)))
                            (when (< (rand) 0.5) (a/<!! (a/chan)))))))
  (is (= #{[:leak :always]}
         (findings (g/check [k (s/end)]
                     (let [out (a/chan) mix (a/mix out)]
                       (run! #(a/admix mix %) [(a/to-chan! [1]) (a/to-chan! [2])])
                       [(a/<!! out) (a/<!! out)]))))))

(deftest the-caller-of-a-session-may-end-a-wait-on-a-channel-that-it-gets
  (is (= #{[:leak :possible]}
         (findings (g/check [k (s/end)] (let [c (a/chan)] (a/go (a/>! c 1)) c))))))

(deftest options-that-core-async-may-refuse-prove-nothing
  (is (= :cast (:verdict (g/check [] (core/alts!! [(a/chan)] {:default 1}) nil)))))

(deftest a-timed-wait-or-polling-in-a-callback-is-listed-too
  (is (= [:outside-wait]
         (assumed (g/check [] (let [c (a/chan) d (a/chan 1)]
                                (a/take! c (fn [_] (while (not (a/poll! d)) (Thread/sleep 1))))
                                (a/>!! c 1)
                                (a/>!! d 1))))))
  (is (= [:outside-wait]
         (assumed (g/check [] (let [done (a/chan 1)]
                                (a/take! (a/timeout 1) #(a/put! done [% (a/<!! (a/timeout 1))]))
                                (a/<!! done)))))))

(deftest an-object-has-only-the-methods-of-its-own-kind
  (doseq [report [(g/check [] (let [f (CompletableFuture.)] (a/thread (deliver f 1)) @f))
                  (g/check [] (let [p (promise)] (a/thread (.complete p 1)) @p))
                  (g/check [] (let [s (Semaphore. -1)] (.release s) (.acquire s)))]]
    (is (= [:outside-wait] (assumed report)))))

(g/defn await-deadline [waiters]
  (let [deadline (a/timeout 100) done (a/chan 2000)]
    (dotimes [_ waiters] (a/go (a/<! deadline) (a/>! done true)))
    (dotimes [_ waiters] (a/<!! done))))

(deftest too-many-may-wait-on-one-timeout
  (are [n expected] (= expected (findings (g/check [] (await-deadline n))))
    1024 #{}
    1025 #{[:overflow :possible]}))

(deftest a-session-ends-without-a-loop-that-unfollowed-code-has-left
  (is (= 1 (g/session [k (s/--> Long "a" "b")] {:timeout 60000}
             (a/put! (k "a" "b") 1)
             (force (delay (a/mix (a/chan))))
             (a/<!! (k "a" "b"))))))
