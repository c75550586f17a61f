(ns entente.impl.spec.clojure-spec
  "What s/valid needs of clojure.spec, other than validating. It is loaded when first needed."
  (:require
   [clojure.spec.alpha :as spec]
   [clojure.string :as str]
   [entente.impl.spec.error :as error]))

(set! *warn-on-reflection* true)

(defn check-registered!
  "Throws if it is given the name of a spec that is not registered."
  [spec-or-name place]
  (when (and (ident? spec-or-name) (not (contains? (spec/registry) spec-or-name)))
    (let [known (remove #(some-> (namespace %) (.startsWith "clojure.")) (keys (spec/registry)))
          remedy "Register it before the protocol is used."]
      (throw (error/unknown "spec" spec-or-name known remedy place)))))

(defn first-problem
  "The :path in a value at which it first fails a spec, and a :text that says how."
  [spec-or-name value]
  (let [problems (::spec/problems (spec/explain-data spec-or-name value))
        {:keys [in pred via] found :val} (first problems)
        names (distinct (filter ident? [(peek via) spec-or-name]))]
    {:path in
     :text (str (error/brief found) " fails " (error/brief (spec/abbrev pred))
                (when (seq names) (str " in spec " (str/join " of " names))))}))
