(ns entente.frontend.analysis.real.cases
  "Fills the holes of a scenario.

  Each hole deals its choices as from a shuffled deck, so a few cases are enough to use them all."
  (:require
   [clojure.walk :as walk]
   [entente.frontend.analysis.real.scenarios :refer [holes]]
   [entente.guarantees.chance :refer [seeded shuffled]]))

(set! *warn-on-reflection* true)

(defn- deal! [decks choices]
  (let [[choice & others] (or (seq (@decks choices)) (shuffled choices))]
    (vswap! decks assoc choices others)
    choice))

(defn- filled [decks form]
  (let [[head & parts] (when (seq? form) form)]
    (cond
      (contains? holes form) (recur decks (deal! decks (holes form)))
      (= 'one-of head) (recur decks (deal! decks parts))
      ('#{polled taken} head) (list 'let ['port (filled decks (first parts))]
                                    (vec (repeat 4 (list ('{polled a/poll! taken a/<!!} head)
                                                         'port))))
      :else (walk/walk (partial filled decks) identity form))))

(defn cases
  "Up to `n` different programs. A greater `n` gives the same ones first."
  [scenario n]
  (let [decks (volatile! {})]
    (seeded (hash scenario)
      (into [] (comp (map (partial filled decks)) (distinct)) (repeat n scenario)))))

(defn scaled
  "How many cases to draw. ENTENTE_MODEL_CASES raises that."
  [usual]
  (max usual (quot (* usual (parse-long (or (System/getenv "ENTENTE_MODEL_CASES") "150"))) 150)))
