(defproject entente "0.1.0"
  :description "Gradual multiparty session typing for Clojure and core.async"
  :dependencies [[org.clojure/clojure "1.12.7"]
                 [org.clojure/core.async "1.9.865"]
                 [org.clojure/data.json "2.5.2"]
                 [org.clojure/tools.cli "1.4.256"]]
  :source-paths ["clj"]
  :test-paths ["test/clj" "examples"]
  :resource-paths ["resources" "target/java" "target/native/release"]
  :target-path "target/lein"
  ;; The task is in script/tasks. It builds the Rust library and the Java classes.
  :prep-tasks ["build-native"]
  ;; Only the jar gets precompiled classes, so work on the sources never meets stale ones.
  :filespecs [{:type :fn
               :fn (fn [project] ((requiring-resolve 'leiningen.precompile/filespec) project))}]
  :profiles {:dev {:dependencies [[org.clojure/test.check "1.1.3"]
                                  [org.clojure/tools.logging "1.3.0"]]}
             :oldest {:dependencies [[org.clojure/clojure "1.11.1"]
                                     [org.clojure/core.async "1.6.673"]]}})
