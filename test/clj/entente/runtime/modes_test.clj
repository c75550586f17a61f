(ns entente.runtime.modes-test
  "Observing, turning off, sampling and counting."
  (:require
   [clojure.test :refer [are deftest is testing]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.runtime.support :as support :refer [reason session thrown]]
   [entente.spec :as s])
  (:import
   (java.lang.ref WeakReference)
   (java.util SplittableRandom)))

(s/defroles ::a ::b ::c)

(s/defsession ::letter []
  (s/-->> Long ::a ::b))

(defn- send-letter [opts payload]
  (g/session [k ::letter] opts
    (a/>!! (k ::a ::b) payload)
    (a/<!! (k ::a ::b))))

(defn- reports
  "What (f options) gives or throws, and the reasons that the options' handler got."
  ([f] (reports nil f))
  ([options f]
   (let [seen (atom [])
         outcome (try
                   (f (assoc options :on-violation #(swap! seen conj (reason %))))
                   (catch Exception e (or (reason e) e)))]
     [outcome @seen])))

(defn- with-property [value f]
  (System/setProperty "entente.mode" value)
  (try (f) (finally (System/clearProperty "entente.mode"))))

(deftest each-mode-treats-a-violation-in-its-own-way
  (are [options outcome] (= outcome (reports options #(send-letter % "bad")))
    nil ["bad" [:entente/violation]]
    {:mode :observe} ["bad" [:entente/violation]]
    {:mode :off} ["bad" []]
    {:sample 0} ["bad" []]
    {:sample 1} ["bad" [:entente/violation]])
  (is (= [:entente/violation [:entente/violation]]
         (reports {:mode :enforce} #(session [k ::letter] % (a/>!! (k ::a ::b) "bad"))))))

(deftest the-property-sets-the-mode-where-none-is-given
  (let [mode #(:mode (g/status (a/monitor ::letter %)))]
    (doseq [text ["off" ":off" " OFF\r"]]
      (is (= [:off :off :enforce]
             (with-property text #(mapv mode [nil {:on-violation identity} {:mode :enforce}])))))
    (is (= "bad" (with-property "off" #(send-letter nil "bad"))))
    (is (thrown-with-msg? IllegalArgumentException #"entente.mode must be .* not \"of\""
          (with-property "of" #(mode nil))))
    (is (thrown-with-msg? IllegalArgumentException #":sample must be" (mode {:sample 2})))))

(deftest an-observed-session-is-not-rejected
  (let [form '(entente.async/>!! (k "a" "b") "bad")
        attempt #(eval `(g/session [~'k ::letter] {:mode ~%} ~form (a/<!! (~'k "a" "b"))))]
    (is (= :entente/rejected (reason (ex-cause (thrown (attempt :enforce))))))
    (is (= 1 (count (support/logged (fn [_] (is (= "bad" (attempt :observe))))))))
    (is (= "bad" (attempt :off)))))

(deftest observing-reports-what-would-fail-a-pipeline
  (let [cause (Exception. "boom")
        run #(session [k (s/end)] %
               (let [out (a/chan)]
                 (a/pipeline 1 out (map (fn [x] (if (= 2 x) (throw cause) x))) (a/to-chan! [1 2 3]))
                 (a/<!! (a/into [] out))))]
    (is (= [cause cause]
           (support/uncaught
             (fn [_]
               (is (= [[1 3] [:entente/process-failed]] (reports run)))
               (is (= [[1 3] []] (reports {:mode :off} run)))))))))

(deftest observing-leaves-exceptions-as-they-are
  (let [cause (Exception. "boom")]
    (is (= [cause [:entente/process-failed]] (reports #(session [k ::letter] % (throw cause)))))
    (is (= [cause []] (reports {:mode :off} #(session [k ::letter] % (throw cause)))))
    (is (= [cause cause]
           (support/uncaught
             (fn [_]
               (is (= [[nil 1] [:entente/process-failed]]
                      (reports #(session [k ::letter] %
                                  [(a/<!! (a/go (throw cause))) (a/<!! (a/go 1))]))))
               (testing "and those that one strands do not hold the caller up"
                 (is (= [:value [:entente/process-failed]]
                        (reports #(session [k ::letter] %
                                    (a/go (a/<! (k ::a ::b)))
                                    (a/go (throw cause))
                                    :value)))))))))))

(deftest observing-throws-only-in-place-of-a-wait-for-ever
  (are [options body outcome] (= outcome (reports options #(session [k ::letter] % body)))
    nil :early [:early [:entente/incomplete]]
    {:closed true} (a/<!! (k ::a ::b)) [:entente/deadlock [:entente/deadlock]]
    {:closed true} (do (a/go (a/<! (k ::a ::b))) :value) [:value [:entente/deadlock]]
    {:timeout 10} (a/<!! (k ::a ::b)) [:entente/timeout [:entente/timeout]]
    {:timeout 10 :mode :off} (a/<!! (k ::a ::b)) [:entente/timeout []]))

(defn- reply-late [ch]
  (a/go (a/>! ch 1)))

(deftest only-enforcing-waits-for-a-process-that-nothing-wakes
  (let [optional (s/? (s/--> Long ::a ::b))
        run #(g/session [k optional] % (reply-late (k ::a ::b)) :gave-up)]
    (is (= [:gave-up :gave-up] (map run [{:mode :observe} {:mode :off}])))
    (let [own (promise)
          messages (support/logged
                     (fn [seen]
                       (future (support/await-true #(seq @seen)) (a/<!! (@own ::a ::b)))
                       (g/session [k optional] (deliver own k) (reply-late (k ::a ::b)))))]
      (is (re-find #"(?s)still waiting for its processes.*put on a → b" (first messages))))))

(defn- answer-or-ask [opts question outsider-may-go]
  (g/session [k (s/cat (s/-->> Long ::a ::b) (s/-->> Long ::b ::a))] opts
    (a/>!! (k ::a ::b) question)
    (if (int? (a/<!! (k ::a ::b)))
      (a/>!! (k ::b ::a) 1)
      (when outsider-may-go
        (future @outsider-may-go (a/>!! (k ::b ::a) 2))))
    (a/<!! (k ::b ::a))))

(deftest a-deadlock-after-a-fault-is-thrown-only-if-it-is-certain
  (let [may-go (promise)
        waiting (mapv #(future (reports {:mode %} (fn [opts] (answer-or-ask opts "bad" may-go))))
                      [:observe :off])]
    (dotimes [_ 2]
      (is (= [:entente/deadlock [:entente/violation :entente/deadlock]]
             (reports #(answer-or-ask % "bad" nil)))))
    (may-go true)
    (is (= [[2 [:entente/violation]] [2 []]] (map deref waiting)))))

(deftest a-channel-that-outlives-an-observed-session-is-reported-once
  (is (= [(range 50) [:entente/deadlock]]
         (reports #(let [ch (g/session [k (s/* (s/--> Long ::a ::b))] %
                              (a/go (dotimes [n 50] (a/>! (k ::a ::b) n)))
                              (k ::a ::b))]
                     (doall (repeatedly 50 (fn [] (a/<!! ch)))))))))

(deftest an-interrupt-flag-does-not-cost-an-observed-body-its-value
  (let [release (promise)]
    (is (= [:value true]
           [(session [] {:mode :observe} (a/thread @release)
                     (.interrupt (Thread/currentThread)) :value)
            (Thread/interrupted)]))
    (release true)))

(deftest a-handler-stops-the-session-only-by-rethrowing-its-fault
  (is (= :entente/violation (reason (thrown (send-letter {:on-violation #(throw %)} "bad")))))
  (is (re-find #"function threw ArithmeticException"
               (first (support/logged
                        (fn [_]
                            (is (= "bad"
                                   (send-letter {:on-violation (fn [_] (/ 1 0))} "bad")))))))))

(s/defsession ::logged []
  (s/* (s/-->> Long ::a ::b)))

(deftest faults-are-logged-at-a-limited-rate
  (let [ch ((a/monitor ::logged {:mode :observe}) ::a ::b)
        messages (support/logged (fn [_] (dotimes [_ 100] (a/>!! ch "{0}\nbad") (a/<!! ch))))]
    (is (= 10 (count messages)))
    (is (re-find #"\(\"\{0\}\\nbad\"\)" (first messages)))
    (is (= {:entente/violation 100} (:failures (::logged (g/stats)))))))

(s/defsession ::counted []
  (s/? (s/-->> Long ::a ::b)))

(deftest stats-count-by-protocol
  (let [stats #(::counted (g/stats))
        m (a/monitor ::counted)]
    (dotimes [_ 1000] (session [k ::counted] {:sample 0.3}))
    (thrown (session [k ::counted] nil (a/>!! (k ::a ::b) "bad")))
    (is (= {:started 1002 :running 1 :failures {:entente/violation 1}} (dissoc (stats) :monitored)))
    (is (< 150 (:monitored (stats)) 450))
    (a/finish! m)
    (support/await-collected (WeakReference. (a/monitor ::counted)))
    (support/await-true #(do (System/gc) (zero? (:running (stats)))))))

;;; Finding the place again

(defn- reports-of
  "How many reports a run of messages, each [from to payload], draws."
  [protocol messages]
  (let [seen (atom 0)
        m (a/monitor protocol {:on-violation (fn [_] (swap! seen inc))})]
    (doseq [[from to payload] messages]
      (a/put! (m from to) payload)
      (is (= payload (a/<!! (m from to)))))
    (a/finish! m)
    @seen))

(def ^:private protocols
  {:handshakes (s/* (s/--> Long ::a ::b) (s/--> String ::b ::c) (s/--> Long ::c ::a))
   :buffered (s/* (s/-->> Long ::a ::b) (s/-->> String ::b ::c) (s/-->> Long ::c ::a))
   :counted (s/cat-every [_ (range 40)]
              (s/-->> Long ::a ::b) (s/-->> String ::b ::c) (s/-->> Long ::c ::a))
   :bound (s/* (s/bind [n (s/-->> Long ::a ::b)]
                 (s/-->> String ::b ::c)
                 (s/-->> #(= % (inc n)) ::c ::a)))})

(defn- round [n]
  [[::a ::b n] [::b ::c "text"] [::c ::a (inc n)]])

(def ^:private mistakes
  "Each takes a round and a position in it."
  {:wrong-payload (fn [round at] (assoc-in round [at 2] :bad))
   :missing (fn [round at] (keep-indexed #(when (not= at %1) %2) round))
   :repeated (fn [round at] (concat (take (inc at) round) (drop at round)))
   :foreign (fn [round at] (concat (take at round) [[::c ::b 1]] (drop at round)))
   :wrong-channel (fn [round at] (assoc round at [::c ::b 1]))
   :swapped (fn [round at] (let [at (min at 1)]
                             (assoc round at (round (inc at)) (inc at) (round at))))})

(deftest one-mistake-is-one-report
  (doseq [[shape protocol] protocols
          [kind mistake] mistakes
          at (range 3)]
    (is (= 1 (reports-of protocol (mapcat #(cond-> (round %) (= % 5) (mistake at)) (range 40))))
        (str shape " " kind " " at))))

(deftest later-mistakes-are-still-seen
  (doseq [shape [:handshakes :buffered :bound]
          seed (range 30)
          :let [random (SplittableRandom. seed)
                spoil #((nth (vals mistakes) (.nextInt random (count mistakes)))
                        %
                        (.nextInt random 3))]]
    (is (= 10 (reports-of (protocols shape)
                          (mapcat #(cond-> (round %) (= 1 (mod % 4)) spoil) (range 40))))
        (str shape " " seed))))

(deftest each-of-a-run-of-bad-payloads-is-reported
  (is (= 6 (reports-of (protocols :buffered)
                       (map #(assoc % 2 :bad) (concat (round 0) (round 1)))))))

(deftest wrong-replies-in-neighbouring-rounds-are-each-reported
  (let [protocol (s/causal (s/* (s/bind [n (s/-->> Long ::a ::b)] (s/-->> n ::b ::a))))
        seen (atom [])
        m (a/monitor protocol {:on-violation #(swap! seen conj (:message (ex-data %)))})]
    (doseq [[request reply] [[1 1] [2 :wrong] [3 :also-wrong] [4 4] [5 5]]
            [ch payload] [[(m ::a ::b) request] [(m ::b ::a) reply]]]
      (a/>!! ch payload)
      (a/<!! ch))
    (is (= [:wrong :also-wrong] @seen))))
