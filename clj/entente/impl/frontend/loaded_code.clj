(ns entente.impl.frontend.loaded-code
  "Finds the source of a function or a method that is loaded, and makes sure of it.

  A class tells its file and its line. The form there is compiled again, and must give a class that
  does the same. So a file that was edited after it was loaded, or a function that came from an
  editor's unsaved buffer, is never mistaken for the code that will run."
  (:require
   [clojure.string :as str]
   [entente.impl.frontend.class-files :as class-files]
   [entente.impl.frontend.expand :as expand]
   [entente.impl.frontend.expanded :as expanded]
   [entente.impl.frontend.globals :as globals]
   [entente.impl.frontend.recompile :as recompile]
   [entente.impl.frontend.source-files :as source-files])
  (:import
   (clojure.lang DynamicClassLoader Namespace RT)
   (entente.impl.frontend RecordingLoader Source)
   (java.lang.reflect Field)))

(set! *warn-on-reflection* true)

(defn- symbols [form]
  (into #{} (filter simple-symbol?) (tree-seq coll? seq form)))

(defn- method-arity
  "A method as an arity of a function. `recur` in it leaves out the object."
  [fields [_ [this & parameters] & body]]
  (let [[object & given :as all] (repeatedly (inc (count parameters)) gensym)
        read-field (fn [field] [field (list '. object (symbol (str "-" field)))])]
    (list (vec all)
          (list 'let* (conj (into [] (mapcat read-field) (filter (symbols body) fields))
                            this object)
                (list* 'loop* (vec (interleave parameters given)) body)))))

(defn- method-function
  "The methods of this name in a deftype* or reify* form, as one function."
  [form method]
  (let [fields (when (= 'deftype* (first form)) (nth form 3))
        methods (filter #(and (seq? %) (= method (munge (name (first %))))) (drop 2 form))]
    (when (and (seq methods)
               (not-any? #(some (or (meta %) {}) [:volatile-mutable :unsynchronized-mutable])
                         (filter (symbols methods) fields)))
      (cons 'fn* (map #(method-arity fields %) methods)))))

(defn- ways-to-compile
  "A class does not tell with which options it was compiled ahead of time."
  [^Class c]
  (if (instance? DynamicClassLoader (.getClassLoader c))
    [{:compiler *compiler-options*}]
    (for [compiler [nil {:direct-linking true}]]
      {:ahead-of-time? true :compiler compiler})))

(defn- twin
  "The :form in the source file whose class does the same as `c`, and its :line. :captured has the
  name of the field of `c` for each of that form's locals."
  [c {:keys [forms] :as origin}]
  (when-let [{:keys [fingerprint fields]} (class-files/loaded-summary c)]
    (first (for [{:keys [form compiled]} forms
                 options (ways-to-compile c)
                 found (or (get @compiled options)
                           (get (swap! compiled assoc options
                                       (recompile/classes origin form options))
                                options))
                 :when (= fingerprint (:fingerprint @found))]
             {:form (:form @found)
              :line (:line (meta (:form @found)) (:line origin))
              :captured (into {} (for [[k field] (:fields @found)] [field (fields k)]))}))))

(defn- var-name
  "The name of a function that is a var's whole definition, or else true."
  [^Class c home]
  (let [[_ simple & inner] (str/split (.getName c) #"\$")]
    (or (when-not inner
          (some #(when (= simple (munge (name %))) (symbol (str home) (name %)))
                ;; The likely name comes first, since a namespace maps hundreds.
                (lazy-cat (filter #(.findInternedVar ^Namespace (the-ns home) %)
                                  [(symbol (Compiler/demunge (str simple)))])
                          (keys (ns-interns home)))))
        true)))

(defn- encode [^Class c method {:keys [file home]} {:keys [form line captured]}]
  (when-let [function (if method (method-function form method) form)]
    (let [field-of #(when-not (= 'deftype* (first form)) (get captured (munge (name %))))
          locals #(when (seq captured) (filter field-of (symbols %)))
          environment (expand/bind {:plain? true :compiled? true :line line} (locals function))
          expansion (expand/expand environment function)
          {:keys [chunks classes free]} (Source/encode expansion (set (locals expansion)) #{}
                                                       file line)]
      {:source (Source. chunks classes (var-name c home))
       :fields (mapv #(.getDeclaredField c (field-of %)) free)})))

(defn- recorded
  "The origin and the form of a class that Entente itself has loaded, which need no checking."
  [^Class c]
  (when (instance? RecordingLoader (.getClassLoader c))
    (let [^RecordingLoader loader (.getClassLoader c)
          form (.get (.-forms loader) (.getName c))
          fields (map #(.getName ^Field %) (globals/instance-fields c))]
      [(.-origin loader)
       {:form form
        :line (:line (meta form) (:line (.-origin loader)))
        :captured (zipmap fields fields)}])))

(defn- find-code [c method]
  (let [[origin found] (or (recorded c)
                           (when-let [origin (source-files/origin c)]
                             [origin (twin c origin)]))]
    (when found
      (recompile/at-top-level origin (RT/makeClassLoader) #(encode c method origin found)))))

(def ^:private found
  "An atom of the code that has been found for each method of a class."
  (class-files/per-class (fn [_] (atom {}))))

(defn- found-code [c method]
  (or (get @(found c) method)
      ;; A file that no longer compiles is like any other that has changed.
      (when-let [code (try (find-code c method)
                           (catch Exception _ nil)
                           (catch AssertionError _ nil)
                           (catch LinkageError _ nil))]
        (swap! (found c) assoc method code)
        code)))

(defn code-of
  "The :source of a function's class, or of the method of this name in a record, type or reify.
  Its :fields have the Field of each local that it captures. Gives nil if no file has that code."
  [c method]
  (when-let [code (found-code c method)]
    (when (not-any? expanded/replaced? (class-files/held-vars c))
      code)))
