(ns entente.frontend.analysis.sample-files
  "Source files whose saved text may differ from what was loaded."
  (:require
   [clojure.java.io :as io]
   [entente.impl.frontend.loaded-code :as loaded-code])
  (:import
   (java.io File StringReader)))

(defn new-file
  "Gives a map of a new :file, its namespace's :home, and a function that gives its :text."
  []
  (let [home (gensym "loaded-code-sample")]
    {:file (doto (File/createTempFile "sample" ".clj") .deleteOnExit)
     :home home
     :text #(str "(ns " home " (:require [entente.async :as a] [clojure.core.async :as plain]))\n"
                 %)}))

(defn save! [{:keys [file text]} code]
  (spit file (text code)))

(defn load-buffer!
  "Loads the code under the file's name, as an editor does with a buffer."
  [{:keys [file text]} code]
  (Compiler/load (StringReader. (text code)) (str file) (.getName (io/file file))))

(defn follows?
  "Loads one text while the file has another, and tells whether `f` is then followed."
  [loaded saved]
  (let [sample (doto (new-file) (save! saved) (load-buffer! loaded))]
    (some? (loaded-code/code-of (class @(ns-resolve (:home sample) 'f)) nil))))
