(ns entente.services.checker-test
  "What the checker proves and finds with the protocols of services."
  (:require
   [clojure.test :refer [deftest is testing]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.services.support :as it :refer [fault]]
   [entente.spec :as s]))

(defn- doubts [report]
  (into (set (keep :reason (:actions report))) (map :kind) (:findings report)))

(deftest order-is-proved-and-time-is-still-checked
  (let [protocol (s/within 5 (s/--> Long "a" "b"))]
    (is (= :proved (:verdict (g/check [k protocol]
                               (a/go (a/>! (k "a" "b") 1))
                               (a/<!! (k "a" "b"))))))
    (is (= :entente/timeout (:reason (fault (g/session [k protocol]
                                              (a/thread (Thread/sleep 30) (a/>!! (k "a" "b") 1))
                                              (a/<!! (k "a" "b")))))))))

(deftest a-message-that-may-stay-unread-is-no-orphan
  (doseq [protocol [(s/lossy (s/* (s/-->> Long "a" "b"))) (s/* (s/any))]]
    (is (= :proved (:verdict (g/check [k protocol]
                               (a/>!! (a/chan 1 "a" "b" k {}) 1)))))
    (is (true? (g/session [k protocol] (a/>!! (a/chan 1 "a" "b" k {}) 1))))))

(deftest a-linked-transducer-is-cast
  (let [protocol (s/-->> String "a" "b")]
    (is (= :cast (:verdict (g/check [k protocol] (it/pass! (a/chan 1 (map str) "a" "b" k {}) 1)))))
    (is (= "1" (g/session [k protocol] (it/pass! (a/link (a/chan 1 (map str)) "a" "b" k) 1))))
    (is (= :entente/violation
           (:reason (fault (g/session [k protocol]
                             (it/pass! (a/link (a/chan 1 (map count)) "a" "b" k) "one"))))))))

(def ^:private echo
  (s/per-key [id :id] (s/-->> map? "a" "b") (s/-->> (s/like {:for id}) "b" "a")))

(defmacro ^:private echoes
  "The doubts about a program that makes these requests, and then gives these replies."
  [protocol requests replies]
  `(doubts (g/check [k# ~protocol]
             (doseq [request# ~requests] (it/pass! (k# "a" "b") request#))
             (doseq [reply# ~replies] (it/pass! (k# "b" "a") reply#)))))

(deftest known-keys-are-followed
  (is (= #{} (echoes echo [{:id 1} {:id 2}] [{:id 2 :for 2} {:id 1 :for 1}])))
  (is (= #{:incomplete} (echoes echo [{:id 1} {:id 2}] [{:id 2 :for 2}])))
  (doseq [doubts [(echoes echo [{:id 1} {:id 2}] [{:id 2 :for 1} {:id 1 :for 2}])
                  (echoes echo [{:id 1} {:id 2}] [{:id 2 :for 2} {:id 2 :for 2}])
                  (echoes echo [{:id 1} {:id 1}] [{:id 1 :for 1} {:id 1 :for 1}])
                  (echoes echo [{:name 1}] [])]]
    (is (:violation doubts))))

(deftest an-unknown-key-is-cast-and-raises-no-false-alarm
  (is (= #{:payload} (echoes echo [{:id (System/nanoTime)}] [{:id (System/nanoTime) :for 1}])))
  (testing "where the keys that the checker guesses would leave a run unfinished"
    (let [protocol (s/per-key [_ :id]
                     (s/-->> map? "a" "b")
                     (s/* (s/-->> map? "b" "a") (s/-->> map? "b" "a")))]
      (is (= #{:payload} (echoes protocol [{:id 1} {:id 2}] (repeat 2 {:id (System/nanoTime)})))))))

(deftest a-key-function-is-worked-out-and-never-run
  (let [calls (atom 0)
        counted (fn [message] (swap! calls inc) (:id message))
        field :id
        request (s/-->> map? "a" "b")
        reply (s/-->> map? "b" "a")]
    (doseq [[protocol expected] [[(s/per-key [_ field] request reply) #{}]
                                 [(s/per-key [_ (juxt :room :id)] request reply) #{}]
                                 [(s/per-key [_ (comp inc :id)] request reply) #{}]
                                 [(s/per-key [_ #(get-in % [:id])] request reply) #{}]
                                 [(s/per-key [_ (fn [{:keys [id]}] id)] request reply) #{}]
                                 [(s/per-key [_ counted] request reply) #{:payload}]
                                 [(let [first counted] (s/per-key [_ first] request reply))
                                  #{:payload}]]]
      (is (= expected (echoes protocol [{:id 1 :at (System/nanoTime)} {:id 2}] [{:id 2} {:id 1}]))
          (str protocol)))
    (is (zero? @calls))))

(deftest a-destructured-payload-is-followed
  (let [protocol (s/* (s/bind [[n {:keys [back]}] (s/-->> vector? "a" "b")]
                        (s/via back (s/-->> n "b" "a"))))
        ask (fn [n] (doubts (g/check [k protocol]
                              (let [back (a/chan 1)]
                                (it/pass! (k "a" "b") [7 {:back back}])
                                (it/pass! back n)))))]
    (is (= #{} (ask 7)))
    (is (:violation (ask 8)))))

(g/defn ^:private submit [k id reply]
  (it/pass! (k ::it/client ::it/worker) {:id id :type :add :reply reply}))

(defmacro ^:private with-jobs [k & body]
  `(let [protocol# (it/jobs it/an-hour)]
     (g/check [~k protocol#] ~@body (a/close! (~k ::it/client ::it/worker)))))

(deftest reply-channels-are-followed
  (let [answer (fn [ids] (doubts (with-jobs k
                                   (let [job (submit k 1 (a/chan 2))]
                                     (doseq [id ids] (a/>!! (:reply job) {:id id}))))))]
    (is (= #{} (answer [1])))
    (is (= #{:incomplete} (answer [])))
    (is (:violation (answer [2])))
    (is (:violation (answer [1 1]))))
  (testing "though the program has dropped one that is still owed a reply"
    (is (= #{:incomplete} (doubts (with-jobs k
                                    (let [ask (fn [id] (:reply (submit k id (a/chan 1))))]
                                      (a/>!! (last (mapv ask [1 2])) {:id 2})))))))
  (testing "in a loop of unknown length, which uses its channels again"
    (is (= #{} (doubts (with-jobs k
                         (while (< (rand) 0.5)
                           (a/>!! (:reply (submit k 1 (a/chan 1))) {:id 1}))))))))

(s/defsession ::calls []
  (s/per-key [id :id]
    (s/bind [call (s/--> map? "a" "b")] (s/via (:reply call) (s/--> id "b" "a")))))

(g/defn ^:private call-twice [calls answer]
  (a/go-loop [] (when-some [call (a/<! calls)] (a/>! (:reply call) (answer call)) (recur)))
  (run! a/<!! (mapv #(a/go (let [reply (a/chan)] (a/>! calls {:id % :reply reply}) (a/<! reply)))
                    [1 2])))

(deftest handshakes-and-bare-monitors-are-followed
  (let [with (fn [answer] (doubts (g/check []
                                    (call-twice (a/chan nil "a" "b" (a/monitor ::calls) {})
                                                (if (= :right answer) :id (constantly 1))))))]
    (is (= #{:leak} (with :right)))
    (is (:violation (with :wrong)))))

(deftest a-put-that-waits-at-the-close-starts-its-run
  (let [protocol (s/causal (s/per-key [_ :id] (s/-->> map? "a" "b")) (s/close "a" "b"))]
    (is (= #{} (doubts (g/check [k protocol]
                         (doseq [id [1 2]] (a/put! (k "a" "b") {:id id}))
                         (a/close! (k "a" "b"))
                         (a/<!! (a/into [] (k "a" "b")))))))))

(deftest a-reply-channel-that-cannot-be-followed-is-cast
  (doseq [report [(with-jobs k (let [reply (doto (a/chan 1) (it/pass! :earlier))]
                                 (submit k 1 reply)
                                 (a/>!! reply {:id 1})))
                  (with-jobs k (let [reply (a/chan 2)]
                                 (doseq [id [1 2]] (submit k id reply) (a/>!! reply {:id id}))))
                  (with-jobs k (a/>!! (:reply (submit k 1 (a/chan 1 (map identity)))) {:id 1}))
                  (with-jobs k (submit k 1 nil))]]
    (is (= #{:payload} (doubts report))))
  (let [reply (a/chan 1)
        protocol (s/via reply (s/-->> Long "a" "b"))]
    (is (= :cast (:verdict (g/check [_ protocol] (+ 1 2)))))
    (is (= :entente/incomplete (:reason (fault (g/session [_ protocol] (+ 1 2)))))))
  (let [report (with-jobs k (let [reply (a/chan 1 (map identity))]
                              (submit k 1 reply)
                              (g/static (a/>!! reply {:id 2}))))]
    (is (= :rejected (:verdict report)))))

(deftest a-deadline-that-may-end-a-run-quietly-is-cast
  (let [request (s/-->> map? "a" "b")
        protocol (s/per-key [_ :id] request (s/? (s/within 1000 (s/-->> map? "b" "a"))))]
    (is (= #{:payload} (echoes protocol [{:id 1}] [{:id 1}])))))

(deftest a-proved-service-needs-no-monitor-unless-it-has-a-deadline
  (let [modes #(set (vals (:plan (g/check [k %]
                                   (it/pass! (k "a" "b") {:id 1})
                                   (it/pass! (k "b" "a") {:id 1 :for 1})))))]
    (is (= #{:off} (modes echo)))
    (is (= #{:track} (modes (s/per-key [_ :id]
                              (s/-->> map? "a" "b")
                              (s/within 1000 (s/-->> map? "b" "a"))))))))

(deftest a-shape-is-proved-where-its-payload-is-known
  (let [protocol (s/causal (s/* (s/bind [header (s/-->> map? "a" "b")]
                                  (s/cat-every [_ (range (:n header))] (s/-->> Long "c" "d")))))]
    (is (= :proved (:verdict (g/check [k protocol]
                               (doseq [n [2 0 3]]
                                 (it/pass! (k "a" "b") {:n n :at (System/nanoTime)})
                                 (dotimes [item n] (it/pass! (k "c" "d") item)))))))
    (is (:violation (doubts (g/check [k protocol]
                              (it/pass! (k "a" "b") {:n 1})
                              (dotimes [item 2] (it/pass! (k "c" "d") item))))))
    (is (:order (doubts (g/check [k protocol]
                          (a/thread (it/pass! (k "c" "d") 1))
                          (it/pass! (k "a" "b") {:n 1}))))
        "no action goes ahead of the payload that decides it")
    (is (= #{:payload} (doubts (g/check [k protocol]
                                 (it/pass! (k "a" "b") {:n (System/nanoTime)})
                                 (it/pass! (k "c" "d") 1)))))))
