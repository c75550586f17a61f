(ns entente.frontend.analysis.modelled
  "The names of the functions that the checker has models of. Tests that must cover every model
  read them here, so that they need to know nothing else of the checker's insides."
  (:require
   [entente.impl.frontend.analysis.channels :as channels]
   [entente.impl.frontend.analysis.models :as models]
   [entente.impl.frontend.analysis.pure :as pure]))

(defn- qualified [library names]
  (map #(symbol library (name %)) names))

(defn- defined-as-models [library]
  (filter #(= library (namespace %)) models/names))

(def core-functions
  "The sorted symbols of clojure.core and clojure.string."
  (vec (into (sorted-set)
             (concat (qualified "clojure.core" (into pure/names '[apply deref reduced]))
                     (qualified "clojure.string" (keys pure/string-results))
                     (defined-as-models "clojure.core")))))

(def async-functions
  "The sorted symbols of entente.async."
  (vec (into (sorted-set)
             (concat (qualified "entente.async" (keys channels/rules))
                     (qualified "entente.async" '[chan go io-thread thread thread-call])
                     (defined-as-models "entente.async")))))
