(ns entente.impl.spec.registry
  "Holds the roles that s/defrole has declared and the protocols that s/defsession has defined.

  Each keyword has an atom of its own, called its cell. An automaton remembers which cells it read,
  so redefining one name makes only the automata that used it out of date."
  (:require
   [entente.impl.spec.error :as error]
   [entente.impl.spec.scope :as scope]))

(set! *warn-on-reflection* true)

;; A map from keyword to cell. A cell holds the role's name.
(defonce roles (atom {}))

;; A map from keyword to cell. A cell holds a map from arity to definition.
(defonce sessions (atom {}))

(defn cell!
  "The cell of a keyword. It is made if there is none yet."
  [registry k]
  (get (swap! registry update k #(or % (atom nil))) k))

(defn look-up [registry scope k]
  (some->> (get @registry k) (scope/read scope)))

(defn definition [scope k arity place]
  (let [arities (or (look-up sessions scope k)
                    (throw (error/unknown "protocol" k (keys @sessions)
                                          "Define it with s/defsession." place)))]
    (or (get arities arity)
        (throw (error/wrong-arity (str "Protocol " k) arity (keys arities) place)))))

(defn reserve-var!
  "Interns the var that will hold a namespaced keyword's function, such as `worker` for ::worker.
  Gives nil if the user has defined that name, or has referred it from outside clojure.core."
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
