(ns entente.impl.spec.source
  "Inspects a protocol's source forms at compile time: their text, places and the names in them."
  (:require
   [clojure.string :as str]
   [entente.impl.spec.error :as error]))

(set! *warn-on-reflection* true)

(defn rewrite
  "Like prewalk, but it keeps metadata, and does not enter (quote ...) or (var ...), or a form that
  `skip?` accepts."
  ([f form] (rewrite f (constantly false) form))
  ([f skip? form]
   (let [form (f form)
         inner #(rewrite f skip? %)]
     (cond
       (and (seq? form) (or ('#{quote var} (first form)) (skip? form))) form
       (seq? form) (with-meta (apply list (map inner form)) (meta form))
       (record? form) form
       (map? form) (into (empty form) (map (fn [[k v]] [(inner k) (inner v)])) form)
       (coll? form) (into (empty form) (map inner) form)
       :else form))))

(defn- as-typed
  "Turns the fn* form that the reader makes of #(...) back into what the user typed."
  [form]
  (if (and (seq? form) (= 'fn* (first form)) (vector? (second form)) (= 3 (count form)))
    (let [[_ params body] form
          [fixed [_ more]] (split-with #(not= '& %) params)
          names (cond-> (zipmap fixed
                                (if (next fixed) (map #(symbol (str "%" (inc %))) (range)) ['%]))
                  more (assoc more '%&))]
      (symbol (str "#" (pr-str (rewrite #(if (symbol? %) (get names % %) %) body)))))
    form))

(defn text [form]
  (error/in-full (rewrite as-typed form)))

(defn chunks
  "Splits text into pieces that are short enough to be constants in a class file."
  [^String text]
  (mapv #(subs text % (min (count text) (+ % 16000))) (range 0 (count text) 16000)))

(defn place
  "The place of a form, or `outer` if the form has no line number."
  [form outer]
  (if-let [line (:line (meta form))]
    (str (last (str/split (str (or *file* "NO_SOURCE_PATH")) #"[/\\]")) ":" line)
    outer))

(defn symbols
  "The symbols in a form, apart from those in quoted forms and forms that `skip?` accepts."
  ([form] (symbols form (constantly false)))
  ([form skip?]
   (let [enter? #(and (coll? %) (not (and (seq? %) (or (= 'quote (first %)) (skip? %)))))]
     (into #{} (filter symbol?) (tree-seq enter? seq form)))))

(defn var-named [locals sym]
  (when (and (symbol? sym) (not (contains? locals sym)))
    (let [found (try (resolve sym) (catch Exception _ nil))]
      (when (var? found) found))))

(defn spec-operator
  "If a form calls a var of entente.spec, the name of that var as a keyword."
  [locals form]
  (when-let [found (and (seq? form) (var-named locals (first form)))]
    (let [sym (symbol found)]
      (when (= "entente.spec" (namespace sym))
        (keyword (name sym))))))

(defn- redefinable? [found]
  (let [{:keys [macro const ns]} (meta found)]
    (not (or macro const ('#{clojure.core entente.spec} (some-> ns ns-name))))))

(defn read-vars
  "A map from symbol to var, of the vars that a form may read and that a user may redefine."
  [locals form]
  (into {}
        (keep (fn [sym]
                (when-let [found (var-named locals sym)]
                  (when (and (redefinable? found) (not (special-symbol? sym)))
                    [sym found]))))
        (symbols form)))

(defn with-snapshot
  "Wraps code so that it sees each of the vars with the value that the scope read."
  [scope vars code]
  (let [local (fn [[sym found]]
                (let [{:keys [tag arglists]} (meta found)]
                  (cond-> (if (namespace sym) (gensym (name sym)) sym)
                    (and (class? tag) (not arglists))
                    (with-meta {:tag (symbol (.getName ^Class tag))}))))
        locals (zipmap (keys vars) (map local vars))
        renamed (into {} (filter (comp namespace key)) locals)]
    (if (empty? vars)
      code
      `(let [~@(mapcat (fn [sym] [(locals sym) `(entente.impl.spec.scope/read ~scope (var ~sym))])
                       (keys vars))]
         ~(cond->> code
            (seq renamed) (rewrite #(if (symbol? %) (get renamed % %) %)))))))

(defn rebinds?
  "Whether a form binds the symbol anew, with a let, a fn or the like."
  [form sym]
  (some (fn [inner]
          (and (seq? inner)
               (symbol? (first inner))
               (re-matches #"fn\*?|let|loop|for|doseq|(if|when)-(let|some)" (name (first inner)))
               (when-let [bindings (first (filter vector? (take 3 inner)))]
                 (contains? (symbols (if (str/starts-with? (name (first inner)) "fn")
                                       bindings
                                       (take-nth 2 bindings)))
                            sym))))
        (tree-seq coll? seq form)))
