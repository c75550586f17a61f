(ns bench.rows.tools
  "Times the tools of the REPL, each on a small input and a large one."
  (:require
   [bench.harness :as harness]
   [entente.calculus :as c]
   [entente.diagram :as diagram]
   [entente.explore :as explore]
   [entente.lint :as lint]
   [entente.spec :as s]
   [entente.spec.lts :as lts])
  (:import
   (java.io Closeable)))

(set! *warn-on-reflection* true)

(defn- shops
  "A protocol with 3ⁿ states."
  [n]
  (s/par-every [i (range n)]
    (s/* (s/--> String ("buyer" i) ("shop" i))
         (s/--> Long ("shop" i) ("buyer" i))
         (s/alt (s/--> :yes ("buyer" i) ("shop" i)) (s/--> :no ("buyer" i) ("shop" i))))))

(defn- relay
  "A program of the calculus, in which a number is passed along n + 1 processes."
  [n]
  (let [role #(keyword (str "r" %))
        hops (map (juxt role (comp role inc)) (range n))
        send (fn [[from to] value] (c/send :k from to value))
        receive (fn [[from to]] (c/receive :k from to 'x :nat))]
    (c/program {:k (apply c/cat (for [[from to] hops] (c/message from to :nat)))}
               (concat [(c/process (send (first hops) 1)) (c/process (receive (last hops)))]
                       (map #(c/process (receive %1) (send %2 'x)) hops (rest hops))))))

(defn- median-time [work]
  (let [time-of #(harness/nanos work)
        until (+ (System/nanoTime) 1e9)]
    (while (< (System/nanoTime) until) (work))
    (harness/median (repeatedly 11 time-of))))

(defn- row
  "`prepare` makes an input for a size, and `work` is timed on that."
  [row-name [small large] prepare work]
  {:name row-name
   :measure (fn []
              (let [[little much] (for [size [small large] :let [input (prepare size)]]
                                    (median-time #(work input)))]
                {:value (/ (double much) 1e6)
                 :unit "ms"
                 :note (str "the small input takes " (harness/duration little))}))})

(defn- on-machine [row-name work]
  (row row-name [2 8] #(lts/lts (shops %)) work))

(def rows
  [(row "build" [2 8] shops #(with-open [^Closeable machine (lts/lts %)] (lts/size machine)))
   (on-machine "lint" lint/lint)
   (on-machine "minimal" #(.close ^Closeable (lts/minimal %)))
   (on-machine "bisimilar" #(lts/bisimilar? % %))
   (on-machine "write Aldebaran" str)
   (on-machine "DOT" diagram/dot)
   (on-machine "Mermaid" diagram/mermaid)
   (row "difference" [2 8] shops #(explore/difference % (s/? %)))
   (on-machine "samples" #(doall (explore/samples % {:count 100})))
   (row "calculus/any-step-safe?" [3 100] relay c/any-step-safe?)
   (row "calculus/insert-casts" [3 100] relay c/insert-casts)
   (row "calculus/run" [3 100] relay c/run)])
