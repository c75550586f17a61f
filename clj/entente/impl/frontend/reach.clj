(ns entente.impl.frontend.reach
  "Tells whether calling a loaded function may use a channel, wait or set a var, from the names in
  its class and in the classes that it can reach through vars. This is much cheaper than finding its
  source."
  (:require
   [clojure.string :as str]
   [entente.impl.frontend.class-files :as class-files]
   [entente.impl.frontend.globals :as globals])
  (:import
   (clojure.lang AFunction Delay IProxy IRef MultiFn)
   (entente.impl.frontend Descriptions)
   (java.lang.reflect Method)))

(set! *warn-on-reflection* true)

(def ^:private max-reach
  "Past this many functions and classes, the answer is that it may."
  512)

(defn- functions-in [value]
  (let [found (volatile! [])]
    (Descriptions/of value #(do (vswap! found conj %) nil))
    @found))

(defn- unrun-body
  "The function of a delay that has yet to run. `realized?` would wait for one that is running."
  [x]
  (when (delay? x)
    (globals/field-value x (.getDeclaredField Delay "fn"))))

(defn- held-code
  "The functions that a var holds. A :lenient? search also takes the body of its delay."
  [root lenient?]
  (if-let [body (when lenient? (unrun-body root))]
    [body]
    (functions-in root)))

(defn- through
  "The functions and classes that one reference in a class leads to, or [:found]."
  [c {:keys [sought? harmless lenient?]} [kind a b]]
  (case kind
    ;; The method `deref` is what `vswap!` calls.
    "method" (when (and (sought? a) (not (and lenient? (= "deref" a)))) [:found])
    ("future-get" "throw") (when (sought? kind) [:found])
    "class" [(class-files/named-in c a)]
    "var" (cond
            (globals/asynchronous? a) (when-not (and harmless (harmless b)) [:found])
            (and (= "clojure.core" a) (sought? b)) [:found]
            (sought? (str a "/" b)) [:found]
            (globals/trusted? a) nil
            :else (some-> (globals/var-named a b) .getRawRoot (held-code lenient?)))
    nil))

(defn- known-methods
  "The functions that a multimethod has, or that a protocol's method is extended with."
  [f]
  (if (instance? MultiFn f)
    (cons (.-dispatchFn ^MultiFn f) (vals (methods f)))
    (let [cache (.-__methodImplCache ^AFunction f)]
      (keep (keyword (name (.-methodk cache))) (vals (:impls (.-protocol cache)))))))

(defn- place?
  "A delay counts, since the search goes on in its body."
  [x]
  (or (instance? IRef x) (volatile? x) (delay? x)))

(defn- only-reads-atoms?
  "True if every `deref` in a class is of a var that holds an atom or the like."
  [c]
  (when-let [names (class-files/dereferenced-vars c)]
    (every? (fn [[home simple]]
              (place? (some-> (globals/var-named home simple) .getRawRoot)))
            names)))

(defn- search-in
  "The search as it goes on in one class. A :lenient? one passes over the reading of atoms."
  [c {:keys [lenient? sought?] :as search}]
  (cond-> search
    (and lenient? (sought? "deref") (only-reads-atoms? c)) (update :sought? disj "deref")))

(defn- leads-to [search x]
  (if (class? x)
    (let [class-name (.getName ^Class x)
          [home simple] (str/split class-name #"\$")]
      (cond
        (globals/leaf? class-name)
        (through x search ["var" home (Compiler/demunge (str simple))])

        (class-files/references x)
        (mapcat (partial through x (search-in x search)) (class-files/references x))

        :else [:found]))
    (if (globals/dispatch-kind x)
      (if (:lenient? search) (mapcat functions-in (known-methods x)) [:found])
      (cons (class x) (mapcat functions-in (globals/captured-values x))))))

(defn- reached
  "The set of functions and classes that calling f may run, or nil if the search finds something. It
  finds the names in the set :sought?, any function of core.async that is not :harmless, and any
  dispatch, unless it is :lenient? and so keeps to the known methods."
  [f search]
  (loop [seen #{} [x & more :as todo] [f]]
    (cond
      (empty? todo) seen
      (or (= :found x) (< (long max-reach) (count seen))) nil
      (seen x) (recur seen more)
      :else (recur (conj seen x) (into more (leads-to search x))))))

(defn may-reach?
  "True if f may use a channel, or call something in `names`. That has the names of Java methods and
  of functions in clojure.core, the qualified names of other vars, or \"future-get\"."
  [f names]
  (nil? (reached f {:sought? (set names)})))

(defn shows-sign?
  "True if a function, a method of a class, or a delay in a var's witness may call something in
  `names`, which may have \"throw\" too. Given the `prompt` functions of core.async, any other of
  those counts as well. Unlike `may-reach?`, this takes the methods of other objects to call none."
  [x prompt names]
  (when-let [code (if (.isArray (class x)) (unrun-body (second x)) x)]
    (nil? (reached code {:sought? (set names)
                         :harmless (if prompt (set prompt) any?)
                         :lenient? true}))))

(defn- signs
  "What suggests that a new instance of the class may break a contract."
  [^Class c]
  (cond
    (= Boolean c) [":boolean-copy"]
    ;; Which of these are the user's is not known until it is made.
    (isa? c IProxy) (mapv #(.getName ^Method %) (.getDeclaredMethods c))
    :else (globals/own-methods c)))

(defn- made-class
  "The class of this name in the code of `c`, unless that is one of Clojure's or cannot be loaded."
  [c class-name]
  (when-not (globals/trusted? class-name)
    (try
      (class-files/named-in c class-name)
      (catch ClassNotFoundException _ nil)
      (catch LinkageError _ nil))))

(defn- objects-named
  "The descriptions of the objects that one reference in a class makes or reads."
  [c [kind a b]]
  (case kind
    "new" (when-let [made (made-class c a)]
            (when-let [found (not-empty (signs made))]
              [[:suspect made found nil]]))
    "var" (when-let [held (when-not (globals/trusted? a) (globals/var-named a b))]
            [(Descriptions/byClass (.getRawRoot held))])
    nil))

(defn- core-functions
  "The names of the functions of clojure.core that a class calls, even inlined or directly linked."
  [c]
  (let [references (class-files/references c)
        called (set (for [[kind a b] references]
                      (case kind
                        "var" (when (= "clojure.core" a) b)
                        "class" (some-> (re-matches #"clojure\.core\$([^$]+)" a) second
                                        Compiler/demunge)
                        "array" (Compiler/demunge a)
                        nil)))]
    ;; Destructuring a map makes an array too, but no one can get at that.
    (cond-> (disj called nil) (called "createAsIfByAssoc") (disj "to-array"))))

(defn survey
  "Gives nil if `may-reach?` holds. Otherwise f need not be followed, and this tells where its
  objects may come from: the names of the functions of clojure.core that it calls, and the
  descriptions of the objects that it makes or reads."
  [f names]
  (when-let [seen (reached f {:sought? (set names)})]
    (let [classes (filter #(and (class? %) (not (globals/leaf? (.getName ^Class %)))) seen)]
      [(into [] (comp (mapcat core-functions) (distinct)) classes)
       (into [] (comp cat (distinct))
             (concat (for [c classes reference (class-files/references c)]
                       (objects-named c reference))
                     (for [x seen :when (not (class? x))]
                       (map #(Descriptions/byClass %) (globals/captured-values x)))))])))
