;; :reload-all gives core.async new protocols, which Entente's channels and hubs must then have.
(require '[clojure.core.async :as async]
         '[entente.async :as a]
         '[entente.gradual :as g]
         '[entente.spec :as s])

(s/defroles ::p ::q)

(def through-a-session
  '(g/session [k (s/--> Long ::p ::q)]
     (async/go (async/>! (k ::p ::q) 1))
     (async/<!! (k ::p ::q))))

(def through-a-mult
  '(let [in (a/chan)
         out (async/tap (a/mult in) (async/chan))]
     (async/go (a/>! in 1))
     (a/<!! out)))

(let [before (eval through-a-session)
      _ (require 'entente.gradual :reload-all)
      after (eval through-a-session)]
  (require 'entente.async :reload-all)
  (prn [before after (eval through-a-mult)]))

(shutdown-agents)
