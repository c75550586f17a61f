(ns bench.rows.simulation
  "What a simulated run costs against a plain one, and how soon each way meets a rare bug."
  (:require
   [bench.harness :as harness]
   [bench.races :as races]
   [clojure.core.async :as a]
   [entente.simulate :as sim]))

(set! *warn-on-reflection* true)

(defmacro ^:private programs
  "The same three programs, for either kind of process."
  [spawn take put]
  `{:ring (fn []
            (let [links# (vec (repeatedly 9 a/chan))]
              (doseq [[in# out#] (partition 2 1 links#)]
                (~spawn (loop []
                          (if-some [n# (~take in#)]
                            (do (~put out# (inc n#)) (recur))
                            (a/close! out#)))))
              (a/<!! (~spawn (loop [n# 0]
                               (if (< n# 160)
                                 (do (~put (first links#) n#) (recur (long (~take (peek links#)))))
                                 (do (a/close! (first links#)) n#)))))))
    :pool (fn []
            (let [jobs# (a/chan 4) results# (a/chan 4)]
              (dotimes [_# 4]
                (~spawn (loop []
                          (when-some [job# (~take jobs#)]
                            (~put results# (* 2 job#))
                            (recur)))))
              (~spawn (dotimes [job# 40] (~put jobs# job#)) (a/close! jobs#))
              (a/<!! (~spawn (loop [left# 40 sum# 0]
                               (if (zero? left#)
                                 sum#
                                 (recur (dec left#) (+ sum# (long (~take results#))))))))))
    :request (fn []
               (let [[question# query# row# answer#] (repeatedly 4 a/chan)]
                 (~spawn (~put query# (~take question#)) (~put answer# (~take row#)))
                 (~spawn (~put row# (inc (~take query#))))
                 (a/>!! question# 1)
                 (a/<!! answer#)))})

(def ^:private results {:ring 160 :pool 1560 :request 2})

(def ^:private runs-in-a-round {:ring 100 :pool 200 :request 1000})

(def ^:private warm-up-rounds
  "The simulator has much more code than a plain run, and the JIT compiler needs time for it."
  30)

(defn- cost-rows [kind target programs]
  (for [[shape program] programs
        :let [runs (runs-in-a-round shape)
              checked #(assert (= (results shape) (program)))
              baseline #(dotimes [_ runs] (checked))
              subject #(let [result (sim/explore {:runs runs} checked)]
                         (assert (= [runs []] [(:runs result) (:findings result)])))]]
    {:name (str kind "/" (name shape))
     :per runs
     :unit "run"
     :target target
     :setup (fn []
              (dotimes [_ warm-up-rounds] (baseline) (subject))
              {:baseline baseline :subject subject})}))

(def ^:private plain-runs 20000)

(defn- detection-row
  "The median number of runs to the bug over 21 seeds, and how often plain repetition meets it."
  [[name program]]
  {:name (str "runs-to-bug/" (clojure.core/name name))
   :measure (fn []
              (let [found (for [seed (range 21)]
                            (sim/explore {:seed seed :runs plain-runs} #(assert (program))))
                    plain (count (remove true? (repeatedly plain-runs program)))]
                (assert (every? (comp seq :findings) found))
                {:value (harness/median (map :runs found))
                 :unit ""
                 :note (format "at most %d; it showed in %d of %d plain runs"
                               (apply max (map :runs found)) plain plain-runs)}))})

(defn resident-and-threads
  "Simulates a million runs, each of which leaves a thread and a go block waiting. Gives the
  resident megabytes after each tenth, and how many more threads there are than before."
  []
  (let [program #(let [ch (a/chan)]
                   (a/thread (a/>!! ch 1))
                   (a/go (a/>! ch 2))
                   (a/go (a/<! (a/timeout 1000)) (a/>! ch 3))
                   (a/<!! ch))
        tenth #(assert (= 100000 (:runs (sim/explore {:runs 100000 :seed % :ignore #{:leak}}
                                                     program))))
        _ (sim/run {:ignore #{:leak}} program)
        before (Thread/activeCount)
        resident (mapv #(do (tenth %) (harness/resident-megabytes)) (range 10))]
    [resident (- (Thread/activeCount) before)]))

(defn- soak []
  (let [[resident threads] (harness/in-fresh-jvm
                             ["-Xms128m" "-Xmx128m" "-XX:+AlwaysPreTouch"]
                             `(prn ((requiring-resolve `resident-and-threads))))]
    (assert (zero? threads))
    {:value (/ (double (peek resident)) (double (resident 2)))
     :unit "×"
     :note (format "resident: %.0f MB after 300,000 and %.0f MB after 1,000,000; no thread is left"
                   (resident 2) (peek resident))}))

(def rows
  (concat (cost-rows "go" 0.5 (programs a/go a/<! a/>!))
          (cost-rows "threads" 2 (programs a/thread a/<!! a/>!!))
          (map detection-row races/programs)
          [{:name "soak" :measure soak :target 1.05 :slow true}]))
