(ns entente.frontend.analysis.idioms-test
  "Ordinary Clojure is followed: each program is proved, and really runs to its value."
  (:require
   [clojure.core.async :as async]
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.opaque :as opaque]
   [entente.spec :as s]
   [entente.test :refer [proved?]]
   [two-buyers :as buyers]))

(s/defroles ::p ::q ::r ::w)

(s/defsession ::times [n] (s/cat-every [_ (range n)] (s/--> Long ::p ::q)))
(s/defsession ::stream [] (s/* (s/--> Long ::p ::q)) (s/close ::p ::q))
(s/defsession ::echo [] (s/--> ::p ::q) (s/--> ::q ::p))
(s/defsession ::gather [n] (s/par-every [i (range n)] (s/--> Long (::w i) ::q)))

(defmacro proves [expected protocol & body]
  `(do (is (~'proved? (g/check [~'k ~protocol] ~@body)))
       (is (= ~expected (g/session [~'k ~protocol] {:timeout 60000} ~@body)))))

(def outside (opaque/function identity))

(g/defn drain [c]
  (loop [items []]
    (if-some [item (a/<!! c)] (recur (conj items item)) items)))

(defmacro hint-of [local]
  (.getName (.getJavaClass (&env local))))

(deftest a-macro-sees-the-hints-of-locals
  (is (= "java.lang.String" (g/session [] ((fn [^String text] (hint-of text)) "")))))

(deftest sequences-keep-their-length
  (proves [3 2 1] (::times 3) (a/onto-chan! (k ::p ::q) (sort-by - [1 2 3]) false)
          (drain (a/take 3 (k ::p ::q))))
  (proves [1 2 4] (::times 3) (a/onto-chan! (k ::p ::q) (take 3 (iterate #(* 2 %) 1)) false)
          (drain (a/take 3 (k ::p ::q))))
  (proves [1 2] (::times 2)
          (a/go-loop [queue (conj clojure.lang.PersistentQueue/EMPTY 1 2)]
            (when (seq queue) (a/>! (k ::p ::q) (peek queue)) (recur (pop queue))))
          (drain (a/take 2 (k ::p ::q)))))

(deftest loops
  (proves [0 1 2] (::times 3)
          (a/go (dotimes [i 3] (a/>! (k ::p ::q) i)))
          (mapv (fn [_] (a/<!! (k ::p ::q))) (range 3)))
  (proves 6 (::times 3)
          (a/thread (doseq [x [1 2] y [1 2] :when (<= x y) :let [z (+ x y -1)]]
                      (a/>!! (k ::p ::q) z)))
          (reduce (fn [sum _] (+ sum (a/<!! (k ::p ::q)))) 0 "abc"))
  (proves 6 (::times 3)
          (a/thread (run! (partial a/>!! (k ::p ::q)) [1 2 3]))
          (apply + (for [_ (range 3)] (a/<!! (k ::p ::q)))))
  (proves 199 (::times 200)
          (a/go-loop [i 0] (when (< i 200) (a/>! (k ::p ::q) i) (recur (inc i))))
          (loop [left 200 item nil] (if (pos? left) (recur (dec left) (a/<!! (k ::p ::q))) item))))

(deftest loops-of-unknown-length
  (proves [0 1] ::stream
          (a/thread (doseq [i (range (outside 2))] (a/>!! (k ::p ::q) i)) (a/close! (k ::p ::q)))
          (drain (k ::p ::q)))
  (proves 5000 ::stream
          (a/go (dotimes [i 5000] (a/>! (k ::p ::q) i)) (a/close! (k ::p ::q)))
          (count (drain (k ::p ::q))))
  (proves [1 2] ::stream
          (a/go-loop [[x & more :as xs] (outside ["a" "bc"])]
            (if (and (seq xs) (a/>! (k ::p ::q) (long (count x))))
              (recur more)
              (a/close! (k ::p ::q))))
          (a/<!! (a/into [] (k ::p ::q)))))

(deftest a-bounded-counter-stays-exact-beside-one-that-grows
  (proves 5 (s/par-every [i (range 2)]
              (s/* (s/--> Long ::p (::w i)) (s/--> Long (::w i) ::p))
              (s/close ::p (::w i)))
          (let [jobs (mapv #(k ::p (::w %)) [0 1])
                results (mapv #(k (::w %) ::p) [0 1])
                total (outside 5)]
            (dotimes [i 2] (a/pipe (jobs i) (results i) false))
            (loop [job 0 busy 0]
              (if (or (< job total) (pos? busy))
                (let [offers (when (< job total) (mapv #(vector % job) jobs))
                      [_ c] (a/alts!! (into results offers))]
                  (if (some #{c} jobs) (recur (inc job) (inc busy)) (recur job (dec busy))))
                (do (run! a/close! jobs) job))))))

(deftest recursion
  (proves [2 1] ::stream
          (letfn [(even [n] (if (zero? n)
                              (a/close! (k ::p ::q))
                              (do (a/>!! (k ::p ::q) n) (odd (dec n)))))
                  (odd [n] (a/>!! (k ::p ::q) n) (even (dec n)))]
            (a/thread (even 2)))
          ((fn collect [] (if-some [x (a/<!! (k ::p ::q))] (cons x (collect)) []))))
  (proves [1 2 3] ::stream
          (let [walk (fn walk [tree]
                       (if (vector? tree) (run! walk tree) (a/>!! (k ::p ::q) (long tree))))]
            (a/thread (walk (outside [1 [2 [3]]])) (a/close! (k ::p ::q))))
          (drain (k ::p ::q)))
  (proves [1 2] (::times 2)
          ((fn next-one [n] (a/go (when (<= n 2) (a/>! (k ::p ::q) n) (next-one (inc n))))) 1)
          [(a/<!! (k ::p ::q)) (a/<!! (k ::p ::q))]))

(s/defsession ::ask []
  (s/alt [(s/--> :count ::p ::q) (s/--> Long ::q ::p)]
         [(s/--> :name ::p ::q) (s/--> String ::q ::p)]))

(deftest dispatch-on-content
  (proves 1 ::ask
          (a/go (case (a/<! (k ::p ::q)) :count (a/>! (k ::q ::p) 1) :name (a/>! (k ::q ::p) "q")))
          (a/>!! (k ::p ::q) (if (outside true) :count :name))
          (a/<!! (k ::q ::p)))
  (proves "q" ::ask
          (a/thread (a/>!! (k ::q ::p) (condp = (a/<!! (k ::p ::q)) :count 1 :name "q")))
          (a/>!! (k ::p ::q) (cond (outside false) :count :else :name))
          (a/<!! (k ::q ::p)))
  (proves 1 ::ask
          (a/thread (a/>!! (k ::q ::p) ({:count 1 :name "q"} (a/<!! (k ::p ::q)))))
          (let [counting? (< (outside 1) 2)]
            (a/>!! (k ::p ::q) (if counting? :count :name))
            (if counting? (long (a/<!! (k ::q ::p))) (str (a/<!! (k ::q ::p)))))))

(defrecord Request [amount reply])

(deftest reply-channels-and-destructuring
  (proves [2 4 6] [(s/* (s/--> Request ::p ::q)) (s/close ::p ::q)]
          (a/go-loop []
            (when-some [{:keys [amount reply]} (a/<! (k ::p ::q))]
              (a/>! reply (* 2 amount))
              (recur)))
          (let [ask (fn [& {:keys [amount] :or {amount 0}}]
                      (let [reply (a/chan)]
                        (a/>!! (k ::p ::q) (->Request amount reply))
                        (a/<!! reply)))
                answers (mapv #(ask :amount %) (outside [1 2 3]))]
            (a/close! (k ::p ::q))
            answers)))

(deftest channels-in-collections
  (proves 3 (::gather 3)
          (let [inputs (vec (for [i (range 3)] (k (::w i) ::q)))]
            (dotimes [i 3] (a/go (a/>! (inputs i) i)))
            (loop [open inputs sum 0]
              (if (seq open)
                (let [[x c] (a/alts!! open)] (recur (vec (remove #{c} open)) (+ sum x)))
                sum))))
  (proves 1 (::gather 2)
          (let [by-name {:workers (zipmap [:a :b] (map #(k (w %) ::q) [0 1]))}]
            (a/go (a/>! (get-in by-name [:workers :a]) 0))
            (a/go (a/>! (-> by-name :workers :b) 1))
            (reduce + (map a/<!! (vals (:workers by-name))))))
  (proves [0 1] (::gather 2)
          (let [gates (repeatedly 2 a/chan)
                workers (doall (map-indexed (fn [i gate]
                                              (a/go (a/<! gate) (a/>! (k (::w i) ::q) i)))
                                            gates))]
            (run! a/close! gates)
            (let [got [(a/<!! (k (::w 0) ::q)) (a/<!! (k (::w 1) ::q))]]
              (doseq [worker workers] (a/<!! worker))
              got))))

(deftest round-robin
  (proves [0 1] (s/cat-every [_ (range 2) i (range 2)] (s/--> Long ::p (::w i)))
          (let [outputs (take 2 (repeatedly a/chan))]
            (dotimes [i 2]
              (a/go (a/>! (nth outputs i) (a/<! (a/reduce min 9 (a/take 2 (k ::p (::w i))))))))
            (doseq [[job c] (map vector (range 4) (cycle [(k ::p (::w 0)) (k ::p (::w 1))]))]
              (a/>!! c job))
            (mapv a/<!! outputs))))

(deftest transducing-channels
  (proves 2 (::times 1)
          (let [c (a/chan 1 (map inc))]
            (a/pipe c (k ::p ::q) false)
            (a/put! c 1)
            (a/close! c)
            (a/<!! (k ::p ::q))))
  (is (= [:deadlock]
         (map :kind (:findings (g/check [] (doto (a/chan 1 (filter odd?)) (a/>!! 2) a/<!!))))))
  (is (= [:transducer] (map :why (:escapes (g/check [] (a/<!! (a/chan 1 (outside 1)))))))))

(deftest timeouts-and-polling
  (proves 1 (::times 1)
          (a/go (a/<! (a/timeout 1)) (a/>! (k ::p ::q) 1))
          (loop [] (a/alt!! (k ::p ::q) ([x] x) (a/timeout 5) (recur))))
  (proves 1 (::times 1)
          (a/go (a/>! (k ::p ::q) 1))
          (loop [] (or (a/poll! (k ::p ::q)) (recur))))
  (proves 1 (s/-->> Long ::p ::q)
          (when (a/offer! (k ::p ::q) 1) (a/poll! (k ::p ::q))))
  (proves 1 (s/-->> Long ::p ::q)
          (let [got (a/promise-chan)]
            (a/take! (k ::p ::q) #(a/put! got %))
            (a/put! (k ::p ::q) 1)
            (a/<!! got)
            (a/<!! got))))

(deftest exceptions
  (proves :failed (s/alt (s/--> Long ::p ::q) (s/--> :failed ::p ::q))
          (a/go (a/>! (k ::p ::q) (try (long (outside "x")) (catch Throwable _ :failed))))
          (a/<!! (k ::p ::q)))
  (proves [1] ::stream
          (a/thread (try (a/>!! (k ::p ::q) (long (outside 1))) (finally (a/close! (k ::p ::q)))))
          (drain (k ::p ::q)))
  (proves 2 (::times 1)
          (a/go (try
                  (throw (ex-info "no" {}))
                  (catch ArithmeticException _ nil)
                  (catch Exception _ (a/>! (k ::p ::q) 2))))
          (a/<!! (k ::p ::q))))

(deftest library-processes
  (proves [1 2] ::stream (a/pipe (a/to-chan! [1 2]) (k ::p ::q)) (drain (k ::p ::q)))
  (proves 3 ::stream (a/onto-chan! (k ::p ::q) [1 2]) (a/<!! (a/reduce + 0 (k ::p ::q))))
  (proves #{1 2} ::stream
          (a/pipe (a/merge [(a/go 1) (a/thread 2)]) (k ::p ::q))
          (a/<!! (a/into #{} (k ::p ::q))))
  (proves [1 2] (::times 2) (a/onto-chan! (k ::p ::q) [1 2] false) (drain (a/take 2 (k ::p ::q))))
  (proves [11 22] ::stream
          (a/pipe (a/map + [(a/to-chan! [1 2]) (a/to-chan! [10 20])]) (k ::p ::q))
          (drain (k ::p ::q)))
  (proves [2 4] ::stream
          (a/pipeline 2 (k ::p ::q) (comp (filter odd?) (map inc)) (a/to-chan! [1 2 3]))
          (drain (k ::p ::q)))
  (proves [[1] [1]] ::stream
          (let [source (a/chan)
                copies (a/mult source)
                copy (a/into [] (a/tap copies (a/chan)))]
            (a/tap copies (k ::p ::q))
            (a/onto-chan! source [1])
            [(drain (k ::p ::q)) (a/<!! copy)]))
  (proves [1 3] ::stream
          (let [source (a/chan)]
            (a/sub (a/pub source odd?) true (k ::p ::q))
            (a/onto-chan! source [1 2 3])
            (drain (k ::p ::q)))))

(defmacro tell [from to value]
  `(a/>!! (~'k ~from ~to) ~value))

(deftest macros-links-and-other-namespaces
  (proves 1 (::times 1) (a/thread (tell ::p ::q 1)) (async/<!! (k ::p ::q)))
  (proves 1 (::times 1) (let [c (a/link (a/chan) ::p ::q k)] (a/go (a/>! c 1)) (a/<!! c)))
  (proves 1 (s/-->> Long ::p ::q) (let [c (a/chan 1 ::p ::q k {})] (a/>!! c 1) (a/<!! c)))
  (proves :declined ::buyers/purchase
          (a/thread (buyers/ann k "Emma"))
          (a/thread (buyers/seller k (constantly 30)))
          (buyers/ben k 1)))

(defn plain-sender [c]
  (a/thread (a/>!! c 1)))

(deftest a-session-follows-a-plain-defn
  (let [report (g/check [k (::times 1)] (plain-sender (k ::p ::q)) (a/<!! (k ::p ::q)))]
    (is (proved? report))
    (is (= [`plain-sender] (:followed report))))
  (is (= 1 (g/session [k (::times 1)]
             (g/static (plain-sender (k ::p ::q)) (a/<!! (k ::p ::q)))))))

(s/defsession ::orders []
  (s/alt [(s/--> (s/like {:type :buy :count Long}) ::p ::q) (s/--> Long ::q ::p)]
         [(s/--> (s/like {:type :ask}) ::p ::q) (s/--> String ::q ::p)]))

(deftest like-refines-what-is-taken
  (let [report (g/check [k ::orders]
                 (a/go (a/>! (k ::p ::q) (outside nil)) (a/<! (k ::q ::p)))
                 (let [order (a/<!! (k ::p ::q))]
                   (case (:type order)
                     :buy (a/>!! (k ::q ::p) (:count order))
                     :ask (a/>!! (k ::q ::p) "thirty"))))]
    (is (= [[:put "p" :payload]] (map (juxt :op :from :reason) (filter :reason (:actions report)))))
    (is (empty? (:findings report))))
  (proves true (s/alt (s/--> (s/like {:ok? true}) ::p ::q) (s/--> (s/like {:ok? false}) ::p ::q))
          (a/go (a/>! (k ::p ::q) {:ok? (some? (outside 1)) :note (outside 2)}))
          (:ok? (a/<!! (k ::p ::q)))))
