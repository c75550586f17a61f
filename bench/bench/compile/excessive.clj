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

(defmulti ^:private render (fn [schema _] (:type schema)))

(defmethod render :default [_ data] data)

(defmethod render :list [schema data]
  (mapv #(render (:item schema) %) data))

(defmethod render :record [schema data]
  (reduce-kv (fn [fields k v]
               (if-let [field (get (:fields schema) k)]
                 (assoc fields (:name field k) (render field v))
                 fields))
             {}
             data))

(defmethod render :table [schema data]
  (reduce-kv #(assoc %1 (render (:key schema) %2) (render (:value schema) %3)) {} data))

(defn methods-in-turn
  "Recurs on unknown data through a multimethod, so its stacks of callers are many and deep."
  [_]
  (g/check [] (render (read) (read))))

(defn- values [node]
  (lazy-seq (when node
              (cons (:value node) (values (if (:child node) (:child node) (:sibling node)))))))

(defn lazy-walk
  "Holds the head of a lazy seq while it realises ever more of it."
  [n]
  (g/check []
    (let [xs (values (read))]
      (try (= xs (range n)) (finally (println xs))))))
