(ns bench.compile.excessive
  "Programs that are too much for the checker. Each function checks one, and gives the report."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]))

(defn philosophers
  "Spends the checker's budget of global states, if `n` is large."
  [n]
  (g/check []
    (let [forks (mapv (fn [_] (a/chan 1)) (range n))]
      (dotimes [i n]
        (a/go-loop []
          (doseq [fork (sort [i (mod (inc i) n)])] (a/>! (forks fork) :taken))
          (doseq [fork [i (mod (inc i) n)]] (a/<! (forks fork)))
          (recur))))))

(defn shuffles
  "Spends the interpreter's budget of local states, if `n` is large."
  [n]
  (g/check []
    (loop [open (mapv (fn [i] (a/go i)) (range n)) done []]
      (if (seq open)
        (let [[_ c] (a/alts!! open)]
          (recur (filterv #(not= c %) open) (conj done c)))
        done))))

(defn subsets
  "Has 2^n paths between two channel operations, and each holds other channels."
  [n]
  (g/check []
    (let [chosen (filterv (fn [_] (read)) (mapv (fn [_] (a/chan 1)) (range n)))]
      (doseq [c chosen] (a/>!! c :chosen))
      (doseq [c chosen] (a/<!! c)))))

(defn spawns
  "Starts 2^n processes by recursion."
  [n]
  (g/check []
    (letfn [(leaves [depth]
              (a/go (if (zero? depth)
                      1
                      (let [left (leaves (dec depth))
                            right (leaves (dec depth))]
                        (+ (a/<! left) (a/<! right))))))]
      (a/<!! (leaves n)))))
