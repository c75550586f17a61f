(ns entente.spec.errors-test
  (:require
   [clojure.string :as str]
   [clojure.test :refer [are deftest is]]
   [entente.impl.spec.automaton :as automaton]
   [entente.spec :as s]
   [entente.spec.support :as support :refer [ab failure outcome]]))

(set! *warn-on-reflection* true)

(s/defroles ::alice ::bob)
(s/defsession ::greeting [_] (s/--> ::alice ::bob))
(s/defsession ::late-typo [] (s/--> ::alice ::bob) (::deeper))
(s/defsession ::deeper [] (s/--> ::alcie ::bob))

(defn- says? [reason text {:keys [file line] :as found}]
  (and (= reason (:reason found)) (str/includes? (:text found) text)
       (or (= :entente/limit reason) (and file line))))

(deftest mistakes-in-the-form-fail-to-compile
  (are [form text] (says? :entente/invalid-protocol text
                          (failure #(support/evaluate 'entente.spec.errors-test
                                                      (list 'fn [] 'form))))
    (s/loop again [] (s/recur agian)) "Did you mean again?"
    (s/recur again) "must be inside its s/loop"
    (s/loop again [i 0] (s/recur again)) "takes 1 argument, not 0"
    (s/loop [i 0] (s/end)) "needs a name"
    (s/--> ::alice) "takes 2 or 3 arguments, not 1"
    (s/close Long ::alice ::bob) "takes 2 arguments, not 3"
    (s/cat-every [i] (s/end)) "a vector of names and values"
    (s/--> (count &hist) ::alice ::bob) "&hist is for conditions"
    (s/graph des (0, 1, 2) (0, "send(a,b)", 1)) "is none of"
    (s/bind [x (s/close ::alice ::bob)]) "one s/--> or s/-->>"
    (s/bind [x (s/--> ::alice ::bob)] (identity (s/if (pos? x) (s/end)))) "x is bound by s/bind"
    (s/per-key [a :a b :b] (s/end)) "one name and one key function"
    (s/within 100) "and then a body"))

(deftest wrong-names-fail-before-the-first-action
  (are [protocol text] (says? :entente/invalid-protocol
                              text
                              (failure #(automaton/automaton protocol)))
    ::late-typo (str "Did you mean " ::alice "?")
    (s/cat (s/--> ::alice ::bob) (::greting 1)) (str "Did you mean " ::greeting "?")
    (s/cat (::greeting)) "takes 1 argument, not 0"
    (s/--> (s/valid ::nothing) ::alice ::bob) "There is no spec"
    (s/--> ::alice (::bob "x")) "must be a number"
    (s/--> ::alice 7) "7 is not a role"
    (s/cat 7) "7 is not a protocol")
  (is (= "errors_test.clj" (:file (failure #(automaton/automaton ::late-typo)))))
  (is (= :entente/invalid-protocol (:reason (failure #(greeting 1 2))))))

(deftest a-failing-expression-is-reported-when-reached-and-changes-nothing
  (let [protocol (s/loop l [i 1] (s/--> (/ 1 i) "a" "b") (s/recur l (dec i)))
        m (support/start protocol)]
    (is (nil? (support/step! m (ab 1))))
    (dotimes [_ 2]
      (is (instance? ArithmeticException (:cause (failure #(support/step! m (ab 1)))))))
    (is (says? :entente/invalid-protocol
               "Divide by zero"
               (failure #(automaton/automaton protocol {:on-the-fly false}))))))

(deftest runaway-protocols-meet-a-limit
  (are [protocol text] (says? :entente/limit text (failure #(outcome protocol (ab))))
    (s/loop l [i 0] (s/recur l (inc i))) "2000"
    (s/cat-every [_ (range) _ []] (s/end)) "1000000"
    (s/any (map #(s/role "w" [%]) (range))) "1000000"
    (s/causal (s/loop l [i 0] (s/--> "c" "d") (s/recur l (inc i)))) "causal")
  (is (says? :entente/limit
             "100000"
             (failure #(s/to-json (s/loop l [i 0] (s/--> "a" "b") (s/recur l (inc i))))))))

(deftest a-compiled-graph-needs-no-namespace-that-only-the-macro-loads
  ;; After AOT compilation the macro does not run, and so loads nothing.
  (let [code (macroexpand `(s/graph ~'des (0, 1, 2) (0, "‽(Long,a,b)", 1)))
        named (set (map namespace (filter symbol? (tree-seq coll? seq code))))]
    (is (named "entente.impl.spec.node"))
    (is (not (named "entente.impl.spec.graph")))))

(deftest a-long-literal-compiles
  (let [protocol (support/evaluate 'entente.spec.errors-test
                                   `(s/cat ~@(for [i (range 2000)] `(s/--> ~i "a" "b"))))]
    (is (= :complete (apply outcome protocol (map ab (range 2000)))))))

(deftest a-refusal-at-the-start-of-a-wide-protocol-lists-every-action
  (doseq [protocol [(s/par-every [i (range 10000)] (s/--> "a" ("w" i)))
                    (s/* (s/alt-every [i (range 10000)] (s/--> "a" ("w" i))))]
          :let [m (support/start protocol)]]
    (is (= 10000 (count (:expected (support/step! m (ab))))))
    (is (not-any? #(support/step! m [:sync "a" (str "w[" % "]")]) (range 10000)))))

(deftest large-protocols-are-no-trouble
  (let [step (s/--> "a" "b")]
    (are [protocol] (= :complete (apply outcome protocol (repeat 20000 (ab))))
      (s/cat-every [_ (range 20000)] step)
      (reduce (fn [before _] (s/cat before step)) (s/end) (range 20000))
      (reduce (fn [after _] (s/cat step after)) (s/end) (range 20000))
      (s/loop l [i 0] (s/if (< i 10000) [step (s/recur l (inc i)) step])))))
