(ns entente.frontend.analysis.against-lazy-test
  "Tests the models of lazy seqs against the real ones. Each program logs its effects on a channel,
  and the checker must allow the order in which they really happen."
  (:require
   [clojure.core.async :as a]
   [clojure.test :refer [deftest is]]
   [entente.frontend.analysis.real.cases :refer [cases scaled]]
   [entente.gradual :as g]))

(defn- counting-up [note from]
  (lazy-seq (when (< from 4) (cons (note :made from) (counting-up note (inc from))))))

(def ^:private source
  "Chunked, unchunked, with chunks of several lengths, and lazy itself."
  '(one-of [1 2 3]
           (list 1 2 3)
           (range 1 4)
           (subvec [0 1 2 3] 1)
           (concat [1] [2 3])
           (counting-up note 1)
           (repeatedly 3 #(note :made 1))
           (take 3 (let [endless (repeatedly #(note :made 1))] endless))))

(defn- stage [label input]
  (let [noted (list 'fn '[x] (list 'note label 'x))
        tested (list 'fn '[x] (list 'odd? (list 'note label 'x)))]
    (list 'let ['input input]
          (list 'one-of
                (list 'map noted 'input)
                (list 'keep noted 'input)
                (list 'filter tested 'input)
                (list 'remove tested 'input)
                (list 'take-while tested 'input)
                (list 'for ['x 'input :when '(< x 3)] (list noted 'x))
                '(take 2 input)
                '(cons 3 input)
                '(rest input)))))

(def ^:private consumer
  '(one-of (first xs)
           (second xs)
           (nth xs 1 nil)
           (empty? xs)
           (zipmap [:a] xs)
           (= [1 2 3] xs)
           (doall xs)
           (doseq [x xs] (note :used x))
           (run! #(note :used %) xs)
           (some #(= 2 (note :used %)) xs)
           (loop [[x & more] xs] (when x (note :used x) (recur more)))))

(def ^:private program
  `(let [~'log (a/chan 32)
         ~'note (fn [~'label ~'x] (a/>!! ~'log [~'label ~'x]) ~'x)
         ~'xs (~'one-of ~(stage :inner source) ~(stage :outer (stage :inner source)))]
     ~consumer
     (~'note :between 0)
     (~'one-of nil ~consumer)
     ~(vec (repeat 12 `(a/poll! ~'log)))))

(defn- evaluated [form]
  (binding [*ns* (the-ns 'entente.frontend.analysis.against-lazy-test)]
    (eval form)))

(defn- rules-out? [program outcome]
  (= :proved (:verdict (evaluated `(g/check [] (when (= '~outcome ~program) (a/<!! (a/chan))))))))

(deftest the-checker-allows-the-real-order-of-effects
  (let [judged (for [program (cases program (scaled 120))
                     :let [outcome (evaluated program)]]
                 {:program program
                  :is-wrong (rules-out? program outcome)
                  :is-sharp (rules-out? program (into [[:between 0]] (pop outcome)))})]
    (is (= [] (map :program (filter :is-wrong judged))))
    (is (< 3/4 (/ (count (filter :is-sharp judged)) (count judged))))))
