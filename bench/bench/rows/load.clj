(ns bench.rows.load
  "What it costs to require Entente from source, core.async included."
  (:require
   [bench.harness :as harness]))

(set! *warn-on-reflection* true)

(defn- nanos-to-require [library]
  (harness/in-fresh-jvm [] `(let [start# (System/nanoTime)]
                              (require '~library)
                              (prn (- (System/nanoTime) start#)))))

(defn- row [library]
  {:name (str library)
   :target 1.3
   :measure #(harness/summarise (vec (repeatedly 5 (fn [] (mapv nanos-to-require ['clojure.core.async library]))))
                                1 "JVM")})

(def rows
  [(row 'entente.gradual)
   (assoc (row 'entente.async) :slow true)])
