;; Models of the functions in clojure.core that call their arguments. `lazy.clj` explains lazy seqs.

(m/each [f acc xs]
        (loop [xs (seq xs) acc acc]
          (if xs (let [acc (f acc (first xs))] (recur (next xs) acc)) acc)))
(reduce ([f xs] (if-some [xs (seq (m/force-for f xs))] (reduce f (first xs) (rest xs)) (f)))
        ([f init xs]
         (m/callable f)
         (if (m/chain? init xs)
           (m/reduce-each-apart f init xs)
           (loop [xs (seq (m/force-for f xs)) acc init]
             (if xs
               (let [acc (f acc (first xs))]
                 (if (reduced? acc) (deref acc) (recur (next xs) acc)))
               acc)))))
(reduce-kv [f init m]
           (m/callable f)
           (cond
             ;; Whether `f` is then called depends on the class of the map.
             (and (not (m/unknown? init)) (reduced? init)) (m/call-unknown f init m)
             (and (vector? m) (not (instance? java.util.Map$Entry m)))
             (reduce (fn [acc i] (f acc (int i) (nth m i))) init (range (count m)))
             :else (reduce (fn [acc entry] (f acc (key entry) (val entry))) init m)))
;; Without a protocol, that an unknown call gives `reduced` here would only be a false alarm.
(run! [f xs]
      (reduce (fn [_ x]
                (let [r (f x)] (when (and (or (m/session?) (not (m/unknown? r))) (reduced? r))
                                 (reduced nil))))
              nil
              (m/force-for f xs)))
(mapv ([f xs]
       (let [xs (m/force-for f xs)]
         (m/as-long-as (m/length xs)
                       (loop [xs (seq xs) acc []]
                         (if xs (let [acc (conj acc (f (first xs)))] (recur (next xs) acc)) acc)))))
      ([f xs ys] (m/map-together f [xs ys]))
      ([f xs ys zs] (m/map-together f [xs ys zs])))
(m/map-together [f colls]
                (loop [seqs (mapv seq colls) acc []]
                  (if (every? identity seqs)
                    (recur (mapv next seqs) (conj acc (apply f (mapv first seqs))))
                    acc)))
(filterv [f xs]
         (loop [xs (seq (m/force-for f xs)) acc []]
           (if xs
             (let [x (first xs) acc (if (f x) (conj acc x) acc)] (recur (next xs) acc))
             acc)))
(every? [f xs]
        (loop [xs (seq xs)] (cond (nil? xs) true (f (first xs)) (recur (next xs)) :else false)))
(some [f xs] (loop [xs (seq xs)] (when xs (or (f (first xs)) (recur (next xs))))))
(not-any? [f xs] (not (some f xs)))
(not-every? [f xs] (not (every? f xs)))
(group-by [f xs] (m/each (fn [m x] (let [k (f x)] (assoc m k (conj (get m k []) x))))
                         {}
                         (m/force-for f xs)))

(m/transducer [step] (fn [rf] (fn ([] (rf)) ([acc] (rf acc)) ([acc x] (step rf acc x)))))
(map ([f] (m/transducer (fn [rf acc x] (rf acc (f x)))))
     ([f xs] (m/chunkwise (fn [xs] (mapv f xs)) xs))
     ([f xs & more] (m/lazy (fn [] (apply mapv f xs more)))))
(filter ([f] (m/transducer (fn [rf acc x] (if (f x) (rf acc x) acc))))
        ([f xs] (m/chunkwise (fn [xs] (filterv f xs)) xs)))
(remove ([f] (filter (complement f)))
        ([f xs]
         (m/chunkwise (fn [xs]
                        (m/each (fn [acc x] (if (f x) acc (conj acc x))) [] (m/force-for f xs)))
                      xs)))
(keep ([f] (m/transducer (fn [rf acc x] (if-some [y (f x)] (rf acc y) acc))))
      ([f xs]
       (m/chunkwise (fn [xs]
                      (m/each (fn [acc x] (if-some [y (f x)] (conj acc y) acc))
                              []
                              (m/force-for f xs)))
                    xs)))
(map-indexed
  ([f] (m/counting (fn [rf acc x i] (rf acc (f i x)))))
  ([f xs]
   (m/lazy (fn [] (m/each (fn [acc x] (conj acc (f (long (count acc)) x)))
                    []
                    (m/force-for f xs))))))
;; mapcat realises its first few items at once, so only one with no effects is followed.
(mapcat ([f] (m/transducer (fn [rf acc x]
                             (reduce (fn [acc y]
                                       (let [r (rf acc y)] (if (reduced? r) (reduced r) r)))
                                     acc
                                     (f x)))))
        ([f xs] (let [parts (map f xs)]
                  (if (m/lazy? parts)
                    (m/escape :lazy parts)
                    (m/lazy (fn [] (m/each into [] parts)))))))
(take-while
  ([f] (m/taking-while f))
  ([f xs]
   (m/lazy [(fn []
              (loop [xs (seq xs) acc []]
                (if (and xs (f (first xs)))
                  (recur (next xs) (conj acc (first xs)))
                  acc)))
            (fn []
              (when-some [xs (seq xs)]
                (when (f (first xs))
                  (m/prepend [(first xs)] (take-while f (rest xs))))))])))
(keep-indexed
  ([f] (m/counting (fn [rf acc x i] (if-some [y (f i x)] (rf acc y) acc))))
  ([f xs]
   (m/lazy (fn [] (filterv some? (map-indexed f xs))))))
(drop-while
  ([f] (m/dropping-while f))
  ([f xs]
   (m/lazy (fn [] (loop [xs (seq xs)]
                    (if (and xs (f (first xs))) (recur (next xs)) xs))))))
(m/take-iterated [n f x]
                 (m/callable f)
                 (m/lazy (fn [] (loop [left n x x acc []]
                                  (cond (not (pos? left)) acc
                                        (pos? (dec left)) (recur (dec left) (f x) (conj acc x))
                                        :else (conj acc x))))))
(sort-by [f xs]
         (if (m/inert? f)
           (let [xs (vec (m/force xs))]
             (m/as-seq (if (next xs)
                         (mapv (fn [pair] (nth xs (second pair)))
                               (sort (map-indexed (fn [i x] [(f x) i]) xs)))
                         xs)))
           (if (and (m/no-channels? [f xs]) (m/may-wait? f))
             ;; The order is not known, but following `f` shows whether it waits.
             (do (when (next xs) (m/for-each f xs)) (m/escape :unknown-code xs))
             (m/escape :unknown-code f xs))))
(transduce ([xf f xs] (transduce xf f (f) xs))
           ([xf f init xs] (let [rf (xf f)] (rf (reduce rf init xs)))))
;; The real one hands a transient to the transducer, and a user's own may rely on that.
(into [to xf from]
      (if (m/library-transducer? xf) (transduce xf conj to from) (m/call-unknown xf to from)))

(partial [f & fixed] (if fixed (fn [& args] (apply f (concat fixed args))) f))
(comp ([] identity)
      ([f] f)
      ([f g] (fn [& args] ((m/callable f) (apply g args))))
      ([f g & more] (reduce comp (comp f g) more)))
(complement [f] (fn [& args] (not (apply f args))))
(constantly [x] (fn [& _] x))
(juxt [f & fs] (fn [& args] (mapv (fn [f] (apply f args)) (cons f fs))))
(fnil [f default] (fn [x & args] (apply f (if (nil? x) default x) args)))
(some-fn [f & fs]
  (fn [& args] (if (= 1 (count args))
                 (loop [left (cons f fs)]
                   (let [result ((first left) (first args))]
                     (cond result result
                           (next left) (recur (next left))
                           ;; With over three functions, false becomes nil.
                           (< (count fs) 3) result)))
                 (m/call-unknown f fs args))))
(bound-fn* [f] (fn [& args] (apply f args)))
(trampoline [f & args] (loop [r (apply f args)] (if (fn? r) (recur (r)) r)))

(update [m k f & args] (assoc m k (apply f (get m k) args)))
(update-vals [m f] (reduce-kv (fn [acc k v] (assoc acc k (f v)))
                              (if (instance? clojure.lang.IEditableCollection m) m {})
                              m))
(update-keys [m f] (reduce-kv (fn [acc k v] (assoc acc (f k) v)) {} m))
(merge-with [f & maps]
            (when (some identity maps)
              (let [add (fn [m k v] (assoc m k (if (contains? m k) (f (get m k) v) v)))]
                (reduce (fn [a b] (reduce-kv add (or a {}) (seq b))) maps))))
(get-in ([m path] (m/each get m path))
        ([m path default]
         (loop [m m path (seq path)]
           (if path
             (let [found (get m (first path) :entente.model/absent)]
               (if (= :entente.model/absent found) default (recur found (next path))))
             m))))
(assoc-in [m path v] (update-in m path (fn [_] v)))
(update-in [m path f & args]
           (let [path (seq path) k (first path) path (next path)]
             (assoc m k (if path
                          (apply update-in (get m k) path f args)
                          (apply f (get m k) args)))))
