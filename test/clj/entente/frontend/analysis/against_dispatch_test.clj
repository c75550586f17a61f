(ns entente.frontend.analysis.against-dispatch-test
  "Tests dispatch on a user's own types against Clojure's. Each generated program computes a value,
  and is checked twice as a session that sends it. The protocol that expects its real class must not
  reject it, and the one that expects any other class must not prove it.

  ENTENTE_MODEL_CASES raises the number of programs."
  (:require
   [clojure.string :as str]
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.frontend.analysis.real.cases :refer [scaled]]
   [entente.frontend.analysis.real.types :as types]
   [entente.frontend.analysis.sending]
   [entente.gradual :as g]
   [entente.guarantees.chance :refer [percent? seeded]]
   [entente.spec :as s])
  (:import
   (clojure.lang IPersistentVector Keyword Symbol)
   (java.io File StringReader)))

(def ^:private classes
  [Boolean Character Double Integer IPersistentVector Keyword Long String Symbol])

(s/defsession ::any-of [sorts]
  (s/alt-every [sort sorts] (s/--> sort "a" "b")))

(defn- printed [form]
  (binding [*print-meta* true] (pr-str form)))

(defn- define!
  "Writes each form on a line of the file, and loads those that compile. The checker follows only
  code that is in a file."
  [^File file forms]
  (let [lines (mapv printed forms)]
    (spit file (str/join "\n" lines))
    (doseq [[index line] (map-indexed vector lines)
            :let [text (str (str/join (repeat index "\n")) line)]]
      (try
        (Compiler/load (StringReader. text) (str file) (.getName file))
        (catch Exception _ nil)))))

(defn- real-run
  "A map of a :payload form that gives what the expression does, and its real :value. A throw gives
  true, and nil a vector. Gives nil if the expression does not compile, and for most that throw."
  [expression]
  (let [payload `(if-some [~'value ~expression] ~'value [])]
    (when-let [run (try (eval `(fn [] ~payload))
                     (catch Exception _ nil)
                     (catch LinkageError _ nil))]
      (try
        {:payload payload :value (run)}
        ;; For methods that differ only in their results, Clojure may write an invalid class.
        (catch VerifyError _ nil)
        (catch Throwable _
          (when (percent? 25)
            {:payload `(try ~payload (catch Throwable ~'_ true)) :value true}))))))

(defn- check [payload sorts]
  (eval `(g/check [k# (s/session ::any-of [~sorts])]
           (let [payload# ~payload]
             (a/thread (a/>!! (k# "a" "b") payload#))
             (a/<!! (k# "a" "b"))))))

(defn- judge [{:keys [payload value]}]
  (let [right (check payload [(class value)])
        wrong (check payload (filterv #(not (instance? % value)) classes))]
    {:is-proved (= :proved (:verdict right))
     :fault (when-let [kind (cond
                              (some :error [right wrong]) (some :error [right wrong])
                              (= :rejected (:verdict right)) :false-rejection
                              (= :proved (:verdict wrong)) :false-proof)]
              {:kind kind :payload (printed payload) :real (class value)})}))

(defn- try-world
  "Judges some programs over one set of types. A fault has the text of their :definitions."
  [seed]
  (let [home (gensym "dispatch_sample")
        file (File/createTempFile "sample" ".clj")
        hierarchy #'clojure.core/global-hierarchy]
    (binding [*ns* (create-ns home) *warn-on-reflection* false]
      (refer-clojure)
      (refer 'entente.frontend.analysis.sending :only '[unknown])
      (try
        (with-redefs-fn {hierarchy @hierarchy}
          #(seeded seed
             (let [world (types/world home)]
               (define! file (types/definitions world))
               (into []
                     (comp (keep (fn [_] (real-run (types/expression world))))
                           (map judge)
                           (map (fn [judged]
                                  (cond-> judged
                                    (:fault judged) (update :fault assoc
                                                            :seed seed
                                                            :definitions (slurp file))))))
                     (range 60)))))
        (finally
          (remove-ns home)
          (.delete file))))))

(deftest the-checker-dispatches-as-clojure-does
  (let [judged (into [] (mapcat try-world) (range (scaled 40)))]
    (is (nil? (some :fault judged)))
    (is (< 800 (count judged)))
    (is (< 1/3 (/ (count (filter :is-proved judged)) (count judged))))))
