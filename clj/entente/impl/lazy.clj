(ns entente.impl.lazy
  "Loads a namespace when it is first needed, to keep requiring Entente quick.")

(set! *warn-on-reflection* true)

(defn resolved
  "A delay of the var that a qualified symbol names. Unlike requiring-resolve,
  it never gives a var whose namespace another thread is still loading."
  [qualified]
  (delay
    (locking clojure.lang.RT/REQUIRE_LOCK
      (require (symbol (namespace qualified)))
      (find-var qualified))))
