(ns entente.frontend.analysis.against-async-test
  "Tests the models of core.async against the real thing. It runs small programs on entente.async
  and on core.async, and demands that the checker allows each outcome.

  ENTENTE_MODEL_CASES raises the number of cases, as it does for the models of clojure.core."
  (:require
   [clojure.test :refer [deftest is use-fixtures]]
   [entente.frontend.analysis.modelled :as modelled]
   [entente.frontend.analysis.real.cases :refer [cases scaled]]
   [entente.frontend.analysis.real.libraries :as libraries]
   [entente.frontend.analysis.real.scenarios :as scenarios]))

(set! *warn-on-reflection* true)

(defn- quietly
  "Some programs throw on other threads, where the exception would be printed."
  [run-tests]
  (let [handler (Thread/getDefaultUncaughtExceptionHandler)]
    (Thread/setDefaultUncaughtExceptionHandler
      (reify Thread$UncaughtExceptionHandler (uncaughtException [_ _ _])))
    (try (run-tests) (finally (Thread/setDefaultUncaughtExceptionHandler handler)))))

(use-fixtures :once quietly)

(defn- programs [scale]
  (mapcat (fn [[usual scenario]] (cases scenario (scale usual))) (vals scenarios/scenarios)))

(defn- ruled-out
  "The real outcomes of the program that the checker does not allow, each with its library."
  [program]
  (let [ours (libraries/on-entente program)
        theirs (if (:stuck ours) [:stuck] (libraries/on-core-async program))]
    (-> []
        (into (for [outcome (disj ours :crashed)
                    :when (not (libraries/allowed-on-entente? program outcome))]
                [:entente outcome]))
        (into (for [outcome theirs
                    :when (not (libraries/allowed-on-core-async? program outcome))]
                [:core.async outcome])))))

(def ^:private timeouts
  "Programs that run at once may get the same timeout, and one could take the other's message."
  (Object.))

(defn- ruled-out-alone [program]
  (if (some #{'a/timeout} (flatten program))
    (locking timeouts (ruled-out program))
    (ruled-out program)))

(defn- assert-allowed [programs]
  ;; Given a chunked seq, pmap would start 32 threads at once.
  (doseq [[program faults] (map vector programs (pmap ruled-out-alone (apply list programs)))]
    (is (= [] faults) (pr-str program))))

(deftest the-checker-allows-every-real-outcome
  (assert-allowed (programs scaled)))

(def ^:private most-puts 6)

(defn- feeding [reader puts]
  (list 'let '[in (a/chan)] reader (vec (repeat puts '(a/>!! in 1)))))

(defn- at-the-limit
  "The program that makes as many puts as the reader takes, and the one that makes one more."
  [reader]
  (let [fed (map #(feeding reader %) (range 1 (inc most-puts)))
        [ending stuck] (split-with #(not (:stuck (libraries/on-entente %))) fed)]
    (concat (take-last 1 ending) (take 1 stuck))))

(deftest each-model-reads-as-far-ahead-as-the-real-function
  (assert-allowed (mapcat at-the-limit (mapcat #(cases % (scaled 1)) scenarios/readers))))

(defn- functions-in [program]
  (for [x (tree-seq coll? seq program)
        :when (and (symbol? x) (= "a" (namespace x)))]
    (symbol "entente.async" (name x))))

(deftest every-modelled-function-has-a-scenario
  (is (empty? (remove (set (mapcat functions-in (programs identity))) modelled/async-functions))))

(defn- paths [outcome]
  (if (vector? outcome)
    (for [index (range (count outcome)) path (paths (outcome index))] (into [index] path))
    [[]]))

(defn- known-throughout?
  "True if the program ends, and the checker rules out a strange value in every part of its outcome.
  It cannot do so once it has lost track of a channel."
  [program]
  (let [outcome (first (libraries/on-entente program))]
    (and (vector? outcome)
         (libraries/proves? program (cons 'and (for [path (paths outcome)]
                                                 `(not= :strange (get-in ~'outcome ~path))))))))

(deftest every-model-rules-something-out
  (is (empty? (reduce (fn [untested program]
                        (let [used (functions-in program)]
                          (if (and (some untested used) (known-throughout? program))
                            (apply disj untested used)
                            untested)))
                      (set modelled/async-functions)
                      (programs identity)))))

(deftest each-question-can-be-answered-with-no
  (doseq [allowed? [libraries/allowed-on-entente? libraries/allowed-on-core-async?]
          :let [leaky '(do (a/mult (a/chan)) [(a/<!! (a/to-chan! [1]))])]]
    (is (= [true false false] (map #(allowed? leaky %) [[1] [2] :stuck])))))
