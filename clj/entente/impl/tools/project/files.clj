(ns entente.impl.tools.project.files
  "Finds a project's source files, and the namespace that each declares."
  (:require
   [clojure.java.io :as io]
   [clojure.string :as str])
  (:import
   (clojure.lang LineNumberingPushbackReader)
   (java.io File StringReader)))

(set! *warn-on-reflection* true)

(defn refuse [& text]
  (throw (ex-info (apply str text) {:reason :entente/invalid-option})))

(defn reader ^LineNumberingPushbackReader [text]
  (LineNumberingPushbackReader. (StringReader. text)))

(defn- declared-namespace
  "The name in the file's ns form, or nil. Throws if the text before that cannot be read."
  [text]
  (binding [*read-eval* false *default-data-reader-fn* tagged-literal]
    (let [in (reader text)]
      (loop []
        (let [form (read {:read-cond :allow :eof ::end} in)
              head (when (seq? form) (first form))]
          (cond
            (contains? '#{ns clojure.core/ns} head) (second form)
            ;; What follows may need aliases to be read, and is no place for an ns form.
            (or (= ::end form) (str/starts-with? (str head) "def") (= 'in-ns head)) nil
            :else (recur)))))))

(defn- shown-path
  "Relative to the working folder if it is inside that, and with forward slashes."
  [^File file]
  (let [here (.toPath (.getAbsoluteFile (io/file "")))
        path (.normalize (.toPath (.getAbsoluteFile file)))]
    (str/replace (str (if (.startsWith path here) (.relativize here path) path))
                 File/separator "/")))

(defn- source-file [^File file]
  (let [path (shown-path file)
        text (slurp file :encoding "UTF-8")
        [home failure] (try [(declared-namespace text)] (catch RuntimeException e [nil e]))
        expected (when home
                   (str (str/replace (namespace-munge home) \. \/) (re-find #"\.\w+$" path)))
        in-place? (and home (str/ends-with? (str "/" path) (str "/" expected)))]
    {:path path
     :text text
     :home home
     :failure failure
     :file (if in-place? expected path)
     :root (when in-place? (io/file (subs path 0 (- (count path) (count expected))) "."))}))

(defn- source? [^File file]
  ;; A name that starts with a dot is an editor's lock or backup.
  (and (.isFile file) (re-matches #"[^.].*\.cljc?" (.getName file))))

(defn default-paths []
  (or (not-empty (filterv #(.isDirectory (io/file %)) ["src" "test"]))
      (refuse "There is no src or test folder here. Name the folders to check.")))

(defn source-files
  "Each .clj and .cljc file in or below the paths, in a fixed order. It is a map of its :path as
  people see it, its :text, its :home namespace if any, its :file as Clojure names it, and the
  classpath :root that this implies. One that cannot be read has that :failure."
  [paths]
  (let [found (for [path paths
                    :let [top (io/file path)]
                    file (if (.exists top)
                           (sort (filter source? (file-seq top)))
                           (refuse "There is no file or folder " path "."))]
                file)]
    (or (not-empty (into [] (comp (map source-file) (distinct)) found))
        (refuse "There is no .clj or .cljc file in " (str/join " or " paths) "."))))
