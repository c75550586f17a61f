(ns entente.services.checker-test
  "The checker on the protocols of services: what it proves, and that it is never wrong."
  (:require
   [clojure.test :refer [deftest is testing]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.services.generate :as generate]
   [entente.services.reference :as reference]
   [entente.services.support :as it :refer [fault]]
   [entente.spec :as s])
  (:import
   (java.util Random)))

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

(deftest order-that-no-keys-allow-is-found
  (let [protocol (s/per-key [_ :id] (s/-->> map? "a" "b") (s/-->> map? "b" "a"))]
    (is (= #{:payload} (doubts (g/check [k protocol]
                                 (dotimes [id 2] (it/pass! (k "a" "b") {:id id}))
                                 (dotimes [id 2] (it/pass! (k "b" "a") {:id id}))))))
    (is (:violation (doubts (g/check [k protocol]
                              (it/pass! (k "a" "b") {:id 0})
                              (dotimes [id 2] (it/pass! (k "b" "a") {:id id}))))))
    (is (:incomplete (doubts (g/check [k protocol] (it/pass! (k "a" "b") {:id 0})))))))

(deftest an-operation-on-a-reply-channel-is-never-taken-for-proved
  (let [reply (a/chan 1)
        protocol (s/via reply (s/-->> Long "a" "b"))]
    (is (= :cast (:verdict (g/check [_ protocol] (+ 1 2))))))
  (let [report (g/check [k (it/jobs 1000)]
                 (let [reply (a/chan 1)]
                   (it/pass! (k ::it/client ::it/worker) {:id 1 :type :add :reply reply})
                   (g/static (a/>!! reply {:id 2}))
                   (a/close! (k ::it/client ::it/worker))))]
    (is (= :rejected (:verdict report)))
    (is (re-find #"depends on keys" (with-out-str (g/explain report))))))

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

;;; Generated programs

(defn- random-run
  "Events that the protocol allows, and whether it may end after them. With `wrong?`, an event that
  it refuses comes last. Reply channels are numbers."
  [^Random random protocol wrong?]
  (loop [{:keys [state turn] :as world}
         {:state (reference/start protocol) :now 0 :turn 1 :queues {} :channels {} :lossy #{}}
         run []]
    ;; A real take gets the oldest message, which may be a lossy one.
    (let [events (remove #(or (and (= :receive (:kind %))
                                   ((:lossy world) (map % [:from :to :channel])))
                              (some (comp #{:close} :kind) run))
                         (generate/events random [:send] world))
          way #(reference/step state %)
          event (first (filter way events))
          ends? (reference/accepting? state)]
      (if (or (nil? event) (< 12 (long turn)) (and ends? (< 4 (long turn))))
        (if-let [refused (when wrong? (first (remove #(or (way %) (:channel %)) events)))]
          [(conj run refused) false]
          [run ends?])
        (recur (cond-> (update (generate/after world event (way event) {}) :turn inc)
                 (:lossy? (way event)) (update :lossy conj (map event [:from :to :channel])))
               (conj run event))))))

(defn- program
  "Code in which each event is on the line of its position."
  [run]
  (let [reply #(symbol (str "reply-" %))
        shared #(symbol (apply str "shared-" %))
        statement (fn [line {:keys [kind from to channel payload]}]
                    (let [port (if channel (reply channel) (shared [from to]))]
                      (with-meta (case kind
                                   :send `(a/>!! ~port ~(update payload :reply reply))
                                   :receive `(a/<!! ~port)
                                   :close `(a/close! ~port))
                                 {:line (inc (long line))})))]
    `(let [~@(mapcat (fn [pair] [(shared pair) `(a/chan 20 ~@pair ~'k {})]) reference/pairs)
           ~@(mapcat (fn [n] [(reply n) `(a/chan 20)]) (keep (comp :reply :payload) run))]
       ~@(map-indexed statement run))))

(defn- untimed
  "No run may be late on a slow machine."
  [protocol]
  (if (vector? protocol)
    (cond-> (mapv untimed protocol) (= :within (first protocol)) (assoc 1 it/an-hour))
    protocol))

(defn- trial [seed]
  (let [random (Random. (hash seed))
        protocol (untimed (generate/protocol random [:send]))
        wrong? (odd? seed)
        [run correct?] (random-run random protocol wrong?)
        [report failure] (eval `(let [~'protocol ~(generate/source protocol)]
                                  [(g/check [~'k ~'protocol] ~(program run))
                                   (fault (g/session [~'k ~'protocol] ~(program run)))]))
        last-action (filter #(= (count run) (:line %)) (:actions report))]
    {:seed seed :protocol protocol :run run :correct? correct? :report report :failure failure
     :proved-last? (and (seq last-action) (every? #(= :proved (:status %)) last-action))}))

(def ^:private cases
  (parse-long (or (System/getenv "ENTENTE_SERVICE_PROGRAMS") "60")))

(deftest the-guarantees-hold-for-generated-programs
  (let [trials (remove #(re-find #"fits both" (str (:text (:failure %)))) (map trial (range cases)))
        {correct true faulty false} (group-by :correct? trials)
        brief #(some-> (first %) (select-keys [:seed :protocol :run]))]
    (is (< (/ cases 5) (min (count correct) (count faulty))))
    (is (some #(= :proved (:verdict (:report %))) correct))
    (testing "a correct program has no finding, and runs"
      (is (nil? (brief (filter (comp seq :findings :report) correct))))
      (is (nil? (brief (filter :failure correct)))))
    (testing "a faulty one is not proved, and fails"
      (is (nil? (brief (filter #(= :proved (:verdict (:report %))) faulty))))
      (is (nil? (brief (remove :failure faulty))))
      (is (nil? (brief (filter (every-pred :proved-last? (comp :type :failure)) faulty)))))))
