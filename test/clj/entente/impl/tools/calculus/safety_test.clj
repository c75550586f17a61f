(ns entente.impl.tools.calculus.safety-test
  "Tests the safety theorem and cast insertion on seeded programs, under all their schedules."
  (:require
   [clojure.test :refer [deftest is]]
   [entente.calculus :as c])
  (:import
   (java.util Random)))

(def ^:private cases 300)

(defn- pick [^Random random choices]
  (nth choices (.nextInt random (count choices))))

(defn- some-message [random]
  (let [[p q] (pick random [[:a :b] [:b :c] [:c :a] [:c :d] [:d :a] [:a :b]])]
    {:k (pick random [:k :k :k :j]) :p p :q q :t (pick random [:nat :nat :bool])}))

(defn- some-type
  "A type for channel k that the script is likely, but not sure, to follow."
  [random script k looping?]
  (let [parts (for [{:keys [p q t] :as message} script
                    :when (= k (:k message))
                    :let [own (c/message p q t)
                          other (let [{:keys [p q t]} (some-message random)] (c/message p q t))]]
                (pick random [own own own own own c/wildcard (c/alt own other) (c/star own)
                              (c/cat (c/star other) own) other]))]
    (cond-> (apply c/cat parts) looping? c/star)))

(defn- some-channel [random delta script k]
  (let [reached (take-while some?
                            (reductions (fn [type {:keys [p q t]}] (when type (c/after type p q t)))
                                        (delta k)
                                        (filter #(= k (:k %)) script)))]
    (nth (iterate #(c/cast % {(pick random reached)
                              (pick random (conj reached c/wildcard c/wildcard))})
                  k)
         (pick random [0 0 0 0 0 0 1 1 2]))))

(defn- some-process [random delta script role {:keys [branching? looping? marks]}]
  (let [steps (vec (for [{:keys [k p q t]} script
                         :when (#{p q} role)
                         :let [channel (some-channel random delta script k)
                               t (pick random (conj (repeat 20 t) :bool))]]
                     ((pick random marks)
                      (if (= p role)
                        (c/send channel p q ({:nat 'i :bool '(< i 1)} t))
                        (c/receive channel p q 'x t)))))
        body #(apply c/process (conj % (if looping? (c/recur :X '(- 1 i)) c/end)))]
    (c/loop :X '[i 0]
            (if branching?
              (c/if (pick random ['(< i 1) true false])
                    (body steps)
                    (body (vec (pick random [steps (rest steps)]))))
              (body steps)))))

(defn- some-program [seed opts]
  (let [random (doto (Random. seed) .nextLong)
        script (vec (repeatedly (pick random [1 2 3 4]) #(some-message random)))
        opts (assoc opts :looping? (pick random [false false true]))
        delta (into {} (for [k [:k :j]] [k (some-type random script k (:looping? opts))]))]
    (c/program delta (for [role [:a :b :c :d] :when (some #(#{(:p %) (:q %)} role) script)]
                       (some-process random delta script role opts)))))

(defn- errors [program]
  (set (keep :error (c/run-all program))))

(deftest a-safe-program-reaches-err-only-through-a-failed-cast
  (let [seen (frequencies (for [seed (range cases)
                                :let [program (some-program seed {:branching? (odd? seed)
                                                                  :marks [identity]})
                                      safe? (c/any-step-safe? program)
                                      found (errors program)]]
                            (do (is (not (and safe? (found :type))) (str "seed " seed "\n" program))
                                (is (or (not safe?) (c/one-step-safe? program)))
                                ;; With no `if`, and no cast that fails, the types forget nothing.
                                (is (or safe? (odd? seed) (seq found))
                                    (str "seed " seed "\n" program))
                                [safe? (boolean (found :cast))])))]
    (is (every? #(< 10 (get seen % 0)) [[true true] [true false] [false false]]) (str seen))))

(defn- endings-without-err [program]
  (set (for [run (c/run-all program) :when (not (:error run))]
         [(:outcome run) (:delta (:program run))])))

(defn- inserted [program]
  (try
    (c/insert-casts program)
    (catch clojure.lang.ExceptionInfo e
      (is (= [:entente/rejected :static] [(:reason (ex-data e)) (:mark (:action (ex-data e)))]))
      nil)))

(deftest insertion-gives-a-safe-program-or-rejects-a-static-action
  (let [seen (frequencies
               (for [seed (range cases)
                     :let [marked #(some-program seed {:branching? (odd? seed)
                                                       :marks [identity identity c/dynamic %]})
                           program (marked c/static)
                           result (inserted program)
                           relaxed (inserted (marked c/dynamic))
                           note (str "seed " seed "\n" program)]]
                 (do (is (some? relaxed) note)
                     (doseq [safe (remove nil? [result relaxed])]
                       (is (c/any-step-safe? safe) note)
                       (is (not ((errors safe) :type)) note)
                       (is (every? (endings-without-err program) (endings-without-err safe)) note))
                     (is (or result (not (c/any-step-safe? program))) note)
                     (cond
                       (nil? result) :rejected
                       (c/any-step-safe? program) :safe
                       :else :repaired))))]
    (is (every? #(< 10 (get seen % 0)) [:rejected :safe :repaired]) (str seen))))
