(ns entente.runtime.session-test
  (:require
   [clojure.core.async :as async]
   [clojure.test :refer [are deftest is testing]]
   [entente.async :as a]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.runtime.session :as session]
   [entente.runtime.support :as support :refer [reason session start thrown]]
   [entente.spec :as s])
  (:import
   (java.io Closeable)))

(set! *warn-on-reflection* true)

(s/defroles ::a ::b ::worker)

(s/defsession ::ping []
  (s/--> Long ::a ::b)
  (s/--> Long ::b ::a))

(s/defsession ::mixed []
  (s/* (s/alt (s/-->> Long ::a ::b) (s/--> Long ::b ::a))))

(defn- ping [k]
  (a/go (a/>! (k ::b ::a) (inc (a/<! (k ::a ::b)))))
  (a/>!! (k ::a ::b) 1)
  (a/<!! (k ::b ::a)))

(deftest a-session-waits-for-its-processes-and-theirs
  (let [done (atom 0)]
    (is (= 2 (session [k ::ping] nil
               (a/thread (a/go (a/<! (a/timeout 10))
                               (a/take! (a/timeout 10) (fn [_] (a/thread (swap! done inc))))))
               (ping k))))
    (is (= 1 @done))))

(deftest k-gives-one-channel-for-every-way-to-name-a-pair
  (session [k ::mixed] nil
    (is (apply = (k ::a (worker 1)) (k "a" "worker[1]") (apply k [a (s/role "worker" [1])])
               [(k (fn [] ::a) (worker 1))]))
    (is (not= (k ::a ::b) (k ::b ::a)))
    (is (= :entente/invalid-protocol (reason (thrown (k ::a ::wroker)))))
    (is (thrown-with-msg? IllegalArgumentException #"one role" (k ::a)))))

(deftest buffers-follow-the-protocol-or-the-option
  (let [room (fn [opts]
               (session [k ::mixed] (assoc opts :mode :off)
                 (vec (for [ch [(k ::a ::b) (k ::b ::a)]]
                        (count (take-while true? (repeatedly #(a/offer! ch 1))))))))]
    (are [sizes opts] (= sizes (room opts))
      [1 0] nil
      [3 0] {:buffer 3}
      [0 2] {:buffer (fn [from _] (if (= from "b") (async/buffer 2) 0))})))

(deftest bad-options-are-named
  (are [text opts] (thrown-with-msg? IllegalArgumentException text (session [] opts))
    #"no option :timout" {:timout 5}
    #":buffer must be a positive size" {:buffer 0}
    #":timeout must be" {:timeout "5"}
    #":n must be" {:n -1}
    #"must be a map" [:closed true]))

(deftest several-protocols-are-separate-and-fail-together
  (is (= [2 2] (session [one ::ping two ::ping] nil [(ping two) (ping one)])))
  (let [failure (thrown (session [one ::mixed two ::ping] nil))]
    (is (re-find #"^Session :\S+/ping ended too early" (ex-message failure))))
  (is (= :entente/violation (reason (thrown (session [one ::ping two ::mixed] nil
                                              (a/go (a/>! (two ::a ::b) :wrong))
                                              (a/<!! (one ::a ::b))))))))

(deftest a-plan-turns-steps-off
  (let [run (fn [plan body]
                (session/run (session/prepare (assoc-in (support/config [::ping] nil)
                                                        [:protocols 0 :plan] plan)) body))]
    (testing "with every pair off, there is no monitor"
      (with-redefs [monitor/start (fn [& _] (throw (AssertionError. "started")))]
        (is (= 2 (run {["a" "b"] :off} ping)))
        (is (= :entente/process-failed
               (reason (thrown (run {} #(do (a/go (/ 1 0)) (a/<!! (% ::a ::b))))))))))
    (testing "a pair that is off is not seen"
      (is (= [:entente/violation "b"]
             ((juxt :reason :sender) (ex-data (thrown (run {["b" "a"] :check} ping)))))))))

(deftest a-handle-shows-the-status-and-gives-the-value
  (let [k (promise)
        handle (start [own ::ping] nil
                 (deliver k own)
                 (a/>!! (own ::b ::a) (a/<!! (own ::a ::b)))
                 :value)]
    (support/await-waiters handle 1)
    (let [{:keys [state protocols] [process] :processes} (session/status handle)]
      (is (= [:running :body "session_test.clj"] [state (:kind process) (:file process)]))
      (is (= [{:op :take :from "a" :to "b" :channel (@k ::a ::b)}] (:waits process)))
      (is (= [[false ["a"]]] (map (juxt :accepting? #(map :sender (:expected %))) protocols))))
    (is (= [false :not-yet "#<session running>"]
           [(realized? handle) (deref handle 1 :not-yet) (pr-str handle)]))
    (a/>!! (@k ::a ::b) 1)
    (a/<!! (@k ::b ::a))
    (is (= [:value :done] [@handle (:state (session/status handle))]))
    (.close ^Closeable handle)
    (is (= :value @handle))
    (testing "channels that have escaped stay monitored"
      (a/take! (@k ::a ::b) identity)
      (support/logged
        (fn [_] (is (= :entente/violation (reason (thrown (a/>!! (@k ::a ::b) 1)))))))
      (is (= :value @handle)))))

(deftest closing-a-handle-stops-its-session
  (let [handle (start [k ::ping] nil (a/<!! (k ::a ::b)))]
    (dotimes [_ 2]
      (.close ^Closeable handle))
    (is (= {:reason :entente/incomplete :closed true}
           (select-keys (ex-data (thrown @handle)) [:reason :closed])))
    (support/await-exit handle)))

(deftest the-trace-keeps-no-large-payload-alive
  (let [m (a/monitor (s/* (s/-->> ::a ::b)))
        watch (java.lang.ref.WeakReference. (do (a/>!! (m ::a ::b) (object-array 1))
                                                (a/<!! (m ::a ::b))))]
    (support/await-true #(do (System/gc) (nil? (.get watch))))
    (is (re-find #"put a → b \(a Object\[\]\)" (ex-message (thrown (a/close! (m ::a ::b))))))))
