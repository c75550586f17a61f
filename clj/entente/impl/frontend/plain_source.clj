(ns entente.impl.frontend.plain-source
  "Reads a plain `defn` again from its file, so that `g/check` can follow it."
  (:require
   [clojure.java.io :as io]
   [entente.impl.frontend.expand :as expand])
  (:import
   (clojure.lang LineNumberingPushbackReader Var)
   (entente.impl.frontend Source)
   (java.util Collections Map WeakHashMap)))

(set! *warn-on-reflection* true)

(defn- read-definition [^Var found]
  (let [{:keys [file line]} (meta found)]
    (when-let [url (and file line (or (io/resource file) (when (.isFile (io/file file)) file)))]
      (with-open [reader (LineNumberingPushbackReader. (io/reader url))]
        (dotimes [_ (dec (long line))]
          (.readLine reader))
        (binding [*read-eval* false]
          (read {:read-cond :allow :eof nil} reader))))))

(defn- read-source [^Var found]
  (binding [*ns* (.-ns found)]
    (try
      (let [form (read-definition found)]
        (when (and (seq? form)
                   (#{#'defn #'defn-} (expand/global nil (first form)))
                   (= (.-sym found) (second form)))
          (let [function (expand/expand {} (last (macroexpand form)))
                {:keys [file line]} (meta found)
                {:keys [chunks classes]} (Source/encode function #{} #{} file line)]
            (Source. chunks classes (symbol found)))))
      ;; A file that has changed, or does not read by itself, is just not followed.
      (catch Exception _ nil))))

(def ^:private ^Map sources
  "Each function's source, or false if it has none."
  (Collections/synchronizedMap (WeakHashMap.)))

(defn source-of
  "The Source of `f`, which the var `found` holds, or nil."
  [found f]
  (when-not (.containsKey sources f)
    (.put sources f (or (read-source found) false)))
  (or (.get sources f) nil))
