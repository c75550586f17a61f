;; Runs the example, and tells whether Entente was loaded from its classes or from its sources.
(require '[entente.spec :as s]
         'relay)

(let [loader (.getClassLoader (class s/defrole))]
  (println (relay/slow-bob)
           (if (instance? clojure.lang.DynamicClassLoader loader) "sources" "classes")))

(shutdown-agents)
