(ns entente.impl.spec.scope
  "A scope records what one automaton has read from vars, roles and definitions.

  A protocol's bodies are built on demand, perhaps long after it started, and the user may redefine
  things meanwhile. Each reference is therefore read only once. Later bodies then agree with
  earlier ones, and comparing the recorded values with today's tells if the automaton is stale.

  A scope also counts the parts of the body that is being built, to stop a runaway one."
  (:refer-clojure :exclude [read])
  (:require
   [entente.impl.spec.error :as error])
  (:import
   (entente.impl.bridge StructuralKey)))

(set! *warn-on-reflection* true)

(def max-parts
  "The most parts that one body may have."
  1000000)

;; `outline` is nil, a number of keys, or the checker's map. See entente.impl.spec.outline.
(deftype Scope [reads ^longs parts outline])

(defn create
  ([] (create nil))
  ([outline] (Scope. (atom {}) (long-array 1) outline)))

(defn outline [^Scope scope]
  (.-outline scope))

(defn read
  "The value that a var or other reference had when this scope first read it.
  With no scope, its value now."
  [^Scope scope reference]
  (if scope
    (let [reads (.-reads scope)]
      (val (or (find @reads reference)
               (let [value @reference]
                 (find (swap! reads #(if (contains? % reference) % (assoc % reference value)))
                       reference)))))
    @reference))

(defn current?
  "Whether every reference still has a value like the one that the scope read."
  [^Scope scope]
  (reduce-kv (fn [_ reference value]
               (or (StructuralKey/alike value @reference) (reduced false)))
             true
             @(.-reads scope)))

(defn begin-body! [^Scope scope]
  (aset ^longs (.-parts scope) 0 0))

(defn count-parts! [^Scope scope ^long more]
  (let [^longs parts (.-parts scope)]
    (when (< (long max-parts) (aset parts 0 (+ more (aget parts 0))))
      (throw (error/limit (str "The protocol has more than " max-parts " parts in one body. "
                               "Write the repeated part with s/loop or s/*.")
                          nil)))))
