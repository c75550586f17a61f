(ns entente.impl.frontend.globals
  "Describes to the evaluator what a var holds: data, a function of a library, one whose body it can
  follow, or just something of a class. Descriptions.java has the format."
  (:require
   [entente.impl.frontend.expanded :as expanded]
   [entente.impl.spec.role :as role]
   [entente.impl.support.lazy :as lazy])
  (:import
   (clojure.lang IRecord Var)
   (entente.impl.frontend Descriptions Wire$Opaque)))

(set! *warn-on-reflection* true)

(defn compiled-as?
  "True if `f` is what a `defn` of this namespace and name compiled to, and not a replacement."
  [^String home ^String simple f]
  (let [expected (.concat (.concat (Compiler/munge home) "$") (Compiler/munge simple))
        actual (.getName (class f))]
    (or (.equals actual expected)
        (.startsWith actual (.concat expected "__"))
        ;; These three are not made by defn.
        (case expected
          "clojure.core$list" (= "clojure.lang.PersistentList$Primordial" actual)
          ("clojure.core$not_any_QMARK_" "clojure.core$not_every_QMARK_")
          (.startsWith actual "clojure.core$comp$")

          false))))

(defn- library-fn?
  "True if `f` is the real function that a library has under this name."
  [home simple f]
  (case home
    ("clojure.core" "clojure.string") (compiled-as? home simple f)
    ("clojure.core.async" "entente.async" "entente.gradual" "entente.impl.frontend.expanded")
    (let [actual (.getName (class f))]
      (or (.startsWith actual "clojure.core.async$")
          (.startsWith actual "entente.async$")
          (.startsWith actual "entente.gradual$")
          (.startsWith actual "entente.impl.")))

    false))

(defn- core-function [f]
  (when-let [[_ munged] (re-matches #"clojure\.core\$([^$]+?)(__\d+)?" (.getName (class f)))]
    (let [simple (Compiler/demunge munged)]
      (when (library-fn? "clojure.core" simple f)
        [:function "clojure.core" simple]))))

(defn- async-function [f]
  (first (for [home ["entente.async" "clojure.core.async"]
               :when (library-fn? home nil f)
               [simple ^Var found] (some-> (find-ns (symbol home)) ns-interns)
               :when (identical? f (.getRawRoot found))]
           [:function home (name simple)])))

(defn describe-function
  "The description of `f`, if more than its class is known."
  [f]
  (if-let [source (expanded/source-of f)]
    [:code source]
    (if (role/role-fn? f)
      [:helper "role" (Wire$Opaque. f)]
      (or (core-function f) (async-function f)))))

(defn describe
  "The description of any value."
  [x]
  (Descriptions/of x describe-function))

(defn- record-factory [^Var found ^String simple f]
  (let [[_ prefix record] (re-matches #"(->|map->)(.+)" simple)
        c (when record (.getMapping (.-ns found) (symbol record)))]
    (when (and (class? c)
               (.isAssignableFrom IRecord c)
               (.contains (.getName (class f)) (str "$" (munge simple) "__")))
      [:helper (if (= "->" prefix) "record" "map->record") c])))

(def ^:private plain-source (lazy/resolved 'entente.impl.frontend.plain-source/source-of))

(defn- plain-function [found home simple f]
  (when (and (compiled-as? home simple f)
             (not (re-find #"^clojure\.|^entente\.(impl\..*|[a-z]+|spec\.lts)$" home)))
    (some->> (@plain-source found f) (vector :code))))

(defn describe-var
  "Gives nil for a var that is dynamic or does not exist. Else it gives an array of the var and its
  root, whether the root is a function, and the root's description."
  [home simple follow-plain?]
  (when-let [^Var found (when (find-ns (symbol home)) (find-var (symbol home simple)))]
    (when-not (.isDynamic found)
      (let [root (.getRawRoot found)]
        [(object-array [found root])
         (fn? root)
         (cond
           (not (.hasRoot found)) [:unknown [:nil :false Object] nil false nil]
           (not (fn? root)) (describe root)
           (library-fn? home simple root) [:function home simple]
           :else (or (record-factory found simple root)
                     (describe-function root)
                     (when follow-plain? (plain-function found home simple root))
                     (Descriptions/byClass root)))]))))
