(ns entente.impl.spec.source
  "Reading a protocol's source while it is compiled: its text, places and names."
  (:require
   [clojure.string :as str]
   [entente.impl.spec.error :as error]))

(set! *warn-on-reflection* true)

(defn rewrite
  "prewalk that keeps metadata, and leaves quoted forms and var names alone."
  [f form]
  (let [form (f form)
        inner #(rewrite f %)]
    (cond
      (and (seq? form) ('#{quote var} (first form))) form
      (seq? form) (with-meta (apply list (map inner form)) (meta form))
      (record? form) form
      (map? form) (into (empty form) (map (fn [[k v]] [(inner k) (inner v)])) form)
      (coll? form) (into (empty form) (map inner) form)
      :else form)))

(defn- as-typed
  "Undoes what the reader does to #(...)."
  [form]
  (if (and (seq? form) (= 'fn* (first form)) (vector? (second form)) (= 3 (count form)))
    (let [[_ params body] form
          [fixed [_ more]] (split-with #(not= '& %) params)
          names (cond-> (zipmap fixed (if (next fixed) (map #(symbol (str "%" (inc %))) (range)) ['%]))
                  more (assoc more '%&))]
      (symbol (str "#" (pr-str (rewrite #(if (symbol? %) (get names % %) %) body)))))
    form))

(defn text [form]
  (error/in-full (rewrite as-typed form)))

(defn chunks
  "Text in pieces that fit a class file's constants."
  [^String text]
  (mapv #(subs text % (min (count text) (+ % 16000))) (range 0 (count text) 16000)))

(defn place
  "Where a form is, or else `outer`."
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
  "The name, as a keyword, of the entente.spec var that a form calls."
  [locals form]
  (when-let [found (and (seq? form) (var-named locals (first form)))]
    (let [sym (symbol found)]
      (when (= "entente.spec" (namespace sym))
        (keyword (name sym))))))

(defn- redefinable? [found]
  (let [{:keys [macro const ns]} (meta found)]
    (not (or macro const ('#{clojure.core entente.spec} (some-> ns ns-name))))))

(defn read-vars
  "The vars that a form may read and a user may redefine, by the symbol that names each."
  [locals form]
  (into {}
        (keep (fn [sym]
                (when-let [found (var-named locals sym)]
                  (when (and (redefinable? found) (not (special-symbol? sym)))
                    [sym found]))))
        (symbols form)))

(defn with-snapshot
  "Code in which each of the vars has the value that a scope read."
  [scope vars code]
  (let [local (fn [[sym found]]
                (let [{:keys [tag arglists]} (meta found)]
                  (cond-> (if (namespace sym) (gensym (name sym)) sym)
                    (and (class? tag) (not arglists)) (with-meta {:tag (symbol (.getName ^Class tag))}))))
        locals (zipmap (keys vars) (map local vars))
        renamed (into {} (filter (comp namespace key)) locals)]
    (if (empty? vars)
      code
      `(let [~@(mapcat (fn [sym] [(locals sym) `(entente.impl.spec.scope/read ~scope (var ~sym))]) (keys vars))]
         ~(cond->> code
            (seq renamed) (rewrite #(if (symbol? %) (get renamed % %) %)))))))

(defn rebinds?
  "Whether a form has a binding vector of its own for the symbol."
  [form sym]
  (some (fn [inner]
          (and (seq? inner)
               (symbol? (first inner))
               (re-matches #"fn\*?|let|loop|for|doseq|(if|when)-(let|some)" (name (first inner)))
               (when-let [bindings (first (filter vector? (take 3 inner)))]
                 (contains? (symbols (if (str/starts-with? (name (first inner)) "fn") bindings (take-nth 2 bindings)))
                            sym))))
        (tree-seq coll? seq form)))
