(ns entente.conformance-test
  "Runs the cases that the JVM shares with C hosts. test/conformance/README.md describes them."
  (:require
   [clojure.data.json :as json]
   [clojure.string :as str]
   [clojure.test :refer [deftest is testing]]
   [entente.impl.bridge.native :as native]
   [entente.impl.frontend.checker :as checker]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.spec.automaton :as automaton]
   [entente.spec :as s]))

(s/defroles ::a ::b ::c)

(def ^:private ^:dynamic *asked*
  "An atom of the names of the predicates that have run in this step."
  nil)

(defn- answer [predicate verdict]
  (swap! *asked* conj predicate)
  verdict)

(defn even [n] (answer "even" (even? n)))
(defn small [n] (answer "small" (< n 10)))
(defn above [n low] (answer "above" (> n low)))
(defn between [n low high] (answer "between" (< low n high)))

(defn- evaluate [lines]
  (binding [*ns* (the-ns 'entente.conformance-test)]
    (load-string (str/join "\n" lines))))

(defn- expected-actions [m]
  (sort (set (for [{:keys [type sender receiver]} (monitor/expected m)]
               (str (name type) " " sender " " receiver)))))

(defn- step!
  "Takes a step, and returns what happened under the step's own keys."
  [m step]
  (binding [*asked* (atom #{})]
    (let [[kind from to] (str/split (step "do") #" ")
          refusal (monitor/step! m (keyword kind) (monitor/port m from to) (step "payload"))]
      (cond-> (assoc step "allowed" (nil? refusal))
        (contains? step "asks") (assoc "asks" (sort @*asked*))
        (contains? step "may-end") (assoc "may-end" (monitor/accepting? m))
        (contains? step "expected") (assoc "expected" (expected-actions m))))))

(defn- summary [{:keys [findings plan rejected sites]}]
  {"rejected" rejected
   "findings" (map :kind findings)
   "doubts" (map (juxt :site :doubt) (filter :doubt sites))
   "plan" (map :mode plan)})

(defn- run-case [{:strs [clojure program report steps]}]
  (let [protocol (automaton/automaton (evaluate clojure))
        result (when program (checker/explore [protocol] program))
        m (monitor/start protocol (some-> (first (:residuals result)) native/encode))]
    (when program
      (is (= report (summary result))))
    (doseq [step steps]
      (is (= step (step! m step))))))

(deftest the-jvm-passes-every-case
  (let [cases (json/read-str (slurp "test/conformance/cases.json" :encoding "UTF-8"))]
    (is (seq cases))
    (doseq [each cases]
      (testing (each "name")
        (run-case each)))))
