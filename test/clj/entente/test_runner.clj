(ns entente.test-runner
  "Runs clojure.test namespaces, and counts the tests that pass, fail and are skipped.
  It ends a hung test with a thread dump."
  (:require
   [clojure.java.io :as io]
   [clojure.string :as str]
   [clojure.test :as t]
   [entente.recorded-cases])
  (:import
   (java.io File)))

(set! *warn-on-reflection* true)

(def ^:private timeout-seconds
  (parse-long (or (System/getenv "ENTENTE_TEST_TIMEOUT") "180")))

(def ^:private progress
  (atom {:doing "starting" :since (System/nanoTime) :started #{} :failed #{} :skipped #{}}))

(defn- seconds-since [nanos]
  (/ (- (System/nanoTime) nanos) 1e9))

(defn- begin! [doing]
  (swap! progress assoc :doing doing :since (System/nanoTime)))

(defn- mark!
  "Counts what is running as :failed or :skipped."
  [outcome]
  (swap! progress #(update % outcome conj (:doing %))))

(defn- exit! []
  (let [{:keys [started failed skipped]} @progress
        skipped (set (remove failed skipped))]
    (doseq [what (sort-by str failed)]
      (println "Failed:" (str what)))
    ;; script/lib/steps.sh reads this line.
    (println (str (count (remove (some-fn failed skipped) started)) " passed, "
                  (count failed) " failed"
                  (when (seq skipped) (str ", " (count skipped) " skipped"))))
    (flush)
    (.halt (Runtime/getRuntime) (if (and (seq started) (empty? failed)) 0 1))))

(defn- print-threads []
  (doseq [[^Thread thread frames] (Thread/getAllStackTraces)]
    (println (str \newline \" (.getName thread) "\" " (.getState thread)))
    (doseq [frame frames]
      (println "    at" (str frame)))))

(defn- watch-for-hang []
  (while (< (seconds-since (:since @progress)) timeout-seconds)
    (Thread/sleep 500))
  (println "\nHUNG:" (str (:doing @progress)) "has run for" timeout-seconds "seconds.")
  (print-threads)
  (mark! :failed)
  (exit!))

(defn- record! [event-type f]
  (let [original (get-method t/report event-type)]
    (defmethod t/report event-type [event]
      (f event)
      (original event))))

(defn- start-test! [{test-var :var}]
  (begin! test-var)
  (swap! progress update :started conj test-var))

(defn- all-namespaces []
  (let [root (io/file "test/clj")]
    (sort (for [^File file (file-seq root)
                :when (str/ends-with? (.getName file) "_test.clj")]
            (-> (str/join "." (.relativize (.toPath root) (.toPath file)))
                (str/replace #"\.clj$" "")
                (str/replace "_" "-")
                symbol)))))

(defn- run-target [target]
  (let [start (System/nanoTime)]
    (begin! target)
    (try
      (if (qualified-symbol? target)
        (t/test-vars [(or (requiring-resolve target)
                          (throw (ex-info (str "There is no test " target) {})))])
        (do (require target)
            (t/test-all-vars target)))
      (catch Throwable e
        (t/do-report {:type :error :message (str "Could not run " target) :actual e})))
    (println (format "%6.1f s  %s" (seconds-since start) target))))

(defn -main [& targets]
  (doto (Thread. ^Runnable watch-for-hang "test watchdog")
    (.setDaemon true)
    (.start))
  (record! :begin-test-var start-test!)
  (record! :fail (fn [_] (mark! :failed)))
  (record! :error (fn [_] (mark! :failed)))
  (record! :skip (fn [_] (mark! :skipped)))
  (run! run-target (or (seq (map symbol targets)) (all-namespaces)))
  (exit!))
