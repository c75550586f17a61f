(ns dispatcher
  "A dispatcher hands jobs to whichever of n workers is free, and shuts them down by closing."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(set! *warn-on-reflection* true)

(s/defroles ::dispatcher ::worker)

(s/defsession ::dispatch [n]
  (s/par-every [i (range n)]
    (s/* (s/--> Long ::dispatcher (::worker i))
         (s/--> String (::worker i) ::dispatcher))
    (s/close ::dispatcher (::worker i))))

(g/defn work [jobs results]
  (a/go-loop []
    (when-some [job (a/<! jobs)]
      (a/>! results (str job " is " (if (even? job) "even" "odd")))
      (recur))))

(g/defn dispatch
  "Gives out the jobs 0 to job-count - 1, and returns the results in the order they came."
  [k n job-count]
  (let [results-of (into {} (for [i (range n)]
                              [(k ::dispatcher (::worker i)) (k (::worker i) ::dispatcher)]))]
    (doseq [[jobs results] results-of]
      (work jobs results))
    (loop [job 0, awaited #{}, done []]
      (let [offers (when (< job job-count) (mapv (fn [jobs] [jobs job]) (keys results-of)))
            choices (into (vec awaited) offers)]
        (if (empty? choices)
          (do (run! a/close! (keys results-of))
              done)
          (let [[result ch] (a/alts!! choices)]
            (if (awaited ch)
              (recur job (disj awaited ch) (conj done result))
              (recur (inc job) (conj awaited (results-of ch)) done))))))))

(defn run [n job-count]
  (g/session [k (::dispatch n)]
    (dispatch k n job-count)))

(defn -main [& _]
  (run! println (run 3 8)))
