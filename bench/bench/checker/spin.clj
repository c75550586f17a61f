(ns bench.checker.spin
  "Runs Spin on a model of bench/promela, with its partial-order reduction on."
  (:require
   [bench.harness :as harness]
   [clojure.java.io :as io]
   [clojure.java.shell :as shell]
   [clojure.string :as str]))

(set! *warn-on-reflection* true)

(defn- timed
  "A command's output and its processor time in seconds."
  [directory command]
  (let [{:keys [err exit out]} (shell/sh "bash" "-c"
                                         (str "LC_ALL=C; TIMEFORMAT='%U %S'; time { " command "; }")
                                         :dir directory)]
    (when-not (zero? (long exit))
      (throw (ex-info (str command " failed. It needs spin and cc on the PATH.\n" out err) {})))
    {:out out
     :seconds (reduce + (map parse-double (str/split (last (str/split-lines err)) #" ")))}))

(defn- search
  "Runs Spin's verifier. Like the checker, it goes on past a deadlock."
  [directory depth table-bits]
  (let [{:keys [out seconds]} (timed directory (str "./pan -n -c0 -m" depth " -w" table-bits))
        figure #(parse-double (second (re-find % out)))]
    (when (re-find #"max search depth too small|Search not completed" out)
      (throw (ex-info (str "Spin's search was cut short.\n" out) {})))
    {:seconds seconds
     :states (long (figure #"(\S+) states, stored"))
     :depth (long (figure #"depth reached (\d+)"))
     :megabytes (figure #"(\S+)\s+total actual memory usage")
     :deadlock? (pos? (double (figure #"errors: (\d+)")))}))

(defn- verify-with
  "Compiles the verifier with these options, and searches. A first search sizes the stack and the
  hash table, unless `earlier` is such a search."
  [directory options earlier]
  (let [built (timed directory
                     (str "cc -O2 -w -DSAFETY -DNOFAIR -DNOBOUNDCHECK " options " -o pan pan.c"))
        {:keys [depth states]} (or earlier (search directory 20000000 24))
        table-bits (max 10 (- 64 (Long/numberOfLeadingZeros states)))]
    (assoc (search directory (+ (long depth) 10) table-bits)
           :compile-seconds (:seconds built))))

(defn verify
  "The :states, :seconds and :megabytes of a search, whether it found a :deadlock?, and the
  :compile-seconds before it. The time and the memory are each the lower of a search with Spin's
  state compression and one without."
  [model parameters]
  (harness/with-temporary-folder
    (fn [directory]
      (io/copy (slurp (io/resource (str "promela/" model ".pml"))) (io/file directory "model.pml"))
      (let [definitions (str/join " " (for [[k value] parameters] (str "-D" (name k) "=" value)))
            generated (timed directory (str "spin " definitions " -a model.pml"))
            plain (verify-with directory "" nil)
            collapsed (verify-with directory "-DCOLLAPSE" plain)]
        (-> (min-key :seconds plain collapsed)
            (assoc :megabytes (min (:megabytes plain) (:megabytes collapsed)))
            (update :compile-seconds + (:seconds generated)))))))
