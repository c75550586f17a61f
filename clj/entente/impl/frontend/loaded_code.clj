(ns entente.impl.frontend.loaded-code
  "Finds the source of a function or a method that is loaded, so that `g/check` can follow it.

  A class tells its file and its line. Among the forms on that line, the right one has the class's
  name and arities, and mentions the locals that the class has fields for. If that does not single
  one out, the code is not followed. Nothing here shows that the file is still what was loaded, so
  no session rests on it."
  (:require
   [clojure.string :as str]
   [entente.impl.frontend.expand :as expand]
   [entente.impl.frontend.source-files :as source-files])
  (:import
   (entente.impl.frontend Source)
   (java.lang.reflect Field Method Modifier)
   (java.util Collections Map WeakHashMap)))

(set! *warn-on-reflection* true)

(defn- head? [heads form]
  (and (seq? form) (contains? heads (first form))))

(defn- symbols [form]
  (into #{} (filter simple-symbol?) (tree-seq coll? seq form)))

(defn- methods-of [form]
  (filter seq? (drop 2 form)))

(defn- method-arity
  "A method as an arity of a function. `recur` in it leaves out the object."
  [fields [_ [this & parameters] & body]]
  (let [[object & given :as all] (repeatedly (inc (count parameters)) gensym)
        read-field (fn [field] [field (list '. object (symbol (str "-" field)))])]
    (list (vec all)
          (list 'let*
                (conj (into [] (mapcat read-field) (filter (symbols body) fields)) this object)
                (list* 'loop* (vec (interleave parameters given)) body)))))

(defn- as-function
  "These methods of a deftype* or reify* form, as one expanded function."
  [form methods]
  (let [fields (when (head? '#{deftype*} form) (nth form 3))]
    (expand/expand {:plain? true} (cons 'fn* (map #(method-arity fields %) methods)))))

(defn- class-forms
  "Each form inside an expanded one that compiles to a class: the :form, its :line, and the name
  that it is :defined as."
  [form line defined]
  (when (and (coll? form) (not (head? '#{quote} form)))
    (let [line (:line (meta form) line)
          name-inside (when (head? '#{def} form) (second form))
          parts (cond
                  (head? '#{deftype*} form) (map #(as-function form [%]) (methods-of form))
                  ;; `deftest` keeps its body in the metadata of its name.
                  name-inside (cons (expand/expand {:plain? true} (:test (meta name-inside))) form)
                  :else form)]
      (concat (when (head? '#{deftype* fn* reify*} form) [{:form form :line line :defined defined}])
              (mapcat #(class-forms % line name-inside) parts)))))

(defn- candidates [{:keys [forms]}]
  (mapcat #(class-forms (expand/expand {:plain? true} %) (:line (meta %)) nil) forms))

(defn- without-numbers
  "Macros number the names that they make up, and differently each time."
  [text]
  (str/replace text #"__\d+|(?<=^G|^p)\d+" "__"))

(defn- fields-of [^Class c]
  (for [^Field field (.getDeclaredFields c)
        :when (not (Modifier/isStatic (.getModifiers field)))
        :when (not (#{"__extmap" "__hash" "__hasheq" "__meta"} (.getName field)))]
    field))

(defn- captures
  "For each symbol in the form that the class has a field for, that field, or nil if several fit.
  Gives nil if some field fits no symbol."
  [c form]
  (let [by-name (group-by #(without-numbers (.getName ^Field %)) (fields-of c))
        key-of #(without-numbers (munge (name %)))
        found (into {} (for [sym (symbols form)
                             :let [[field & others] (by-name (key-of sym))]
                             :when field]
                         [sym (when-not others field)]))]
    (when (every? (set (map key-of (keys found))) (keys by-name))
      found)))

(def ^:private invoker? #{"doInvoke" "invoke" "invokeStatic"})

(defn- same-arities? [^Class c form]
  (= (set (for [^Method method (.getDeclaredMethods c) :when (invoker? (.getName method))]
            (.getParameterCount method)))
     (set (for [[parameters] (second (expand/fn-parts form))] (count (remove #{'&} parameters))))))

(defn- only [items]
  (when-not (next items) (first items)))

(defn- the-one-on
  "A macro such as `extend-protocol` gives all its functions one line. Their bodies keep their own."
  [line candidates]
  (let [has-line? (fn [{:keys [form]}] (some #(= line (:line (meta %))) (tree-seq coll? seq form)))]
    (or (only candidates) (only (filter has-line? candidates)))))

(defn- function-form [^Class c {:keys [line last-line] :as origin}]
  (let [simple (str/replace (peek (str/split (.getName c) #"\$")) #"__\d+$" "")
        name-of #(or (first (expand/fn-parts (:form %))) (:defined %))
        fitting (filter #(and (head? '#{fn*} (:form %))
                              (= line (:line %))
                              (same-arities? c (:form %))
                              (captures c (:form %)))
                        (candidates origin))
        has-name? #(= (without-numbers simple) (some-> (name-of %) name munge without-numbers))]
    (:form (the-one-on last-line (or (seq (filter has-name? fitting)) (remove name-of fitting))))))

(defn- method-form [^Class c method {:keys [line] :as origin}]
  (let [is-own? (fn [{:keys [form] :as candidate}]
                  (case (first form)
                    deftype* (= (.getName c) (str (nth form 2)))
                    reify* (and (str/includes? (.getName c) "$reify__") (= line (:line candidate)))
                    false))
        form (:form (only (filter is-own? (candidates origin))))
        methods (filter #(= method (munge (name (first %)))) (methods-of form))]
    (when (and (seq methods) (every? #(Modifier/isFinal (.getModifiers ^Field %)) (fields-of c)))
      (as-function form methods))))

(defn- var-name
  "The name of a function that is a var's whole definition, or else true."
  [^Class c home]
  (let [[_ simple & inner] (str/split (.getName c) #"\$")]
    (or (when-not inner
          (some #(when (= simple (munge (name %))) (symbol (str home) (name %)))
                (keys (ns-interns home))))
        true)))

(defn- find-code [^Class c method]
  (when-let [{:keys [file home line] :as origin}
             (source-files/origin c (if method #{method} invoker?))]
    (binding [*ns* home]
      (when-let [form (if method (method-form c method origin) (function-form c origin))]
        (let [fields (if (and method (not (str/includes? (.getName c) "$"))) {} (captures c form))
              {:keys [chunks classes free]} (Source/encode form (set (keys fields)) #{} file line)]
          {:source (Source. chunks classes (var-name c home))
           :fields (mapv #(get fields %) free)})))))

(def ^:private ^Map found
  "For each class, what `code-of` gave for each method."
  (Collections/synchronizedMap (WeakHashMap.)))

(defn code-of
  "The :source of a function's class, or of the method of this name in a record, type or reify. Its
  :fields have the Field, or nil, for each local that it captures. Gives nil if it is not found."
  [c method]
  (when-not (contains? (.get found c) method)
    ;; A file that has changed, or whose macros fail, is just not followed.
    (.put found c (assoc (.get found c) method (try (find-code c method) (catch Exception _ nil)))))
  (get (.get found c) method))
