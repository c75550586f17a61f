(ns precompile
  "Compiles those of Entente's namespaces that the jar can ship as classes. script/precompile runs
  it on the oldest supported Clojure, whose classes also run on the later ones.

  A library such as core.async comes as source, in a version that the user chooses. Its classes are
  made as it loads, and a precompiled class cannot link to them. So a namespace stays source if:

    - it requires such a library;
    - it is public and leads to one that does, because :reload-all stops at a precompiled namespace;
    - or its ns form has the attribute {:keep-source true}.

  The build fails if the compiled classes show that this choice is not safe."
  (:require
   [class-file]
   [clojure.java.io :as io]
   [clojure.string :as str])
  (:import
   (java.io File PushbackReader)))

(set! *warn-on-reflection* true)

(def ^:private channel-makers
  "The public namespaces through which a program gets channels, or has them simulated."
  '[entente.gradual entente.async entente.simulate])

(defn- files
  "The files under a folder with this ending, each under its path without the ending."
  [folder ending]
  (let [base (.toPath (io/file folder))]
    (into {} (for [^File file (file-seq (io/file folder))
                   :let [path (str/join "/" (.relativize base (.toPath file)))]
                   :when (str/ends-with? path ending)]
               [(subs path 0 (- (count path) (count ending))) file]))))

(defn- path-of [library]
  (str/replace (namespace-munge library) \. \/))

;;; Choosing

(defn- read-namespace
  "The :name of a source file's namespace, the libraries that it :requires, and :keep-source."
  [file]
  (with-open [in (PushbackReader. (io/reader file))]
    (let [[_ library & clauses] (read in)]
      {:name library
       :keep-source (some :keep-source (cons (meta library) clauses))
       :requires (for [clause clauses
                       :when (and (seq? clause) (#{:require :use} (first clause)))
                       required (rest clause)]
                   (if (coll? required) (first required) required))})))

(defn- reached
  "The namespaces that `start` requires, directly or by way of those that pass `through?`."
  [namespaces through? start]
  (loop [seen #{}
         [library & more] [start]]
    (cond
      (nil? library) seen
      (or (seen library) (not (some-> (namespaces library) through?))) (recur seen more)
      :else (recur (conj seen library) (into more (:requires (namespaces library)))))))

(defn- stays-source? [namespaces library]
  (let [in-clojure? #(io/resource (str (path-of %) "__init.class"))
        requires-library? #(not-every? (some-fn namespaces in-clojure?) (:requires (namespaces %)))]
    (or (:keep-source (namespaces library))
        (requires-library? library)
        (and (not (str/starts-with? library "entente.impl."))
             (some requires-library? (reached namespaces any? library))))))

(defn- namespaces-in
  "Each namespace under its name, with :precompiled? set."
  [sources]
  (let [all (into {} (map (comp (juxt :name identity) read-namespace)) (vals sources))]
    (update-vals all #(assoc % :precompiled? (not (stays-source? all (:name %)))))))

;;; Checking

(defn- classes-in
  "Each compiled class under its path, with its :file, and its :owner if that is in `namespaces`."
  [folder namespaces]
  (let [by-path (update-keys namespaces path-of)]
    (into {} (for [[path file] (files folder ".class")
                   :let [stem (str/replace path #"\$.*|__init$" "")]]
               ;; A type is in a folder that is named after its namespace.
               [path {:file file
                      :owner (or (by-path stem) (by-path (str/replace stem #"/[^/]*$" "")))}]))))

(defn- links-to-source
  "For each namespace that names a class which another makes as it loads, one such class."
  [classes]
  (into {} (for [{:keys [file owner]} (vals classes)
                 :when owner
                 named (class-file/names file)
                 :let [target (classes named)]
                 :when (and target
                            (not (:precompiled? (:owner target)))
                            (not= (:name owner) (:name (:owner target))))]
             [(:name owner) (str/replace named \/ \.)])))

(defn- reload-problems
  "After :reload-all, a namespace that was not loaded again would still use the old classes."
  [namespaces library linked]
  (let [loaders (filter #((reached namespaces any? %) library) channel-makers)]
    (for [public (or (seq loaders) (take 1 channel-makers))
          :when (not ((reached namespaces (complement :precompiled?) public) library))]
      (str library " uses the class " linked ", so :reload-all must reach it. Require it in "
           public "."))))

(defn- problems [namespaces classes]
  (mapcat (fn [[library linked]]
            (if (:precompiled? (namespaces library))
              [(str library " cannot be precompiled: it uses the class " linked
                    ", which is made at load time. Move that use, or add {:keep-source true}.")]
              (reload-problems namespaces library linked)))
          (sort (links-to-source classes))))

;;; Writing

(defn- compile-all!
  "Compiles every namespace into the folder, and with them the libraries that they load."
  [namespaces folder]
  (.mkdirs (io/file folder))
  (binding [*compile-path* folder
            *compile-files* true
            *compiler-options* {}]
    (apply require (sort (keys namespaces)))))

(defn- copy-precompiled!
  "Clojure loads a class only if it is newer than its source, and a jar rounds times to 2 s."
  [classes sources output]
  (let [newest (apply max (map #(.lastModified ^File %) (vals sources)))
        modified (max (System/currentTimeMillis) (+ (long newest) 4000))]
    (doseq [[path {:keys [file owner]}] classes
            :when (:precompiled? owner)
            :let [copy (io/file output (str path ".class"))]]
      (io/make-parents copy)
      (io/copy file copy)
      (.setLastModified copy modified))))

(defn -main [source-folder scratch output]
  (let [sources (files source-folder ".clj")
        namespaces (namespaces-in sources)
        _ (compile-all! namespaces scratch)
        classes (classes-in scratch namespaces)]
    (when-let [found (seq (problems namespaces classes))]
      (run! println found)
      (System/exit 1))
    (copy-precompiled! classes sources output)
    (println "Precompiled" (count (filter :precompiled? (vals namespaces))) "of"
             (count namespaces) "namespaces with Clojure" (clojure-version))
    (System/exit 0)))
