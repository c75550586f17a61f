(ns entente.frontend.analysis.models-test
  "On odd arguments too, the checker expects of a call what the call really does."
  (:require
   [clojure.java.shell :as shell]
   [clojure.string :as str]
   [clojure.test :refer [deftest is]]
   [clojure.walk :as walk]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(defrecord Point [a])

(defn- result-form
  "Code that gives the result of `call` and its kind."
  [call]
  `(let [result# ~call]
     [(vector? result#)
      (map? result#)
      (if (or (seq? result#) (record? result#)) (vec result#) result#)]))

(defn- outcome-form
  "Like result-form, but it also tells what `call` throws."
  [call]
  `(try ~(result-form call)
        (catch clojure.lang.ArityException _# :arity)
        (catch Exception _# :thrown)))

(defn- verdict
  "The checker's verdict on the claim that `call` does what it really does."
  [call]
  (binding [*ns* (the-ns 'entente.frontend.analysis.models-test)]
    (let [outcome (eval (outcome-form call))
          ;; Inside try the checker expects that a call may throw, so it would prove less.
          form (if (keyword? outcome) (outcome-form call) (result-form call))]
      (eval `(:verdict (g/check [k# (s/--> true "p" "q")]
                         (a/go (a/<! (k# "p" "q")))
                         (a/>!! (k# "p" "q") (= '~outcome ~form))))))))

(defn- check-calls
  "No claim may be rejected. A checker that always casts would pass that test. So at least
  `least-proved` claims must be proved, among them one about each function."
  [calls least-proved]
  (let [{:keys [proved rejected]} (group-by verdict calls)]
    (is (nil? rejected))
    (is (<= least-proved (count proved)))
    (is (= (set (map first calls)) (set (map first proved))))))

(deftest data-called-as-a-function
  (let [calls (for [f '[[:a :b] (first {:a :b}) #{1 :a} {1 :b :a :c} :a 'a "a" nil]
                    args '[[] [1] [1N] [7] [4294967296] [1.5] [1/2] [\a] [:a] [nil] [{:a :b}]
                           [(short 1)] [7 :d] [:a :d :e]]]
                (cons (list 'identity f) args))]
    (check-calls calls 63)))

(def ^:private arguments
  '[nil [] [1 2] (list [:a 1]) {:a 1} #{} "ab" 5 [nil false] (first {1 2}) (->Point 1)])

(def ^:private modelled-calls
  '[(dorun X) (reduce list 0 X) (reduce-kv conj [] X) (reduce-kv (fn [_ k _] (reduced k)) [] X)
    (run! identity X) (mapv vector X [1]) (filterv identity X) (every? identity X)
    (some identity X) (group-by nil? X) (map vector [] X) (remove identity X) (keep identity X)
    (map-indexed vector X) (mapcat (fn [_] X) [1 2]) (take-while identity X) (drop-while nil? X)
    (repeatedly X list) (take X (iterate inc 0)) (sort-by nil? X)
    (transduce (mapcat identity) conj [] X) (vec (into X (map identity) [[:b 2]]))
    (update X 0 vector) (update-vals X vector)
    (merge-with vector X {:a 2}) (merge-with vector {:a 2} X)
    (get-in X [:a] 9) (get-in {:a 1} X) (assoc-in X [:a] 1) (update-in {} X vector)
    (apply list 1 (seq X)) (take 3 (cycle X)) (with-meta X {}) (with-meta [1] X)])

(deftest the-models-work-in-a-jvm-that-has-not-loaded-entente-async
  (let [code "(require '[clojure.core.async :as a] '[entente.gradual :as g])
              (defn report [merged]
                (g/check [] (let [c (a/chan)] (a/<!! (a/into [] (merged [c]))))))
              (prn (map :kind (:findings (report a/merge))) (find-ns 'entente.async))
              (shutdown-agents)"
        {:keys [err out]} (shell/sh (str (System/getProperty "java.home") "/bin/java")
                                    "-XX:TieredStopAtLevel=1"
                                    "-cp" (System/getProperty "java.class.path")
                                    "clojure.main" "-" :in code)]
    (is (= "(:deadlock) nil" (str/trim out)) err)))

(deftest modelled-functions
  (let [calls (for [call modelled-calls
                    argument arguments]
                (walk/postwalk-replace {'X (list 'identity argument)} call))]
    (check-calls calls 278)))
