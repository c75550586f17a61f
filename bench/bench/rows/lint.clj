(ns bench.rows.lint
  "Measures every built-in check on a par of buffered loops, including the time to build its
  machine."
  (:require
   [bench.harness :as harness]
   [entente.lint :as lint]
   [entente.spec :as s]
   [entente.spec.lts :as lts])
  (:import
   (java.io Closeable)
   (java.lang.management ManagementFactory)))

(set! *warn-on-reflection* true)

(defn- lint-loops [width]
  (let [protocol (s/par-every [i (range width)] (s/* (s/-->> Long ("p" i) ("q" i))))]
    (with-open [^Closeable machine (lts/lts protocol)]
      (when-not (and (= (bit-shift-left 1 width) (:states (lts/size machine)))
                     (:verdict (:may-terminate (lint/lint machine))))
        (throw (ex-info "Lint gave a wrong result." {:width width}))))))

(defn- seconds
  "The elapsed time of (f), and this thread's CPU time, which a busy machine changes less."
  [f]
  (let [cpu #(.getCurrentThreadCpuTime (ManagementFactory/getThreadMXBean))
        before (cpu)]
    {:elapsed (/ (harness/nanos f) 1e9) :cpu (/ (- (cpu) before) 1e9)}))

(defn- row [width runs target]
  {:name (str "par-of-" width "-loops")
   :target target
   :measure (fn []
              (lint-loops 2)
              (let [times (vec (repeatedly runs #(seconds (partial lint-loops width))))
                    elapsed (map :elapsed times)]
                {:value (harness/median elapsed)
                 :unit "s"
                 :note (format "%,d states; %.2f to %.2f s in %d runs; CPU %.2f s"
                               (bit-shift-left 1 width) (apply min elapsed) (apply max elapsed) runs
                               (harness/median (map :cpu times)))}))})

(defn- nanos-per-state [width runs]
  (let [times (repeatedly runs #(:cpu (seconds (partial lint-loops width))))]
    (/ (* 1e9 (double (harness/median times))) (bit-shift-left 1 width))))

(defn- cost-per-state []
  (let [small (nanos-per-state 14 21)
        large (nanos-per-state 20 3)]
    {:value (/ (double large) (double small))
     :unit "×"
     :note (format "%s against %s a state, which has 20 transitions against 14"
                   (harness/duration large) (harness/duration small))}))

(def rows
  [(row 14 5 1)
   (row 20 3 10)
   {:name "cost per state, 20 loops against 14" :target 1.5 :measure cost-per-state}])
