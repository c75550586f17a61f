;; What script/repl evaluates before its first prompt.
(require '[clojure.java.io :as io]
         '[clojure.string :as str]
         '[entente.async :as a]
         '[entente.diagram :as d]
         '[entente.explore :as e]
         '[entente.gradual :as g]
         '[entente.lint :as l]
         '[entente.spec :as s])

(let [examples (for [file (sort (.list (io/file "examples")))
                     :when (str/ends-with? file ".clj")]
                 (symbol (str/replace (str/replace file #"\.clj$" "") "_" "-")))]
  (apply require examples)
  (println "Examples:" (str/join ", " examples))
  (println "Aliases: a (async), d (diagram), e (explore), g (gradual), l (lint), s (spec)")
  (println "Try (relay/slow-bob), (g/explain (relay/report)) or (print (d/mermaid :relay/relay))"))
