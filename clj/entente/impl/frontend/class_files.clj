(ns entente.impl.frontend.class-files
  "Reads the code of a class that is loaded, as the JVM has it. So it needs no source, and cannot be
  out of date."
  (:require
   [clojure.string :as str]
   [entente.impl.frontend.globals :as globals])
  (:import
   (clojure.lang RT Var)
   (entente.impl.bridge Native)
   (entente.impl.frontend Bytecode Derefs Fingerprint RecordingLoader References)
   (java.lang.reflect Field Modifier)))

(set! *warn-on-reflection* true)

(defn per-class
  "Memoizes a function of a class. It does not keep the class from being unloaded."
  [f]
  (let [values (proxy [java.lang.ClassValue] [] (computeValue [c] (delay (f c))))]
    #(deref (.get ^java.lang.ClassValue values %))))

(defn recorded
  "The class file of a class that a RecordingLoader has defined, or nil."
  [^Class c]
  (let [loader (.getClassLoader c)]
    (when (instance? RecordingLoader loader)
      (.get (.-classFiles ^RecordingLoader loader) (.getName c)))))

(defn- from-jvm
  "The class file, or nil if the JVM does not hand it over."
  [^Class c]
  ;; This links the class, which some JVMs must not do while they are reading it.
  (.getDeclaredFields c)
  (let [^bytes class-file (Native/classFile c)]
    (when (pos? (alength class-file))
      class-file)))

(defn- bytecode ^Bytecode [c]
  (some-> (from-jvm c) Bytecode.))

(defn named-in
  "The class that this name means in the code of `c`."
  ^Class [^Class c ^String class-name]
  (RT/classForName class-name false (.getClassLoader c)))

(def references
  "What the code of a class names, as References.java lists it, or nil if it cannot be read."
  (per-class #(some-> (or (recorded %) (from-jvm %)) References/of)))

(def dereferenced-vars
  "The names of the vars that a class gives to `deref`, or nil if it may give that anything else."
  (per-class #(some-> (bytecode %) Derefs/ofVars)))

(def ^:private constant-vars
  (per-class (fn [^Class c]
               (filterv some?
                        (for [^Field field (.getDeclaredFields c)
                              :when (and (= Var (.getType field))
                                         (Modifier/isStatic (.getModifiers field)))]
                          (globals/field-value nil field))))))

(defn held-vars
  "The vars in the constants of a class and of its closures. A class that is not yet initialised
  holds none, and will find them by name."
  [^Class c]
  (when (Native/isInitialised c)
    (concat (constant-vars c)
            (for [[kind class-name] (references c)
                  :when (and (= "class" kind) (str/starts-with? class-name (str (.getName c) "$")))
                  held (held-vars (named-in c class-name))]
              held))))

(defn field-keys
  "For each field that a class has captured, a text that is the same each time its form is compiled.
  Macros number the names that they make up. The numbers change, but their order does not."
  [fields]
  (let [number #"(?<=[a-zA-Z_])\d{3,}"]
    (into {}
          (for [[stem alike] (group-by #(str/replace % number "") fields)
                [rank field] (map-indexed vector (sort-by (juxt count identity) alike))]
            [field (str stem " " rank)]))))

(defn summary
  "The :fingerprint of some Bytecode, and the name of each of its captured :fields by its key.
  `find-closure` gives the Bytecode for the name of a class."
  [^Bytecode code find-closure]
  (let [keys-by-name (field-keys (.capturedFields code))]
    {:fingerprint (Fingerprint/of code find-closure keys-by-name)
     :fields (zipmap (vals keys-by-name) (keys keys-by-name))}))

(def loaded-summary
  "The `summary` of a loaded class, or nil if it cannot be read."
  (per-class (fn [c] (some-> (bytecode c) (summary #(bytecode (named-in c %)))))))
