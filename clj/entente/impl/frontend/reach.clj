(ns entente.impl.frontend.reach
  "Tells whether calling a loaded function may use a channel, wait or set a var, from the names in
  its class and in the classes that it can reach through vars. This is much cheaper than finding its
  source."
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
  "The functions and classes that one reference in a class leads to, or [:found]."
  [c sought? [kind a b]]
  (case kind
    "method" (when (sought? a) [:found])
    "class" [(class-files/named-in c a)]
    "var" (cond
            (or (globals/asynchronous? a) (and (= "clojure.core" a) (sought? b))) [:found]
            (sought? (str a "/" b)) [:found]
            (globals/trusted? a) nil
            :else (some-> (globals/var-named a b) .getRawRoot functions-in))
    nil))

(defn- leads-to [sought? x]
  (if (class? x)
    (let [class-name (.getName ^Class x)
          [home simple] (str/split class-name #"\$")]
      (cond
        (globals/leaf? class-name)
        (through x sought? ["var" home (Compiler/demunge (str simple))])

        (class-files/references x) (mapcat #(through x sought? %) (class-files/references x))
        :else [:found]))
    (if (globals/dispatch-kind x)
      [:found]
      (cons (class x) (mapcat functions-in (globals/captured-values x))))))

(defn may-reach?
  "True if f may use a channel, or call something in `names`. That has the names of Java methods and
  of functions in clojure.core, and the qualified names of other vars."
  [f names]
  (let [sought? (set names)]
    (loop [seen #{} [x & more :as todo] [f]]
      (cond
        (empty? todo) false
        (or (= :found x) (< (long max-reach) (count seen))) true
        (seen x) (recur seen more)
        :else (recur (conj seen x) (into more (leads-to sought? x)))))))
