(require '[entente.gradual :as g]
         '[entente.spec :as s]
         'relay)

(defn use-lazily-loaded-parts []
  [(with-out-str (g/explain (relay/report)))
   (s/to-json :relay/relay)
   (try (relay/slow-alice) (catch Exception e (:reason (ex-data e))))])

(let [before (relay/slow-bob)
      parts (use-lazily-loaded-parts)]
  (require 'entente.async 'entente.gradual 'entente.spec :reload)
  (require 'relay :reload-all)
  (System/gc)
  (println before (relay/slow-bob) (= parts (use-lazily-loaded-parts))))

(shutdown-agents)
