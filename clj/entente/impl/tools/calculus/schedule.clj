(ns entente.impl.tools.calculus.schedule
  "Runs a calculus program, either under one schedule or under every schedule."
  (:require
   [entente.impl.tools.calculus.expression :as expression]
   [entente.impl.tools.calculus.reduction :as reduction])
  (:import
   (clojure.lang PersistentQueue)
   (java.util Random)))

(set! *warn-on-reflection* true)

(defn- begin [program]
  {:program program :trace []})

(defn- extend-run [run {:keys [channel error program] :as step}]
  (cond-> (assoc run :program program)
    channel (update :trace conj (dissoc step :program))
    error (assoc :outcome :err :error error)))

(defn- at-rest [run]
  (assoc run :outcome (if (every? #(= :end (:op %)) (:processes (:program run))) :done :stuck)))

(defn- scheduled [steps entry]
  (or (first (filter #(or (= entry (:processes %)) (= entry [(:from %) (:to %)])) steps))
      (throw (expression/malformed "The schedule asks for " (pr-str entry) ", but only "
                                   (mapv (juxt :from :to) steps) " can happen."))))

(defn run [program {:keys [max-steps schedule seed] :or {max-steps 10000}}]
  (let [random (Random. (long (or seed 0)))]
    (loop [run (begin program)
           schedule (seq schedule)
           fuel (long max-steps)]
      (let [steps (vec (reduction/steps (:program run)))
            internal (first (remove :channel steps))]
        (cond
          (:outcome run) run
          (empty? steps) (at-rest run)
          (not (pos? fuel)) (assoc run :outcome :unfinished)
          (nil? schedule)
          (recur (extend-run run (steps (.nextInt random (count steps)))) nil (dec fuel))
          internal (recur (extend-run run internal) schedule (dec fuel))
          :else (recur (extend-run run (scheduled steps (first schedule)))
                       (next schedule)
                       (dec fuel)))))))

(defn run-all [program {:keys [max-states] :or {max-states 100000}}]
  (let [identity-of (juxt :program :error)]
    (loop [queue (conj PersistentQueue/EMPTY (begin program))
           seen #{[program nil]}
           ended []]
      (when (< (long max-states) (count seen))
        (throw (ex-info (str "The program has more than " max-states
                             " states. Raise :max-states, or use run.")
                        {:reason :entente/limit})))
      (if-some [run (peek queue)]
        (let [successors (map #(extend-run run %) (reduction/steps (:program run)))
              visit (fn [[queue seen :as unchanged] successor]
                      (let [k (identity-of successor)]
                        (if (seen k) unchanged [(conj queue successor) (conj seen k)])))]
          (cond
            (:outcome run) (recur (pop queue) seen (conj ended run))
            (empty? successors) (recur (pop queue) seen (conj ended (at-rest run)))
            :else (let [[queue seen] (reduce visit [(pop queue) seen] successors)]
                    (recur queue seen ended))))
        ended))))
