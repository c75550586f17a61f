(ns entente.impl.tools.diagram.graphviz
  "Runs the Graphviz program to turn DOT text into an SVG, PNG or PDF file."
  (:require
   [clojure.java.io :as io]
   [clojure.string :as str])
  (:import
   (java.io File IOException)
   (java.util List)
   (java.util.concurrent TimeUnit)))

(set! *warn-on-reflection* true)

(defn- start ^Process [^List command ^File log]
  (try
    (-> (ProcessBuilder. command) (.redirectErrorStream true) (.redirectOutput log) .start)
    (catch IOException cause
      (throw (IOException.
               (str "Graphviz's " (first command) " could not be run. Install Graphviz, give its "
                    "path as :program, or use entente.diagram/mermaid, which needs nothing.")
               cause)))))

(defn- run [command log timeout]
  (let [process (start command log)]
    (try
      (when-not (.waitFor process (long timeout) TimeUnit/MILLISECONDS)
        (throw (ex-info (str "Graphviz took more than " timeout " ms. Draw the protocol with"
                             " smaller parameters, draw one role's view, or raise :timeout.")
                        {:reason :entente/limit})))
      (when-not (zero? (.exitValue process))
        (throw (IOException. (str "Graphviz failed: " (str/trim (slurp log))))))
      (finally (.destroyForcibly process)))))

(defn- picture-format [^File file]
  (or (second (re-find #"\.(svg|png|pdf)$" (str/lower-case (.getName file))))
      (throw (IllegalArgumentException.
               (str "The name of a picture must end in .svg, .png or .pdf: " file)))))

(defn render
  "Draws DOT text into a file, which is touched only if Graphviz succeeds."
  [dot ^File file {:keys [program timeout] :or {program "dot" timeout 60000}}]
  (let [[in out log :as scratch] (mapv #(File/createTempFile "entente" %) [".dot" ".out" ".log"])]
    (try
      (spit in dot)
      (run [(str program) (str "-T" (picture-format file)) (str "-o" out) (str in)] log timeout)
      (io/copy out file)
      file
      (finally (run! #(io/delete-file % true) scratch)))))
