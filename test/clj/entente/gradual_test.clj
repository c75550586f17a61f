(ns entente.gradual-test
  (:require
   [clojure.string :as str]
   [clojure.test :as test :refer [deftest is testing]]
   [demo]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.impl.frontend.analysis :as analysis]
   [entente.spec :as s]
   [entente.test :refer [no-findings? proved?]]
   [relay :as r]
   [two-buyers])
  (:import
   (java.util.concurrent CountDownLatch TimeUnit)))

(s/defroles ::p ::q ::w)

(s/defsession ::one [] (s/--> Long ::p ::q))

(s/defsession ::fan [n] (s/cat-every [i (range n)] (s/--> Long ::p (::w i))))

(defn failure
  "The failure of Entente's that `f` throws, perhaps wrapped by the compiler."
  [f]
  (try
    (f)
    nil
    (catch Exception e
      (or (first (filter (comp :reason ex-data) (take-while some? (iterate ex-cause e))))
          (throw e)))))

(defn reason [f]
  (:reason (ex-data (failure f))))

(defn compiled [form]
  (binding [*ns* (the-ns 'entente.gradual-test)]
    (eval (list 'fn [] form))))

(defn casts [report]
  (for [action (:actions report) :when (not= :proved (:status action))]
    ((juxt :op :from :to :reason) action)))

(defn analyses
  "How many times `f` runs the analysis."
  [f]
  (let [runs (atom 0)
        analyse analysis/analyse]
    (with-redefs [analysis/analyse #(do (swap! runs inc) (analyse %))]
      (f))
    @runs))

(defn- calling [f]
  (f))

(deftest a-session-does-not-wait-for-an-actor-that-is-stuck-on-an-escaped-channel
  (is (= 1 (g/session [k ::one]
             (let [c (k ::p ::q)]
               (a/thread (calling (fn [] (a/>!! c 1) (a/<!! (a/chan)))))
               (a/<!! c)))))
  (is (= 1 (g/session [k ::one]
             (let [c (k ::p ::q)
                   reply (a/chan)]
               (calling (constantly reply))
               (a/thread (a/>!! c 1) (a/<!! reply))
               (a/<!! c))))))

(deftest relay-has-two-casts-and-six-proofs
  (let [report (r/report)]
    (is (= :cast (:verdict report)))
    (is (= #{[:put "bob" "dave" :order] [:take "bob" "dave" :order]} (set (casts report))))
    (is (= {:proved 6 :cast 2} (frequencies (map :status (:actions report)))))
    (is (= {["bob" "alice"] :off
            ["alice" "carol"] :track
            ["bob" "dave"] :check
            ["dave" "carol"] :off}
           (:plan report)))
    (is (:complete? report))))

(deftest relay-passes-when-bob-is-late
  (let [relayed (CountDownLatch. 1)]
    (is (= 3 (g/session [k ::r/relay]
               (a/thread (a/>!! (k ::r/alice ::r/carol) (a/<!! (k ::r/bob ::r/alice)))
                         (.countDown relayed))
               (a/thread (a/>!! (k ::r/bob ::r/alice) 1)
                         (.await relayed)
                         (a/>!! (k ::r/bob ::r/dave) 2))
               (a/thread (a/>!! (k ::r/dave ::r/carol) (a/<!! (k ::r/bob ::r/dave))))
               (+ (a/<!! (k ::r/alice ::r/carol)) (a/<!! (k ::r/dave ::r/carol))))))))

(deftest relay-fails-at-once-when-alice-is-late
  (let [thrown (CountDownLatch. 1)
        ended (CountDownLatch. 3)
        data (ex-data (failure #(g/session [k ::r/relay]
                                  (a/thread (try (let [n (a/<!! (k ::r/bob ::r/alice))]
                                                   (.await thrown)
                                                   (a/>!! (k ::r/alice ::r/carol) n))
                                                 (finally (.countDown ended))))
                                  (a/thread (try (a/>!! (k ::r/bob ::r/alice) 1)
                                                 (a/>!! (k ::r/bob ::r/dave) 2)
                                                 (finally (.countDown ended))))
                                  (a/thread (try (a/>!! (k ::r/dave ::r/carol)
                                                        (a/<!! (k ::r/bob ::r/dave)))
                                                 (finally (.countDown ended))))
                                  (+ (a/<!! (k ::r/alice ::r/carol))
                                     (a/<!! (k ::r/dave ::r/carol))))))]
    (is (= [:entente/violation "bob" "dave" 2] ((juxt :reason :sender :receiver :message) data)))
    (.countDown thrown)
    (is (.await ended 60 TimeUnit/SECONDS) "no thread stays behind")))

(deftest static-bob-does-not-compile
  (let [thrown (failure #(load "/rejected/static_bob"))]
    (is (= :entente/rejected (:reason (ex-data thrown))))
    (is (re-find #"1\. bob → alice \(1\) +static_bob.clj:11, static_bob.clj:10"
                 (ex-message thrown)))
    (is (re-find #"2\. bob → dave \(2\) +static_bob.clj:13, static_bob.clj:14 +← refused"
                 (ex-message thrown)))
    (is (str/includes? (ex-message thrown) "expected: alice → carol (Long)"))))

(deftest a-violation-in-a-macro-has-the-line-of-the-macro
  (let [source (str "(g/session [k ::one]\n"
                    " (a/go\n"
                    " (a/alt! [[(k ::p ::q) (read-string \":x\")]] 1))\n"
                    " (a/<!! (k ::p ::q)))")
        thrown (binding [*ns* (the-ns 'entente.gradual-test)]
                 (failure #(Compiler/load (java.io.StringReader. source) "alt.clj" "alt.clj")))]
    (is (str/includes? (ex-message thrown) "alt.clj:3"))))

(deftest two-buyers
  (is (proved? (two-buyers/report)))
  (is (= ["Emma ships on Monday" :declined] (map two-buyers/buy [20 10])))
  (is (= :entente/rejected (reason #(load "/rejected/wrong_price"))))
  (is (= [[:put "seller" "ann" :payload]] (casts (two-buyers/report count)))))

(deftest demo-fits-a-screen
  (let [text (with-out-str (demo/-main))]
    (is (str/includes? text "Result: 3"))
    (is (< (count (str/split-lines text)) 50))))

(deftest marks
  (testing "dynamic leaves even a certain fault to run time"
    (let [run (compiled '(g/session [k ::one]
                           (a/thread (g/dynamic (a/>!! (k ::p ::q) "one")))
                           (a/<!! (k ::p ::q))))]
      (is (= :entente/violation (reason run))))
    (is (= :entente/incomplete (reason (compiled '(g/session [k ::one] (g/dynamic nil))))))
    (is (= :entente/deadlock
           (reason (compiled '(g/session [k ::one] (g/dynamic (a/<!! (k ::p ::q)))))))))
  (testing "unmarked, it does not compile"
    (is (= :entente/rejected (reason #(compiled '(g/session [k ::one] nil)))))
    (is (= :entente/rejected (reason #(compiled '(g/session [k ::one] (a/<!! (k ::p ::q))))))))
  (testing "dynamic code feeds static code"
    (is (= [[:put "p" "q" :marked]]
           (casts (g/check [k [(s/--> Long ::p ::q) (s/--> Long ::q ::p)]]
                    (a/thread (g/dynamic (a/>!! (k ::p ::q) (read-string "1"))) (a/<!! (k ::q ::p)))
                    (g/static (a/>!! (k ::q ::p) (a/<!! (k ::p ::q)))))))))
  (testing "static reaches into what it calls, and unknown code cannot meet it"
    (is (= :rejected (:verdict (g/check [k ::one]
                                 (let [tell #(a/>!! (k ::p ::q) (read-string "1"))]
                                   (a/thread (g/static (tell)))
                                   (a/<!! (k ::p ::q)))))))
    (is (= :rejected (:verdict (g/check [k ::one] (g/static ((resolve 'anything) k))))))
    (is (= :rejected (:verdict (g/check [k ::one]
                                 (future (g/static (a/>!! (k ::p ::q) 1)))
                                 (a/<!! (k ::p ::q))))))))

(defn fan-out [n takers]
  (g/session [k (::fan n)]
    (let [results (mapv (fn [i] (a/go (a/<! (k ::p (::w i))))) (range takers))]
      (dotimes [i n] (g/static (a/>!! (k ::p (::w i)) i)))
      (mapv a/<!! results))))

(deftest protocols-with-parameters-are-checked-on-entry
  (is (= 1 (analyses #(dotimes [_ 3] (is (= [0 1 2] (fan-out 3 3)))))))
  (is (= 1 (analyses #(is (= [0 1] (fan-out 2 2))))))
  (is (= 0 (analyses #(fan-out 3 3))))
  (is (= :entente/rejected (reason #(fan-out 3 2)))
      "the proof is keyed on every local that it read"))

(deftest a-rejection-on-entry-comes-before-the-body
  (let [ran (atom false)
        n 1]
    (is (= :entente/rejected (reason #(g/session [k (::fan n)] (reset! ran true)))))
    (is (false? @ran))))

(deftest data-that-differs-on-each-run-is-not-analysed-each-time
  (let [n 1
        relay (fn [x]
                (g/session [k (::fan n)] (a/go (a/>! (k ::p (::w 0)) x)) (a/<!! (k ::p (::w 0)))))]
    (is (> 12 (analyses #(is (= (range 100) (map relay (range 100)))))))
    (is (= :entente/rejected (reason #(relay "not a Long"))))))

(def quantity 1)

(g/defn amount [] quantity)

(defn send-amount []
  (g/session [k ::one]
    (a/thread (a/>!! (k ::p ::q) (amount)))
    (a/<!! (k ::p ::q))))

(deftest a-proof-is-redone-when-what-it-read-changes
  (is (= 0 (analyses #(is (= 1 (send-amount))))) "the proof made at compile time serves")
  (is (= :entente/rejected (with-redefs [amount (constantly "one")] (reason send-amount))))
  (is (= :entente/rejected (with-redefs [quantity "one"] (reason send-amount))))
  (is (= 2 (with-redefs [quantity 2] (send-amount))))
  (is (= 1 (send-amount))))

(deftest a-proof-is-redone-when-its-protocol-changes
  (s/defsession ::changing [] (s/--> Long ::p ::q))
  (let [run (compiled '(g/session [k ::changing] (a/go (a/>! (k ::p ::q) 1)) (a/<!! (k ::p ::q))))]
    (is (= 1 (run)))
    (s/defsession ::changing [] (s/--> String ::p ::q))
    (is (= :entente/rejected (reason run)))))

(def expansions (atom 0))

(defmacro differs-each-time []
  (if (= 1 (swap! expansions inc)) 1 "another"))

(deftest the-expansion-that-was-analysed-is-compiled
  (reset! expansions 0)
  (is (= 1 ((compiled '(g/session [k ::one]
                         (a/go (a/>! (k ::p ::q) (differs-each-time)))
                         (a/<!! (k ::p ::q)))))))
  (is (= 1 @expansions)))

(deftest a-body-may-define-a-record-again
  (dotimes [_ 2]
    (is (= 1 ((compiled '(g/session [k (s/end)]
                           (defrecord Reloaded [field])
                           (:field (->Reloaded 1)))))))))

(deftest a-huge-range-is-not-counted
  (is (= :proved (:verdict (g/check [k (s/end)] (first (range 1 Long/MAX_VALUE)))))))

(deftest options
  (s/defsession ::burst [] (s/par (s/-->> Long ::p ::q) (s/-->> Long ::p ::q)))
  (let [burst (fn [opts]
                (g/session [k ::burst] opts
                  (dotimes [i 2] (a/>!! (k ::p ::q) i))
                  [(a/<!! (k ::p ::q)) (a/<!! (k ::p ::q))]))]
    (is (= [0 1] (burst {:buffer 2})))
    (is (= :entente/rejected (reason #(burst {}))))
    (is (= [0 1] (burst {:buffer (fn [_ _] 2)})))
    (is (= :entente/rejected (reason #(burst {:buffer (fn [_ _] 1)}))))
    (is (thrown-with-msg? IllegalArgumentException #":budget" (burst {:budget -1}))))
  (is (= {["p" "q"] :check} (:plan (g/check [k ::one]
                                     {:elide false}
                                     (a/go (a/>! (k ::p ::q) 1))
                                     (a/<!! (k ::p ::q)))))))

(deftest several-protocols
  (is (= [1 2] (g/session [k ::one, l ::one]
                 (g/static (a/go (a/>! (k ::p ::q) 1) (a/>! (l ::p ::q) 2))
                           [(a/<!! (k ::p ::q)) (a/<!! (l ::p ::q))])))))

(deftest start-gives-a-handle
  (let [go-on (CountDownLatch. 1)
        handle (g/start [k ::one]
                 (a/thread (.await go-on) (a/>!! (k ::p ::q) 1))
                 (a/<!! (k ::p ::q)))]
    (is (map? (g/status handle)))
    (.countDown go-on)
    (is (= 1 @handle))))

(deftest a-proved-session-fails-when-a-process-throws
  (is (= :entente/process-failed
         (reason #(g/session [k ::one]
                    (g/static (a/thread (a/>!! (k ::p ::q) (long (read-string "#broken"))))
                              (a/<!! (k ::p ::q))))))))

(deftest deadlock-is-certain-beside-unknown-code
  (is (= :entente/deadlock
         (reason #(g/session [k ::one]
                    (let [done (a/chan)]
                      (a/thread (when (read-string "false") (a/>!! (k ::p ::q) 1)) (a/<!! done))
                      (a/<!! (a/go (a/<! (k ::p ::q))))
                      (a/close! done)))))))

(deftest a-channel-that-a-future-holds-is-no-deadlock
  (let [waiting (CountDownLatch. 1)]
    (is (= 1 (g/session [k ::one]
               (let [outside (a/chan)]
                 (future (.await waiting) (a/>!! outside 1))
                 (a/thread (.countDown waiting) (a/>!! (k ::p ::q) (a/<!! outside)))
                 (a/<!! (k ::p ::q))))))))

(defn- fetched
  "Waits, on a channel of its own, for an outsider that answers only once it does."
  [_]
  (let [reply (a/chan)
        waiter (Thread/currentThread)]
    (future (while (= Thread$State/RUNNABLE (.getState waiter)) (Thread/onSpinWait))
            (a/>!! reply 1))
    (a/<!! reply)))

(deftest a-wait-in-code-that-a-core-function-runs-is-no-deadlock
  (let [lazy #(map fetched [:x])]
    (is (= 1 (let [xs (lazy)] (g/session [] (count xs)))))
    (is (= [1] (let [xs (lazy)] (g/session [] (mapv identity xs)))))
    (is (true? (let [m {:xs (lazy)}] (g/session [] (= m {:xs [1]})))))
    (is (= :one (let [xs (lazy)] (g/session [] (case xs [1] :one)))))
    (is (= "1" (let [xs (lazy)] (g/session [] (str/join xs)))))
    (is (= "(1)" (let [xs (lazy)] (g/session [] (pr-str xs)))))
    (is (string? (let [xs (lazy)] (g/session [] (String/valueOf ^Object xs)))))
    (is (= 1 (g/session [] (swap! (atom 0) fetched))))
    (is (= 2 (g/session [] (count (sort (fn [x _] (fetched x)) [1 2])))))))

(deftest a-channel-takes-no-unchecked-message-after-its-session
  (doseq [options [nil {:elide false}]
          :let [c (g/session [k (s/* (s/-->> Long ::p ::q))] options (k ::p ::q))]]
    (is (str/includes? (ex-message (failure #(a/>!! c "text"))) "the session has ended"))
    (is (nil? (a/close! c)))))

(deftest the-body-s-exception-survives-its-finally
  (let [cause (ex-info "first" {})
        fail (fn [] (throw cause))]
    (is (identical? cause (ex-cause (failure #(g/session [k [(s/--> ::p ::q) (s/close ::p ::q)]]
                                                (let [worker (a/thread (while (a/<!! (k ::p ::q))))]
                                                  (try (a/>!! (k ::p ::q) (fail))
                                                       (finally (a/close! (k ::p ::q))
                                                                (a/<!! worker)))))))))))

(deftest options-may-be-merged
  (is (= :entente/timeout
         (reason #(g/session [] (merge {:closed false} {:timeout 1}) (a/<!! (a/timeout 600000)))))))

(deftest explanations
  (let [text (with-out-str (g/explain (r/report)))]
    (is (str/includes? text "6 operations proved, 2 cast"))
    (is (str/includes? text "To prove it")))
  (is (str/includes? (with-out-str (g/explain (g/check [k ::one] (reset! (read) (k ::p ::q)))))
                     "mutable or unknown data"))
  (is (thrown-with-msg? IllegalArgumentException #"takes a report" (g/explain 3)))
  (is (thrown-with-msg? Exception #"macroexpanding" (compiled '(g/session k ::one)))))

(deftest assertions-fail-with-the-explanation
  (let [reported (atom [])]
    (binding [test/report #(swap! reported conj %)]
      (is (proved? (r/report)))
      (is (no-findings? (g/check [] (a/<!! (a/chan)))))
      (is (no-findings? (g/check [] (a/<!! (a/go 1))))))
    (is (= [:fail :fail :pass] (map :type @reported)))
    (is (str/includes? (:message (first @reported)) "Cast: the put on bob → dave"))
    (is (str/includes? (:message (second @reported)) "deadlock"))))
