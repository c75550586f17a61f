(ns entente.lint-test
  (:require
   [clojure.string :as str]
   [clojure.test :refer [are deftest is testing]]
   [entente.impl.tools.lint.explain :as explain]
   [entente.lint :as l]
   [entente.recorded-cases :as recorded-cases]
   [entente.spec :as s]
   [entente.spec.lts :as lts])
  (:import
   (clojure.lang ExceptionInfo)))

(s/defroles ::a ::b ::w)

(s/defsession ::ping [] (s/--> Long ::a ::b) (s/close ::a ::b))
(s/defsession ::counter [i] (s/--> Long ::a ::b) (::counter (inc i)))

(defn- verdicts [results]
  (update-vals results :verdict))

(deftest a-branch-that-cannot-end-is-no-fault-beside-one-that-can
  (let [ping (s/--> Long ::a ::b)]
    (is (:verdict (l/check-one (s/alt (s/cat ping (s/alt-every [_ []] ping)) (s/cat ping ping))
                               (l/never-stuck))))
    (is (:verdict (l/check-one (s/alt (s/omega ping) (s/* ping)) (l/may-terminate))))))

(deftest a-huge-formula-meets-a-limit
  (doseq [grow [l/not #(l/and % %) #(l/AU % %)]]
    (is (thrown-with-msg? ExceptionInfo #"A formula may have" (nth (iterate grow l/init) 200)))))

(defn- failing [protocol & options]
  (set (keep #(when-not (:verdict (val %)) (key %)) (apply l/lint protocol options))))

(defn- witness [protocol formula]
  (dissoc (l/check-one protocol formula) :verdict :time))

(deftest the-recorded-verdicts-hold
  (doseq [line (some-> (recorded-cases/file "lint.edn") slurp str/split-lines)
          :let [{:keys [spec derived] :as recorded} (read-string line)
                protocol (binding [*ns* (the-ns 'entente.lint-test)] (eval spec))]]
    (is (= (merge (:verdicts recorded) derived {:never-stuck true}) (verdicts (l/lint protocol)))
        line)))

(deftest each-check-catches-its-fault
  (are [failures protocol] (= failures (disj (failing protocol) :cant-terminate))
    #{} ::ping
    #{} (s/end)
    #{:close-after-send} (s/--> "a" "b")
    #{:close-after-send} (s/cat (s/--> "a" "b") (s/? (s/close "a" "b")))
    #{:send-before-close} (s/cat (s/? (s/--> "a" "b")) (s/close "a" "b"))
    #{:no-act-after-close} (s/cat ::ping (s/? (s/close ::a ::b)))
    #{:causality} (s/cat ::ping (s/--> "c" "d") (s/close "c" "d"))
    #{} (s/par ::ping [(s/--> "c" "d") (s/close "c" "d")])
    #{:must-terminate :close-after-send} (s/cat (s/+ (s/--> "a" "b")) (s/close "a" "b"))
    #{:must-terminate :may-terminate :never-stuck} (s/cat ::ping (s/alt-every [_ []] (s/end)))))

(deftest a-state-that-may-stop-can-terminate
  (is (= {:may-terminate true :cant-terminate false :must-terminate false}
         (verdicts (l/lint (s/* (s/--> "a" "b"))
                           :include #{:may-terminate :cant-terminate :must-terminate}))))
  (is (:verdict (l/check-one (s/? (s/--> "a" "b")) (l/must-terminate)))))

(deftest a-cycle-between-put-and-close-is-no-fault
  (is (:verdict (l/check-one (s/cat (s/--> "a" "b") (s/* (s/--> "b" "a")) (s/close "a" "b"))
                             (l/send-before-close [["a" "b"]])))))

(deftest witnesses-show-the-failure
  (let [protocol (s/cat (s/--> Long "a" "b") (s/* (s/--> String "b" "a")))]
    (is (= {:witness ["‽(Long,a,b)" "‽(String,b,a)"] :loop-from 1 :then :loops}
           (witness protocol (l/must-terminate))))
    (is (= {:witness ["‽(Long,a,b)" "‽(String,b,a)"] :then :may-stop}
           (witness protocol (l/not (l/EF (l/handshake "b" nil))))))
    (is (= {:witness ["‽(Long,a,b)"] :then :may-stop}
           (witness protocol (l/AU l/init (l/close nil nil)))))
    (is (= {:witness [] :then :goes-on} (witness protocol (l/EF (l/send nil nil)))))))

(deftest roles-are-written-as-in-protocols
  (let [protocol (s/-->> ::a (::w 1))
        i 1]
    (are [verdict formula] (= verdict (:verdict (l/check-one protocol (l/EF formula))))
      true (l/send ::a (::w i))
      true (l/receive "a" ("w" 1))
      true (l/and (l/act (w 1)) (l/AY (l/act a)) l/fin)
      false (l/send ::a (::w 0))
      false (l/and (l/send nil nil) (l/act (::w 1))))))

(deftest options-and-their-defaults
  (is (sorted? (l/lint ::ping)))
  (is (= [:causality]
         (keys (l/lint (lts/lts ::ping)
                       :include #{:causality :never-stuck}
                       :exclude #{:never-stuck}))))
  (binding [l/*witness* false
            l/*include* #{:cant-terminate}]
    (is (= {:cant-terminate {:verdict false}} (update-vals (l/lint ::ping) #(dissoc % :time)))))
  (is (= {"x" true "y" false}
         (verdicts (l/check-all ::ping {"y" (l/or) "x" (reduce l/and (repeat 500 l/init))}))))
  (are [pattern form] (thrown-with-msg? IllegalArgumentException pattern form)
    #":mcrl2 is not an engine" (l/lint ::ping :engine :mcrl2)
    #":causal is not a check" (l/lint ::ping :exclude #{:causal})
    #":witnes is not an option" (l/lint ::ping :witnes false)
    #"0 is not a positive integer" (l/lint ::ping :in-flight 0)
    #"is not a formula" (l/AG l/must-terminate)))

(deftest an-unbounded-protocol-gets-no-verdict
  (doseq [protocol [(s/session ::counter [0]) (s/causal (s/* (s/-->> "a" "b")))]]
    (let [error (is (thrown-with-msg? ExceptionInfo #"more than 200 states.*max-states"
                                      (l/lint protocol :max-states 200)))]
      (is (= :entente/limit (:reason (ex-data error)))))))

(deftest causal-like-and-bind
  (let [queue (s/causal (s/+ (s/-->> (s/like {:id Long}) "a" "b")) (s/close "a" "b"))]
    (is (= #{:cant-terminate :must-terminate :close-after-send} (failing queue :in-flight 2))))
  (testing "a bound payload is forgotten, so the machine is finite"
    (is (= #{:cant-terminate :must-terminate :close-after-send}
           (failing (s/* (s/bind [id (s/--> Long "a" "b")] (s/--> #(= id %) "b" "a"))))))))

(deftest an-interrupt-leaves-a-machine-usable
  (let [machine (lts/lts ::ping :on-the-fly true)]
    (.interrupt (Thread/currentThread))
    (is (thrown? InterruptedException (l/lint machine)))
    (is (= #{:cant-terminate} (failing machine)))))

(deftest results-are-worded
  (let [results (l/lint (s/cat (s/--> Long "a" "b") (s/omega (s/-->> "b" "a")))
                        :include #{:never-stuck :close-after-send})]
    (is (every? explain/result? [results (:never-stuck results)]))
    (is (not-any? explain/result? [nil {:verdict :proved} (sorted-map "a" 1)]))
    (is (= [":never-stuck holds: wherever no action is possible, the protocol is finished."
            (str ":close-after-send fails. It asks that every put is followed, in every run, "
                 "by a close of its channel.")
            "  A shortest run that breaks it:"
            "    1. a → b (Long)"
            "    2. put b → a (Object)"
            "    3. take b → a"
            "  Steps 2 to 3 repeat for ever."
            "  After step 1, a → b is never closed."]
           (str/split-lines (explain/text results))))))
