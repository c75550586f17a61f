(ns entente.spec.cases-test
  "Compares the protocol language with recorded automata that were made independently."
  (:require
   [clojure.string :as str]
   [clojure.test :refer [deftest is]]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.sort :as sort]
   [entente.recorded-cases :as recorded-cases]
   [entente.spec :as s]
   [entente.spec.support :as support]))

(set! *warn-on-reflection* true)

(defn- label [{:keys [type sender receiver sort]}]
  (str ({:sync "‽" :send "!" :receive "?" :close "C"} type) "(" (some-> sort (str ",")) sender ","
       receiver ")"))

(defn- monitor-after
  "A monitor that has taken these moves. Each move's payload matches only the sort that it names."
  [shared moves]
  (let [current (volatile! nil)
        m (with-redefs [sort/matches? (fn [sort _ _] (= @current (:label sort)))]
            (monitor/start shared))]
    (doseq [{:keys [type sender receiver sort]} moves]
      (vreset! current sort)
      ;; With no payload, class sorts are asked about like any other.
      (assert (nil? (monitor/step! m type (monitor/port m sender receiver) nil))))
    m))

(defn- first-difference
  "Follows every transition of the case, and one more step beyond each."
  [protocol {:keys [transitions accepting]}]
  (let [shared (automaton/automaton protocol)
        edges (update-vals (group-by first transitions) #(into {} (map (comp vec rest)) %))]
    (loop [todo (conj clojure.lang.PersistentQueue/EMPTY [0 []])
           visits {}]
      (when-let [[state moves] (peek todo)]
        (let [m (monitor-after shared moves)
              allowed (monitor/expected m)
              found [(set (map label allowed)) (monitor/accepting? m)]
              wanted [(set (keys (edges state))) (contains? accepting state)]]
          (monitor/release! m)
          (cond
            (not= wanted found) {:after (mapv label moves) :wanted wanted :found found}
            (<= 2 (visits state 0)) (recur (pop todo) visits)
            :else (recur (into (pop todo)
                               (map (fn [move] [((edges state) (label move)) (conj moves move)]))
                               allowed)
                         (update visits state (fnil inc 0)))))))))

(deftest every-case-has-its-traces-and-accepting-states
  (when-let [file (recorded-cases/file "protocols.edn")]
    (let [cases (map read-string (remove str/blank? (str/split-lines (slurp file))))]
      (is (< 100 (count cases)))
      (doseq [{:keys [spec] :as case} cases]
        (is (nil? (first-difference (support/evaluate 'entente.spec.cases-test spec) case))
            (pr-str spec))))))

(deftest the-comparison-notices-a-difference
  (let [case {:transitions [[0 "‽(Long,a,b)" 1]] :accepting #{1}}]
    (is (nil? (first-difference (s/--> Long "a" "b") case)))
    (is (some? (first-difference (s/+ (s/--> Long "a" "b")) case)))
    (is (some? (first-difference (s/? (s/--> Long "a" "b")) case)))))
