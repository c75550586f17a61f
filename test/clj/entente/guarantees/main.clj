(ns entente.guarantees.main
  "Tries the programs of a range of seeds."
  (:require
   [clojure.string :as str]
   [entente.guarantees.program :as program]
   [entente.guarantees.trial :as trial])
  (:import
   (java.util Collection)
   (java.util.concurrent ConcurrentLinkedQueue)))

(set! *warn-on-reflection* true)

(defn- add [totals [seed {:keys [verdict outcomes cases broken]}]]
  (merge-with #(merge-with + %1 %2)
              totals
              {:verdicts {verdict 1}
               :outcomes (frequencies outcomes)
               :cases cases
               :broken (when (seq broken) {seed (if (:accepted broken) broken (keys broken))})}))

(defn- trials
  "Pairs of a seed and its trial. Each processor makes one trial at a time."
  [seeds]
  (let [waiting (ConcurrentLinkedQueue. ^Collection seeds)
        work #(loop [done []]
                (if-let [seed (.poll waiting)]
                  (recur (conj done [seed (trial/trial (program/generate seed))]))
                  done))
        workers (mapv future-call (repeat (.availableProcessors (Runtime/getRuntime)) work))]
    (into [] (mapcat deref) workers)))

(defn survey
  "Adds to `totals` the counts of `:verdicts`, `:outcomes` and each guarantee's
  `:cases`, and for each seed that has any, the `:broken` guarantees."
  [totals seeds]
  (reduce add totals (trial/with-harness #(trials seeds))))

(defn- shares [counts]
  (let [total (reduce + (vals counts))]
    (str/join ", " (for [[what n] (sort counts)]
                     (format "%s %.1f%%" (name what) (/ (* 100.0 n) total))))))

(defn summary [{:keys [verdicts outcomes cases broken]}]
  (str (reduce + (vals verdicts)) " programs: " (shares verdicts)
       "\n" (reduce + (vals outcomes)) " schedules: " (shares outcomes)
       "\ncases by guarantee: " (into (sorted-map) cases)
       "\nbroken, by seed: " (into (sorted-map) broken)))

(defn- show
  "Prints the seed's program, shrunk if it breaks a guarantee, and its trial. True if it breaks
  none."
  [seed]
  (let [generated (program/generate seed)
        guarantee (first (keys (:broken (trial/trial generated))))
        shown (cond-> generated (number? guarantee) (trial/shrink guarantee))]
    (println (program/source shown))
    (prn shown)
    (prn (trial/thorough-trial shown))
    (nil? guarantee)))

(defn- try-batch [from totals seeds]
  (let [start (System/nanoTime)
        totals (survey totals seeds)
        rate (/ (* 1e9 (count seeds)) (- (System/nanoTime) start))]
    (println (format "Seeds %d to %d, lately %.1f a second%n%s%n" from (last seeds) rate
                     (summary totals)))
    totals))

(defn- try-range [from to]
  (empty? (:broken (reduce (partial try-batch from) {} (partition-all 500 (range from to))))))

(defn -main [& arguments]
  (let [[from to :as numbers] (map parse-long arguments)]
    (System/exit (cond
                   (not (and (<= 1 (count numbers) 2) (every? some? numbers)))
                   (do (println "Give one seed, or a first seed and an end.") 2)

                   (if to (try-range from to) (trial/with-harness #(show from))) 0
                   :else 1))))
