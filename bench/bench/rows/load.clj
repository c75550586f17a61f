(ns bench.rows.load
  "Measures the time to require Entente from source, against that for core.async alone."
  (:require
   [bench.harness :as harness]))

(set! *warn-on-reflection* true)

(defn- nanos-to-require [libraries]
  (harness/in-fresh-jvm [] `(let [start# (System/nanoTime)]
                              (apply require '~libraries)
                              (prn (- (System/nanoTime) start#)))))

(defn- row [label libraries]
  (let [both #(mapv nanos-to-require ['[clojure.core.async] libraries])]
    {:name label
     :measure #(harness/summarise (vec (repeatedly 7 both)) 1 "JVM")}))

(def rows
  [(assoc (row "gradual" '[entente.gradual]) :target 1.3)
   (assoc (row "with async and spec" '[entente.gradual entente.async entente.spec]) :slow true)])
