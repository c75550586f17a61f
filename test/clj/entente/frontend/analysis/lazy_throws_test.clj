(ns entente.frontend.analysis.lazy-throws-test
  "A lazy seq may throw wherever it is realised, and is not the same afterwards."
  (:require
   [clojure.test :refer [are deftest is]]
   [entente.reports :refer [verdict-on-sending]]))

(defn valid [x]
  (if (neg? x) (throw (ex-info "It is negative." {})) x))

(deftest a-lazy-seq-ends-where-it-has-thrown
  (are [value] (= :cast (verdict-on-sending value))
    (let [xs (map #(Long/parseLong %) ["a"])]
      (try (doall xs) (catch Exception _ nil))
      (if (seq xs) :yes :no))
    (let [xs (map valid [1 -1])]
      (try (doall xs) (catch Exception _ nil))
      (try (doall xs) :no (catch Exception _ :yes)))
    (let [ports (cycle (map #(Long/parseLong %) (list "80" "http")))]
      (try (nth ports 1) :yes (catch NumberFormatException _ :no)))))

(deftest comparing-a-lazy-seq-with-a-scalar-realises-it
  (are [comparison] (= :cast (verdict-on-sending (try comparison :no (catch Exception _ :yes))))
    (= "n" (map inc [1 "s"]))
    (= (map inc [1 "s"]) :k)
    (not= 1 (map inc [1 "s"]))
    (= 1 1 (map inc [1 "s"]))))

(deftest a-lazy-seq-that-cannot-throw-stays-known
  (is (= :proved (verdict-on-sending (let [ids (map inc [1 2])]
                                       (try (println (count ids)) (catch Exception _ nil))
                                       (if (seq ids) :yes :no))))))
