(ns entente.impl.frontend.analysis.widen
  "Forgets what keeps changing, so that a process has finitely many states.

  `limit` is the largest number, and the longest string or collection, that is
  kept. `forget!` is told of each value that is given up, and escapes any
  channels in it."
  (:require
   [entente.impl.frontend.analysis.types :as t]
   [entente.impl.frontend.analysis.value :as v]))

(set! *warn-on-reflection* true)

(def ^:private max-depth 8)

(def ^:private tuple-size
  "A vector this short is more likely a message than a list that grows."
  4)

(def ^:private max-channel-items
  "Giving up channels costs casts, so collections of them are kept longer."
  256)

(defn- give-up [x forget!]
  (forget! x)
  (v/unknown (t/types x)))

(defn- too-long? [x ^long limit]
  (and (> (count x) limit)
       (not (and (map? x) (every? keyword? (keys x))))
       (or (t/plain? x) (> (count x) (long max-channel-items)))))

(declare clip)

(defn- summarise [x limit depth forget!]
  (if (and (t/plain? x) (not (map? x)))
    (do (forget! nil)
        (v/many (first (t/types x)) (clip (t/join-all x) limit (inc (long depth)) forget!)))
    (give-up x forget!)))

(defn clip
  "`x` cut down to `limit`, with nothing known of what it was before."
  ([x limit forget!] (clip x limit 0 forget!))
  ([x limit depth forget!]
   (let [limit (long limit)
         depth (long depth)
         deeper #(clip % limit (inc depth) forget!)]
     (cond
       (integer? x) (if (<= (- limit) x limit) x (give-up x forget!))
       (number? x) (give-up x forget!)
       (string? x) (if (<= (count x) limit) x (give-up x forget!))
       (v/unknown? x) (if (< depth 3)
                        (-> x
                            (v/amend :elem (some->> (:elem x) (mapv deeper)))
                            (v/amend :entries (some->> (:entries x) (v/map-parts deeper))))
                        (v/unknown (:types x)))
       (empty? (v/parts x)) x
       (> depth (long max-depth)) (give-up x forget!)
       (and (coll? x) (too-long? x (max limit (long tuple-size)))) (summarise x limit depth forget!)
       ;; A seq here is nearly always the rest of one that the loop walks.
       (and (seq? x) (zero? depth) (pos? limit)) x
       :else (v/map-parts deeper x)))))

(defn widen
  "What to keep of a loop variable that was `before` and is now `after`."
  [before after limit forget!]
  (cond
    (v/same? before after) after
    (not (and (coll? before) (coll? after))) (clip after limit forget!)
    (and (< (count before) (count after)) (too-long? after limit)) (summarise after limit 0 forget!)

    (and (map? before) (map? after))
    (reduce (fn [m [k part]] (assoc m k (widen (get before k) part limit forget!))) after after)

    (< (count after) (count before)) after

    (and (vector? before) (vector? after) (not (map-entry? after)))
    (reduce-kv #(assoc %1 %2 (widen (get before %2) %3 limit forget!)) after (into [] after))

    :else (clip after limit forget!)))

(defn gather
  "`x`, unless it is a collection with channels that is longer than `limit`."
  [x limit forget!]
  (if (and (coll? x) (< (long limit) (count x)) (not (t/plain? x)))
    (give-up x forget!)
    x))

(defn widen-bounded
  "`widen`, which by itself would let a value nest without end."
  [before after limit forget!]
  (let [too-deep? (fn too-deep? [x ^long room]
                    (or (neg? room) (some #(too-deep? % (dec room)) (v/parts x))))]
    (if (and (not (v/same? before after)) (too-deep? after (* 2 (long max-depth))))
      (clip after limit forget!)
      (widen before after limit forget!))))
