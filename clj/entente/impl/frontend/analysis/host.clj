(ns entente.impl.frontend.analysis.host
  "Java interop. Nothing is run but a record's constructor; a member's declared
  type gives its result. Results are as in `pure`."
  (:require
   [entente.impl.frontend.analysis.types :as t]
   [entente.impl.frontend.analysis.value :as v])
  (:import
   (clojure.lang IRecord PersistentQueue Reflector)
   (java.lang.reflect Field Method Modifier)))

(set! *warn-on-reflection* true)

(defn- inexact-record
  "A record of which only the class and some entries are known. `fields` may be nil."
  [c fields args]
  (let [record (v/instance c)
        entries (into {} (for [[k x] fields :when (and (keyword? k) (t/plain? x))]
                           [k (t/as-stored record k x)]))]
    {:values [(v/amend record :entries (not-empty entries))] :risky? true :lost args}))

(defn- basis [^Class c]
  (map keyword (Reflector/invokeStaticMethod c "getBasis" (object-array 0))))

(defn record [^Class c args]
  (or (when-not (v/primitive-fields c)
        (try
          {:values [(Reflector/invokeConstructor c (object-array args))]}
          (catch RuntimeException _ nil)))
      (inexact-record c (zipmap (basis c) args) args)))

(defn map->record [^Class c [fields :as args]]
  (let [known (when (and (map? fields) (= 1 (count args))) (into {} fields))]
    (if (and known (not (v/primitive-fields c)))
      {:values [(Reflector/invokeStaticMethod c "create" (object-array [known]))]}
      (inexact-record c known args))))

(defn- member-result [^Class owner member static? arity]
  (let [static-is? #(= static? (Modifier/isStatic (int %)))
        types (concat (for [^Method m (.getMethods owner)
                            :when (and (= member (.getName m))
                                       (= arity (.getParameterCount m))
                                       (static-is? (.getModifiers m)))]
                        (.getReturnType m))
                      (for [^Field f (.getFields owner)
                            :when (and (zero? (long arity))
                                       (= member (.getName f))
                                       (static-is? (.getModifiers f)))]
                        (.getType f)))]
    (t/join-all (map t/of-java-type types))))

(def ^:private quiet-classes
  "Their members call none of the program's code, unless an argument does."
  #{Boolean Character Double Integer Long Math String StringBuilder System java.util.UUID
    java.time.Duration java.time.Instant java.util.concurrent.CountDownLatch
    java.util.concurrent.TimeUnit})

(defn- runs-code? [owner args]
  (or (not (quiet-classes owner)) (t/may-run-code? args)))

(defn- instance-member [member [target :as args]]
  (let [[^Class c & others] (t/types target)
        sole (when (and (class? c) (not others)) c)
        field (keyword (Compiler/demunge (.replaceFirst ^String member "^-" "")))]
    (if (and (record? target)
             (not (next args))
             (some #{field} (basis (class target))))
      {:values [(get target field)]}
      {:values [(if (and sole (or (Modifier/isFinal (.getModifiers c))
                                  (quiet-classes c)
                                  (= member "getMessage")))
                  (member-result sole member false (dec (count args)))
                  v/anything)]
       :risky? true
       :lost args
       :unknown-code? (runs-code? sole (rest args))})))

(defn call
  "The result of a `:host` instruction on `args`."
  [{:keys [kind ^Class owner member]} args]
  (case kind
    :new (cond
           (.isAssignableFrom IRecord owner) (record owner args)
           (.isAssignableFrom Throwable owner) {:values [(v/instance owner)] :lost args}
           :else {:values [(v/instance owner)]
                  :risky? true
                  :lost args
                  :unknown-code? (runs-code? owner args)})
    :field {:values [(cond
                       (= [PersistentQueue "EMPTY"] [owner member]) PersistentQueue/EMPTY
                       (some #(= member (.getName ^Field %)) (.getFields owner))
                       (member-result owner member true 0)
                       :else v/anything)]}
    :static {:values [(member-result owner member true (count args))]
             :risky? true
             :lost args
             :unknown-code? (and (runs-code? owner args) (not= [Thread "sleep"] [owner member]))}
    :instance (instance-member member args)))
