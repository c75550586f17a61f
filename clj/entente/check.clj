(ns entente.check
  "Checks a whole project's core.async code, unchanged. Run it as `clojure -M -m entente.check` or
  `lein run -m entente.check`, and add `--help` for the options."
  (:require
   [entente.impl.tools.project.command :as command]
   [entente.impl.tools.project.run :as run]))

(set! *warn-on-reflection* true)

(defn run
  "Loads the namespaces below the paths, again if they are loaded, and checks their entry points.
  Loading runs their top-level forms. Gives a map of the :findings, the :entries, the number of
  :namespaces, and the :failures to load.

    :paths           folders and files; by default src and test
    :baseline        a file; only what is new since it was written is a finding
    :write-baseline  a file in which to record the findings and proofs
    :budget          the most states to explore for one entry point
    :load-timeout    the most seconds that one top-level form may run"
  ([] (run {}))
  ([options] (run/run options)))

(defn -main [& command-line]
  (command/main command-line))
