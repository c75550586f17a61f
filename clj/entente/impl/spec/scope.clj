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
   (entente.impl.bridge StructuralKey)
   (java.util Map$Entry Optional)
   (java.util.concurrent ConcurrentHashMap)))

(set! *warn-on-reflection* true)

(def max-parts
  "The most parts that one body may have."
  1000000)

;; `reads` has an Optional of the value of each reference.
;; `outline` is nil, a number of keys, or the checker's map. See entente.impl.spec.outline.
(deftype Scope [^ConcurrentHashMap reads ^longs parts outline])

(defn create
  ([] (create nil))
  ([outline] (Scope. (ConcurrentHashMap.) (long-array 1) outline)))

(defn outline [^Scope scope]
  (.-outline scope))

(defn read
  "The value that a var or other reference had when this scope first read it.
  With no scope, its value now."
  [^Scope scope reference]
  (if scope
    (let [^ConcurrentHashMap reads (.-reads scope)
          ^Optional known (or (.get reads reference)
                              (do (.putIfAbsent reads reference (Optional/ofNullable @reference))
                                  (.get reads reference)))]
      (.orElse known nil))
    @reference))

(defn current?
  "Whether every reference still has a value like the one that the scope read."
  [^Scope scope]
  (reduce (fn [_ ^Map$Entry entry]
            (or (StructuralKey/alike (.orElse ^Optional (.getValue entry) nil) @(.getKey entry))
                (reduced false)))
          true
          (.entrySet ^ConcurrentHashMap (.-reads scope))))

(defn begin-body! [^Scope scope]
  (aset ^longs (.-parts scope) 0 0))

(defn count-parts! [^Scope scope ^long more]
  (let [^longs parts (.-parts scope)]
    (when (< (long max-parts) (aset parts 0 (+ more (aget parts 0))))
      (throw (error/limit (str "The protocol has more than " max-parts " parts in one body. "
                               "Write the repeated part with s/loop or s/*.")
                          nil)))))
