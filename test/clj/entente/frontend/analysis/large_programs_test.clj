(ns entente.frontend.analysis.large-programs-test
  "Uses of core.async that are too large for a plain search are still checked completely."
  (:require
   [clojure.core.async :as a]
   [clojure.core.async.lab :as lab]
   [clojure.test :refer [deftest is testing]]
   [entente.gradual :as g]))

(defn- outcome
  "The kinds of a complete report's findings."
  [report]
  (if (:complete? report)
    (set (map :kind (:findings report)))
    :incomplete))

(defn- round-trip [size message]
  (let [c (a/chan size)]
    (a/>!! c message)
    (a/<!! c)))

(deftest a-function-keeps-its-sizes-over-many-calls
  (is (= #{} (outcome (g/check [] (doseq [size (range 1 11) message (range 10)]
                                    (round-trip size message)))))))

(defn- answer [x c]
  (a/thread (a/>!! c x) (a/close! c)))

(defn- answer-without-closing [x c]
  (a/thread (a/>!! c x)))

(defn- through [pipeline work]
  (let [out (a/chan 1)]
    (pipeline 20 out work (a/to-chan! (range 30)))
    (a/<!! (a/into [] out))))

(deftest a-pipeline-may-be-wide
  (is (= #{} (outcome (g/check [] (through a/pipeline (map inc))))))
  (is (= #{} (outcome (g/check [] (through a/pipeline-async answer)))))
  (is (= #{:deadlock} (outcome (g/check [] (through a/pipeline-async answer-without-closing))))))

(deftest map-sees-that-many-inputs-have-closed
  (is (= #{} (outcome (g/check [] (a/<!! (a/map vector (mapv #(a/go %) (range 100)))))))))

(defn- mix-of [inputs takes]
  (let [out (a/chan 10)
        mix (a/mix out)]
    (dotimes [i inputs]
      (let [c (a/chan)]
        (a/admix mix c)
        (a/put! c i)))
    (dotimes [_ takes] (a/<!! out))))

(deftest a-mix-may-have-any-number-of-inputs
  (testing "its own process outlives the body"
    (is (= #{:leak} (outcome (g/check [] (mix-of 2000 2000))))))
  (is (contains? (outcome (g/check [] (mix-of 2000 2001))) :deadlock)))

(defn- run-three-at-a-time [jobs results]
  (loop [running #{} more? true]
    (when-some [ports (seq (cond-> (vec running) (and more? (< (count running) 3)) (conj jobs)))]
      (let [[x port] (a/alts!! ports)]
        (cond
          (not= port jobs) (do (a/>!! results x) (recur (disj running port) more?))
          x (recur (conj running (a/go x)) true)
          :else (recur running false))))))

(defn- run-all [jobs finish]
  (let [results (a/chan)
        all (a/into [] results)]
    (run-three-at-a-time jobs results)
    (finish results)
    (a/<!! all)))

(deftest the-length-of-a-source-is-forgotten-if-need-be
  (is (= #{} (outcome (g/check [] (run-all (a/to-chan! (range 100)) a/close!)))))
  (is (= #{:deadlock} (outcome (g/check [] (run-all (a/to-chan! (range 100)) identity)))))
  (testing "but then a put on it is not followed"
    (is (= :incomplete (outcome (g/check [] (let [jobs (a/to-chan! (range 100))]
                                              (a/thread (a/>!! jobs 1))
                                              (run-all jobs a/close!))))))))

(deftest a-multiplexed-taker-may-miss-the-last-close
  (is (= #{:deadlock} (outcome (g/check [] (let [c (a/chan)]
                                             (a/thread (a/close! c))
                                             (a/<!! (lab/multiplex c))))))))

(defn- size-of-buffer [] 8)

(deftest gaps-that-come-from-the-budget-say-so
  (let [report (g/check [] {:budget 200}
                 (let [c (a/chan (size-of-buffer))]
                   (a/go-loop [] (when (a/>! c (rand-nth [:x :y :z])) (recur)))
                   (while (not= (a/<!! c) (a/<!! c)))
                   (a/close! c)))]
    (is (= [nil :unknown-buffer] [(:exhausted? report) (:why (first (:escapes report)))]))
    (is (re-find #"ran out of budget" (with-out-str (g/explain report))))))

(deftest small-sizes-say-nothing-of-a-run-that-overflows
  (let [report (g/check [] (let [c (a/chan)]
                             (dotimes [i 1024] (a/put! c i))
                             (try (a/put! c :refused) (catch AssertionError _))
                             (a/<!! c)))]
    (is (not (contains? report :sizes)))))

(defmulti ^:private encode :type)

(defmethod encode :default [node] (:value node))

(defmethod encode :list [node] (mapv encode (:items node)))

(defmethod encode :record [node]
  (reduce-kv #(assoc %1 (encode %2) (encode %3)) {} (:fields node)))

(defmethod encode :table [node]
  (reduce (fn [rows row] (conj rows (reduce-kv #(assoc %1 %2 (encode %3)) {} row)))
          []
          (:rows node)))

(deftest a-recursion-through-a-multimethod-does-not-hide-the-rest-of-the-body
  (let [report (g/check [] (let [c (a/chan)]
                             (encode (read))
                             (a/<!! c)))]
    (is (nil? (:exhausted? report)))
    (is (= [:deadlock] (map :kind (:findings report))))))

(def shutdown (a/chan))

(defmacro ^:private unless-shut-down [operation]
  `(let [[value# port#] (a/alts! [~operation shutdown])]
     (if (= port# shutdown) (throw (ex-info "It was shut down." {})) value#)))

(defmacro ^:private go-safely [& body]
  `(a/go (try ~@body (catch Exception e# e#))))

(defn- send-doubles [out xs]
  (go-safely
    (when-first [x xs]
      (unless-shut-down [out (unless-shut-down
                               (go-safely [x (unless-shut-down (go-safely (* 2 x)))]))])
      (unless-shut-down (send-doubles out (rest xs))))))

(defn- collect-doubles [xs]
  (let [out (a/chan)
        done (send-doubles out xs)]
    (a/go (try (unless-shut-down done) (catch Exception e (a/>! out e)) (finally (a/close! out))))
    (a/go (unless-shut-down (a/into [] out)))))

(deftest a-count-that-runs-out-does-not-starve-the-search
  (let [exhausted? #(:exhausted? (g/check [] % (a/<!! (collect-doubles [0 1]))))]
    (is (not (exhausted? {:budget 20000 :count false})))
    (is (not (exhausted? {:budget 20000})))))
