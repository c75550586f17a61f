(ns entente.frontend.analysis.hidden-throws-test
  "Exceptions that arise out of sight: in a lazy seq, or in a function that is given to another."
  (:require
   [clojure.test :refer [are deftest is]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.reports :refer [findings verdict-on-sending]]
   [entente.test :as et]))

(defn valid [x]
  (if (neg? x) (throw (ex-info "It is negative." {})) x))

(deftest a-lazy-seq-ends-where-it-has-thrown
  (are [value] (= :cast (verdict-on-sending value))
    (let [xs (map #(Long/parseLong %) ["a"])]
      (try (doall xs) (catch Exception _ nil))
      (if (seq xs) :yes :no))
    (let [xs (map valid [1 -1])]
      (try (doall xs) (catch Exception _ nil))
      (try (doall xs) :no (catch Exception _ :yes)))
    (let [ports (cycle (map #(Long/parseLong %) (list "80" "http")))]
      (try (nth ports 1) :yes (catch NumberFormatException _ :no)))))

(def rows (atom [1 -1]))

(deftest a-process-may-die-in-a-lazy-seq-that-is-not-followed
  (are [produce] (not (et/no-findings? (g/check [] (let [c (a/chan)]
                                                     produce
                                                     (a/<!! (a/into [] c))))))
    (a/onto-chan! c (map valid [1 -1]))
    (a/onto-chan! c (partition-all 2 (map valid [1 -1])))
    (a/go (doseq [x (map valid @rows)] (a/>! c x)) (a/close! c)))
  (is (et/proved? (g/check [] (a/<!! (a/into [] (a/to-chan! (map valid [1 2]))))))))

(defn positive [x] {:pre [(pos? x)]} x)

(defn refusal [x] (ex-info "It is refused." {:x x}))

(defprotocol Checked
  (checked [x]))

(extend-protocol Checked
  Long
  (checked [x] (valid x)))

(def options (atom {}))

(defn doubled [x] (* 2 x))

(defn sign [x] (try (case (long x) 1 :plus -1 :minus) (finally (flush))))

(deftest a-process-may-die-in-a-function-that-it-gives-away
  (are [verdict value] (= verdict (:verdict (g/check [] (let [c (a/chan)]
                                                          (a/thread (a/>!! c (vec value)))
                                                          (a/<!! c)))))
    :cast (partition-by valid [1 -1])
    :cast (sort-by positive [1 -1])
    :cast (reductions #(+ %1 (valid %2)) [1 -1])
    :cast (sequence (map #(if (neg? %) (throw (IllegalStateException.)) %)) [1 -1])
    :cast [((memoize valid) -1)]
    :cast (partition-by #(when (neg? %) (throw (refusal %))) [1 -1])
    :cast (partition-by #(when (neg? %) (throw (IllegalArgumentException.))) [1 -1])
    :cast (partition-by #(try (assert (pos? %)) (catch Exception _ :bad)) [1 -1])
    :cast (partition-by #(try (/ 1 %) (catch Exception e (throw e))) [1 0])
    :cast (partition-by #'valid [1 -1])
    :cast [(apply valid (rest @rows))]
    :cast [((:check (merge {:check valid} @options)) -1)]
    :cast (mapv checked @rows)
    :cast (sort-by checked @rows)
    :cast [(dosync (valid -1))]
    :cast [(.computeIfAbsent (java.util.HashMap.) -1 valid)]
    :proved [((:check (merge {:check doubled} @options)) -1)]
    :proved [(dosync (doubled -1))]
    :proved (partition-by #(try (try (throw (ex-info "No." {:x %})) (finally (flush)))
                                (catch RuntimeException _ :bad))
                          [1 -1])
    :proved (partition-by doubled [1 -1])
    :proved (partition-by sign [1 -1])
    :proved (partition-by #(case (long %) 1 :plus -1 :minus) [1 -1])
    :proved (partition-by #(ex-info "It is only a value." {:x %}) [1 -1])
    :proved (partition-by #(try (assert (pos? %)) (catch AssertionError _ :bad)) [1 -1])
    :proved (sequence (take 1) [1 -1])))

(def stock (atom {:lamps 0}))
(def watched (add-watch (atom 0) :audit (fn [_ _ _ value] (valid value))))

(deftest a-swap-may-throw-unless-its-function-is-simple
  (are [change expected] (= expected (findings (g/check [] (let [reply (a/chan 1)]
                                                             (try change
                                                                  (a/>!! reply :done)
                                                                  (catch Exception _ nil))
                                                             (a/<!! reply)))))
    (swap! stock update :lamps positive) #{[:deadlock :possible]}
    (swap! stock update :chairs inc) #{[:deadlock :possible]}
    (swap! rows pop) #{[:deadlock :possible]}
    (swap! (atom 0) + (:chairs @stock)) #{[:deadlock :possible]}
    (swap! stock assoc :chairs 1) #{}
    (swap! (atom 0) + 2) #{}
    (do @watched (swap! stock assoc :chairs 1)) #{})
  (is (et/proved? (g/check [] (let [reply (a/chan 1), sold (atom 0 :meta {:unit :lamps})]
                                (try (swap! sold inc) (a/>!! reply :done) (catch Exception _ nil))
                                (a/<!! reply))))))

(def seats (atom 0 :validator #(<= 0 % 1)))

(deftest a-validator-or-a-watch-may-throw
  (are [change] (= #{[:deadlock :possible]}
                   (findings (g/check [] (let [reply (a/chan 1)]
                                           (try change
                                                (a/>!! reply :done)
                                                (catch Exception _ nil))
                                           (a/<!! reply)))))
    (swap! seats dec)
    (reset! watched -1)
    (swap! (atom 0 :validator zero?) inc)
    (let [left (atom 0)] (set-validator! left zero?) (swap! left inc)))
  (is (= #{[:deadlock :possible]}
         (findings (g/check [] (let [refused (a/chan 1)]
                                 (try (swap! seats dec)
                                      (catch IllegalStateException _ (a/>!! refused true)))
                                 (a/<!! refused)))))))

(deftest a-subvector-may-accept-a-negative-index
  (is (= [1 2] (assoc (subvec [0 1 2] 1) -1 :x)))
  (are [change] (= :cast (verdict-on-sending (try change :no (catch Exception _ :yes))))
    (assoc (subvec [0 1 2] 1) -1 :x)
    (assoc (subvec [0 1 2] 1) 4294967295 :x)
    (update (subvec [0 1 2] 1) -1 vector)))

(deftest comparing-a-lazy-seq-with-a-scalar-realises-it
  (are [comparison] (= :cast (verdict-on-sending (try comparison :no (catch Exception _ :yes))))
    (= "n" (map inc [1 "s"]))
    (= (map inc [1 "s"]) :k)
    (not= 1 (map inc [1 "s"]))
    (= 1 1 (map inc [1 "s"]))))

(deftest a-lazy-seq-that-cannot-throw-stays-known
  (is (= :proved (verdict-on-sending (let [ids (map inc [1 2])]
                                       (try (println (count ids)) (catch Exception _ nil))
                                       (if (seq ids) :yes :no))))))
