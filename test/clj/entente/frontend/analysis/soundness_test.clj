(ns entente.frontend.analysis.soundness-test
  "Programs that would be wrongly proved, or wrongly rejected, without one rule of the checker."
  (:require
   [clojure.core.async :as async]
   [clojure.test :refer [deftest is testing]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.opaque :as opaque]
   [entente.spec :as s]
   [entente.test :refer [no-findings? proved?]]))

(s/defroles ::p ::q ::r ::t)

(s/defsession ::one [] (s/--> Long ::p ::q))
(s/defsession ::two [] (s/--> Long ::p ::q) (s/--> Long ::p ::r))

(def outside
  "A function that the checker cannot follow."
  (opaque/function (fn [& args] (first args))))

(defn reasons [report]
  (into #{} (keep :reason) (:actions report)))

(defn kinds [report]
  (set (map (juxt :kind :certainty) (:findings report))))

(defmacro report-sending
  "The report on putting `value` where the protocol has `sort`."
  [sort value]
  `(g/check [k# (s/--> ~sort ::p ::q)]
     (a/go (a/<! (k# ::p ::q)))
     (a/>!! (k# ::p ::q) ~value)))

(defmacro sending [sort value]
  `(:verdict (report-sending ~sort ~value)))

(defmacro doubts-sending [sort value]
  `(reasons (report-sending ~sort ~value)))

(deftest pure-functions-are-computed-and-user-code-is-not-run
  (is (= :proved (sending 6 (reduce + (map inc (range 3))))))
  (is (= :rejected (sending 7 (reduce + (map inc (range 3))))))
  (let [calls (atom 0)]
    (is (= :cast (sending (fn [_] (swap! calls inc)) (swap! calls inc))))
    (is (zero? @calls))))

(deftest a-loop-that-does-not-settle-is-widened
  (is (= :proved (sending Long (loop [i 0] (if (outside) (recur (inc i)) i)))))
  (is (= :cast (sending #{0 1 2} (loop [i 0] (if (outside) (recur (inc i)) i)))))
  (is (= :cast (sending Long (loop [x 0] (if (outside) (recur [x]) x)))))
  (is (= :cast (sending 5000 (loop [i 0] (if (< i 5000) (recur (inc i)) i))))))

(deftest a-comparison-is-reused-only-where-it-was-made
  (is (= :proved (sending Long (let [n (outside)] (if (pos? n) (if (pos? n) 1 "no") 2)))))
  (is (= :cast (sending Long (let [n (outside)] (when (outside) (pos? n)) (if (pos? n) "yes" 1)))))
  (is (= :cast (sending Long (loop [n (outside) turns 0]
                               (cond (pos? n) (recur (outside) 1) (pos? turns) "again" :else 1))))))

(deftest type-hints-prove-nothing
  (is (= :cast (sending String (let [^String s (outside 1)] s))))
  (is (= :cast (sending Double ((fn [^long n] n) 1.5)))))

(deftest a-primitive-int-is-integer-or-long
  (is (= [:cast :cast :proved] [(sending Long (count [1]))
                                (sending Integer (count [1]))
                                (sending int? (count (outside)))]))
  (is (= [:cast :cast :proved]
         [(sending Float (float 1)) (sending Double (float 1)) (sending Number (float 1))]))
  (is (= :proved (sending Long (inc (count [1]))))))

(deftest arithmetic-that-depends-on-the-compiler-is-not-computed
  (is (= :rejected (sending Long (let [sum 0.0 n 0] (/ sum n)))))
  (is (= :cast (sending Long (do (with-precision 5 (/ 10M 3M)) "text"))))
  (doseq [verdict [(sending Long (if (= 1.2M (with-precision 2 (* 1.11M 1.11M))) "text" 1))
                   (sending Long (let [x ##NaN] (if (= x x) 1 "text")))
                   (sending Long (case (- 0.0) 0.0 1 "text"))
                   (sending Long (case 1.50M 1.5M 1 "text"))
                   (sending "0.1" (loop [x (float 0.1)] (str x)))]]
    (is (= :cast verdict))))

(def ^{:tag 'double} hinted-rate 1)

(deftest a-hint-may-convert-a-value
  (doseq [verdict [(sending Long (let [m {:x 1}] (* 2 ^double (:x m))))
                   (sending Long (let [x (first [1])] (* 2 ^Double x)))
                   (sending Long (* 2 hinted-rate))
                   (sending Double (* 2 ^long (first [1.5])))
                   (sending fn? (let [^java.util.function.Function f inc] f))]]
    (is (= :cast verdict)))
  (is (= :proved (sending 2 (let [^Long x (first [1])] (inc ^long x))))))

(deftest models-agree-with-clojure-in-details
  (is (= :cast (sending Long (reduce-kv (fn [_ index _] index) nil [:x]))))
  (is (= :cast (sending Long (try (let [x 1] #{x 1}) 1 (catch Exception _ "equal keys")))))
  (is (= :proved
         (sending [1 2 3 4 5 6 7 8 9]
                  (vec (keys (update-vals (array-map 1 0 2 0 3 0 4 0 5 0 6 0 7 0 8 0 9 0) inc)))))))

(deftest a-go-block-changes-only-the-map-literals-that-it-parks-in
  (is (= :rejected (:verdict (g/check [k ::two]
                               (a/go (a/>! (k ::p ::q) 1))
                               (a/go (a/>! (k ::p ::r) 2))
                               (a/<!! (a/go {:x (a/<! (k ::p ::q)) (a/<! (k ::p ::r)) :y}))))))
  (is (= :proved (sending [:z :a :m] (vec (keys {:z (a/go (a/<! (a/go 1))) :a 2 :m 3}))))))

(deftest waiting-under-an-unknown-lock-is-not-proved
  (let [report (g/check []
                 (let [lock (outside 1) c (a/chan)]
                   (a/thread (locking lock (a/>!! c 1)))
                   (locking lock (a/<!! c))))]
    (is (= [:cast 2] [(:verdict report) (count (:locked report))]))))

(deftest a-sure-throw-is-reported
  (is (= [NullPointerException] (map :class (:throws (report-sending Long (inc nil))))))
  (is (nil? (:throws (report-sending Long (try (inc nil) (catch Exception _ 1)))))))

(defmacro closed-by-the-last-of [workers counted]
  `(g/check []
     (let [out# (a/chan) left# (atom ~counted)]
       (dotimes [i# ~workers]
         (a/go (a/>! out# i#) (when (zero? (swap! left# dec)) (a/close! out#))))
       (a/<!! (a/into [] out#)))))

(deftest counters-and-flags-in-atoms
  (is (proved? (closed-by-the-last-of 3 3)))
  (is (= [:deadlock] (map first (kinds (closed-by-the-last-of 3 4)))))
  (is (proved? (g/check [] (let [c (a/chan) first? (atom true)]
                             (dotimes [_ 2]
                               (a/go (when (compare-and-set! first? true false) (a/>! c 1))))
                             (a/<!! c)))))
  (is (= :proved (sending Long (let [n (atom 0)] (swap! n + 2) @n))))
  (testing "but not once others may change them"
    (is (= :cast (sending Long (let [n (atom 0)] (outside n) @n))))
    (is (= :cast (sending Long (let [n (atom 0)] (future (reset! n "text")) @n))))
    (is (= :cast (sending Long (let [n (atom 0)] (swap! n outside) @n))))
    (is (= :cast (sending Long (let [n (atom 0)] (a/go (reset! n "text")) @n))))
    (is (= :cast (sending Long (let [n (atom 0)]
                                 (outside n)
                                 (try (reset! n 1) 1 (catch Exception _ "invalid"))))))))

(deftest a-flag-is-the-same-in-every-process
  (is (proved? (g/check [] (let [verbose? (outside) c (a/chan)]
                             (a/go (when verbose? (a/>! c 1)))
                             (when verbose? (a/<!! c)))))))

(deftest sorts-answer-yes-no-or-maybe
  (is (= [:proved :rejected :cast]
         [(sending #{:a :b} :a) (sending #{:a :b} :c) (sending #{:a :b} (outside))]))
  (is (= [:proved :rejected :cast]
         [(sending pos? 1) (sending pos? "a") (sending pos? (long (outside)))]))
  (is (= :proved (sending #{true false} (some? (outside)))))
  (is (= :cast (sending (s/like {:n Long}) (assoc (outside) :m 1))))
  (is (= :cast (sending [1] (java.util.ArrayList. [1]))))
  (is (= :cast (sending list? (seq (map inc [1])))))
  (testing "both branches stay alive while a maybe is open"
    (is (= #{:payload :order}
           (reasons (g/check [k (s/alt [(s/--> #(odd? %) ::p ::q) (s/--> ::q ::p)]
                                       [(s/--> #(even? %) ::p ::q) (s/--> ::q ::r)])]
                      (a/go (a/<! (k ::p ::q)) (a/>! (k ::q ::p) 1))
                      (a/>!! (k ::p ::q) 1)
                      (a/<!! (k ::q ::p))))))))

(deftest within-try-anything-may-throw
  (is (= :cast (sending Long (try (outside) 1 (catch Exception _ "failed")))))
  (is (= :cast (sending Long (let [risky (fn [] (inc (long (outside))))]
                               (try (risky) (catch Exception _ "failed"))))))
  (is (= :cast (sending Long (let [later (map (fn [_] (outside) 1) [1])]
                               (try (first later) (catch Exception _ "failed"))))))
  (is (= :proved (sending Long (try (+ 1 2) (catch Exception _ "failed")))))
  (is (= :proved (sending String (try (/ 1 0) (catch ArithmeticException _ "failed")))))
  (is (= #{:order} (reasons (g/check [k [(s/--> Long ::p ::q) (s/close ::p ::q)]]
                              (a/go (a/<! (k ::p ::q)))
                              (try
                                (outside)
                                (a/>!! (k ::p ::q) 1)
                                (finally (a/close! (k ::p ::q))))))))
  (is (= #{:payload} (reasons (g/check [k ::one]
                                (a/go (a/<! (k ::p ::q)))
                                (try
                                  (a/>!! (k ::p ::q) 1)
                                  (catch InterruptedException _ (a/>!! (k ::p ::q) "stop"))))))))

(deftest others-run-on-until-a-throw-reaches-them
  (is (= #{:order} (reasons (g/check [k ::one]
                              (a/go (a/>! (k ::p ::q) 1) (throw (ex-info "failed" {})))
                              (a/go (a/<! (k ::q ::r)))
                              (a/>!! (k ::q ::r) (a/<!! (k ::p ::q))))))))

(defmacro escapes? [& body]
  `(let [report# (g/check [~'k ::one]
                   (let [~'c (~'k ::p ::q)]
                     ~@body
                     (a/go (a/>! ~'c 1))
                     (a/<!! ~'c)))]
     (and (= [:cast #{:escaped} false] [(:verdict report#) (reasons report#) (:complete? report#)])
          (= :check (get (:plan report#) ["p" "q"])))))

(def ^:dynamic *place* nil)

(deftest a-channel-out-of-sight-has-escaped
  (is (escapes? (outside {:in [c]})))
  (is (escapes? (outside k)))
  (is (escapes? (outside (fn [] c))))
  (is (escapes? (outside (atom c))))
  (is (escapes? (binding [*place* c] nil)))
  (is (escapes? (future (a/close! c))))
  (is (escapes? (async/go (async/close! c))))
  (is (escapes? (.add (java.util.ArrayList.) c)))
  (is (escapes? (outside (reify Runnable (run [_] (a/close! c))))))
  (is (escapes? (outside (ex-info "with a channel" {:c c}))))
  (is (escapes? ^{:c c} [1]))
  (is (escapes? (a/>!! (outside) c)))
  (is (escapes? (let [box (a/chan 1)] (a/>!! box c) (outside box))))
  (is (escapes? (conj (outside) c)))
  (is (escapes? (delay c)))
  (is (not (escapes? (println c) (str c) (= c 1)))))

(deftest an-escaped-channel-may-equal-an-unknown-one
  (is (= #{:payload} (doubts-sending Long (let [c (a/chan)] (if (= c (outside c)) "the same" 1)))))
  (is (= :proved (sending Long (let [c (a/chan)] (if (= c (outside)) "the same" 1))))))

(deftest an-operation-on-an-escaped-channel-may-throw
  (is (= #{:payload} (doubts-sending Long (let [c (a/link (a/chan 1) "x" "y" (outside))]
                                            (try
                                              (a/offer! c 1)
                                              1
                                              (catch RuntimeException _ "refused"))))))
  (is (= :proved
         (sending Long (try (a/offer! (a/chan 1) 1) 1 (catch RuntimeException _ "refused"))))))

(deftest lazy-seqs-with-effects
  (is (escapes? (first (map-indexed #(a/put! c %2) [1 2]))))
  (is (escapes? (doseq [_ (for [x [1 2] y [3 4]] (a/put! c (+ x y)))] (outside))))
  (is (escapes? (apply (fn [head & _] head) (repeatedly 5 #(a/put! c 1)))))
  (is (escapes? (apply concat (repeatedly 9 #(vector (a/put! c 1))))))
  (is (escapes? (let [flag (atom false)] (outside flag) (reset! flag c))))
  (is (escapes? (mapcat #(vector (a/put! c %)) [1 2])))
  (is (proved? (g/check [k ::one]
                 (map #(a/>!! (k ::p ::q) %) ["never" "sent"])
                 (let [senders (map #(a/go (a/>! (k ::p ::q) %)) [1])]
                   (dorun senders)
                   (count senders)
                   (a/<!! (k ::p ::q)))))))

(deftest hashed-channels-come-in-any-order
  (is (= #{:order} (reasons (g/check [k ::two]
                              (a/go (a/<! (k ::p ::q)))
                              (a/go (a/<! (k ::p ::r)))
                              (doseq [c #{(k ::p ::q) (k ::p ::r)}] (a/>!! c 1)))))))

(deftest a-channel-that-only-one-branch-closes-keeps-its-link
  (is (= #{[:incomplete :possible]}
         (kinds (g/check [k (s/close ::p ::q)]
                  (let [c (a/link (a/chan) ::p ::q k)]
                    (when (outside) (a/close! c))))))))

(deftest values-flow-through-channels
  (is (= :rejected (sending Long (a/<!! (a/go "text")))))
  (is (= :proved (sending Long (let [c (a/chan)] (a/close! c) (or (a/<!! c) 1))))))

(deftest selects
  (testing "a timeout may close at any time"
    (is (= :cast (sending Long (a/alt!! (a/go 1) 1 (a/timeout 100000) "late")))))
  (testing ":priority decides among the ports that are surely ready"
    (let [full #(doto (a/chan 1) (a/>!! 1))]
      (is (= #{} (kinds (g/check [] (a/alt!! (full) 1 (full) (a/<!! (a/chan)) :priority true)))))
      (is (= #{[:deadlock :possible]}
             (kinds (g/check [] (a/alt!! (a/go 1) 1 (full) (a/<!! (a/chan)) :priority true)))))
      (is (= #{[:deadlock :possible]}
             (kinds (g/check []
                      (a/alt!! (a/timeout 1) (a/<!! (a/chan)) (full) 1 :priority true)))))))
  (testing "but is ignored in a session"
    (is (= :cast
           (sending Long
                    (first (a/alts!! [(doto (a/chan 1) (a/>!! 1)) (doto (a/chan 1) (a/>!! "two"))]
                                     :priority
                                     true))))))
  (testing "a select may handshake with itself"
    (is (= #{:payload} (reasons (g/check [k (s/? (s/--> Long ::p ::q))]
                                  (a/alts!! [(k ::p ::q) [(k ::p ::q) "text"] (a/timeout 1)]))))))
  (testing "without a buffer an offer may miss, and with room it may not"
    (is (= #{[:deadlock :possible]}
           (kinds (g/check [] (let [c (a/chan)] (a/go (a/offer! c 1)) (a/<!! c))))))
    (is (no-findings? (g/check [] (let [c (a/chan 1)] (a/go (a/offer! c 1)) (a/<!! c))))))
  (testing "a put that waited before a close still commits"
    (is (= :proved
           (sending Long (let [c (a/chan)] (a/put! c 1) (a/close! c) (or (a/<!! c) "closed")))))
    (is (= :cast
           (sending String
                    (let [c (a/chan)] (a/go (a/>! c 1)) (a/close! c) (or (a/<!! c) "closed")))))))

(deftest reduction-keeps-what-the-protocol-orders
  (is (= #{:order} (reasons (g/check [k [(s/--> ::p ::q) (s/--> ::r ::t)]]
                              (a/go (a/>! (k ::p ::q) 1))
                              (a/go (a/<! (k ::p ::q)))
                              (a/go (a/>! (k ::r ::t) 1))
                              (a/<!! (k ::r ::t))))))
  (testing "a process that cycles by itself hides no other"
    (is (= #{:payload} (reasons (g/check [k ::one]
                                  (a/go (let [c (a/chan 1)] (loop [] (a/>! c 1) (a/<! c) (recur))))
                                  (a/go (a/>! (k ::p ::q) "text"))
                                  (a/<!! (k ::p ::q))))))))

(deftest exploration-goes-on-only-where-a-cast-passes
  (is (= [:put] (map :op (filter :reason (:actions (g/check [k ::two]
                                                     (a/go (a/>! (k ::p ::q) (outside)))
                                                     (a/go (a/<! (k ::p ::r)))
                                                     (a/>!! (k ::p ::r) (a/<!! (k ::p ::q))))))))))

(deftest a-spent-budget-casts-everything
  (let [report (g/check [k (s/cat-every [_ (range 30)] (s/--> Long ::p ::q))] {:budget 4}
                 (a/go (dotimes [_ 30] (a/>! (k ::p ::q) 1)))
                 (dotimes [_ 30] (a/<!! (k ::p ::q)))
                 (a/<!! (k ::q ::r)))]
    (is (= [:cast false #{:budget}] [(:verdict report) (:complete? report) (reasons report)]))
    (is (= 3 (count (:actions report))))
    (is (= #{:check} (set (vals (:plan report)))))
    (is (not-any? #(= :always (:certainty %)) (:findings report))))
  (is (= :rejected (:verdict (g/check [k ::one] {:budget 1}
                               (a/go (a/<! (a/timeout 1)) (a/>! (k ::p ::q) 1))
                               (g/static (a/<!! (k ::p ::q))))))))

(g/defn send-one [c]
  (a/>!! c 1))

(deftest static-code-that-is-not-run-by-the-checker-is-rejected
  (letfn [(statuses [report] (set (map (juxt :op :status) (:actions report))))]
    (testing "in a future"
      (is (contains? (statuses (g/check [k ::one]
                                 (let [c (k ::p ::q)] (future (g/static (send-one c))) (a/<!! c))))
                     [:call :rejected]))
      (is (contains? (statuses (g/check [k ::one]
                                 (let [c (k ::p ::q)]
                                   (future (g/static (apply a/>!! [c 1])))
                                   (a/<!! c))))
                     [:put :rejected])))
    (testing "past the budget"
      (is (contains? (statuses (g/check [k ::one] {:budget 1}
                                 (a/go (a/<! (k ::p ::q)))
                                 (dotimes [_ 5] (a/<!! (a/timeout 1)))
                                 (g/static (send-one (k ::p ::q)))
                                 :done))
                     [:call :rejected])))
    (testing "with no mark, a pipe there is cast"
      (is (= #{[:call :cast]}
             (statuses (g/check [k ::one]
                         (force (delay (a/pipe (a/to-chan! [1]) (k ::p ::q)))))))))))

(deftest findings
  (is (= #{[:orphan :always]}
         (kinds (g/check [k (s/* (s/any [::p ::q]))] {:buffer (fn [_ _] 1)}
                  (a/>!! (k ::p ::q) 1)))))
  (is (= #{[:incomplete :always]} (kinds (g/check [k ::one] nil))))
  (is (= #{[:nil-put :always]} (kinds (g/check [] (a/>!! (a/chan 1) nil)))))
  (testing "a leak never rejects, in a session either"
    (is (= [:cast #{[:leak :always]}]
           ((juxt :verdict kinds) (g/check [] (a/go (a/<! (a/chan))) nil))))
    (is (= [:cast #{[:leak :always]}]
           ((juxt :verdict kinds) (g/check [k (s/end)] (a/go (a/<! (a/chan))) nil)))))
  (testing "what an outsider could end, and what is merely unknown, is no finding"
    (is (empty? (:findings (g/check [] (let [c (a/chan)] (outside c) (a/<!! c))))))
    (is (no-findings? (g/check [] (let [c (a/chan)] (a/go (a/>! c 1)) c))))
    (is (no-findings? (g/check [] (a/>!! (a/chan 1) (outside)))))
    (is (no-findings? (g/check [] (let [c (a/chan)]
                                    (a/go (a/>! c 1))
                                    (try (a/<!! c) (catch Exception _ nil))))))
    (is (= [[] nil] ((juxt :findings :exhausted?)
                     (g/check [] (mapv a/<!! (mapv #(a/go (outside %)) (outside)))))))
    (is (no-findings? (g/check [] (try (a/>!! (a/chan 1) nil) (catch Exception _ nil)))))
    (is (no-findings? (g/check [] (a/<!! (a/go (try (outside) (finally (outside))) 1)))))))
