(ns entente.impl.frontend.analysis.models
  "Finds and lowers the models: Clojure definitions, which only the analysis
  runs, of the library functions that call back or start processes."
  (:require
   [clojure.walk :as walk]
   [entente.impl.frontend.analysis.async-models :as async-models]
   [entente.impl.frontend.analysis.code :as code]
   [entente.impl.frontend.analysis.core-models :as core-models]
   [entente.impl.frontend.analysis.expand :as expand]
   [entente.impl.frontend.analysis.lower :as lower]
   [entente.impl.frontend.analysis.value :as v]))

(set! *warn-on-reflection* true)

(defn- qualify
  "In a model, `a/` is entente.async and `m/` is another model or an intrinsic. The analysis knows
  these by name alone, so entente.async need not be loaded."
  [x]
  (if-let [full (and (symbol? x) ({"a" "entente.async" "m" "entente.model"} (namespace x)))]
    (symbol full (name x))
    x))

(defn- load-model [definition]
  (binding [*ns* (the-ns 'entente.impl.frontend.analysis.core-models)]
    (let [form (expand/expand {} (cons `fn (walk/postwalk qualify definition)))
          {:keys [source classes]} (lower/lower-fn form [] {:model? true})]
      (code/load-source source classes))))

(def ^:private groups
  (into {}
        (for [[sym & definition] (concat core-models/definitions async-models/definitions)]
          [(if (namespace sym) (qualify sym) (symbol "clojure.core" (name sym)))
           (delay (load-model definition))])))

(def names
  (set (keys groups)))

(defn has? [sym]
  (contains? groups sym))

(defn group [sym]
  @(groups sym))

(defn- made-by? [sym f]
  (and (= :closure (v/kind f)) (identical? (:root (:unit (group sym))) (:root (:unit (:group f))))))

(defn transducer-kinds
  "Nil unless `xf` is made only of clojure.core's transducers that keep no state, never stop early
  and add nothing at the end. Else a set, which has :expanding if one input may give many outputs."
  [xf]
  (cond
    (= (v/known-fn `identity) xf) #{}
    (made-by? 'entente.model/transducer xf) (if (some #(made-by? `mapcat %) (:captured xf))
                                              #{:expanding}
                                              #{})
    (and (made-by? `comp xf) (seq (:captured xf)))
    (let [kinds (map transducer-kinds (:captured xf))]
      (when (every? some? kinds)
        (reduce into kinds)))))
