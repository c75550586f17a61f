(ns entente.frontend.analysis.real.libraries
  "Runs a program on entente.async or on core.async, and asks the checker what it allows there.

  An outcome is the program's value, or :stuck if it waits for ever."
  (:require
   [clojure.core.async]
   [clojure.walk :as walk]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(set! *warn-on-reflection* true)

(s/defsession ::links []
  (s/* (s/any)))

(s/defsession ::claim []
  (s/-->> #{true} "claimant" "judge"))

(defn- evaluated [form]
  (binding [*ns* (the-ns 'entente.frontend.analysis.real.libraries) *warn-on-reflection* false]
    (eval form)))

(defn- for-core-async
  "core.async has no links, and its older versions have no io-thread."
  [program]
  (walk/postwalk #(cond
                    (and (seq? %) (= ::link (first %))) (second %)
                    (= 'a/link %) ::link
                    (and (symbol? %) (= "a" (namespace %)))
                    (let [same (symbol "clojure.core.async" (name %))]
                      (if (and (= 'a/io-thread %) (not (resolve same)))
                        'clojure.core.async/thread
                        same))
                    :else %)
                 program))

;;; Real runs

(def ^:private runs
  "A run costs far less than compiling it, and another run may have another outcome."
  4)

(defn- in-session
  "The session knows for certain when all its processes wait, so no clock is needed."
  [f]
  (try
    (g/session [k ::links] {:closed true} (f k))
    (catch clojure.lang.ExceptionInfo e
      (case (:reason (ex-data e))
        :entente/deadlock :stuck
        :entente/process-failed :crashed
        (throw e)))))

(defn on-entente
  "The set of outcomes in a session. It has :crashed if a process throws, which ends a session."
  [program]
  (let [f (evaluated (list 'fn '[k] program))]
    (set (repeatedly runs #(in-session f)))))

(def ^:private patience-milliseconds 30000)

(defn on-core-async
  "The set of outcomes. core.async cannot tell that a program is stuck, so give it only those that
  end on Entente."
  [program]
  (let [f (evaluated (list 'fn [] (for-core-async program)))]
    (set (repeatedly runs #(deref (future-call f) patience-milliseconds :stuck)))))

;;; Questions for the checker

(defn- report
  "Only a program whose channel has escaped needs more states, and then every outcome is allowed."
  [protocols body]
  (let [report (evaluated (list `g/check protocols {:budget 2000} body))]
    (when (:error report)
      (throw (ex-info (:error report) {:body body})))
    report))

(defn- may-deadlock? [{:keys [complete? findings]}]
  (or (not complete?) (boolean (some #(= :deadlock (:kind %)) findings))))

(defn- after [program form]
  (list 'let ['outcome program] form))

(defn proves?
  "True if the checker proves that `claim`, a test of `outcome`, holds whenever the program ends."
  [program claim]
  (->> (after program (list 'a/>!! '(court "claimant" "judge") claim))
       (report '[k ::links court ::claim])
       :actions
       (filter #(= "claimant" (:from %)))
       (every? #(= :proved (:status %)))))

(defn- differs-from [outcome]
  (list 'not= 'outcome (list 'quote outcome)))

(defn allowed-on-entente? [program outcome]
  (if (= :stuck outcome)
    (may-deadlock? (report '[k ::links] program))
    (not (proves? program (differs-from outcome)))))

(defn allowed-on-core-async?
  "With no protocol there is nothing to prove, so the outcome is made to cause a deadlock."
  [program outcome]
  (let [body (if (= :stuck outcome)
               program
               (after program (list 'when-not (differs-from outcome) '(a/<!! (a/chan)))))]
    (may-deadlock? (report [] (for-core-async body)))))
