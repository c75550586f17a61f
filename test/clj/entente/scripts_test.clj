(ns entente.scripts-test
  "The checks of layers and of line width, on small projects with planted violations."
  (:require
   [clojure.java.io :as io]
   [clojure.java.shell :as shell]
   [clojure.test :refer [are deftest is]])
  (:import
   (java.nio.file Files)
   (java.nio.file.attribute FileAttribute)))

(load-file "script/lib/layers.clj")

(defn- in-project
  "Calls f with a temporary folder that holds these files."
  [files f]
  (let [root (.toFile (Files/createTempDirectory "entente" (make-array FileAttribute 0)))]
    (try
      (doseq [[path text] files]
        (spit (doto (io/file root path) io/make-parents) text))
      (f root)
      (finally (run! io/delete-file (reverse (file-seq root)))))))

(def ^:private sound-project
  {"clj/entente/spec.clj" "(ns entente.spec (:require [entente.impl.spec.sort]))"
   "clj/entente/impl/spec/sort.clj" "\"entente.impl.tools\" ; entente.impl.tools\n'entente.spec/cat"
   "clj/entente/impl/tools/lts/walk.clj" "(:import (entente.impl.runtime.channels Port))"
   "clj/entente/impl/tools/lint/check.clj" "[entente.impl.tools.lts.walk]"
   "java/entente/impl/bridge/Native.java" "/** See entente.impl.runtime.channels.Port. */"
   "java/entente/impl/runtime/Port.java" "import entente.impl.bridge.Native;"
   "src/lib.rs" "pub use check::Checker;"
   "src/protocol/mod.rs" "// crate::check\n#[cfg(test)]\nmod tests { use crate::check; }"
   "src/check/mod.rs" "pub use search::Checker;"
   "src/check/state/mod.rs" "use std::fmt; use crate::protocol::Term;"
   "src/check/state/part.rs" "pub(in crate::check) fn f() {}"
   "src/check/checker.rs" "use super::search::Search; use super::host::Host;"
   "src/check/host.rs" "use super::checker::Reply;"
   "src/check/search/mod.rs" "use super::state::State;"})

(defn- violations [path text]
  (in-project (assoc sound-project path text) (comp vec layers/violations)))

(deftest a-sound-project-has-no-violation
  (is (= [] (in-project sound-project (comp vec layers/violations)))))

(deftest a-use-of-a-later-folder-is-found
  (are [path text message] (= [(str path ":2: " message ", which comes after it")]
                              (violations path (str "\n" text)))
    "clj/entente/impl/spec/x.clj" "[entente.impl.tools.lts.walk :as walk]"
    "spec may not use tools"

    "clj/entente/impl/spec/x.clj" "(lazy/resolved 'entente.impl.tools.lts.walk/follow)"
    "spec may not use tools"

    "clj/entente/impl/spec/x.clj" "(:import (entente.impl.runtime.channels Port))"
    "spec may not use runtime"

    "clj/entente/impl/tools/x.clj" "[entente.spec :as s]"
    "tools may not use public"

    "clj/entente/impl/tools/x.clj" "(lazy/resolved 'entente.spec/to-json)"
    "tools may not use public"

    "java/entente/impl/bridge/X.java" "import entente.impl.runtime.channels.Port;"
    "bridge may not use runtime"

    "src/protocol/x.rs" "use crate::{protocol::{self, Term}, check::{state::State}};"
    "protocol may not use check"

    "src/protocol/x.rs" "fn f(_: crate::Checker) {}"
    "protocol may not use check"))

(deftest a-cycle-between-subfolders-is-found
  (is (= ["src/check/search/mod.rs:1: in src/check, search uses state, which leads back to search"
          "src/check/state/x.rs:1: in src/check, state uses search, which leads back to state"]
         (violations "src/check/state/x.rs" "use crate::check::Checker;")))
  (is (= 2 (count (violations "src/check/search/x.rs" "use crate::check::checker::Reply;"))))
  (is (= 2 (count (violations "clj/entente/impl/tools/lts/x.clj"
                              "[entente.impl.tools.lint.check]")))))

(deftest a-new-top-folder-must-be-given-a-place
  (is (= ["src/new/mod.rs:1: add new to the order in script/lib/layers.clj"]
         (violations "src/new/mod.rs" "use crate::protocol;"))))

(deftest width-is-counted-in-characters
  (are [width status] (= status (in-project {"x.clj" (apply str (repeat width "→"))}
                                            #(:exit (shell/sh "script/check-width"
                                                              (str % "/x.clj")))))
    100 0
    101 1))
