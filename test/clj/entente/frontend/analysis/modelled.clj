(ns entente.frontend.analysis.modelled
  "The names of the functions that the checker has models of. Tests that must cover every model
  read them here, so that they need to know nothing else of the checker's insides."
  (:require
   [entente.impl.frontend.analysis :as analysis]))

(defn- qualified [library kind]
  (map #(symbol library %) (kind @analysis/modelled)))

(def core-functions
  "The sorted symbols of clojure.core and clojure.string."
  (vec (into (sorted-set)
             (concat (qualified "clojure.core" :pure)
                     (qualified "clojure.core" :other)
                     (qualified "clojure.string" :string)))))

(def async-functions
  "The sorted symbols of entente.async that a session follows."
  (vec (disj (into (sorted-set) (qualified "entente.async" :async)) 'entente.async/monitor)))
