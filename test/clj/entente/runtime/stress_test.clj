(ns entente.runtime.stress-test
  "8 threads and 1,000 go blocks, with alts on both ends and faults at random points."
  (:require
   [clojure.core.async :as async]
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.runtime.support :as support :refer [reason start thrown]]
   [entente.spec :as s])
  (:import
   (java.util Random)
   (java.util.concurrent ConcurrentLinkedQueue)))

(set! *warn-on-reflection* true)

(s/defroles ::source ::sink)

(s/defsession ::traffic []
  (s/par (s/* (s/--> Long ::source (::sink 0)))
         (s/* (s/--> Long ::source (::sink 1)))
         (s/* (s/-->> Long ::source (::sink 2)))))

(def ^:private senders 504)
(def ^:private each 12)

(defn- run-traffic
  "Sends every number below senders × each once, but for the fault, which hits at the given number."
  [fault at]
  (let [sent (ConcurrentLinkedQueue.)
        taken (ConcurrentLinkedQueue.)
        plain (async/chan)
        handle (start [k ::traffic] {:closed true}
                 (let [channels (cond-> (conj (mapv #(k ::source (sink %)) (range 3)) (a/chan 4))
                                  (not= fault :loss) (conj plain))
                       puts (fn [n]
                              (case (when (= n at) fault)
                                :payload (for [ch (take 3 channels)] [ch :poison])
                                :exception (throw (ex-info "injected" {}))
                                :loss [[(a/chan) n]]
                                (for [ch channels] [ch n])))
                       numbers #(range (* % each) (* (inc %) each))]
                   (dotimes [i senders]
                     (if (< i 4)
                       (do (a/thread (doseq [n (numbers i)] (a/alts!! (puts n)) (.add sent n)))
                           (a/thread (dotimes [_ each] (.add taken (first (a/alts!! channels))))))
                       (do (a/go (doseq [n (numbers i)] (a/alts! (puts n)) (.add sent n)))
                           (a/go (dotimes [_ each] (.add taken (first (a/alts! channels))))))))))
        failure (thrown @handle)]
    (support/await-exit handle)
    {:reason (reason failure) :sent (vec sent) :taken (vec taken)}))

(deftest every-message-arrives-once
  (dotimes [_ 4]
    (let [{:keys [reason sent taken]} (run-traffic nil nil)]
      (is (nil? reason))
      (is (true? (= (range (* senders each)) (sort sent) (sort taken)))))))

(deftest a-fault-stops-everyone-and-garbles-nothing
  (let [random (Random. 7)]
    (doseq [_ (range 4)
            [fault expected] {:payload :entente/violation :exception :entente/process-failed
                              :loss :entente/deadlock}]
      (let [{:keys [reason sent taken]} (run-traffic fault
                                                     (.nextInt random (int (* senders each))))]
        (is (= expected reason))
        (is (every? int? taken) "nothing forbidden is delivered")
        (is (= (count taken) (count (set taken))) "nothing is doubled")
        (is (every? (set sent) taken) "whatever was taken was reported as put")
        (is (<= (- (count sent) (count taken)) 5) "only what the two buffers hold is left")))))

(s/defsession ::turns []
  (s/* (s/-->> Long ::source (::sink 0))
       (s/-->> Long ::source (::sink 1))))

(deftest the-monitor-sees-commits-in-their-real-order
  ;; Each hop is caused by the one before, on another channel and thread,
  ;; so a late step would be refused.
  (is (= 5000 @(start [k ::turns] {:closed true}
                 (let [[one two] (map #(k ::source (sink %)) [0 1])]
                   (a/go-loop []
                     (let [n (a/<! one)]
                       (a/>! two (inc n))
                       (when (< (inc n) 5000) (recur))))
                   (loop [n 0]
                     (if (< n 5000)
                       (do (a/>!! one n) (recur (long (a/<!! two))))
                       n)))))))

(deftest interrupts-lose-and-double-nothing
  (let [m (a/monitor (s/* (s/--> Long ::source ::sink)))
        ch (m ::source ::sink)
        persist (fn [f] (or (try (f) (catch InterruptedException _ nil)) (recur f)))
        taken (promise)
        take-one #(persist (fn [] (first (a/alts!! [ch (async/chan)]))))
        threads [(Thread. ^Runnable #(dotimes [n 3000] (persist (fn [] (a/>!! ch n)))))
                 (Thread. ^Runnable #(deliver taken (vec (repeatedly 3000 take-one))))]]
    (run! #(.start ^Thread %) threads)
    (while (not (realized? taken))
      (run! #(.interrupt ^Thread %) threads)
      (Thread/yield))
    (is (true? (= (range 3000) @taken)))
    (is (nil? (a/finish! m)))))

(deftest a-body-that-waits-for-a-crashing-thread-is-always-woken
  ;; The body takes the shared timer's lock before it sleeps, so sessions must run at once.
  (let [crash #(reason (thrown (support/session [_ ::turns] {:closed true}
                                 (a/<!! (a/thread (throw (ArithmeticException.)))))))
        runs (repeatedly 8 #(future (set (repeatedly 600 crash))))]
    (support/uncaught
      (fn [_] (is (= #{#{:entente/process-failed}} (set (map deref (vec runs)))))))))
