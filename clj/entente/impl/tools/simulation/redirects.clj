(ns entente.impl.tools.simulation.redirects
  "Makes compiled Clojure call ProgramCalls in place of Java's sleeps, clocks, latches and futures.

  This is done once, by the first simulation, and lasts as long as the JVM."
  (:require
   [clojure.string :as str]
   [entente.impl.bridge.native :as native])
  (:import
   (clojure.lang RT)
   (entente.impl.bridge CallRedirects)
   (entente.impl.runtime.simulation ProgramCalls Replaces)
   (java.lang.invoke MethodType)
   (java.lang.reflect Method)))

(set! *warn-on-reflection* true)

(def ^:private spared
  "Clojure's runtime and Entente's need the real calls, and core.async's vars have stand-ins."
  ["clojure/lang/" "clojure/core/async" "entente/impl/"])

(defn- internal-name [^Class c]
  (str/replace (.getName c) \. \/))

(defn- descriptor [^Method method parameters]
  (.toMethodDescriptorString
    (MethodType/methodType (.getReturnType method) ^java.util.List (vec parameters))))

(defn- calls [^Method replacement]
  (when-let [^Replaces replaces (.getAnnotation replacement Replaces)]
    (for [^Class owner (.value replaces)
          :let [[^Class receiver & others :as parameters] (.getParameterTypes replacement)]]
      {:owner (internal-name owner)
       :name (.getName replacement)
       :descriptor (descriptor replacement
                               (if (and receiver
                                        (not= Object receiver)
                                        (.isAssignableFrom receiver owner))
                                 others
                                 parameters))
       :new_descriptor (descriptor replacement parameters)
       :texts (vec (.texts replaces))})))

(defonce ^:private installed?
  (delay
    ;; Promises and futures are in Clojure's own classes, which must be able to see ours.
    (and (identical? (.getClassLoader ProgramCalls) (.getClassLoader RT))
         (CallRedirects/install (native/encode {:target (internal-name ProgramCalls)
                                                :spared spared
                                                :calls (mapcat calls (.getMethods ProgramCalls))})
                                (.getClassLoader ProgramCalls)))))

(defn install! []
  (when-not @installed?
    (throw (UnsupportedOperationException.
             (str "A simulation needs a JVM that can retransform classes through JVMTI, with "
                  "Entente on the same classpath as Clojure. Start the JVM with Entente as a "
                  "dependency, and do not add it at the REPL.")))))
