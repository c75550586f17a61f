(ns bench.rows.compile
  "Measures what the checker adds to compiling a session, and what it costs when it must give up.
  Each row starts JVMs of its own, since how warm the JIT is matters more than anything else."
  (:require
   [bench.harness :as harness]
   [clojure.string :as str]))

(set! *warn-on-reflection* true)

(def ^:private no-early-collection
  "A collection takes a third of a compilation, and would fall in the same session of every JVM."
  "-Xmn1g")

(def ^:private as-in-leiningen "-XX:TieredStopAtLevel=1")

(defn- timed [jvm-options function & arguments]
  (harness/in-fresh-jvm jvm-options `(prn ((requiring-resolve '~function) ~@arguments))))

(defn- ratio [pairs]
  (:value (harness/summarise pairs 1 "session")))

(defn- added [pairs]
  (dec (double (ratio pairs))))

(defn- added-early
  "The worst of sessions 2 to 6, each of which is a median over the JVMs."
  []
  (let [jvms (repeatedly 21 #(timed [no-early-collection] 'bench.compile.timing/fifty-lines 6))
        sessions (rest (apply map vector jvms))]
    {:value (apply max (map added sessions))
     :unit "×"
     :note (str "each: " (str/join ", " (map #(format "%.2f" (added %)) sessions))
                "; the body alone takes "
                (harness/duration (harness/median (map first (apply concat sessions)))))}))

(defn- added-warm [jvm-options]
  (let [jvm #(take-last 21 (timed jvm-options 'bench.compile.timing/fifty-lines 81))
        pairs (into [] cat (repeatedly 5 jvm))]
    {:value (added pairs)
     :unit "×"
     :note (str "sessions 61 to 81; the body alone takes "
                (harness/duration (harness/median (map first pairs))))}))

(defn- worst-ordinary []
  (let [kinds (timed [] 'bench.compile.timing/ordinary)]
    {:value (apply max (map (comp ratio :pairs) kinds))
     :unit "×"
     :note (str/join ", " (for [{:keys [kind pairs verdict]} kinds]
                            (str (format "%s %.2f" kind (ratio pairs))
                                 (when-not (= :proved verdict) (str " (" (name verdict) ")")))))}))

(defn- excessive [program]
  (symbol "bench.compile.excessive" program))

(defn- longest-to-give-up []
  (let [checks (harness/in-fresh-jvm
                 []
                 `(do (require '~'bench.harness '~'bench.compile.excessive)
                      (~(excessive "philosophers") 2)
                      (prn ~(vec (for [program ["philosophers" "shuffles" "subsets" "spawns"
                                                "methods-in-turn" "lazy-walk"]]
                                   `[~program (harness/nanos #(~(excessive program) 30))])))))]
    {:value (/ (double (apply max (map second checks))) 1e9)
     :unit "s"
     :note (str/join ", " (for [[program nanos] checks]
                            (str program " " (harness/duration nanos))))}))

(defn- megabytes-to-give-up [program]
  (let [check (excessive program)
        spent (harness/in-fresh-jvm
                ["-XX:+UseSerialGC" "-Xmn32m"]
                `(do (require '~'bench.checker.cost '~'bench.compile.excessive)
                     (dotimes [_# 20] (~check 4))
                     (prn (bench.checker.cost/of-call #(select-keys (~check 30) [:exhausted?])))))]
    (when-not (:exhausted? spent)
      (throw (ex-info "The budget was not exhausted." spent)))
    {:value (:megabytes spent) :unit "MB"}))

(def rows
  (concat [{:name "added, sessions 2 to 6" :target 0.25 :measure added-early}
           {:name "added, warm" :target 0.25 :measure #(added-warm [])}
           {:name "added, warm, as in Leiningen"
            :target 0.25
            :measure #(added-warm [as-in-leiningen])}
           {:name "ordinary sessions, the worst" :target 3 :measure worst-ordinary}
           {:name "giving up, the longest" :target 1 :measure longest-to-give-up}]
          (for [program ["philosophers" "shuffles"]]
            {:name (str "memory, " program " 30")
             :target 300
             :measure #(megabytes-to-give-up program)})))
