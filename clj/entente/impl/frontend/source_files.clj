(ns entente.impl.frontend.source-files
  "Finds the top-level forms that a compiled class came from, by its name and its line numbers."
  (:require
   [clojure.java.io :as io]
   [clojure.string :as str]
   [entente.impl.bridge.native :as native])
  (:import
   (clojure.lang LineNumberingPushbackReader)
   (entente.impl.bridge Native)
   (java.io StringReader)
   (java.util Collections Map WeakHashMap)))

(set! *warn-on-reflection* true)

(defn- home-of
  "The namespace of a class such as my.app$start$fn__12 or my.app.Server."
  [^Class c]
  (let [named (fn [munged]
                (or (find-ns (symbol (Compiler/demunge munged)))
                    (first (filter #(= munged (munge (str %))) (all-ns)))))]
    (or (named (first (str/split (.getName c) #"\$")))
        (named (.getPackageName c)))))

(defn- paths
  "Where the class's source may be. A var knows its file, but a class only that file's simple name."
  [^Class c home file-name]
  (let [vars (ns-interns home)
        outermost (second (str/split (.getName c) #"\$"))
        folder (-> (namespace-munge home) (str/replace #"[^.]*$" "") (str/replace \. \/))
        file-of (comp :file meta)]
    (or (seq (for [[simple found] vars :when (= outermost (munge (name simple)))] (file-of found)))
        (filter #(and (string? %) (= file-name (peek (str/split % #"[/\\]"))))
                (conj (mapv file-of (vals vars)) (str folder file-name))))))

(defn- text-of [path]
  (when-let [found (and path (or (io/resource path) (when (.isFile (io/file path)) path)))]
    (slurp found :encoding "UTF-8")))

(defn- read-forms
  "The lists in a text, as far as it can be read. Each is a map of the :form, its :end-line, and an
  atom in which to keep what it is :compiled to."
  [text]
  (binding [*read-eval* false
            *default-data-reader-fn* (or *default-data-reader-fn* tagged-literal)]
    (let [reader (LineNumberingPushbackReader. (StringReader. text))
          read-one #(try (read {:read-cond :allow :eof ::end} reader) (catch Exception _ ::end))]
      (into []
            (comp (take-while #(not= ::end %))
                  (filter (comp :line meta))
                  (map #(hash-map :form % :end-line (.getLineNumber reader) :compiled (atom {}))))
            (repeatedly read-one)))))

(def ^:private ^Map files
  "For each namespace, the text and the forms of each of its files that has been read."
  (Collections/synchronizedMap (WeakHashMap.)))

(defn- forms-of [home path text]
  (let [[known-text forms] (get (.get files home) path)]
    (if (= known-text text)
      forms
      (let [forms (binding [*ns* home] (read-forms text))]
        (.put files home (assoc (.get files home) path [text forms]))
        forms))))

(defn- defines? [^Class c {:keys [form]}]
  (and (symbol? (second form))
       (some #{(munge (name (second form)))} (str/split (.getName c) #"[.$]"))))

(defn origin
  "The :home namespace, :file and first :line of a class, and the top-level :forms that it may have
  come from. Gives nil if there is no such file."
  [c]
  (let [[file-name & lines] (str/split-lines (native/text (Native/classOrigin c)))]
    (when-let [home (and lines (home-of c))]
      (when-let [[file text] (some #(some->> (text-of %) (vector %))
                                   (distinct (paths c home file-name)))]
        (let [line (apply min (map parse-long lines))
              forms (forms-of home file text)
              holds-line? #(<= (:line (meta (:form %))) line (:end-line %))]
          {:home home
           :file file
           :line line
           ;; An edit further up may have moved the form.
           :forms (concat (filter holds-line? forms)
                          (filter #(and (defines? c %) (not (holds-line? %))) forms))})))))
