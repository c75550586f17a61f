(ns entente.impl.frontend.analysis.globals
  "What a var stands for: known data, a function that the analysis has a rule
  or a model for, one whose body it can follow, or just something of a class."
  (:require
   [clojure.edn :as edn]
   [clojure.java.io :as io]
   [clojure.string :as str]
   [entente.impl.frontend.analysis.code :as code]
   [entente.impl.frontend.analysis.expand :as expand]
   [entente.impl.frontend.analysis.lower :as lower]
   [entente.impl.frontend.analysis.models :as models]
   [entente.impl.frontend.analysis.notes :as notes]
   [entente.impl.frontend.analysis.pure :as pure]
   [entente.impl.frontend.analysis.value :as v]
   [entente.impl.frontend.expanded :as expanded]
   [entente.impl.spec.role :as role])
  (:import
   (clojure.lang IRecord LineNumberingPushbackReader Var)
   (java.util Collections Map WeakHashMap)))

(set! *warn-on-reflection* true)

(defn closure
  "The function of `group`, capturing `captured`."
  [group captured]
  (v/leaf :closure {:group group :index 0 :captured captured}))

(defn load-text
  "The code that compiled forms carry as `chunks` of EDN and `classes`."
  [chunks classes]
  (code/load-source (edn/read-string (apply str chunks)) classes))

(defn- compiled-as?
  "True if `f` is what `(defn sym ...)` compiled to, and not a replacement."
  [sym f]
  (let [expected (str (munge (namespace sym)) "$" (munge (name sym)))
        actual (.getName (class f))]
    (or (= actual expected)
        (str/starts-with? actual (str expected "__"))
        (and (= sym `list) (= actual "clojure.lang.PersistentList$Primordial")))))

(defn- library-fn? [sym f]
  (and (fn? f)
       (case (namespace sym)
         "clojure.core" (and (or (pure/names (symbol (name sym)))
                                 (models/has? sym)
                                 (#{`apply `deref `reduced} sym))
                             (compiled-as? sym f))
         "clojure.string" (and (pure/string-results (symbol (name sym))) (compiled-as? sym f))
         ("clojure.core.async" "entente.async" "entente.gradual" "entente.impl.frontend.expanded")
         (some #(str/starts-with? (.getName (class f)) %)
               ["clojure.core.async$" "entente.async$" "entente.gradual$" "entente.impl."])
         false)))

(defn library-name
  "The name of `f` if it is a function of clojure.core or core.async that the analysis knows."
  [f]
  (some (fn [library]
          (some (fn [[_ found]]
                  (when (and (identical? f (.getRawRoot ^Var found)) (library-fn? (symbol found) f))
                    (symbol found)))
                (some-> (find-ns library) ns-interns)))
        '[entente.async clojure.core.async]))

(defn- read-definition [^Var found]
  (let [{:keys [file line]} (meta found)]
    (when-let [url (and file line (or (io/resource file) (when (.isFile (io/file file)) file)))]
      (with-open [reader (LineNumberingPushbackReader. (io/reader url))]
        (dotimes [_ (dec (long line))]
          (.readLine reader))
        (binding [*read-eval* false]
          (read {:read-cond :allow :eof nil} reader))))))

(defn- plain-source
  "The code of a plain `defn`, read again from its file."
  [^Var found]
  (binding [*ns* (.-ns found)]
    (try
      (let [form (read-definition found)]
        (when (and (seq? form)
                   (#{#'defn #'defn-} (expand/global nil (first form)))
                   (= (.-sym found) (second form)))
          (let [function (expand/expand {} (last (macroexpand form)))
                {:keys [source classes]} (lower/lower-fn function
                                                         []
                                                         (select-keys (meta found) [:file :line]))]
            (code/load-source (assoc source :plain (symbol found)) classes))))
      ;; A file that has changed, or does not read by itself, is just not followed.
      (catch Exception _ nil))))

(def ^:private ^Map loaded
  "Each function's code, or false if it has none."
  (Collections/synchronizedMap (WeakHashMap.)))

(defn- remembered [f load-code]
  (let [group (.get loaded f)]
    (if (nil? group)
      (doto (or (load-code) false) (->> (.put loaded f)))
      group)))

(defn- followed [f]
  (when-let [[chunks classes] (expanded/source-of f)]
    (let [group (remembered f #(load-text chunks classes))]
      (closure group (mapv (constantly v/anything) (:captures group))))))

(defn- plain [^Var found f]
  (when (and (fn? f)
             (not (re-find #"^clojure\.|^entente\.(impl\..*|[a-z]+|spec\.lts)$"
                           (namespace (symbol found))))
             (compiled-as? (symbol found) f))
    (some-> (remembered f #(plain-source found)) (as-> group (when group (closure group []))))))

(defn- record-factory [^Var found f]
  (let [[_ prefix record] (re-matches #"(->|map->)(.+)" (name (symbol found)))
        c (when record (get (.getMappings (.-ns found)) (symbol record)))]
    (when (and (class? c)
               (.isAssignableFrom IRecord c)
               (str/includes? (.getName (class f)) (str "$" (munge (name (symbol found))) "__")))
      (v/amend (v/known-fn (if (= "->" prefix) 'entente.model/record 'entente.model/map->record))
               :class
               c))))

(defn core-name
  "The name of `f` if it is a function of clojure.core that the analysis knows."
  [f]
  (when-let [[_ munged] (re-matches #"clojure\.core\$([^$]+?)(__\d+)?" (.getName (class f)))]
    (let [sym (symbol (Compiler/demunge (str "clojure.core$" munged)))]
      (when (library-fn? sym f) sym))))

(defn function-value
  "The abstract value of the function `f`, if more than its class is known."
  [f]
  (when (fn? f)
    (or (followed f)
        (when (role/role-fn? f) (v/amend (v/known-fn 'entente.model/role) :f f))
        (some-> (or (core-name f) (library-name f)) v/known-fn))))

(defn- read-var [{:keys [notes follow-plain? unknown-data? assigned]} sym]
  (let [^Var found (when (find-ns (symbol (namespace sym))) (find-var sym))]
    (if (or (nil? found) (.isDynamic found) (contains? assigned sym))
      v/anything
      (let [root (.getRawRoot found)]
        (notes/add! notes :vars [found root])
        (cond
          (not (.hasRoot found)) v/anything
          (library-fn? sym root) (v/known-fn sym)
          (fn? root) (or (record-factory found root)
                         (function-value root)
                         (when follow-plain? (plain found root))
                         (v/instance clojure.lang.AFunction))
          unknown-data? v/anything
          :else (v/summary root function-value))))))

(defn value-of
  "The value of the var named `sym`, noted as something that the proof read."
  [run sym]
  (let [^Map cache (:globals run)
        known (.getOrDefault cache sym ::unread)]
    (if (identical? ::unread known)
      (let [value (read-var run sym)]
        (notes/assigns! (:notes run) value)
        (.put cache sym value)
        value)
      known)))

(def ^:private max-reach 256)

(defn reachable
  "`group` and the code of the functions that it names, directly or not."
  [run group]
  ((fn visit [todo seen]
     (lazy-seq
       (when-let [group (and (< (count seen) (long max-reach)) (peek todo))]
         (if (seen group)
           (visit (pop todo) seen)
           (cons group
                 (visit (into (pop todo)
                              (for [instruction (code/instructions group)
                                    operand (:args instruction)
                                    :let [value (when (map? operand)
                                                  (some->> (:var operand) (value-of run)))]
                                    :when (= :closure (v/kind value))]
                                (:group value)))
                        (conj seen group)))))))
   [group]
   #{}))
