(ns bench.rows.lint
  "Every built-in check on a par of buffered loops, building its state machine included."
  (:require
   [bench.harness :as harness]
   [entente.lint :as lint]
   [entente.spec :as s]
   [entente.spec.lts :as lts]))

(set! *warn-on-reflection* true)

(defn- lint-loops [width]
  (let [protocol (s/par-every [i (range width)] (s/* (s/-->> Long ("p" i) ("q" i))))]
    (with-open [^java.io.Closeable machine (lts/lts protocol)]
      (when-not (and (= (bit-shift-left 1 width) (:states (lts/size machine)))
                     (:verdict (:may-terminate (lint/lint machine))))
        (throw (ex-info "Lint gave a wrong result." {:width width}))))))

(defn- row [width runs target]
  {:name (format "par of %d buffered loops (%,d states)" width (bit-shift-left 1 width))
   :target target
   :measure (fn []
              (lint-loops 2)
              (let [seconds (repeatedly runs #(/ (harness/nanos (partial lint-loops width)) 1e9))]
                {:value (harness/median seconds)
                 :unit "s"
                 :note (format "%.2f to %.2f in %d runs" (apply min seconds) (apply max seconds) runs)}))})

(def rows
  [(row 14 5 1)
   (row 20 3 10)])
