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
  (let [prefix (first (str/split (.getName c) #"\$"))
        by-name (into {} (map (juxt (comp munge str) identity)) (all-ns))]
    (or (by-name prefix) (by-name (.getPackageName c)))))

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
  "The lists in a text, as far as it can be read. Each has its :end-line in its metadata."
  [text]
  (binding [*read-eval* false
            *default-data-reader-fn* (or *default-data-reader-fn* tagged-literal)]
    (let [reader (LineNumberingPushbackReader. (StringReader. text))
          read-one #(try (read {:read-cond :allow :eof ::end} reader) (catch Exception _ ::end))]
      (into []
            (comp (take-while #(not= ::end %))
                  (filter (comp :line meta))
                  (map #(vary-meta % assoc :end-line (.getLineNumber reader))))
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

(defn origin
  "The :home namespace, :file, first :line and :last-line of the class's methods that pass
  `wanted?`, and the top-level :forms that hold the first. Gives nil if there is no such file."
  [c wanted?]
  (let [[file-name & methods] (str/split-lines (native/text (Native/classOrigin c)))
        lines (for [[method & lines] (map #(str/split % #" ") methods) :when (wanted? method)]
                (mapv parse-long lines))]
    (when-let [home (and (seq lines) (home-of c))]
      (when-let [[file text] (some #(some->> (text-of %) (vector %))
                                   (distinct (paths c home file-name)))]
        (let [line (apply min (map first lines))
              holds-line? #(<= (:line (meta %)) line (:end-line (meta %)))]
          {:home home
           :file file
           :line line
           :last-line (apply max (map second lines))
           :forms (filter holds-line? (forms-of home file text))})))))
