(ns bench.harness
  "Measures one row of the benchmark. A row is a map with a :name and either

    :baseline, :subject  functions that each do one round of the same work
    :per, :unit          how many of what a round holds, such as 1000 \"message\"
    :target              the highest acceptable ratio of subject to baseline

  or

    :measure  a function that gives {:value 3.2 :unit \"s\" :note \"text\"}
    :target   the highest acceptable value, or :at-least the lowest

  A round should take 5 to 100 ms, and throw if its result is wrong. In place of
  :baseline and :subject a row may have :setup, a function that gives them in a
  map. With :slow true a row runs only when named or with --all."
  (:require
   [clojure.java.io :as io]
   [clojure.string :as str])
  (:import
   (java.nio.file Files)
   (java.nio.file.attribute FileAttribute)))

(set! *warn-on-reflection* true)

(def ^:dynamic *seconds*
  "How long each ratio is measured. Its warm-up takes half as long again."
  4.0)

(defn nanos
  "How long (f) takes."
  [f]
  (let [start (System/nanoTime)]
    (f)
    (- (System/nanoTime) start)))

(defn quantile [q values]
  (nth (sort values) (Math/round (* (double q) (dec (count values))))))

(defn median [values]
  (quantile 0.5 values))

(defn- rounds
  "Pairs of [baseline subject] times. Which goes first alternates, so that drift hits both alike."
  [time-baseline time-subject seconds at-least]
  (let [deadline (+ (System/nanoTime) (* seconds 1e9))]
    (loop [pairs []]
      (cond
        (and (>= (count pairs) at-least) (> (System/nanoTime) deadline)) pairs
        (even? (count pairs)) (recur (conj pairs [(time-baseline) (time-subject)]))
        :else (recur (conj pairs (let [subject (time-subject)] [(time-baseline) subject])))))))

(defn duration
  "Nanoseconds, in the unit that suits them."
  [nanos]
  (let [[scale unit] (or (first (filter #(>= nanos (first %)) [[1e9 "s"] [1e6 "ms"] [1e3 "µs"]]))
                         [1.0 "ns"])
        value (/ (double nanos) (double scale))]
    (format (if (< value 100) "%.1f %s" "%.0f %s") value unit)))

(defn summarise
  "The median ratio of [baseline subject] times, with its quartiles."
  [pairs per unit]
  (let [ratios (map (fn [[baseline subject]] (/ (double subject) (double baseline))) pairs)]
    {:value (median ratios)
     :unit "×"
     :note (format "quartiles %.2f to %.2f of %d rounds; %s against %s a %s"
                   (quantile 0.25 ratios) (quantile 0.75 ratios) (count pairs)
                   (duration (/ (median (map second pairs)) per))
                   (duration (/ (median (map first pairs)) per))
                   unit)}))

(defn ratio
  "Warms up a :baseline and a :subject, and then compares them."
  [{:keys [baseline subject per unit] :or {per 1 unit "round"}}]
  (let [run (partial rounds #(nanos baseline) #(nanos subject))]
    (run (/ *seconds* 2) 2)
    (summarise (run *seconds* 5) per unit)))

(defn measure [{:keys [measure setup] :as row}]
  (if measure
    (measure)
    (ratio (merge row (when setup (setup))))))

(def classpath
  "This JVM's classpath, as a vector."
  (str/split (System/getProperty "java.class.path") (re-pattern java.io.File/pathSeparator)))

(defn in-fresh-jvm
  "Evaluates a form in a new JVM, and reads the last line that it prints."
  ([jvm-options form] (in-fresh-jvm jvm-options classpath form))
  ([jvm-options paths form]
   (let [command (concat [(str (io/file (System/getProperty "java.home") "bin" "java"))]
                         jvm-options
                         ["-cp" (str/join java.io.File/pathSeparator paths) "clojure.main"
                          "-e" (pr-str `(do ~form (flush) (System/exit 0)))])
         process (.start (.redirectErrorStream (ProcessBuilder. ^java.util.List command) true))
         output (slurp (.getInputStream process))]
     (when-not (zero? (.waitFor process))
       (throw (ex-info (str "The benchmark's JVM failed:\n" output) {:form form})))
     (read-string (last (str/split-lines output))))))

(defn with-temporary-folder [f]
  (let [folder (.toFile (Files/createTempDirectory "entente" (make-array FileAttribute 0)))]
    (try
      (f (str folder))
      (finally (run! io/delete-file (reverse (file-seq folder)))))))

(defn resident-megabytes
  "This process's resident memory, native memory included."
  []
  (let [pid (str (.pid (java.lang.ProcessHandle/current)))
        status (io/file "/proc/self/status")
        kilobytes (if (.exists status)
                    (second (re-find #"VmRSS:\s*(\d+)" (Files/readString (.toPath status))))
                    (slurp (.getInputStream
                             (.start (ProcessBuilder. ^java.util.List (list "ps" "-o" "rss=" "-p"
                                                                            pid))))))]
    (/ (double (parse-long (str/trim kilobytes))) 1024)))
