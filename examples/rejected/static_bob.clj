(ns rejected.static-bob
  "Does not compile: Bob demands a proof that his program does not have."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]
   [relay :as r]))

(defn run []
  (g/session [k ::r/relay]
    (a/thread (a/>!! (k ::r/alice ::r/carol) (a/<!! (k ::r/bob ::r/alice))))
    (a/thread (g/static (a/>!! (k ::r/bob ::r/alice) 1)
                        (Thread/sleep 200)
                        (a/>!! (k ::r/bob ::r/dave) 2)))
    (a/thread (a/>!! (k ::r/dave ::r/carol) (a/<!! (k ::r/bob ::r/dave))))
    (+ (a/<!! (k ::r/alice ::r/carol)) (a/<!! (k ::r/dave ::r/carol)))))
