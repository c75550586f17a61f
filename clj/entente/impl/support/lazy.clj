(ns entente.impl.support.lazy
  "Loads a namespace when it is first needed, to keep requiring Entente quick.")

(set! *warn-on-reflection* true)

;; :reload-all redefines Entente's types, but reaches no namespace that was loaded lazily. So all
;; count as not loaded from here, and :reload-all adds back those that it does reach.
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
