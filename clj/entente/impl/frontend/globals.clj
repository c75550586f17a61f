(ns entente.impl.frontend.globals
  "Describes to the evaluator what a var holds: data, a function of a library, one whose body it can
  follow, or just something of a class. Descriptions.java has the format."
  (:require
   [clojure.core.protocols :as protocols]
   [entente.impl.frontend.expanded :as expanded]
   [entente.impl.spec.node :as node]
   [entente.impl.spec.role :as role])
  (:import
   (clojure.lang AFunction IRecord IType MultiFn Namespace Symbol Var)
   (entente.impl.frontend ClassFacts Descriptions Wire$Opaque)
   (entente.impl.runtime.sessions StandIns)
   (java.lang.reflect Field Modifier)
   (java.util Collections Map WeakHashMap)))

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
    ("clojure.core" "clojure.string" "entente.util") (compiled-as? home simple f)
    "entente.impl.frontend.caller" true
    "entente.impl.spec.node" (contains? #{"protocol" "session"} simple)
    "clojure.core.async.lab" (and (= "multiplex" simple) (compiled-as? home simple f))
    "clojure.test" (and (= "do-report" simple) (compiled-as? home simple f))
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
               :when (StandIns/areSame f (.getRawRoot found))]
           [:function home (name simple)])))

(def ^:private trusted-name
  "Matches the classes of Clojure's own libraries, of core.async, of Entente and of the usual
  loggers. What the evaluator does not know of these is like Java: it is taken to return."
  (re-pattern (str "(clojure\\.(core|core\\.(async|async\\.impl\\..*|protocols)|data|edn|instant"
                   "|java\\..*|lang\\..*|main|math|pprint|repl|spec\\..*|stacktrace|string"
                   "|template|test|tools\\.logging(\\..*)?|uuid|walk|xml|zip)"
                   "|io\\.pedestal\\.log|taoensso\\.timbre"
                   "|entente\\.(impl\\..*|[a-z]+|spec\\.lts))(\\$.*)?")))

(defn trusted? [text]
  (.matches (re-matcher trusted-name text)))

(def ^:private ^Map trusted-homes
  "Whether each namespace is trusted. A body names dozens of vars from the same few."
  (Collections/synchronizedMap (WeakHashMap.)))

(defn- trusted-var? [^Var found]
  (let [home (.-ns found)]
    (if-some [known (.get trusted-homes home)]
      known
      (doto (trusted? (str home)) (->> (.put trusted-homes home))))))

(defn- extended-reducers
  "The methods of the protocols for reducing that a user has extended to the class."
  [c]
  (for [protocol [protocols/CollReduce protocols/IKVReduce]
        [extended methods] (:impls protocol)
        [method f] methods
        :when (and extended
                   (.isAssignableFrom ^Class extended c)
                   (not (trusted? (.getName (class f)))))]
    (munge (name method))))

(defn own-methods
  "The names of the methods that a user's Clojure code gives to the instances of a class."
  [^Class c]
  (into (vec (extended-reducers c))
        (when-not (or (trusted? (.getName c)) (trusted? (.getPackageName c)))
          (ClassFacts/ownMethods c))))

(defn users-vars
  "Those of the vars that are in no trusted namespace."
  [vars]
  (into [] (remove trusted-var?) vars))

(defn leaf?
  "True for the name of a trusted class that holds no function of the user's, as a partial would."
  [class-name]
  (and (trusted? class-name)
       (not (re-matches #"clojure\.(core\$.+\$.+|lang\.AFunction\$1)" class-name))))

(defn asynchronous?
  "True for a namespace of core.async or of Entente."
  [home]
  (and (trusted? home) (some? (re-find #"^(entente\.|clojure\.core\.async)" home))))

(defn dispatch-kind [f]
  (cond
    (instance? MultiFn f) "multimethod"
    (.-__methodImplCache ^AFunction f) "protocol-method"))

(defn field-value [object ^Field field]
  (.get (doto field (.setAccessible true)) object))

(defn instance-fields [^Class c]
  (remove #(Modifier/isStatic (.getModifiers ^Field %)) (.getDeclaredFields c)))

(defn captured-values [f]
  (map #(field-value f %) (instance-fields (class f))))

(def ^:private anything [:unknown [:nil :false Object] nil false nil])

(def ^:private max-nesting
  "How deep compositions of functions are described."
  8)

(declare describe-within)

(defn- core-closure
  "Describes what `comp` or one of three transducers has made, as the closure of its model."
  [f describe-part]
  (let [[_ maker] (re-matches #"clojure\.core\$(comp|filter|keep|map)\$fn__\d+"
                              (.getName (class f)))
        fields (when maker (into {} (map (juxt #(.getName ^Field %) identity))
                                 (.getDeclaredFields (class f))))
        names (case maker "comp" ["f" "g"] "filter" ["pred"] ["f"])
        is-outermost? (not-any? #(contains? fields %) ["coll" "c1" "cs" "step"])]
    (when (and maker is-outermost? (every? fields names))
      (into [:made-by maker] (map #(describe-part (field-value f (fields %)))) names))))

(defn- describe-function
  "The description of `f`, if more than its class is known."
  [f nesting]
  (let [class-name (.getName (class f))
        source (expanded/source-of f)
        describe-part #(describe-within % (inc (long nesting)))]
    (cond
      source [:code source]
      (role/role-fn? f) [:helper "role" (Wire$Opaque. f)]
      (::node/session (meta f)) [:helper "protocol-of" (Wire$Opaque. (::node/session (meta f)))]
      (dispatch-kind f) [:helper (dispatch-kind f) (Wire$Opaque. f)]
      (leaf? class-name) (or (core-function f) (async-function f))
      (< (long max-nesting) (long nesting)) [:helper "unfollowed" Object]
      ;; with-meta has wrapped another function.
      (= "clojure.lang.AFunction$1" class-name)
      (describe-part (field-value f (.getDeclaredField (class f) "this$0")))
      :else (or (core-closure f describe-part) [:helper "loaded" (Wire$Opaque. f)]))))

(defn- describe-within [x nesting]
  (Descriptions/of x #(describe-function % nesting)))

(defn describe
  "The description of any value."
  [x]
  (describe-within x 0))

(defn- factory [^Var found ^String simple f]
  (let [[_ prefix record] (re-matches #"(->|map->)(.+)" simple)
        c (when record (.getMapping (.-ns found) (symbol record)))]
    (when (and (class? c)
               (or (.isAssignableFrom IRecord c) (and (= "->" prefix) (.isAssignableFrom IType c)))
               (.contains (.getName (class f)) (str "$" (munge simple) "__")))
      [:helper (if (= "->" prefix) "factory" "map->record") c])))

(defn- function? [x]
  (or (fn? x) (instance? MultiFn x)))

(defn var-named ^Var [home simple]
  (some-> (Namespace/find (Symbol/intern nil home)) (.findInternedVar (Symbol/intern nil simple))))

(defn- own-method?
  "True if the var of a protocol's method still holds that method."
  [^Var found root]
  (when-let [cache (when (instance? AFunction root) (.-__methodImplCache ^AFunction root))]
    (and (identical? (:protocol (meta found)) (:var (.-protocol cache)))
         (= (name (.-sym found)) (name (.-methodk cache))))))

(defn- describe-root [^Var found home simple root]
  (cond
    (not (.hasRoot found)) anything
    ;; Such as a lock, of which nothing matters but which one it is.
    (or (= Object (class root)) (node/protocol? root)) [:object (Wire$Opaque. root)]
    (not (function? root)) (describe root)
    ;; Such as print-method, or the methods of core.async's protocols. A call that the compiler has
    ;; inlined does not see a new root.
    (and (trusted? home) (or (not (fn? root)) (some (meta found) [:protocol :inline])))
    (Descriptions/byClass root)

    ;; So too for a protocol's method, if the object has its own.
    (and (:protocol (meta found)) (not (own-method? found root)))
    [:helper "unfollowed" Object]

    :else (or (factory found simple root) (describe root))))

(defn describe-var
  "Gives nil for a var that does not exist, or that is dynamic and has no function in force. Else it
  gives a witness, which is an array of the var and its root. For the real function of a library
  that is all. Any other comes in a vector, with whether the root is a function, and with the root's
  description."
  [home simple]
  (when-let [found (var-named home simple)]
    (let [root (.getRawRoot found)
          witness (object-array [found root])]
      (cond
        (and (.isDynamic found) (or (not (function? root)) (thread-bound? found))) nil
        (and (function? root) (library-fn? home simple root)) witness
        :else [witness (function? root) (describe-root found home simple root)]))))
