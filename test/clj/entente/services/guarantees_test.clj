(ns entente.services.guarantees-test
  "The checker's guarantees, on generated programs whose protocols have the forms of services."
  (:require
   [clojure.test :refer [deftest is testing]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.services.generate :as generate]
   [entente.services.reference :as reference]
   [entente.services.support :as it :refer [fault]]
   [entente.simulate :as sim])
  (:import
   (java.util Random)))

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
    (is (< (/ (count correct) 2) (count (filter #(= :proved (:verdict (:report %))) correct))))
    (testing "a correct program has no finding, and runs"
      (is (nil? (brief (filter (comp seq :findings :report) correct))))
      (is (nil? (brief (filter :failure correct)))))
    (testing "a faulty one is not proved, and fails"
      (is (nil? (brief (filter #(= :proved (:verdict (:report %))) faulty))))
      (is (nil? (brief (remove :failure faulty))))
      (is (nil? (brief (filter (every-pred :proved-last? (comp :type :failure)) faulty)))))))

;;; Several processes

(defn- with-unknown-keys
  "The run with some keys hidden from the checker."
  [^Random random run]
  (mapv #(cond-> %
           (and (:payload %) (zero? (.nextInt random 4)))
           (update-in [:payload :key] (fn [k] `(Long/valueOf ~(str k)))))
        run))

(defn- shared-out
  "The code of `program`, with each statement given to one of three processes. Buffers are small, so
  that puts wait."
  [^Random random [_ bindings & statements]]
  (let [owners (group-by (fn [_] (.nextInt random 3)) statements)
        resize (fn [[_ _ & link]] `(a/chan ~(generate/pick random [1 2 20]) ~@link))]
    `(let ~(mapv #(cond-> % (seq? %) resize) bindings)
       (a/thread ~@(owners 1))
       (a/thread ~@(owners 2))
       ~@(owners 0))))

(defn- outcome
  "How a session ends under the schedule of a seed, with the line of a refused action."
  [session options seed]
  (let [failure (:value (sim/run {:seed seed} #(fault (session options))))]
    (select-keys failure (if (= :entente/violation (:reason failure)) [:reason :line] [:reason]))))

(defn- concurrent-trial [seed]
  (let [random (Random. (hash seed))
        make (generate/pick random [generate/protocol generate/short-conversations])
        protocol (untimed (make random [:send]))
        [run] (random-run random protocol false)
        body (shared-out random (program (with-unknown-keys random (take 8 run))))
        [check session] (eval `(let [~'protocol ~(generate/source protocol)]
                                 [(fn [options#] (g/check [~'k ~'protocol] options# ~body))
                                  (fn [options#] (g/session [~'k ~'protocol] options# ~body))]))
        outcomes (fn [options] (mapv #(outcome session options %) (range 6)))]
    {:seed seed :protocol protocol :body body
     :report (check {}) :unreduced (check {:reduce false})
     :outcomes (outcomes {}) :unelided (outcomes {:elide false})}))

(defn- foreseen? [{:keys [actions findings verdict]} {:keys [line reason]}]
  (let [kinds (set (map :kind findings))
        statuses (map :status (filter #(= line (:line %)) actions))]
    ;; Where the checker follows only an outline, it proves nothing.
    (or (and (not= :proved verdict) (not-any? #(= :proved (:status %)) actions))
        (case reason
          nil true
          :entente/rejected (= :rejected verdict)
          :entente/violation (some #(not= :proved %) statuses)
          :entente/incomplete (some kinds [:incomplete :deadlock])
          :entente/deadlock (kinds :deadlock)
          false))))

(defn- summary [{:keys [actions findings verdict]}]
  [verdict (set (map (juxt :line :status) actions)) (set (map :kind findings))])

(deftest the-guarantees-hold-for-several-processes
  (let [trials (map concurrent-trial (range cases))
        failing #(some-> (first (remove % trials)) (select-keys [:seed :protocol :body :outcomes]))
        proved (fn [{:keys [report]}] (count (filter #(= :proved (:status %)) (:actions report))))]
    (is (< cases (reduce + (map proved trials))))
    (is (< (/ cases 10) (count (filter #(some :line (:outcomes %)) trials))))
    (testing "a run fails only as the report says it may"
      (is (nil? (failing #(every? (partial foreseen? (:report %)) (:unelided %))))))
    (testing "reduction changes no report, and elision no run"
      (is (nil? (failing #(= (summary (:report %)) (summary (:unreduced %))))))
      (is (nil? (failing #(= (:outcomes %) (:unelided %))))))))
