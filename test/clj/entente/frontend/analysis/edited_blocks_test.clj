(ns entente.frontend.analysis.edited-blocks-test
  "Compiling a go block twice gives different classes. A generated function must still be known from
  its source, and must not be known from a source in which one use of a local has changed.

  ENTENTE_MODEL_CASES raises the number of functions."
  (:require
   [clojure.core.async :as a]
   [clojure.string :as str]
   [clojure.test :refer [deftest is]]
   [clojure.walk :as walk]
   [entente.frontend.analysis.real.cases :refer [scaled]]
   [entente.frontend.analysis.real.values :refer [pick]]
   [entente.frontend.analysis.sample-files :refer [follows?]])
  (:import
   (java.util SplittableRandom)))

(defn- code
  "Each local in `scope` may have a value of its own, and each use matters. A use has the :others
  that could stand in its place."
  [random depth scope]
  (let [local #(let [used (pick random scope)]
                 (with-meta used {:others (vec (remove #{used} scope))}))
        fresh (symbol (str "v" depth))
        inner #(code random (dec depth) scope)
        using (fn [scope] `(do (prn ~fresh) ~(code random (dec depth) (conj scope fresh))))
        bound #(using scope)]
    (case (pick random (if (zero? depth) (range 3) (range 3 19)))
      0 `(a/<! ~(local))
      1 `(a/>! ~(local) ~(local))
      2 `(prn ~(local))
      3 `(a/<! (a/go ~(inner)))
      4 `(a/go ~(inner))
      5 `(a/thread (a/go ~(inner)))
      6 `(run! (fn [~fresh] (a/go ~(bound))) ~(local))
      7 `(do ~(inner) ~(inner))
      8 `(if ~(local) ~(inner) ~(inner))
      9 `(case ~(local) :x ~(inner) ~(inner))
      10 `(let [~fresh ~(inner)] ~(bound))
      11 `(let [~fresh ~(peek scope)] ~(using (pop scope)))
      12 `(let [{~fresh :x} (identity ~(local))] ~(bound))
      13 `(try ~(inner) (catch Exception ~fresh ~(bound)))
      14 `(try ~(inner) (finally (prn ~(local))))
      15 `(loop [~fresh ~(local)] (when ~(bound) (recur ~(local))))
      16 `(doseq [~fresh ~(local)] ~(bound))
      17 `(dotimes [~fresh 3] ~(bound))
      18 `(a/alt! ~(local) ([~fresh] ~(bound)) [[~(local) ~(local)]] ~(inner)))))

(defn- edited [random form]
  (let [chosen (pick random (filterv (comp :others meta) (tree-seq coll? seq form)))]
    (walk/postwalk #(if (identical? chosen %) (pick random (:others (meta %))) %) form)))

(deftest a-go-block-is-known-from-its-own-source-alone
  (doseq [seed (range (scaled 16))
          :let [random (SplittableRandom. seed)
                body `(a/go ~(code random 3 '[c d]))
                other (edited random body)]
          library ["clojure.core.async/" "entente.async/"]
          :let [text #(str/replace (str "(defn f [c d] " % ")") "clojure.core.async/" library)]]
    (is (follows? (text body) (text body)) (text body))
    (is (not (follows? (text body) (text other))) (str (text body) "\n" (text other)))))
