(ns entente.simulation.isolation-test
  "What a simulation cannot control, and that it does no harm to anything outside it."
  (:require
   [clojure.core.async :as a]
   [clojure.test :refer [deftest is testing]]
   [entente.async]
   [entente.gradual :as g]
   [entente.impl.runtime.log :as log]
   [entente.simulate :as sim]
   [entente.simulation.support :refer [explore kinds uncontrolled values]]
   [entente.spec :as s]
   [entente.test :refer [no-findings?]])
  (:import
   (java.util.concurrent CompletableFuture CountDownLatch Executors)
   (java.util.concurrent.atomic AtomicBoolean)))

(set! *warn-on-reflection* true)

(def ^:private patient
  "The outsiders in these tests always act, so no run waits for this long."
  {:runs 3 :patience 120000})

(defn- race []
  (let [ch (a/chan)]
    (dotimes [n 3] (a/go (a/>! ch n)))
    (a/<!! (a/into [] (a/take 3 ch)))))

(defn- orders [seed]
  (let [seen (atom [])]
    (explore {:runs 200 :seed seed} #(swap! seen conj (race)))
    @seen))

(deftest two-simulations-and-ordinary-code-run-at-once
  (let [alone (mapv orders [1 2])
        all-inside (CountDownLatch. 2)
        release (AtomicBoolean.)
        holders (mapv (fn [seed]
                        (future (sim/run #(do (.countDown all-inside)
                                              (while (not (.get release)) (Thread/yield))))
                                (orders seed)))
                      [1 2])]
    (.await all-inside)
    (try
      (let [start (System/nanoTime)]
        (a/<!! (a/timeout 30))
        (Thread/sleep 30)
        (is (<= 45e6 (- (System/nanoTime) start)) "Time outside is real."))
      (is (= #{0 1 2} (set (race))))
      (finally (.set release true)))
    (while (not-every? realized? holders)
      (assert (= #{0 1 2} (set (race)))))
    (is (= alone (mapv deref holders)))))

(deftest the-vars-are-put-back-and-proofs-that-rest-on-them-hold
  (let [roots #(mapv deref [#'a/<!! #'a/close! #'load])
        before (roots)
        warnings (atom [])
        session (fn [during]
                  (g/session [k (s/--> Long "a" "b")]
                    (entente.async/thread (a/>!! (k "a" "b") 1))
                    (during)
                    (a/<!! (k "a" "b"))))
        inside (promise)
        release (AtomicBoolean.)]
    (with-redefs [log/warn! (fn [_ text] (swap! warnings conj text))]
      (let [holder (delay (future (sim/run #(do (deliver inside (roots))
                                                (while (not (.get release)) (Thread/yield))))))]
        (try
          (is (= 1 (session #(do @holder @inside))))
          (finally (.set release true)))
        @@holder))
    (is (not= before @inside))
    (is (= [before []] [(roots) @warnings]))))

(deftest a-real-sessions-failure-still-ends-a-wait-that-was-redirected
  (sim/run +)
  (let [shared (promise)]
    (is (= :entente/timeout
           (try (g/session [_ (s/end)] {:timeout 1} @shared)
                (catch Exception e (:reason (ex-data e))))))))

(defn- simulation-threads []
  (filter #(= "entente-simulation" (.getName ^Thread %)) (keys (Thread/getAllStackTraces))))

(deftest waiting-threads-are-unwound-and-none-is-left
  (let [started (atom 0) cleaned (atom 0)
        program #(let [ch (a/chan)]
                   (a/thread (try (swap! started inc)
                                  (a/<!! ch)
                                  (finally (a/close! ch) (swap! cleaned inc))))
                   (a/thread (while (try (a/>!! (a/chan) 1) (catch Throwable _ true)))))]
    (is (no-findings? (explore {:runs 200 :ignore #{:leak}} program)))
    (is (<= 200 @started @cleaned))
    (is (empty? (simulation-threads)))))

(deftest a-run-that-never-ends-is-stopped-and-named
  (let [result (explore {:max-steps 500} #(a/go (while true (a/<! (a/timeout 1000)))))]
    (is (= [[] #{:step-limit} false] ((juxt kinds uncontrolled no-findings?) result)))
    (is (re-find #"did not end" (with-out-str (g/explain result)))))
  (testing "in a single step"
    (let [release (AtomicBoolean.)
          result (explore {:stall-after 100} #(while (not (.get release)) (Thread/yield)))]
      (.set release true)
      (run! #(.join ^Thread %) (simulation-threads))
      (is (= [[] true] ((juxt kinds (comp some? :stall uncontrolled)) result))))))

(deftest an-interrupt-ends-the-simulation
  (let [caller (Thread/currentThread)
        interrupt (delay (.interrupt caller))]
    (is (thrown? InterruptedException
          (explore {:runs 1000000000} #(do @interrupt (race)))))
    (run! #(.join ^Thread %) (simulation-threads))))

(deftest a-channel-from-outside-is-named-and-keeps-working
  (doseq [[chan serve] [[a/chan #(a/go-loop []
                                   (when-some [reply (a/<! %)] (a/>! reply :served) (recur)))]
                        [entente.async/chan #(entente.async/go-loop []
                                               (when-some [reply (entente.async/<! %)]
                                                 (entente.async/>! reply :served)
                                                 (recur)))]]
          :let [requests (doto (chan) serve)
                ask #(let [reply (chan)] (a/>!! requests reply) (a/<!! reply))
                result (sim/explore patient #(assert (= :served (ask))))]]
    (is (= [[] #{:outside-channel} 3] ((juxt kinds uncontrolled :runs) result)))
    (is (= "isolation_test.clj" (:file (first (:uncontrolled result)))))
    (is (= :served (ask)))
    (a/close! requests)))

(deftest a-wait-on-a-channel-from-outside-is-no-deadlock-and-takes-nothing-later
  (let [shared (a/chan 1)
        result (explore {:runs 2} #(a/<!! shared))]
    (is (= [[] #{:outside-channel} #{:deadlock}] ((juxt kinds uncontrolled :withheld) result)))
    (a/>!! shared :kept)
    (is (= :kept (a/poll! shared)))))

(deftest a-thread-that-it-did-not-start-is-named-and-waited-for
  (let [pool (doto (Executors/newSingleThreadExecutor) (.execute #()))]
    (doseq [[way start] {:thread #(.start (Thread. ^Runnable %))
                         :executor #(.execute pool %)
                         :agent #(send-off (agent nil) (fn [_] (%)))
                         :unseen #(CompletableFuture/runAsync ^Runnable % pool)}
            chan [a/chan entente.async/chan]
            :let [result (sim/explore patient
                                      #(let [reply (chan 1)]
                                         (start (fn [] (a/>!! reply :done)))
                                         (assert (= :done (a/alt!! reply :done
                                                                   (a/timeout 100000) :late)))))]]
      (is (= [[] #{:outside-thread}] ((juxt kinds uncontrolled) result)) way))
    (.shutdown pool)))

(deftest a-port-of-the-programs-own-is-controlled
  (is (= #{2} (values #(a/<!! (a/map< inc (a/go 1)))))))
