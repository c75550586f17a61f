(ns entente.guarantees-test
  (:require
   [clojure.test :refer [deftest is testing]]
   [entente.frontend.analysis.modelled :as modelled]
   [entente.guarantees.calls :as calls]
   [entente.guarantees.chance :refer [seeded]]
   [entente.guarantees.home :refer [home]]
   [entente.guarantees.main :as main]
   [entente.guarantees.preview :refer [preview]]
   [entente.guarantees.program :as program]
   [entente.guarantees.schedule :as schedule]
   [entente.guarantees.trial :as trial]))

(set! *warn-on-reflection* true)

(def ^:private programs 600)

(deftest generated-programs-keep-the-guarantees
  (let [{:keys [verdicts outcomes cases broken] :as totals} (main/survey {} (range programs))]
    (println (main/summary totals))
    (is (empty? broken) "script/guarantees SEED shows the program")
    (testing "the programs are varied enough for that to mean something"
      (doseq [verdict [:proved :cast :rejected]]
        (is (< 0.1 (/ (verdicts verdict 0) programs)) verdict))
      (doseq [outcome [:passed :violation :deadlock :incomplete :process-failed]]
        (is (< 2 (outcomes outcome 0)) outcome))
      (doseq [guarantee [1 2 3 4 5]]
        (is (< 50 (cases guarantee 0)) guarantee)))))

(defn- called-in
  "The qualified names of the functions and macros that a program's body calls or applies."
  [{:keys [body]}]
  (for [[head applied] (filter seq? (tree-seq coll? seq body))
        :let [called (if (= 'apply head) [head applied] [head])]
        found (map #(ns-resolve home %) (filter symbol? called))
        :when (var? found)]
    (symbol found)))

(deftest the-programs-call-every-modelled-function
  (let [called (into #{} (mapcat (comp called-in program/generate)) (range programs))]
    (is (empty? (remove called modelled/core-functions)) "There are too few programs.")
    (is (empty? (remove called modelled/async-functions)) "Each needs a row in detours.clj.")))

(deftest every-modelled-function-is-given-arguments-that-fit
  (let [returns? (fn [function]
                   (seeded 0
                     (let [calls (mapv (fn [_] (calls/call function)) (range 20))]
                       (< 10 (count (keep preview calls))))))]
    (is (empty? (remove returns? modelled/core-functions)) "Each needs a row in signatures.clj.")))

(deftest a-seed-fixes-the-program
  (let [sources (fn [] (mapv (comp program/source program/generate) (range programs)))]
    (is (empty? (keep-indexed #(when-not %2 %1) (map = (sources) (sources)))))))

(deftest a-seed-fixes-the-schedule
  (let [session (program/compiled
                  '{:protocol (s/* (s/--> Long "a" "b"))
                    :body (let [ab (k "a" "b")]
                            (a/thread (a/>!! ab 1))
                            (a/go (a/>! ab 2))
                            (a/thread (a/put! ab 3))
                            (mapv (fn [_] (a/<!! ab)) (range 3)))})
        values (fn [] (mapv #(:value (schedule/play (partial session {}) %)) (range 100)))
        seen (values)]
    (is (= seen (values)))
    (is (= #{[1 2 3] [1 3 2] [2 1 3] [2 3 1] [3 1 2] [3 2 1]} (set seen)))))

(defn- trial-of [program]
  (select-keys (trial/with-harness #(trial/thorough-trial program)) [:verdict :broken]))

(defn- sending
  "The trial of a program that puts `payload` where the protocol has a Long."
  [payload]
  (trial-of {:protocol '(s/--> Long "a" "b")
             :body (list 'do '(a/thread (a/<!! (k "a" "b"))) (list 'a/>!! '(k "a" "b") payload))}))

(deftest a-leak-is-no-deadlock
  (is (= #{:passed}
         (set (:outcomes (trial/with-harness
                           #(trial/thorough-trial '{:protocol (s/end)
                                                    :body (do (a/mult (a/chan)) 1)})))))))

(deftest a-lazy-seq-throws-where-it-is-walked-and-not-where-it-is-made
  (doseq [lazy '[(concat [1] 2) (take 1 2) (mapcat pos? [1 2]) (keys "s") (vals [1])]]
    (testing lazy
      (is (= {:verdict :rejected :broken {}} (sending (list 'do lazy "s"))))
      (is (= {} (:broken (sending (list 'try (list 'vec lazy) 1 '(catch Exception _ "s")))))))))
