(ns entente.impl.spec.history
  "Makes the entries of &hist, the vector of a protocol's actions so far.

  The entries have the form that Discourje gives them, which docs/protocols.md shows."
  (:require
   [clojure.string :as str]
   [entente.impl.spec.sort :as sort])
  (:import
   (entente.impl.spec.node Node)))

(set! *warn-on-reflection* true)

(defn- party
  "Splits a role's name, such as \"w[0 1]\", into its base and its indices."
  [role-name]
  (if-let [[_ base indices] (re-matches #"(?s)(.*)\[(-?\d{1,18}(?: -?\d{1,18})*)\]" role-name)]
    {:name-expr base :index-exprs (mapv parse-long (str/split indices #" "))}
    {:name-expr role-name :index-exprs []}))

(defn- sort-expression [{:keys [label] :as sort}]
  (sort/decide sort
               {:equal-to identity
                :member-of identity
                :otherwise (fn [_]
                             (try
                               (binding [*read-eval* false] (read-string label))
                               (catch RuntimeException _ label)))}))

(defn entry [^Node action]
  {:type (.-op action)
   :predicate (when-let [sort (.-sort action)] {:expr (sort-expression sort)})
   :sender (party (.-from action))
   :receiver (party (.-to action))})
