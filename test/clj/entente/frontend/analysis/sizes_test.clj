(ns entente.frontend.analysis.sizes-test
  "Programs at the sizes that services use, which are proved by counting."
  (:require
   [clojure.string :as str]
   [clojure.test :refer [are deftest is testing]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.reports :refer [kinds]]
   [entente.spec :as s]
   [entente.test :as et]))

(set! *warn-on-reflection* true)

(defn- setting [] (Long/parseLong (System/getenv "SIZE")))
(defn- config [] (read-string (System/getenv "CONFIG")))

(defn- proved? [report]
  (and (= :proved (:verdict report)) (contains? report :sizes)))

(defn- short-traces? [report]
  (every? #(< (count (:trace %)) 20) (:findings report)))

(s/defroles ::boss ::worker ::collector)

(s/defsession ::pool [n]
  (s/causal (s/par-every [_ (range n)]
              (s/* (s/-->> Long ::boss ::worker) (s/-->> Long ::worker ::collector)))
            (s/close ::boss ::worker)
            (s/close ::worker ::collector)))

(defn- start-workers [in out n mistake]
  (mapv (fn [_]
          (a/go-loop []
            (when-some [job (a/<! in)]
              (when-not (and (= :lost-result mistake) (odd? job))
                (a/>! out (if (= :any-result mistake) (config) (* job job))))
              (recur))))
        (range n)))

(defn- pool [k n jobs mistake]
  (let [out (k ::worker ::collector)
        workers (start-workers (k ::boss ::worker) out n mistake)]
    (a/onto-chan! (k ::boss ::worker) (range jobs))
    (a/thread (when-not (= :early-close mistake) (run! a/<!! workers))
              (when-not (= :no-close mistake) (a/close! out)))
    (a/<!! (a/reduce + 0 out))))

(deftest a-pool-is-proved-at-any-size
  (let [small (g/check [k (::pool 64)] {:buffer 1024} (pool k 64 (setting) nil))
        large (g/check [k (::pool 1000)] {:buffer 1024} (pool k 1000 (setting) nil))]
    (is (proved? large))
    (is (= #{:off} (set (vals (:plan large)))))
    (is (= (:states small) (:states large))))
  (is (= 332833500 (g/session [k (::pool 64)] {:buffer 1024} (pool k 64 1000 nil)))))

(deftest a-mistake-in-a-large-pool-has-a-short-trace
  (are [mistake kind] (let [report (g/check [k (::pool 1000)] {:buffer 1024}
                                     (pool k 1000 (setting) mistake))]
                        (and (contains? (kinds report) kind) (short-traces? report)))
    :early-close :violation
    :no-close :deadlock
    :lost-result :violation))

(deftest only-what-counting-cannot-prove-is-cast
  (let [casts (fn [report] (for [{:keys [op reason]} (:actions report) :when reason] [op reason]))]
    (is (= [[:take :order]]
           (casts (g/check [k (::pool 63)] {:buffer 1024} (pool k 64 (setting) nil)))))
    (is (= [[:put :payload]]
           (casts (g/check [k (::pool 64)] {:buffer 1024} (pool k 64 (setting) :any-result)))))))

(defn- plain-pool [mistake]
  (let [{:keys [workers buffer jobs]} (config)
        in (a/chan buffer)
        out (a/chan buffer)
        started (start-workers in out workers mistake)]
    (a/onto-chan! in jobs (not= :no-close mistake))
    (when (= :early-close mistake) (a/close! out))
    (dotimes [_ (count jobs)]
      (while (nil? (a/<!! out))))
    (run! a/<!! started)))

(deftest sizes-may-come-from-configuration
  (let [report (g/check [] (plain-pool nil))]
    (is (proved? report))
    (is (= #{0 1} (set (map :from (:sizes report)))))
    (is (str/includes? (with-out-str (g/explain report)) "every size from 1")))
  (are [mistake kind] (let [report (g/check [] (plain-pool mistake))]
                        (and (contains? (kinds report) kind) (short-traces? report)))
    :early-close :spin
    :no-close :deadlock
    :lost-result :deadlock))

(defn- drain [c]
  (a/go-loop [] (when (some? (a/<! c)) (recur))))

(deftest the-library-is-proved-at-any-size
  (are [form] (= :proved (:verdict (g/check [] (let [in (a/chan 100) out (a/chan 100)]
                                                 (a/onto-chan! in (config))
                                                 form
                                                 (a/<!! (drain out))))))
    (a/pipeline 64 out (map inc) in)
    (a/pipeline-blocking 64 out (filter odd?) in)
    (a/pipeline-async 64 out (fn [x c] (a/go (a/>! c [x]) (a/close! c))) in)
    (a/pipeline-async 64 out (fn [x c] (a/put! c [x]) (a/close! c)) in))
  (is (proved? (g/check [] (a/<!! (drain (a/merge (for [x (config)] (a/to-chan! [x 1]))))))))
  (are [hub join] (proved? (g/check [] (let [in (a/chan)
                                             h hub
                                             readers (mapv (fn [topic] (drain join)) (config))]
                                         (a/onto-chan! in (range 100))
                                         (run! a/<!! readers))))
    (a/mult in) (a/tap h (a/chan 10))
    (a/pub in odd?) (a/sub h topic (a/chan))))

(deftest many-channels-get-no-more-room-than-they-really-have
  (testing "a merge holds one value at a time"
    (is (contains? (kinds (g/check [] (let [ins (mapv (fn [_] (a/chan)) (range 100))
                                            out (a/merge ins)]
                                        (doseq [in ins] (a/>!! in 1) (a/close! in))
                                        (a/<!! (drain out))))) :deadlock)))
  (testing "a tap that is not read holds a mult up"
    (is (not= :proved (:verdict (g/check [] (let [in (a/chan) hub (a/mult in)]
                                              (dotimes [_ 100] (a/tap hub (a/chan 1)))
                                              (a/<!! (a/onto-chan! in (range 100))))))))))

(defmacro ^:private against-puts
  "The report on `size` puts, and a loop that takes from `c` and may use `n`."
  [size takes]
  `(g/check [] (let [~'n ~size ~'c (a/chan)]
                 (a/go (dotimes [i# ~'n] (a/>! ~'c i#)))
                 ~takes)))

(deftest loops-of-one-length-match
  (are [takes] (and (proved? (against-puts (setting) takes)) (proved? (against-puts 1000000 takes)))
    (dotimes [_ n] (a/<!! c))
    (doseq [_ (range 1 (inc n))] (a/<!! c))
    (doall (repeatedly n #(a/<!! c)))
    (loop [left n] (when (pos? left) (a/<!! c) (recur (dec left))))
    (loop [i 1] (when-not (> i n) (a/<!! c) (recur (inc i))))
    (loop [i 0 seen []] (if (= i n) seen (recur (inc i) (conj seen (a/<!! c))))))
  (are [takes kind] (= #{kind}
                       (kinds (against-puts (setting) takes))
                       (kinds (against-puts 1000000 takes)))
    (dotimes [_ (inc n)] (a/<!! c)) :deadlock
    (loop [i 0] (when (<= i n) (a/<!! c) (recur (inc i)))) :deadlock
    (dotimes [_ (dec n)] (a/<!! c)) :leak)
  (is (proved? (g/check [] (let [n (setting) replies (a/chan n)]
                             (dotimes [i n] (a/>!! replies i))
                             (dotimes [_ n] (a/<!! replies)))))))

(defn- twice [c first-round?]
  (if first-round?
    (do (dotimes [_ (setting)] (a/>!! c 1)) (twice c false))
    (dotimes [_ (setting)] (a/<!! c))))

(deftest numbers-that-may-differ-are-not-taken-for-one
  (are [body] (not= :proved (:verdict (g/check [] (let [c (a/chan (a/sliding-buffer 1000))] body))))
    (do (dotimes [_ (setting)] (a/>!! c 1)) (dotimes [_ (setting)] (a/<!! c)))
    (doseq [f [#(a/>!! c 1) #(a/<!! c)]] (dotimes [_ (setting)] (f)))
    (twice c true)))

(deftest buffers-from-one-place-may-differ-in-size
  (is (not= :proved (:verdict (g/check [] (let [[from to] (mapv (fn [_] (a/chan (setting))) [1 2])]
                                            (a/>!! from 1)
                                            (while (a/offer! from 1))
                                            (a/close! from)
                                            (while (a/<!! from) (a/>!! to 1))))))))

(deftest a-channel-is-followed-in-a-map-that-is-not-known
  (are [buffer found] (= found (kinds (g/check [] (let [requests (a/chan) reply (a/chan buffer)]
                                                    (a/go (a/>! (:reply (a/<! requests)) 1))
                                                    (a/>!! requests (assoc (config) :reply reply))
                                                    nil))))
    1 #{}
    nil #{:leak}))

(deftest a-counter-is-used-up-only-once
  (are [takes] (not= :proved (:verdict (against-puts (setting) takes)))
    (loop [i 0] (when (< i n) (a/<!! c) (recur (inc (inc i)))))
    (loop [i 0] (when (< i n) (a/<!! c) (let [j (inc i)] (recur (if (config) i j)))))
    (loop [xs (seq (range n))] (when xs (a/<!! c) (next xs) (recur (next (next xs)))))
    (let [xs (seq (range n))]
      (dotimes [_ 2] (loop [xs xs] (when xs (a/<!! c) (recur (next xs))))))))

(deftest a-known-crowd-still-overflows
  (is (= #{:overflow} (kinds (g/check [] (let [c (a/chan)]
                                           (dotimes [i 1025] (a/go (a/>! c i)))
                                           (dotimes [_ 1025] (a/<!! c))))))))

(defn- stage [in]
  (let [out (a/chan 100)
        workers (start-workers in out 8 nil)]
    (a/go (doseq [worker workers] (a/<! worker))
          (a/close! out))
    out))

(defn- chain [stages]
  (a/<!! (drain (reduce (fn [in _] (stage in)) (a/to-chan! (config)) (range stages)))))

(deftest a-chain-of-pools-grows-with-its-stages
  (let [[five ten twenty] [(g/check [] (chain 5)) (g/check [] (chain 10)) (g/check [] (chain 20))]]
    (is (proved? twenty))
    (is (= (* 2 (- (:states ten) (:states five))) (- (:states twenty) (:states ten))))))

(deftest other-ways-to-write-pools-and-chains-are-proved
  (are [body] (proved? (g/check [] (let [c (a/chan 100)] body nil)))
    (do (dotimes [_ 50] (a/go (dotimes [_ 100] (a/>! c 1))))
        (dotimes [_ 5000] (a/<!! c)))
    (let [links (vec (repeatedly 21 #(a/chan 100)))]
      (doseq [[in out] (partition 2 1 links)]
        (let [workers (start-workers in out 64 nil)]
          (a/thread (run! a/<!! workers) (a/close! out))))
      (a/onto-chan! (first links) (config))
      (a/<!! (drain (peek links))))))

(deftest what-is-proved-stays-proved-when-the-budget-runs-out
  (let [report (g/check [k (::pool 64)] {:buffer 1024}
                 ;; Counting forgets which message is first, so it cannot rule out the deadlock.
                 (let [c (a/chan 1000)]
                   (a/>!! c :first)
                   (dotimes [_ 999] (a/>!! c (rand-nth [1 2])))
                   (when-not (= :first (a/<!! c)) (a/<!! (a/chan))))
                 (pool k 64 (setting) nil))]
    (is (:exhausted? report))
    (is (:growth report))
    (is (= #{:proved} (set (map :status (:actions report)))))))

(g/defn put-then-take [size change!]
  (let [c (a/chan) n (long (size))]
    (a/go (dotimes [i n] (a/>! c i)))
    (change!)
    (dotimes [_ (long (size))] (a/<!! c))))

(deftest a-collection-that-may-change-has-no-one-size
  (are [made size change]
       (= [false false]
          (map #(= :proved (:verdict %))
               [(g/check [] (let [xs made] (put-then-take (fn [] size) (fn [] change))))
                (g/check [k (s/end)] (let [xs made] (put-then-take (fn [] size) (fn []))))]))
       (java.util.ArrayList.) (count xs) (.add xs 1)
       (java.util.HashMap.) (get xs "n") (.put xs "n" 1)
       (StringBuilder.) (count xs) (.insert xs 0 "more")
       (java.util.ArrayDeque.) (count xs) (.offerLast xs 1)
       (transient []) (count xs) (conj! xs 1)
       (long-array 1) (nth xs 0) (aset xs 0 1))
  (testing "one that cannot change has"
    (is (proved? (g/check [] (let [xs (config)] (put-then-take #(count xs) (fn []))))))
    (is (proved? (g/check [k (s/end)]
                   (let [xs (vec (config)) log (java.util.ArrayList.)]
                     (put-then-take #(count xs) #(.add log 1))))))))

(deftest a-change-to-something-that-is-no-collection-does-not-matter
  (is (proved? (g/check [] (let [xs (config)]
                             (put-then-take #(count xs) #(.replace (str xs) "a" "b")))))))

(deftest a-session-counts-one-walk-over-a-collection-that-may-change
  (is (proved? (g/check [k (s/end)] (run! a/<!! (mapv #(a/go %) (config)))))))

(deftest threads-are-counted
  (is (proved? (g/check [] (let [c (a/chan) n (setting)]
                             (dotimes [i n] (.start (Thread. #(a/>!! c i))))
                             (dotimes [_ n] (a/<!! c)))))))

(deftest a-violation-that-small-sizes-do-not-show-is-not-passed-over
  (is (not (et/no-findings?
             (g/check [k (s/-->> :few "a" "b")] {:count true}
               (let [c (a/chan)]
                 (a/thread (run! (fn [_] (a/>!! c :tick)) (range 100)) (a/close! c))
                 (a/>!! (k "a" "b") (loop [left '(1 2 3)]
                                      (cond (a/<!! c) (recur (next left)) left :few :else :many)))
                 (a/<!! (k "a" "b"))))))))
