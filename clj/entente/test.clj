(ns entente.test
  "Assertions for clojure.test about reports from `g/check` and `entente.simulate`. A failure prints
  the explanation.

      (is (proved? (g/check [k ::relay] ...)))
      (is (no-findings? (g/check [] ...)))"
  (:require
   [clojure.test :as test]
   [entente.impl.tools.explain :as explain]))

(set! *warn-on-reflection* true)

(defn- checked [report]
  (if (and (map? report) (vector? (:findings report)))
    report
    (throw (IllegalArgumentException. (str "Expected a report from g/check or a simulation, "
                                           "but got "
                                           (or (class report) "nil"))))))

(defn proved?
  "True if the report has no cast and no finding."
  [report]
  (= :proved (:verdict (checked report))))

(defn no-findings?
  "True if the report has no finding, and the checker could have found one: it followed all the code
  that may touch a channel, and did not run out of budget. Casts are allowed.

  A simulation must have been `:complete?`: it controlled every run, and saw each to its end."
  [report]
  (and (empty? (:findings (checked report)))
       (not (or (:exhausted? report) (:error report) (:escapes report)))
       (not-any? #(= :unfollowed-code (:kind %)) (:assumptions report))
       (not= :rejected (:verdict report))
       (or (not (contains? report :runs)) (true? (:complete? report)))))

(defn ^:no-doc outcome
  "What to tell clojure.test about whether `pred` holds of `report`."
  [pred report form message]
  (let [holds? (pred report)]
    {:type (if holds? :pass :fail)
     :message (if holds? message (str (some-> message (str "\n")) (explain/text report)))
     :expected form
     :actual (select-keys report [:verdict :runs :complete?])}))

;; clojure.test dispatches on the symbol as it is written, so this covers the usual
;; ways to write it. Under another alias the assertion works, without the explanation.
(doseq [sym ['proved? 'no-findings?]
        prefix [nil "entente.test" "et"]]
  (defmethod test/assert-expr (symbol prefix (name sym)) [message [pred report :as form]]
    (if (and (= (resolve pred) (ns-resolve 'entente.test sym)) (= 2 (count form)))
      ;; do-report takes the place of a failure from its caller, which must be the user's test.
      `(let [outcome# (outcome ~pred ~report '~form ~message)]
         (test/do-report outcome#)
         (= :pass (:type outcome#)))
      (test/assert-predicate message form))))
