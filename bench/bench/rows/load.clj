(ns bench.rows.load
  "Measures what a program waits for before its first session runs, in fresh JVMs."
  (:require
   [bench.harness :as harness]
   [clojure.string :as str]))

(set! *warn-on-reflection* true)

(defn- start-up
  "The nanoseconds to :load a namespace, and for the first :entry of its function `run`."
  [classpath library]
  (harness/in-fresh-jvm []
                        classpath
                        `(let [start# (System/nanoTime)
                               _# (require '~library)
                               loaded# (System/nanoTime)
                               result# ((find-var '~(symbol (name library) "run")))
                               done# (System/nanoTime)]
                           (assert (= 4 result#))
                           (prn {:load (- loaded# start#) :entry (- done# loaded#)}))))

(def ^:private twins '[bench.load.plain-order bench.load.order])

(defn- start-ups
  "Pairs of start-ups, plain and with Entente. Which goes first alternates."
  [classpath]
  (let [start (partial mapv #(start-up classpath %))]
    (vec (for [round (range 5)]
           (if (even? round) (start twins) (vec (rseq (start (rseq twins)))))))))

(defn- first-session [classpath]
  (harness/summarise (for [pair (start-ups classpath)] (map :load pair)) 1 "JVM"))

(defn- first-entry [folder]
  (harness/in-fresh-jvm [] `(binding [*compile-path* ~folder] (prn (mapv compile '~twins))))
  (let [[plain session] (apply map vector (start-ups (cons folder harness/classpath)))
        median (fn [k runs] (harness/median (map k runs)))]
    {:value (/ (double (median :entry session)) 1e6)
     :unit "ms"
     :note (apply format "after %s to load its namespace; plain core.async takes %s after %s"
                  (map harness/duration
                       [(median :load session) (median :entry plain) (median :load plain)]))}))

(def rows
  [{:name "first session" :target 1.25 :measure #(first-session harness/classpath)}
   {:name "first entry after AOT" :target 55 :measure #(harness/with-temporary-folder first-entry)}
   {:name "as a git dependency"
    :slow true
    :measure (fn [] (first-session (remove #(str/ends-with? % "precompiled") harness/classpath)))}])
