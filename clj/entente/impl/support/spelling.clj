(ns entente.impl.support.spelling
  "Finds the known name that a misspelt one was most likely meant to be.")

(set! *warn-on-reflection* true)

(defn- edit-distance [a b]
  (let [next-row (fn [row x]
                   (reduce (fn [new-row [diagonal above y]]
                             (conj new-row (min (inc (peek new-row))
                                                (inc above)
                                                (if (= x y) diagonal (inc diagonal)))))
                           [(inc (first row))]
                           (map vector row (rest row) b)))]
    (peek (reduce next-row (vec (range (inc (count b)))) a))))

(defn nearest
  "The known keyword or symbol whose name is nearest to the wrong one's, or nil if none is known.
  Of two that are equally near, one in the same namespace wins."
  [wrong known]
  (let [distance (fn [candidate]
                   [(edit-distance (name wrong) (name candidate))
                    (if (= (namespace wrong) (namespace candidate)) 0 1)
                    (str candidate)])]
    (some->> (seq known) (map (juxt distance identity)) (sort-by first) first second)))
