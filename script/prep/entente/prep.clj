(ns entente.prep
  "What `clojure -X:deps prep` runs when Entente is a git or local dependency.")

(defn build
  "Builds the Rust library and the Java classes, without Leiningen."
  [_]
  (let [builder (doto (ProcessBuilder. ["bash"
                                        "script/build"
                                        (System/getProperty "java.class.path")])
                  (.inheritIO))]
    (.put (.environment builder) "ENTENTE_PROFILE" "release")
    (when-not (zero? (.waitFor (.start builder)))
      (throw (ex-info "Entente's script/build failed; see its output above." {})))))
