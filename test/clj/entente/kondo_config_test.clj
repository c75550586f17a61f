(ns entente.kondo-config-test
  (:require
   [clojure.edn :as edn]
   [clojure.java.io :as io]
   [clojure.string :as str]
   [clojure.test :refer [are deftest is]]
   [clojure.walk :as walk]))

(defn- exported [path]
  (io/resource (str "clj-kondo.exports/entente/entente/" path)))

(def ^:private config (edn/read-string (slurp (exported "config.edn"))))
(def ^:private hooks (-> config :hooks :macroexpand))

(defn- public-vars []
  (for [file (.list (io/file "clj/entente"))
        :when (str/ends-with? file ".clj")
        :let [lib (symbol (str "entente." (str/replace file #"\.clj$" "")))]
        public (vals (ns-publics (doto lib require)))]
    public))

(defn- binds-names? [public]
  (let [{:keys [macro arglists]} (meta public)]
    (and macro (some #(or (vector? %) ('#{bindings params clauses} %)) (apply concat arglists)))))

(deftest the-config-names-every-macro-that-binds
  (let [configured (set (concat (keys hooks) (keys (:lint-as config))))]
    (is (empty? (remove configured (map symbol (filter binds-names? (public-vars))))))
    (is (empty? (remove (set (map symbol (public-vars))) configured)))))

(defn- as-kondo-sees
  "The value of a form with Entente's macros replaced by their hooks."
  [form]
  (binding [*ns* (create-ns (gensym "kondo"))]
    (try
      (refer-clojure)
      (eval (walk/postwalk-replace hooks form))
      (finally (remove-ns (ns-name *ns*))))))

(deftest the-hooks-bind-what-the-macros-bind
  (load-string (slurp (exported "entente/kondo_hooks.clj")))
  (are [value form] (= value (as-kondo-sees (quote form)))
    [{} :p :q] (entente.gradual/session [k :p j :q] {} k j)
    [[1 :x] [2 :x]] (entente.spec/par-every [i [0 1 2] :when (pos? i)] i :x)
    [7] (entente.spec/bind [request 7] request)
    [:id :id] (entente.spec/per-key [id :id] id)
    [1 [2]] (entente.spec/loop again [n 1] n (entente.spec/recur again (inc n)))
    [] (entente.spec/graph des (0 1 2))
    [3 true] (let [body (entente.spec/defsession :a/ring [n] n (some? ring))] (body 3))
    true (do (entente.spec/defroles :a/worker :plain) (some? worker))))
