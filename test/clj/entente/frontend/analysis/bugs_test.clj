(ns entente.frontend.analysis.bugs-test
  "Small core.async programs with a bug, and with it fixed. Their kinds are model-labelled."
  (:require
   [clojure.core.async]
   [clojure.java.io :as io]
   [clojure.test :refer [deftest is testing]]
   [entente.async]
   [entente.gradual :as g]
   [entente.recorded-cases :as recorded-cases]
   [entente.simulation.cases-test :refer [load-case]]))

(defn check
  "The report on `form`, in which the alias `a` is `library`."
  [library form]
  (binding [*ns* (create-ns (symbol (str "entente.frontend.analysis.bugs-test." library)))]
    (refer-clojure)
    (alias 'a library)
    (eval (list `g/check [] form))))

(defn check-case
  "A case has :reported if the checker cannot show its true :certainty."
  [{:keys [about buggy certainty fixed kind reported]}]
  (doseq [library '[clojure.core.async entente.async]]
    (testing (str about " With " library ".")
      (let [found (filter #(= kind (:kind %)) (:findings (check library buggy)))
            report (check library fixed)]
        (is (= (or reported certainty) (some (set (map :certainty found)) [:always :possible])))
        (is (= [:proved []] ((juxt :verdict :findings) report)))))))

(deftest own-cases
  (let [cases (read-string (slurp (io/resource "entente/frontend/analysis/bugs.edn")))]
    (is (<= 12 (count cases)))
    (run! check-case cases)))

(deftest recorded-cases
  (when-let [folder (recorded-cases/file "bugs")]
    (run! (comp check-case read-string slurp) (sort (.listFiles folder)))))

(deftest reported-cases
  (doseq [file (some-> (recorded-cases/file "reports") .listFiles sort)
          :let [{:keys [kind report fixed-report] other :or} (load-case 'clojure.core.async file)]]
    (testing (str file)
      (is (some (hash-set kind other) (map :kind (:findings report))))
      (is (= [true []] ((juxt :complete? :findings) fixed-report))))))
