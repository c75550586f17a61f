;; Models of lazy seqs that have effects.
;;
;; Such a seq is a recipe, which is one of these:
;;
;;   a function        gives all the items, so the seq is followed only where it is walked whole
;;   [whole step]      `whole` is such a function, or nil if the seq has no end. `step` does what
;;                     the real seq does when it is first looked at
;;   a :ready handle   [items more], where the first items are there and `more` is the rest
;;   an :again handle  another recipe, so that two seqs with one recipe can be told apart

(m/run [f]
  (f))

(m/make-whole [recipe]
  (cond (m/handle? :again recipe) (m/make-whole (m/content recipe))
        (vector? recipe) ((first recipe))
        :else (recipe)))

(m/realise [recipe]
  (m/as-seq (let [items (m/force (m/make-whole recipe))]
              (cond (vector? items) items
                    (or (m/bag? items) (m/measured? items)) items
                    :else (seq items)))))

;; Puts what `f` makes of the recipe in place of the seq, wherever the process holds that. A throw
;; would leave the seq partly realised for its other holders.
(m/realise-with [f xs]
  (cond (m/in-folded-recursion?) (m/escape :lazy xs)
        (and (m/inside-try?) (m/held-by-program? xs))
        (try
          (m/realised xs (f (m/recipe xs)))
          (catch java.lang.Throwable e
            (let [recipe (m/recipe xs)]
              (m/realised xs (m/anything))
              (m/escape :lazy recipe))
            (throw e)))
        :else (m/realised xs (f (m/recipe xs)))))

;; A seq that no one else holds is walked in a loop, since it may have any length.
(m/force [xs]
  (cond (not (m/lazy? xs)) xs
        (m/endless? xs) (m/escape :lazy xs)
        (not (m/ready? xs)) (m/realise-with m/realise xs)
        (m/held-by-caller? xs) (concat (m/ready-items xs) (m/force (m/ready-rest xs)))
        :else (m/as-seq (m/each conj [] xs))))

;; A function that cannot touch a channel does not care when its items were made.
(m/force-for [f xs]
  (if (and (m/lazy? xs) (not (m/endless? xs)) (m/inert? f))
    (let [items (m/force xs)]
      (if (m/holds-lazy? items) (m/escape :lazy items) items))
    (m/snapshot xs)))

;; A process may start at any later time anyway, so it makes no difference who starts it.
(m/matters-who-walks? [xs]
  (and (m/lazy? xs) (not (m/only-starts? (fn [] (vec xs))))))

;; A function that gives the seq in another process. One that is also held here escapes on the way.
(m/hand-over [xs]
  (if (or (m/ready? xs) (m/held-by-program? xs))
    (fn [] xs)
    (let [recipe (m/recipe xs)]
      (fn [] (m/lazy recipe)))))

(m/forcing [f xs & args]
  (apply f (concat args [(m/force xs)])))

;; The same inside `try`, for a function that throws once it gets to a bad item. It may have read
;; ahead, so that throw can come after any later item too.
(m/forcing-by-steps [f xs & args]
  (let [call (fn [items] (apply f (concat args [items])))
        step (fn [items x]
               (let [items (conj items x)]
                 (try (call items) (catch java.lang.Throwable _ (m/look-at)))
                 items))]
    (call (m/each step [] xs))))

(doall [xs]
  (let [xs (m/force xs)]
    (when-not (m/bag? xs) (empty? xs))
    xs))

(dorun [xs]
  (doall xs)
  nil)

;;; Making them

(m/lazy-seq [thunk]
  (m/lazy [thunk thunk]))

(m/ready? [xs]
  (and (m/lazy? xs) (m/handle? :ready (m/recipe xs))))

(m/ready-items [xs]
  (first (m/content (m/recipe xs))))

(m/ready-rest [xs]
  (second (m/content (m/recipe xs))))

(m/prepend [items more]
  (if-some [items (seq items)]
    (m/ready items more)
    more))

;; Clojure's `map`, `filter` and `for` work on a chunk of their source at a time. `eager` gives the
;; outputs for any number of inputs.
(m/chunkwise [eager xs]
  (m/lazy [(fn [] (eager xs)) (fn [] (m/next-chunk eager xs))]))

;; An effect that changes nothing. What follows it is evaluated once, and not again for each
;; message that has led to the same state.
(m/rejoin []
  (m/cell)
  nil)

(m/next-chunk [eager source]
  (let [xs (if (m/lazy? source) (seq source) source)
        parts (m/split-chunk (if (m/lazy? xs) (m/ready-items xs) xs))]
    (if parts
      (let [outputs (eager (first parts))
            more (if (m/lazy? xs) (m/prepend (second parts) (m/ready-rest xs)) (second parts))]
        (m/prepend outputs (m/chunkwise eager more)))
      (if (and (m/unknown? xs) (m/searching?))
        (when-some [xs (seq xs)]
          (let [outputs (eager xs)]
            (m/rejoin)
            (m/prepend outputs (m/chunkwise eager (rest xs)))))
        (when (seq xs) (m/escape :lazy eager xs))))))

(repeatedly
  ([f]
   (if (m/may-wait? f)
     (m/lazy [nil (fn [] (m/ready [(f)] (repeatedly f)))])
     (m/call-unknown repeatedly f)))
  ([n f]
   (m/lazy [(fn [] (mapv (fn [_] (f)) (range n)))
            (fn [] (when (pos? n) (m/prepend [(f)] (repeatedly (dec n) f))))])))

;;; Walking them a step at a time

(m/run-step [recipe]
  (if (m/handle? :again recipe)
    (m/run-step (m/content recipe))
    ((second recipe))))

;; A step may give just another lazy seq, any number of times, as `filter` does.
(m/take-step [recipe]
  (loop [xs (m/run-step recipe)]
    (if (and (m/lazy? xs) (m/has-steps? xs) (not (m/held-by-caller? xs)))
      (recur (m/run-step (m/recipe xs)))
      (or (seq xs) (list)))))

(m/lazy.seq [xs]
  (cond (m/ready? xs) xs
        (m/has-steps? xs) (seq (m/realise-with m/take-step xs))
        :else (seq (m/escape :lazy xs))))

(m/lazy.first [xs]
  (let [xs (seq xs)]
    (first (if (m/lazy? xs) (m/ready-items xs) xs))))

(m/lazy.rest [xs]
  (let [xs (seq xs)]
    (if (m/lazy? xs)
      (m/prepend (rest (m/ready-items xs)) (m/ready-rest xs))
      (rest xs))))

(m/lazy.next [xs]
  (seq (rest xs)))

(m/lazy.second [xs]
  (first (next xs)))

(m/lazy.empty? [xs]
  (not (seq xs)))

(m/lazy.nth [xs index & default]
  (loop [xs (seq xs) index index]
    (cond (not (m/lazy? xs)) (apply nth (or xs (list)) index default)
          (zero? index) (first xs)
          :else (recur (next xs) (dec index)))))

(m/lazy.take [n xs]
  (m/lazy-seq (fn []
                (when (pos? n)
                  (when-some [xs (seq xs)]
                    (cons (first xs) (take (dec n) (rest xs))))))))

(m/lazy.zipmap [ks vs]
  (loop [made {} ks (seq ks) vs (seq vs)]
    (if (and ks vs)
      (recur (assoc made (first ks) (first vs)) (next ks) (next vs))
      made)))

;; How much is realised past a difference depends on the version of Clojure.
(m/lazy.= [known xs]
  (loop [known (seq known) xs (seq xs)]
    (cond (not (m/lazy? xs)) (= known xs)
          (and known (= (first known) (first xs))) (recur (next known) (next xs))
          :else (do (m/escape :lazy xs) false))))
