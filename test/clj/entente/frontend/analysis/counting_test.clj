(ns entente.frontend.analysis.counting-test
  "Compares proofs by counting with exact search. Each program has the sizes n and m. It is counted
  once, with both unknown, and then searched at sizes from 0 to 5.

  ENTENTE_MODEL_CASES raises the number of programs."
  (:require
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.frontend.analysis.real.cases :refer [cases scaled]]
   [entente.gradual :as g]
   [entente.spec :as s]))

(set! *warn-on-reflection* true)

(defn setting [] (Long/parseLong (System/getenv "SIZE")))

(defn drain [c] (while (some? (a/<!! c))))

(defn each [how times f]
  (case how
    :dotimes (dotimes [_ times] (f))
    :doseq (doseq [_ (range times)] (f))
    :down (loop [left times] (when (pos? left) (f) (recur (dec left))))
    :up (loop [i 1] (when (<= i times) (f) (recur (inc i))))
    :lazy (dorun (repeatedly times f))))

(s/defsession ::pool [n]
  (s/causal (s/par-every [_ (range n)] (s/* (s/-->> Long "b" "w") (s/-->> Long "w" "c")))
            (s/close "b" "w")
            (s/close "w" "c")))

(s/defsession ::strict-pool [n]
  (s/par-every [_ (range n)] (s/* (s/-->> Long "b" "w") (s/-->> Long "w" "c")))
  (s/par (s/close "b" "w") (s/close "w" "c")))

(s/defsession ::once-each [n]
  (s/causal (s/par-every [_ (range n)] (s/--> Long "b" "w") (s/-->> Long "w" "c"))
            (s/par (s/close "b" "w") (s/close "w" "c"))))

(s/defsession ::streams [_]
  (s/causal (s/par (s/cat (s/* (s/--> Long "b" "w")) (s/close "b" "w"))
                   (s/cat (s/* (s/-->> Long "w" "c")) (s/close "w" "c")))))

;; In each `one-of`, the choice that is repeated is the one that makes the program right.
(def ^:private programs
  '{:loops (let [c (a/chan (one-of nil 1 2 (inc n) (inc m) (a/sliding-buffer 1)))
                 put #(each (one-of :dotimes :doseq :down :up :lazy) n (fn [] (a/>!! c 1)))]
             (one-of (a/thread (put)) (a/thread (put)) (put) (a/thread (put) (a/close! c))
                     (dotimes [_ n] (a/thread (each :doseq (one-of 1 m) #(a/>!! c 1))))
                     (dotimes [_ n] (a/go (a/>! c 1))) (dotimes [_ n] (a/put! c 1)))
             (each (one-of :dotimes :doseq :down :up) (one-of n n n n m (inc n) (dec n))
                   #(one-of (a/<!! c) (a/<!! c) (a/<!! c) (a/poll! c)
                            (a/alts!! [c (a/timeout 1)])))
             nil)
    :pool (let [in (a/chan (one-of nil 1 (inc m)))
                out (one-of (a/chan) (a/chan 1) (a/chan (inc m)) (a/chan 1 (filter odd?)))
                work (fn [_]
                       (a/go-loop []
                         (when-some [job (a/<! in)]
                           (a/>! out job)
                           (one-of (recur) (recur) (recur) nil (when (odd? job) (recur))))))
                workers (one-of (mapv work (range n))
                                (doall (for [i (range n)] (work i)))
                                (loop [i 0 all []]
                                  (if (< i n) (recur (inc i) (conj all (work i))) all)))]
            (one-of (a/onto-chan! in (range m)) (a/onto-chan! in (range m))
                    (a/onto-chan! in (range m)) (a/<!! (a/onto-chan! in (range m)))
                    (a/onto-chan! in (range m) false))
            (a/thread (one-of (run! a/<!! workers) (doseq [w workers] (a/<!! w))
                              (drain (a/merge workers)) (run! a/<!! (rest workers)) nil)
                      (one-of (a/close! out) (a/close! out) (a/close! out) nil))
            (one-of (drain out) (drain out) (dotimes [_ m] (a/<!! out))
                    (do (run! a/<!! workers) (drain out))))
    :replies (let [requests (a/chan (one-of nil 2))
                   ask (fn [_]
                         (let [reply (one-of (a/chan 1) (a/chan 1) (a/chan) (a/promise-chan))]
                           (a/>!! requests {:reply reply})
                           (one-of (a/<!! reply) (a/<!! reply) (a/alts!! [reply (a/timeout 1)])
                                   (do (a/<!! reply) (a/<!! reply)))
                           nil))]
               (dotimes [_ n]
                 (a/go-loop []
                   (when-some [{:keys [reply]} (a/<! requests)]
                     (one-of (a/>! reply 1) (a/>! reply 1) (a/put! reply 1) (a/close! reply)
                             (do (a/>! reply 1) (a/>! reply 2))
                             (when (odd? (setting)) (a/>! reply 1)))
                     (recur))))
               (one-of (run! ask (range m))
                       (run! a/<!! (mapv #(a/thread (ask %)) (range m)))
                       (dotimes [i m] (a/thread (ask i))))
               (a/close! requests))
    :merge (let [ins (mapv (fn [_] (a/chan (one-of nil 1))) (range n))
                 out (a/merge ins (one-of nil 1))
                 feed (fn [in]
                        (dotimes [_ (one-of 1 2 m)] (a/>!! in 1))
                        (one-of (a/close! in) (a/close! in) (a/close! in) nil))]
             (one-of (doseq [in ins] (a/thread (feed in))) (a/thread (run! feed ins))
                     (run! feed ins) (run! a/<!! (mapv #(a/thread (feed %)) ins)))
             (one-of (drain out) (drain out) (drain out) (dotimes [_ n] (a/<!! out)))
             nil)
    :taps (let [in (a/chan)
                [hub join] (one-of [(a/mult in) a/tap] [(a/pub in odd?) #(a/sub %1 true %2)])
                feed #(a/onto-chan! in (repeat m 1) (one-of true true true false))
                early (one-of nil nil nil (feed))
                readers (mapv (fn [_]
                                (let [c (join hub (a/chan (one-of nil 1)))]
                                  (a/thread (one-of (drain c) (drain c) (drain c) (a/<!! c)) nil)))
                              (range n))]
            (a/<!! (or early (feed)))
            (one-of (run! a/<!! readers) nil))
    :pipeline (let [in (a/to-chan! (range m)) out (a/chan (one-of nil 1))]
                (a/pipeline-async (inc n) out
                                  (fn [x c]
                                    (one-of (a/go (a/>! c x) (a/close! c)) (a/onto-chan! c [x x])
                                            (do (a/put! c x) (a/close! c)) (a/put! c x)))
                                  in
                                  (one-of true true true false))
                (one-of (drain out) (drain out) (dotimes [_ m] (a/<!! out)) (a/<!! out))
                nil)})

(def ^:private sessions
  '[[k ((one-of ::pool ::pool ::strict-pool ::once-each ::streams) (one-of 1 2 3))]
    (let [in (k "b" "w")
          out (k "w" "c")
          workers (mapv (fn [_]
                          (a/go-loop []
                            (when-some [job (a/<! in)]
                              (one-of (a/>! out job) (a/>! out job) (a/>! out job) (a/>! out "x")
                                      (when (odd? job) (a/>! out job)) (a/go (a/>! out job)))
                              (recur))))
                        (range (one-of 1 2 2 3 n)))]
      (one-of (a/onto-chan! in (range m)) (a/onto-chan! in (range m)) (a/onto-chan! in [1 2])
              (do (dotimes [_ m] (a/go (a/>! in 1))) (a/close! in)))
      (a/thread (one-of (run! a/<!! workers) (run! a/<!! workers) (run! a/<!! workers) nil)
                (a/close! out))
      (one-of (drain out) (drain out) (drain out) (dotimes [_ m] (a/<!! out)))
      nil)])

(defn- report [[protocols body] n m counts?]
  (binding [*ns* (the-ns 'entente.frontend.analysis.counting-test)]
    (let [report (eval `(g/check ~protocols {:count ~counts? :budget 20000}
                          (let [~'n ~n ~'m ~m] ~body)))]
      (is (nil? (:error report)))
      report)))

(defn- faults
  "A process that waits for ever is one fault, whether or not anything waits for it."
  [{:keys [actions findings]}]
  (set (concat (for [{:keys [op from to status]} actions :when (not= :proved status)]
                 [:cast op from to])
               (for [{:keys [kind sites]} findings
                     :when (#{:deadlock :leak :spin :nil-put} kind)
                     {:keys [op]} (or (seq sites) [nil])]
                 [({:leak :deadlock} kind kind) op])
               (filter #{:orphan :incomplete} (map :kind findings)))))

(def ^:private sizes [[0 0] [0 2] [1 0] [1 1] [1 5] [2 3] [3 2] [4 1] [5 1]])

(defn- compare-with-search
  "Gives :proved or :found if counting says that it has missed nothing, and otherwise nil."
  [program]
  (let [counted (report program '(setting) '(setting) true)
        least (reduce max 0 (map :from (:sizes counted)))]
    (when (and (:sizes counted) (:complete? counted))
      (doseq [[n m] sizes
              :when (<= least (min n m))
              :let [searched (report program n m false)]
              :when (:complete? searched)]
        (is (empty? (remove (faults counted) (faults searched))) (pr-str n m program)))
      (if (= :proved (:verdict counted)) :proved :found))))

(deftest what-is-proved-for-all-sizes-holds-at-each
  (doseq [[what scenario] (assoc (update-vals programs #(vector [] %)) :sessions sessions)
          :let [results (frequencies (map compare-with-search (cases scenario (scaled 16))))]]
    (is (pos? (:proved results 0)) what)))
