(ns entente.precompile-test
  "The choice and the checks of script/lib/precompile.clj, on small projects."
  (:require
   [clojure.java.io :as io]
   [clojure.java.shell :as shell]
   [clojure.string :as str]
   [clojure.test :refer [deftest is]])
  (:import
   (java.io File)
   (java.nio.file Files)
   (java.nio.file.attribute FileAttribute)))

(def ^:private sound-project
  '{"lib/library.clj" [(ns library) (defprotocol Port (fetch [port]))]
    "clj/entente/gradual.clj" [(ns entente.gradual
                                 (:require [entente.impl.pure] [entente.impl.port]))]
    "clj/entente/spec.clj" [(ns entente.spec (:require [clojure.set] [entente.impl.pure.part]))]
    "clj/entente/impl/port.clj" [(ns entente.impl.port (:require [library]))
                                 (deftype Chan [] library/Port (fetch [_] 1))]
    "clj/entente/impl/pure.clj" [(ns entente.impl.pure (:require [entente.impl.port :as port]))
                                 (defn make [] [(port/->Chan) 1.5 12345678901])]
    "clj/entente/impl/pure/part.clj" [(ns entente.impl.pure.part) (deftype Part [])]
    "clj/entente/impl/kept.clj" [(ns entente.impl.kept "Stays source." {:keep-source true})]})

(defn- precompiled
  "The :exit status, the :out text and the names of the :classes, for the project with changes."
  [changes]
  (let [root (.toFile (Files/createTempDirectory "entente" (make-array FileAttribute 0)))
        in-root #(str (io/file root %))
        jars (filter #(str/ends-with? % ".jar")
                     (.split (System/getProperty "java.class.path") File/pathSeparator))]
    (try
      (doseq [[path forms] (merge sound-project changes)]
        (spit (doto (io/file root path) io/make-parents) (apply pr-str forms)))
      (assoc (shell/sh (str (io/file (System/getProperty "java.home") "bin" "java"))
                       "-XX:TieredStopAtLevel=1"
                       "-cp" (str/join File/pathSeparator
                                       (list* "script/lib" (in-root "clj") (in-root "lib") jars))
                       "clojure.main" "-m" "precompile"
                       (in-root "clj") (in-root "all") (in-root "out"))
             :classes (set (keep #(second (re-matches #"([^$]+)\.class" (.getName ^File %)))
                                 (file-seq (io/file root "out")))))
      (finally (run! io/delete-file (reverse (file-seq root)))))))

(deftest only-what-is-apart-from-libraries-is-precompiled
  (is (= {:exit 0 :classes #{"spec__init" "pure__init" "part__init" "Part"}}
         (select-keys (precompiled {}) [:exit :classes]))))

(deftest each-unsafe-namespace-is-named-and-fails-the-build
  (let [{:keys [exit out classes]}
        (precompiled
          '{"clj/entente/impl/calls.clj" [(ns entente.impl.calls (:require [entente.impl.port]))
                                          (defn f [port] (library/fetch port))]
            "clj/entente/impl/names.clj" [(ns entente.impl.names (:require [entente.impl.port]))
                                          (def type-of-port entente.impl.port.Chan)]
            "clj/entente/gradual.clj" [(ns entente.gradual (:require [entente.impl.pure]))]})]
    (is (= [1 #{}] [exit classes]))
    (is (re-find #"calls cannot be precompiled: it uses the class library\.Port" out))
    (is (re-find #"names cannot be precompiled: it uses the class entente\.impl\.port\.Chan" out))
    (is (re-find #"port uses the class library\.Port.*Require it in entente\.gradual" out))))
