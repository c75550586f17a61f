(ns entente.guarantees.home
  "The namespace that generated programs are written in.")

(set! *warn-on-reflection* true)

(def home
  (binding [*ns* (create-ns 'entente.guarantees.generated)]
    (refer-clojure)
    (require '[clojure.string]
             '[entente.async :as a]
             '[entente.gradual :as g]
             '[entente.guarantees.known :as known]
             '[entente.guarantees.plain :as plain]
             '[entente.guarantees.unknown :as u]
             '[entente.spec :as s])
    *ns*))

(defmacro at-home
  "Runs `body`, which compiles generated code."
  [& body]
  `(binding [*ns* home *warn-on-reflection* false] ~@body))
