(ns entente.impl.tools.project.command
  "The command line of entente.check."
  (:require
   [clojure.string :as str]
   [entente.impl.support.lazy :as lazy]
   [entente.impl.tools.project.loading :as loading]
   [entente.impl.tools.project.run :as run]
   [entente.impl.tools.project.sarif :as sarif]
   [entente.impl.tools.project.text :as text])
  (:import
   (java.io OutputStreamWriter PrintStream Writer)))

(set! *warn-on-reflection* true)

(def ^:private flags
  [[nil "--format FORMAT" "text, edn, json or sarif"
    :default "text"
    :validate [#{"text" "edn" "json" "sarif"} "It must be text, edn, json or sarif."]]
   [nil "--baseline FILE" "Report only what is new since the baseline, lost proofs included"]
   [nil "--write-baseline FILE" "Record today's findings and proofs"]
   [nil "--strict" "Let a warning set the exit status too"]
   ["-v" "--verbose" "Say why each entry point is not fully checked"]
   [nil "--budget STATES" "The most states to explore for one entry point"
    :default (:budget run/defaults) :parse-fn parse-long :validate [some? "It must be a number."]]
   [nil "--load-timeout SECONDS" "The longest that one top-level form may run"
    :default (:load-timeout run/defaults) :parse-fn parse-long
    :validate [some? "It must be a number."]]
   ["-h" "--help" "Show this"]])

(def ^:private parse-opts (lazy/resolved 'clojure.tools.cli/parse-opts))

(defn- parse
  "The parser of options is compiled as it loads, so a command with none does without it."
  [command-line]
  (if (some #(str/starts-with? % "-") command-line)
    (@parse-opts command-line flags)
    {:options {:format "text"} :arguments (vec command-line)}))

(defn- usage [summary]
  (str "Usage: clojure -M -m entente.check [OPTION]... [PATH]...\n"
       "   or: lein run -m entente.check [OPTION]... [PATH]...\n\n"
       "Finds deadlocks, leaks and other mistakes in the core.async code below the paths,\n"
       "by default src and test. It loads each namespace, which runs its top-level forms.\n\n"
       summary "\n\n"
       "The exit status is 0 with no error, 1 with errors, and 2 if something could not be\n"
       "loaded or read."))

(def ^:private write-json (lazy/resolved 'clojure.data.json/write-str))

(defn- writer
  "A function that gives the text of a result. It is made before the project is loaded, since a
  form that never returns may hold the lock that loading a library needs."
  [{:keys [format] :as options}]
  (let [json (fn [] (let [write @write-json] #(write % :escape-slash false)))]
    (case format
      "text" #(str/join "\n" (text/lines % options))
      "edn" #(binding [*print-length* nil *print-level* nil *print-meta* false] (pr-str %))
      "json" (json)
      "sarif" (comp (json) sarif/log))))

(defn- status [{:keys [findings failures]} {:keys [strict]}]
  (cond
    (seq failures) 2
    (some #(or strict (= :error (:level %))) findings) 1
    :else 0))

(def ^:private last-step (atom nil))

(defn- progress-on
  "On a terminal each message replaces the last. Elsewhere there is one every few seconds."
  [^Writer err terminal?]
  (let [shown-at (atom (System/nanoTime))]
    (fn [message]
      (reset! last-step message)
      (locking shown-at
        (when (or terminal? (and message (< 5e9 (- (System/nanoTime) (long @shown-at)))))
          (reset! shown-at (System/nanoTime))
          (let [line (text/plain message)]
            (doto err
              (.write (if terminal?
                        (str "\r\u001b[K" (subs line 0 (min 78 (count line))))
                        (str line "\n")))
              .flush)))))))

(defn execute
  "Runs the command, and gives its exit status. What loaded code prints goes to *err*."
  [command-line terminal?]
  (let [{:keys [options arguments errors summary]} (parse command-line)
        complain (fn [& lines] (binding [*out* *err*] (run! (comp println text/plain) lines)) 2)
        progress (progress-on *err* terminal?)
        wanted (assoc (select-keys options [:baseline :write-baseline :budget :load-timeout])
                      :paths arguments :progress progress)]
    (cond
      errors (apply complain (conj errors "--help lists the options."))
      (:help options) (do (println (usage summary)) 0)
      :else (try
              (let [colour? (and terminal? (empty? (System/getenv "NO_COLOR")))
                    output (writer (assoc options :colour? colour?))
                    result (binding [*out* *err*] (try (run/run wanted) (finally (progress nil))))]
                (println (output result))
                (when (and (:write-baseline options) (seq (:failures result)))
                  (complain "The baseline was not written, since some files did not load."))
                (status result options))
              (catch Exception e
                (complain (if (:reason (ex-data e)) (ex-message e) (str e))))))))

(defn- terminal?
  "Some JDKs give a console even where the output is a pipe, and those have isTerminal."
  []
  (when-let [console (System/console)]
    (or (< (.feature (Runtime/version)) 22)
        (.invoke (.getMethod java.io.Console "isTerminal" (make-array Class 0))
                 console (object-array 0)))))

(defn- on-shutdown
  "The JVM goes on running until its hooks have ended. So this waits for the check to finish if
  loaded code has called System/exit, and only a signal cuts the check short."
  [halt]
  (when (some loading/exiting? (keys (Thread/getAllStackTraces)))
    @(promise))
  (.println System/err (str "The check was stopped before it finished."
                            (some->> @last-step text/plain (str " Its last step: "))))
  (halt 2))

(defn main
  "Keeps the standard output for the result, and ends the JVM whatever loaded code has started."
  [command-line]
  (let [^PrintStream out System/out
        halt #(do (.flush out) (.flush System/err) (.halt (Runtime/getRuntime) (int %)))]
    (System/setOut System/err)
    (alter-var-root #'*out* (constantly *err*))
    (.addShutdownHook (Runtime/getRuntime) (Thread. #(on-shutdown halt)))
    (binding [*out* (OutputStreamWriter. out "UTF-8")]
      (let [code (execute command-line (terminal?))]
        (flush)
        (halt code)))))
