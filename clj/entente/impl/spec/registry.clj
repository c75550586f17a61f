(ns entente.impl.spec.registry
  "The declared roles and the defined protocols. Each name has a cell of its own,
  so that redefining one leaves the automata that never read it alone."
  (:require
   [entente.impl.spec.error :as error]
   [entente.impl.spec.scope :as scope]))

(set! *warn-on-reflection* true)

(defonce roles (atom {}))

(defonce ^{:doc "Each cell holds a map from arity to definition."} sessions (atom {}))

(defn cell!
  "The cell of a keyword, made if it has none."
  [registry k]
  (get (swap! registry update k #(or % (atom nil))) k))

(defn look-up [registry scope k]
  (some->> (get @registry k) (scope/read scope)))

(defn definition [scope k arity place]
  (let [arities (or (look-up sessions scope k)
                    (throw (error/unknown "protocol" k (keys @sessions) "Define it with s/defsession." place)))]
    (or (get arities arity)
        (throw (error/wrong-arity (str "Protocol " k) arity (keys arities) place)))))

(defn reserve-var!
  "The var for a namespaced keyword's function. It is nil if the name is taken by
  a definition of the user's, or refers to one outside clojure.core."
  [k]
  (let [home (or (some-> (namespace k) symbol find-ns) *ns*)
        core (find-ns 'clojure.core)
        sym (symbol (name k))]
    (when (and (namespace k) (not= home core))
      (let [taken (get (ns-map home) sym)
            owner (when (var? taken) (:ns (meta taken)))]
        (when (or (nil? taken)
                  (= owner core)
                  (and (= owner home) (or (::interned (meta taken)) (not (bound? taken)))))
          (doto (intern home sym)
            (alter-meta! assoc ::interned true)))))))

(defn intern-fn! [k f]
  (some-> ^clojure.lang.Var (reserve-var! k) (.bindRoot f)))
