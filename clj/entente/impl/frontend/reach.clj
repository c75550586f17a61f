(ns entente.impl.frontend.reach
  "Tells whether calling a loaded function may use a channel or wait, from the names in its class
  and in the classes that it can reach through vars. This is much cheaper than finding its source."
  (:require
   [clojure.string :as str]
   [entente.impl.frontend.class-files :as class-files]
   [entente.impl.frontend.globals :as globals])
  (:import
   (entente.impl.frontend Descriptions)))

(set! *warn-on-reflection* true)

(def ^:private max-reach
  "Past this many functions and classes, the answer is that it may."
  512)

(defn- functions-in [value]
  (let [found (volatile! [])]
    (Descriptions/of value #(do (vswap! found conj %) nil))
    @found))

(defn- through
  "The functions and classes that one reference in a class leads to, or [:waits]."
  [c waits? [kind a b]]
  (case kind
    "method" (when (waits? a) [:waits])
    "class" [(class-files/named-in c a)]
    "var" (cond
            (or (globals/asynchronous? a) (and (= "clojure.core" a) (waits? b))) [:waits]
            (waits? (str a "/" b)) [:waits]
            (globals/trusted? a) nil
            :else (some-> (globals/var-named a b) .getRawRoot functions-in))
    nil))

(defn- leads-to [waits? x]
  (if (class? x)
    (let [class-name (.getName ^Class x)
          [home simple] (str/split class-name #"\$")]
      (cond
        (globals/leaf? class-name) (through x waits? ["var" home (str simple)])
        (class-files/references x) (mapcat #(through x waits? %) (class-files/references x))
        :else [:waits]))
    (if (globals/dispatch-kind x)
      [:waits]
      (cons (class x) (mapcat functions-in (globals/captured-values x))))))

(defn may-wait?
  "`waiting` has the names of the Java methods and of the functions in clojure.core that wait, and
  the qualified names of any other vars that may."
  [f waiting]
  (let [waits? (set waiting)]
    (loop [seen #{} [x & more :as todo] [f]]
      (cond
        (empty? todo) false
        (or (= :waits x) (< (long max-reach) (count seen))) true
        (seen x) (recur seen more)
        :else (recur (conj seen x) (into more (leads-to waits? x)))))))
