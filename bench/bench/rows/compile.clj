(ns bench.rows.compile
  "Measures what the checker adds to compiling a session, and what it costs when it must give up."
  (:require
   [bench.compile.programs :as programs]
   [bench.harness :as harness]
   [entente.gradual :as g]))

(set! *warn-on-reflection* true)

(defn- added-milliseconds
  "The JIT takes about a hundred compilations to settle, so the note gives the cost on the way
  there."
  []
  (let [bindings ['k ::programs/bank]
        verdict (:verdict (programs/evaluate (list `g/check bindings programs/fifty-lines)))
        compiling (fn [form] (harness/nanos #(programs/evaluate (list `fn '[k] form))))
        rounds (vec (repeatedly 121 #(mapv compiling
                                           [programs/fifty-lines
                                            (list `g/session bindings programs/fifty-lines)])))
        added (fn [from] (harness/median (map (fn [[plain checked]] (- checked plain))
                                              (subvec rounds from (+ (long from) 21)))))]
    (when-not (= :proved verdict)
      (throw (ex-info "The session should be proved." {:verdict verdict})))
    {:value (/ (double (added 100)) 1e6)
     :unit "ms"
     :note (format "after 100 compilations; %s after 20; the body alone compiles in %s"
                   (harness/duration (added 20))
                   (harness/duration (harness/median (map first (subvec rounds 100)))))}))

(defn- exhausted [program n]
  (let [check (symbol "bench.compile.programs" program)
        spent (delay (harness/in-fresh-jvm
                       ["-XX:+UseSerialGC" "-Xmn32m"]
                       `(do (require '~'bench.checker.cost '~'bench.compile.programs)
                            (dotimes [_# 20] (~check 4))
                            (prn (bench.checker.cost/of-call #(select-keys (~check ~n)
                                                                           [:exhausted?]))))))]
    (for [[k unit target] [[:seconds "s" 3] [:megabytes "MB" 300]]]
      {:name (str "budget spent, " program " " n)
       :target target
       :measure (fn []
                  (when-not (:exhausted? @spent)
                    (throw (ex-info "The budget was not exhausted." @spent)))
                  {:value (k @spent) :unit unit})})))

(def rows
  (concat [{:name "added by a 50-line session" :target 100 :measure added-milliseconds}]
          (exhausted "philosophers" 30)
          (exhausted "shuffles" 30)))
