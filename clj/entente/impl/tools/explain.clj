(ns entente.impl.tools.explain
  "Works out what g/explain has been given, and has the right part of Entente word it."
  (:require
   [entente.impl.gradual.explain :as explain]
   [entente.impl.support.lazy :as lazy]))

(set! *warn-on-reflection* true)

(def ^:private lint-result? (lazy/resolved 'entente.impl.tools.lint.explain/result?))
(def ^:private lint-text (lazy/resolved 'entente.impl.tools.lint.explain/text))

(def ^:private simulation-text (lazy/resolved 'entente.impl.tools.simulation.explain/text))

(defn- simulation-result? [x]
  (and (map? x) (not (sorted? x)) (contains? x :runs) (contains? x :findings)))

(defn text [x]
  (cond
    (instance? Throwable x) (explain/exception-text x)
    (explain/report? x) (explain/text x)
    (simulation-result? x) (@simulation-text x)
    (@lint-result? x) (@lint-text x)
    :else (throw (IllegalArgumentException.
                   (str "g/explain takes a report, a lint result or an exception, not "
                        (if (nil? x) "nil" (.getName (class x))))))))
