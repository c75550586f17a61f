(ns bench.main
  "Runs the benchmark. Each file bench/rows/TOPIC.clj defines `rows`, and a row is named
  TOPIC/NAME.

  Each row runs in a JVM of its own. Otherwise the code that earlier rows have run would change how
  the JIT compiles a later one, and so its result."
  (:require
   [bench.harness :as harness]
   [clojure.java.io :as io]
   [clojure.string :as str])
  (:import
   (java.lang.management ManagementFactory)))

(set! *warn-on-reflection* true)

(defn- topics []
  (sort (for [file (.list (io/file (io/resource "bench/rows")))
              :when (str/ends-with? file ".clj")]
          (str/replace (subs file 0 (- (count file) 4)) "_" "-"))))

(defn- rows-of [topic]
  (map-indexed (fn [index row]
                 (assoc row :name (str topic "/" (:name row)) :topic topic :index index))
               @(requiring-resolve (symbol (str "bench.rows." topic) "rows"))))

(defn- selected [prefixes all?]
  (for [topic (topics)
        :when (or (empty? prefixes)
                  (some #(str/starts-with? topic (first (str/split % #"/"))) prefixes))
        row (rows-of topic)
        :when (if (empty? prefixes)
                (or all? (not (:slow row)))
                (some #(str/starts-with? (:name row) %) prefixes))]
    row))

(defn- judgement [{:keys [target at-least]} value]
  (cond
    target (str (if (<= value target) "ok     ≤ " "MISSED ≤ ") target)
    at-least (str (if (>= value at-least) "ok     ≥ " "MISSED ≥ ") at-least)
    :else ""))

(defn measure-here
  "Measures a row in this JVM. Rows may share a name, so it is given by its place in its topic."
  [topic index seconds]
  (binding [harness/*seconds* seconds]
    (-> (harness/measure (nth (rows-of topic) index))
        (select-keys [:note :unit :value])
        (update :value double))))

(defn- measure-apart [{:keys [index topic]}]
  (harness/in-fresh-jvm (.getInputArguments (ManagementFactory/getRuntimeMXBean))
                        `(prn ((requiring-resolve `measure-here) ~topic ~index
                                                                 ~harness/*seconds*))))

(defn- run-row
  "Prints the row's line. False if it threw."
  [row]
  (try
    (let [{:keys [value unit note]} (measure-apart row)]
      (println (format "%-38s %9.2f %-3s %-14s %s" (:name row) (double value) unit
                       (judgement row value) (or note "")))
      true)
    (catch Exception error
      (println (format "%-38s FAILED %s" (:name row) (ex-message error)))
      false)))

(defn- machine []
  (format "%s %s, %d cores, Java %s, Clojure %s"
          (System/getProperty "os.name") (System/getProperty "os.arch")
          (.availableProcessors (Runtime/getRuntime))
          (System/getProperty "java.version") (clojure-version)))

(defn- quit [message]
  (binding [*out* *err*]
    (println message))
  (System/exit 2))

(defn -main [& arguments]
  (let [{flags true prefixes false} (group-by #(str/starts-with? % "--") arguments)
        flags (set flags)]
    (when-let [unknown (first (remove #{"--list" "--all" "--quick"} flags))]
      (quit (str "Unknown option " unknown ". The options are --list, --all and --quick.")))
    (let [rows (selected prefixes (or (flags "--all") (flags "--list")))]
      (when (empty? rows)
        (quit "No benchmark has such a name. script/bench --list prints them."))
      (if (flags "--list")
        (run! #(println (str (:name %) (when (:slow %) "  (slow)"))) rows)
        (binding [harness/*seconds* (if (flags "--quick")
                                      (/ harness/*seconds* 5)
                                      harness/*seconds*)]
          (println (machine))
          (when-not (every? true? (mapv run-row rows))
            (System/exit 1))))
      (System/exit 0))))
