(ns leiningen.precompile
  (:require
   [clojure.string :as str]
   [leiningen.core.classpath :as classpath]
   [leiningen.core.eval :as eval]
   [leiningen.core.main :as main]
   [leiningen.core.project :as project]))

(defn precompile
  "Compile the namespaces that the jar ships as classes."
  [project]
  (let [jars (classpath/resolve-managed-dependencies :dependencies
                                                     :managed-dependencies
                                                     (project/merge-profiles project [:oldest]))]
    (binding [eval/*dir* (:root project)
              eval/*env* {"ENTENTE_PROFILE" "release"}
              eval/*pump-in* false]
      (when-not (zero? (eval/sh "bash" "script/precompile"
                                (str/join java.io.File/pathSeparator jars)))
        (main/abort "script/precompile failed.")))))

(defn filespec
  "Precompiles, and tells the jar task where the classes are."
  [project]
  (precompile project)
  {:type :path :path (str (:root project) "/target/precompiled")})
