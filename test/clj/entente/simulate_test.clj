(ns entente.simulate-test
  "Finding, shrinking, replaying and confirming."
  (:require
   [clojure.core.async :as async]
   [clojure.string :as str]
   [clojure.test :refer [deftest is testing]]
   [entente.async :as a]
   [entente.diagram :as diagram]
   [entente.gradual :as g]
   [entente.simulate :as sim]
   [entente.simulation.support :refer [explore kinds values]]
   [entente.spec :as s]
   [entente.test :refer [no-findings? proved?]]))

(set! *warn-on-reflection* true)

(defn- text [result]
  (with-out-str (g/explain result)))

(defn- quits-too-late
  "The producer may have chosen to put just before it is told to quit."
  []
  (let [items (async/chan) quit (async/chan)]
    (async/go-loop []
      (let [[_ port] (async/alts! [quit] :default nil)]
        (when (not= quit port)
          (async/>! items :item)
          (recur))))
    (async/<!! items)
    (async/>!! quit :now)))

(deftest each-kind-is-found
  (doseq [[kind program]
          {:deadlock quits-too-late
           :leak #(async/go (async/>! (async/chan) 1))
           :exception #(async/thread (throw (IllegalStateException. "planned")))
           :nil-put #(async/<!! (async/go (async/>! (async/chan 1) nil)))
           :overflow #(let [ch (async/chan)] (dotimes [n 1025] (async/put! ch n)))
           :parking-outside-go #(async/<!! (async/go (mapv async/<! [(async/chan)])))
           :blocking-in-go #(async/<!! (async/go (async/<!! (async/go 1))))
           :closed-timeout #(async/close! (async/timeout 10))
           :spin #(let [ch (doto (async/chan) async/close!)] (while true (async/<!! ch)))
           :lost-message #(let [ch (async/chan 1)]
                            (async/alts!! [(async/go (async/<! ch)) (async/timeout 10)])
                            (async/>!! ch :first)
                            (async/alts!! [ch (async/timeout 10)]))}]
    (is (= [kind] (kinds (explore {:max-steps 5000} program))))
    (is (= [] (kinds (explore {:runs 2 :max-steps 5000 :ignore #{kind}} program))))))

(deftest an-exception-that-is-caught-is-no-finding
  (is (= #{[:nil :nil]}
         (values #(mapv async/<!!
                        [(async/go (try (async/>! (async/chan) nil) (catch Exception _ :nil)))
                         (a/go (try (a/>! (a/chan) nil) (catch Exception _ :nil)))])))))

(deftest a-failed-assertion-is-a-finding-and-not-a-failure-of-its-own
  (let [result (explore #(let [done (atom false) reply (async/chan 1)]
                           (async/go (async/>! reply :done) (reset! done true))
                           (async/<!! reply)
                           (is (true? @done) "It is done before it replies.")))]
    (is (= [:exception] (kinds result)))
    (is (re-find #"(?s)assertion fails at simulate_test.clj:\d+.*It is done" (text result)))))

(deftest a-failing-schedule-is-shrunk-explained-and-replayed
  (let [result (explore quits-too-late)
        [{:keys [schedule sites trace]}] (:findings result)
        replay #(sim/replay schedule quits-too-late)
        start (:line (meta #'quits-too-late))]
    (is (= [[:put (+ start 10)] [:put (+ start 7)]] (map (juxt :op :line) sites)))
    (is (= [:default :sync :default] (map :type trace)))
    (is (= result (explore quits-too-late)) "A seed repeats.")
    (is (str/includes? (text result) (str "(is (no-findings? (sim/replay \"" schedule "\" f)))")))
    (is (str/includes? (diagram/sequence-diagram result) "deadlock"))
    (is (= #{[true (:findings result)]}
           (set (map (juxt :fits? :findings) (repeatedly 100 replay)))))))

(deftest a-schedule-from-another-jvm-replays
  (let [result (sim/replay "v1.s.0.255s.c.1smdv7i.0" quits-too-late)]
    (is (= [true [:deadlock]] ((juxt :fits? kinds) result)))))

(deftest a-schedule-that-no-longer-fits-says-so
  (let [schedule (:schedule (first (:findings (explore quits-too-late))))
        result (sim/replay schedule #(async/<!! (async/go :other)))]
    (is (= [false :other] ((juxt :fits? :value) result)))
    (is (false? (no-findings? result)))
    (is (str/includes? (text result) "no longer fits"))))

(deftest a-run-over-a-set-of-channels-replays
  (doseq [chan [async/chan a/chan]
          :let [program (fn []
                          (let [[first-made :as all] (vec (repeatedly 12 #(chan 1)))]
                            (doseq [ch (set all)]
                              (async/>!! ch (if (async/poll! first-made) :late :early)))
                            (async/<!! first-made)))
                [{:keys [kind schedule]}] (:findings (explore program))]]
    (is (= :deadlock kind))
    (is (every? :fits? (repeatedly 10 #(sim/replay schedule program))))))

(deftest random-numbers-are-part-of-the-schedule
  (let [program #(vector (rand) (rand-int 1000) (shuffle (range 9)))
        {:keys [schedule value]} (sim/run {:seed 5} program)]
    (is (= value (:value (sim/replay schedule program))))
    (is (not= value (:value (sim/run {:seed 6} program))))))

(deftest code-that-does-not-repeat-is-named-and-its-wait-is-no-deadlock
  (let [calls (atom 0)
        result (explore #(when (= 3 (swap! calls inc)) (async/<!! (async/chan))))]
    (is (= [[] [:does-not-repeat] #{:deadlock} false]
           ((juxt kinds (comp (partial map :kind) :uncontrolled) :withheld :complete?) result)))))

(s/defroles ::alice ::bob ::carol ::dave)

(s/defsession ::relay []
  (s/--> Long ::bob ::alice)
  (s/--> Long ::alice ::carol)
  (s/--> Long ::bob ::dave)
  (s/--> Long ::dave ::carol))

(g/defn relay-body [k pause]
  (a/thread (a/>!! (k ::alice ::carol) (a/<!! (k ::bob ::alice))))
  (a/thread (a/>!! (k ::bob ::alice) 1)
            (pause)
            (a/>!! (k ::bob ::dave) 2))
  (a/thread (a/>!! (k ::dave ::carol) (a/<!! (k ::bob ::dave))))
  (+ (a/<!! (k ::alice ::carol)) (a/<!! (k ::dave ::carol))))

(defn- relay [options milliseconds]
  (g/session [k ::relay] options
    (relay-body k #(when milliseconds (Thread/sleep (long milliseconds))))))

(deftest a-cast-that-passes-by-luck-is-made-to-fail
  (is (= #{3} (values #(relay {} 200))))
  (is (= [:violation] (kinds (explore {:early-timeouts true} #(relay {} 200)))))
  (doseq [mode [:enforce :observe]
          :let [[{:keys [kind trace]}] (:findings (explore #(relay {:mode mode} nil)))]]
    (is (= :violation kind))
    (is (= [["bob" "alice" false] ["bob" "dave" true]]
           (map (juxt :sender :receiver :refused?) trace))))
  (is (= #{3 :entente/violation}
         (values #(try (relay {} nil) (catch Exception e (:reason (ex-data e))))))
      "A failure that the program catches is no finding."))

(deftest sessions-end-and-fail-in-virtual-time
  (is (= #{:late} (values #(g/session [_ (s/end)]
                             (a/<!! (a/go (a/<! (a/timeout 3600000)) :late))))))
  (let [outside-the-proof (atom nil)
        stuck (fn [options wait]
                (g/session [_ (s/end)] options
                  (reset! outside-the-proof (a/chan))
                  (wait @outside-the-proof)))
        reason (fn [f] #(try (f) (catch Exception e (:reason (ex-data e)))))]
    (is (= [:deadlock] (kinds (explore #(stuck {} a/<!!)))))
    (is (= #{:entente/timeout} (values (reason #(stuck {:timeout 3600000} a/<!!)))))
    (is (= #{:entente/timeout} (values (reason #(stuck {:timeout 1000} (fn [_] @(promise)))))))))

(g/defn slow-answer []
  (let [answer (a/chan)]
    (a/go (a/>! answer 42))
    (a/alt!! answer :answered (a/timeout 1000) :gave-up)))

(g/defn sends-if [wanted]
  (let [ch (a/chan 1)]
    (when (not= wanted (rand-int 2))
      (a/>!! ch :sent))
    (a/<!! ch)))

(g/defn one-order-in-many
  "It waits for ever only if the last two messages overtake the others, the very last first."
  []
  (let [ch (a/chan)]
    (a/go (a/>! ch 1))
    (a/go (a/>! ch 2))
    (a/go (a/>! ch 3))
    (a/go (a/>! ch 4))
    (a/go (a/>! ch 5))
    (when (= [5 4] (subvec (mapv (fn [_] (a/<!! ch)) (range 5)) 0 2))
      (a/<!! ch))))

(deftest the-checkers-findings-are-confirmed-or-not
  (let [confirm #(sim/confirm {:patience 0} (first (:findings %1)) %2)]
    (testing "one that needs a timeout to fire early"
      (is (= [true [:leak]] ((juxt :reproduced? kinds) (confirm (g/check [] (slow-answer))
                                                         slow-answer)))))
    (testing "one that needs one order, at the first try"
      (is (= [true 1] ((juxt :reproduced? :runs) (confirm (g/check [] (one-order-in-many))
                                                   one-order-in-many)))))
    (testing "one that the real values rule out"
      (let [report (g/check [] (sends-if (long (Math/random))))
            result (confirm report #(sends-if 2))]
        (is (false? (proved? report)))
        (is (= [false []] ((juxt :reproduced? kinds) result)))
        (is (str/includes? (text result) "not reproduced"))
        (is (true? (:reproduced? (confirm report #(sends-if 1)))))
        (is (false? (:reproduced? (confirm report quits-too-late))) "That is another deadlock.")))))

(deftest bad-input-is-refused-with-its-cause
  (doseq [[cause call] {#"no option :run\b" #(sim/explore {:run 1} +)
                        #":runs must be a positive" #(sim/explore {:runs 0} +)
                        #":ignore must be a set of kinds" #(sim/explore {:ignore #{:leaks}} +)
                        #":max-steps must be" #(sim/explore {:max-steps 10000000000} +)
                        #"needs a function" #(sim/explore {} nil)
                        #"A schedule is a string" #(sim/replay nil +)
                        #"not a schedule" #(sim/replay "hello" +)
                        #"damaged" #(sim/replay "v1.s.0" +)
                        #"format v9" #(sim/replay "v9.s.0" +)
                        #"one of the :findings" #(sim/confirm {:findings []} +)}]
    (is (re-find cause (try (call) "" (catch IllegalArgumentException e (ex-message e))))))
  (is (re-find #"inside another" (text (explore #(sim/explore +))))))
