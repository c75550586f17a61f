(ns bench.rows.checker
  "Compares the checker's processor time with Spin's on the same models. It also measures what a
  check costs when it uses up its budget."
  (:require
   [bench.checker.spin :as spin]
   [bench.harness :as harness]))

(set! *warn-on-reflection* true)

(defn- cost [protocol-forms program-form]
  (harness/in-fresh-jvm ["-XX:+UseSerialGC" "-Xms32m" "-Xmn8m"]
                        `(do (require '~'[bench.checker cost models])
                             (prn (bench.checker.cost/of-check ~protocol-forms ~program-form)))))

(defn- model-form [model parameters]
  (list (symbol "bench.checker.models" model) parameters))

(defn- protocol-forms [model parameters]
  (if (= "gather" model) [(model-form "gather-protocol" parameters)] []))

(defn- summary [{:keys [megabytes seconds states]}]
  (format "%,d states, %s, %.0f MB" states (harness/duration (* (double seconds) 1e9)) megabytes))

(defn- against-spin
  "Spin's time over ours. For a small model Spin's includes compiling it."
  [model parameters size]
  {:name (str model " " (:N parameters) (when (= 0 (:LEFTIES parameters)) ", deadlocking"))
   :slow (= :large size)
   :at-least 10
   :measure (fn []
              (let [ours (cost (protocol-forms model parameters) (model-form model parameters))
                    theirs (spin/verify model parameters)
                    theirs (cond-> theirs
                             (= :small size) (update :seconds + (:compile-seconds theirs)))]
                (when-not (and (:complete? ours) (= (:deadlock? ours) (:deadlock? theirs)))
                  (throw (ex-info (str "The verdicts differ: " ours " against " theirs) {})))
                {:value (/ (double (:seconds theirs)) (double (:seconds ours)))
                 :unit "×"
                 :note (str (if (:deadlock? ours) "deadlock" "no deadlock") "; " (summary ours)
                            "; Spin " (summary theirs))}))})

(defn- exhausted [model parameters]
  (for [[k unit target] [[:seconds "s" 3] [:megabytes "MB" 300]]]
    {:name (str "budget spent, " model " " (:N parameters))
     :target target
     :measure (fn []
                (let [spent (cost [] `(dissoc ~(model-form model parameters) :budget))]
                  (when (:complete? spent)
                    (throw (ex-info "The budget was not exhausted." spent)))
                  {:value (k spent) :unit unit :note (format "%,d states" (:states spent))}))}))

(def rows
  (concat [(against-spin "philosophers" {:N 5 :LEFTIES 1} :small)
           (against-spin "philosophers" {:N 6 :LEFTIES 0} :small)
           (against-spin "ring" {:N 4} :small)
           (against-spin "commit" {:N 3} :small)
           (against-spin "pipeline" {:N 2} :small)
           (against-spin "gather" {:N 3} :small)
           (against-spin "philosophers" {:N 13 :LEFTIES 1} :large)
           (against-spin "ring" {:N 24} :large)
           (against-spin "commit" {:N 9} :large)
           (against-spin "pipeline" {:N 40} :large)
           (against-spin "gather" {:N 8} :large)]
          (exhausted "philosophers" {:N 30 :LEFTIES 1})
          (exhausted "philosophers" {:N 500 :LEFTIES 1})))
