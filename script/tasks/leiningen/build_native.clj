(ns leiningen.build-native
  (:require
   [clojure.string :as str]
   [leiningen.core.classpath :as classpath]
   [leiningen.core.eval :as eval]
   [leiningen.core.main :as main]))

(defn build-native
  "Build the Rust library and the Java classes."
  [project]
  (let [jars (classpath/resolve-managed-dependencies :dependencies :managed-dependencies project)]
    (binding [eval/*dir* (:root project)
              eval/*env* {"ENTENTE_PROFILE" "release"}
              eval/*pump-in* false]
      (when-not (zero? (eval/sh "bash" "script/build" (str/join java.io.File/pathSeparator jars)))
        (main/abort "script/build failed.")))))
