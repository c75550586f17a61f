(ns entente.impl.support.lazy
  "Loads a namespace when it is first needed, to keep requiring Entente quick."
  {:keep-source true})

(set! *warn-on-reflection* true)

;; :reload-all redefines Entente's types, but skips the namespaces that were loaded lazily, which
;; would go on using the old types. So this marks all of Entente's namespaces as not loaded.
;; :reload-all marks those that it reloads, and the others are loaded again when next needed.
;; A precompiled namespace never runs twice, so this one is kept as source.
(when (thread-bound? #'clojure.core/*loaded-libs*)
  (dosync
    (commute (.getRawRoot #'clojure.core/*loaded-libs*)
             (fn [libs] (into (empty libs) (remove #(.startsWith (name %) "entente.")) libs)))))

(defn resolved
  "A delay of the var that a qualified symbol names. Unlike requiring-resolve,
  it never gives a var whose namespace another thread is still loading."
  [qualified]
  (delay
    (locking clojure.lang.RT/REQUIRE_LOCK
      (require (symbol (namespace qualified)))
      (find-var qualified))))
