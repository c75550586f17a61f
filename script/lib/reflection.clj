;; Loads every source namespace, and fails on a reflection or boxing warning in one of them.
(require '[clojure.java.io :as io]
         '[clojure.string :as str])

(let [root (io/file "clj")
      namespaces (for [file (sort (file-seq root))
                       :when (str/ends-with? (.getName file) ".clj")]
                   (-> (str/join "." (.relativize (.toPath root) (.toPath file)))
                       (str/replace #"\.clj$" "")
                       (str/replace "_" "-")
                       symbol))
      errors (java.io.StringWriter.)]
  (binding [*warn-on-reflection* true
            *err* (java.io.PrintWriter. errors)]
    (apply require namespaces))
  (let [warnings (filter #(re-find #"entente[/.]|^Auto-boxing" %) (str/split-lines (str errors)))]
    (run! println warnings)
    (println (count namespaces) "namespaces," (count warnings) "warnings")
    (System/exit (if (seq warnings) 1 0))))
