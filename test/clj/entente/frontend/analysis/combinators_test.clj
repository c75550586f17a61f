(ns entente.frontend.analysis.combinators-test
  "Programs whose outcome depends on which process of a combinator runs the user's code, and on what
  becomes of that process when the code waits, throws or gives nil."
  (:require
   [clojure.core.async :as core]
   [clojure.test :refer [deftest is testing]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.reports :refer [kinds]]
   [entente.test :as et]))

(g/defn first-published [realise]
  (let [in (a/chan)
        topics (a/pub in :topic)
        out (a/merge (realise (for [topic [:a :b]] (a/sub topics topic (a/chan 1)))))]
    (a/>!! in {:topic :a})
    (a/<!! out)
    (a/close! in)))

(deftest merge-realises-its-inputs-in-its-own-process
  (is (= #{:deadlock} (kinds (g/check [] (first-published identity)))))
  (is (et/proved? (g/check [] (first-published vec))))
  (is (et/proved? (g/check [] (let [inputs (a/chan)
                                    out (a/merge (map (fn [_] (a/<!! inputs)) [1]))]
                                (a/>!! inputs (a/go 1))
                                (a/<!! out)))))
  (testing "which makes no difference if that only starts processes"
    (is (et/proved? (g/check [] (let [workers (map #(a/go %) [1 2])]
                                  (a/<!! (a/into [] (a/merge workers)))
                                  (count workers)))))))

(deftest to-chan-realises-only-a-hundred-items-on-the-caller
  (let [escapes? #(boolean (seq (:escapes %)))]
    (is (escapes? (g/check [] (let [c (a/chan 200)]
                                (a/<!! (a/into [] (a/to-chan! (repeatedly 120 #(a/>!! c 1)))))))))
    (is (et/proved? (g/check [] (let [c (a/chan 200)]
                                  (a/<!! (a/into [] (a/to-chan! (repeatedly 3 #(a/>!! c 1)))))))))))

(g/defn give-up-midway [consume items]
  (let [c (a/chan) producer (a/onto-chan! c items)]
    (try (consume (repeatedly 3 #(a/<!! c))) (catch Exception _ nil))
    (a/<!! producer)))

(deftest a-consumer-that-throws-leaves-the-rest-of-a-lazy-seq-unrealised
  (is (= #{:deadlock} (kinds (g/check [] (give-up-midway #(into {} %) [[:a 1] :wrong [:b 2]])))))
  (is (= #{:deadlock} (kinds (g/check [] (give-up-midway #(apply + %) [1 :wrong 2])))))
  (is (et/proved? (g/check [] (give-up-midway #(apply + %) [1 2 3]))))
  (is (et/proved? (g/check [] (give-up-midway #(into [] %) [1 :wrong 2])))))

(g/defn mapped [f]
  (a/<!! (a/into [] (a/map f [(a/to-chan! [{:id 1} {}])]))))

(deftest the-function-of-map-is-followed
  (is (= #{:nil-put :deadlock} (kinds (g/check [] (mapped :id)))))
  (is (= #{:deadlock} (kinds (g/check [] (mapped (fn [_] (throw (ex-info "" {}))))))))
  (is (et/proved? (g/check [] (mapped count)))))

(g/defn inverting [in out]
  (a/pipeline 2 out (map #(quot 1 %)) in true (fn [e] (throw e)))
  out)

(deftest a-handler-that-throws-ends-a-worker-and-leaves-its-job-undone
  (is (= #{:deadlock}
         (kinds (g/check [] (a/<!! (a/into [] (inverting (a/to-chan! [1 0 1]) (a/chan))))))))
  (is (= #{:leak} (kinds (g/check [] (let [in (a/chan)]
                                       (inverting in (a/chan 5))
                                       (a/>!! in 0)
                                       (a/>!! in 1)))))))

(g/defn second-job-frees-the-first [workers]
  (let [out (a/chan) signal (a/chan)
        start (fn [job results]
                (if (= 1 job)
                  (do (a/<!! signal) (a/close! results))
                  (a/go (a/>! signal :go) (a/close! results))))]
    (a/pipeline-async workers out start (a/to-chan! [1 2]))
    (a/<!! out)))

(deftest a-job-that-cannot-wait-still-needs-a-worker
  (is (= #{:deadlock} (kinds (g/check [] (second-job-frees-the-first 1)))))
  (is (et/proved? (g/check [] (second-job-frees-the-first 2)))))

(deftest only-entente-takes-nil-for-a-callback
  (is (= #{:deadlock} (kinds (g/check [] (a/put! (a/chan 1) 1 nil) (a/<!! (a/chan))))))
  (is (= :cast (:verdict (g/check [] (core/put! (a/chan 1) 1 nil))))))

(deftest the-port-of-map<-is-followed-only-where-it-behaves-as-a-channel
  (is (= :cast (:verdict (g/check [] (let [c (a/chan 1) port (a/map< inc c)]
                                       (a/poll! port)
                                       (a/>!! c 1)
                                       (a/<!! port))))))
  (is (= :cast (:verdict (g/check [] (let [c (a/to-chan! [0])]
                                       (try (a/<!! (a/map< #(quot 1 %) c))
                                            (catch ArithmeticException _ nil))))))))

(deftest a-pub-survives-a-buffer-function-that-throws
  (is (et/proved? (g/check [] (let [in (a/chan) topics (a/pub in :topic #(case % :a 1))]
                                (try (a/sub topics :b (a/chan))
                                     (catch IllegalArgumentException _ nil))
                                (a/sub topics :a (a/chan))
                                (a/close! in))))))

(g/defn odd-only [rf]
  (fn
    ([buffer] (rf buffer))
    ([buffer x] (when (odd? x) (rf buffer x)))))

(deftest a-transducer-that-loses-the-buffer-is-not-followed
  (is (= :cast (:verdict (g/check [] (let [c (a/chan 5 (comp cat odd-only))]
                                       (a/>!! c [1 2 3])
                                       [(a/<!! c) (a/<!! c)]))))))
