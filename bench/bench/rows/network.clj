(ns bench.rows.network
  "Measures a ring, a star and a mesh of four processes that pass numbers over unbuffered channels.

  In the monitored rows, every action is checked and deadlock detection is on."
  (:require
   [bench.variants :as variants :refer [variants]]
   [entente.spec :as s]))

(set! *warn-on-reflection* true)

(s/defroles ::hub ::node)

(s/defsession ::ring [n]
  (s/* (s/cat-every [i (range n)]
         (s/--> Long (::node i) (::node (mod (inc i) n)))))
  (s/cat-every [i (range (dec n))]
    (s/close (::node i) (::node (inc i)))))

(s/defsession ::star [n]
  (s/* (s/cat-every [i (range n)]
         (s/--> Long ::hub (::node i))
         (s/--> Long (::node i) ::hub)))
  (s/cat-every [i (range n)]
    (s/close ::hub (::node i))))

(s/defsession ::mesh [n holder]
  (s/let [others (remove #{holder} (range n))]
    (s/alt (s/alt-every [next others]
             (s/--> Long (::node holder) (::node next))
             (::mesh n next))
           (s/cat-every [other others]
             (s/--> :stop (::node holder) (::node other))))))

(def ^:private messages 1200)

(defmacro ^:private ring [style]
  `(variants ~style ~'[k (::ring 4)]
     ~'(let [links (mapv (fn [i] (k (::node i) (::node (mod (inc i) 4)))) (range 4))]
         (doseq [i [1 2 3]]
           (let [in (links (dec i))
                 out (links i)]
             (spawn (loop []
                      (if-some [n (take in)]
                        (do (put out (inc (long n))) (recur))
                        (when (< i 3) (a/close! out)))))))
         (a/<!! (spawn (loop [n 0]
                         (if (< n messages)
                           (do (put (links 0) (inc n))
                               (recur (long (take (links 3)))))
                           (do (a/close! (links 0)) n))))))))

(defmacro ^:private star [style]
  `(variants ~style ~'[k (::star 3)]
     ~'(let [spokes (mapv (fn [i] [(k ::hub (::node i)) (k (::node i) ::hub)]) (range 3))]
         (doseq [[in out] spokes]
           (spawn (loop []
                    (when-some [n (take in)]
                      (put out (inc (long n)))
                      (recur)))))
         (a/<!! (spawn (loop [n 0, turn 0]
                         (if (and (zero? turn) (>= n messages))
                           (do (doseq [[out] spokes] (a/close! out)) n)
                           (let [[out in] (spokes turn)]
                             (put out (inc n))
                             (recur (long (take in)) (long (mod (inc turn) 3)))))))))))

(defmacro ^:private mesh [style]
  `(variants ~style ~'[k (::mesh 4 0)]
     ~'(let [others (fn [i] (filterv #(not= i %) (range 4)))
             links (into {} (for [i (range 4), j (others i)] [[i j] (k (::node i) (::node j))]))
             result (a/chan 1)]
         (dotimes [i 4]
           (let [ins (mapv #(links [% i]) (others i))
                 [left across right :as outs] (mapv #(links [i %]) (others i))]
             (spawn (loop [token (if (zero? i) 0 (first (alts ins)))]
                      (when-not (= token :stop)
                        (let [n (long token)]
                          (if (< n messages)
                            (do (put (case (long (rem (quot n 2) 3)) 0 left 1 across right) (inc n))
                                (recur (first (alts ins))))
                            (do (doseq [out outs] (put out :stop))
                                (put result n)))))))))
         (a/<!! result))))

(def rows
  (mapcat (fn [[name program]]
            (variants/rows name program {:result messages :per messages :unit "message"
                                         :monitored 1.15 :proved 1.05}))
          [["ring/threads" (ring :threads)]
           ["ring/go" (ring :go)]
           ["star/threads" (star :threads)]
           ["star/go" (star :go)]
           ["mesh/threads" (mesh :threads)]
           ["mesh/go" (mesh :go)]]))
