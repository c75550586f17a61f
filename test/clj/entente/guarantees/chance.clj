(ns entente.guarantees.chance
  "The seeded choices that programs are generated from. Callers must not be lazy."
  (:import
   (java.util SplittableRandom)))

(set! *warn-on-reflection* true)

(def ^:dynamic ^SplittableRandom *random*)

(defmacro seeded [seed & body]
  `(binding [*random* (SplittableRandom. (long ~seed))] ~@body))

(defn below [n]
  (.nextInt *random* (int n)))

(defn percent? [share]
  (< (below 100) share))

(defn pick [items]
  (nth (vec items) (below (count items))))

(defn shuffled [items]
  (mapv second (sort-by first (mapv #(vector (below 1000000) %) items))))

(defmacro one-of
  "Evaluates one of the expressions."
  [& expressions]
  `(case (int (below ~(count expressions))) ~@(interleave (range) expressions)))
