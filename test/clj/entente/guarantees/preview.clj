(ns entente.guarantees.preview
  "Tells the generator what an expression gives when every coin is false.

  The generator uses this to keep calls that return, and to ask questions whose answers it knows.
  No guarantee is judged by it. It interprets calls, because compiling each would be too slow."
  (:require
   [entente.guarantees.home :refer [at-home home]])
  (:import
   (java.io Writer)))

(set! *warn-on-reflection* true)

(def ^:private compiled
  "Only the fixed forms in the generator's tables come here, so there are few."
  (memoize (fn [form] (at-home (eval (list 'fn [] form))))))

(defn- value-of [form]
  (cond
    (symbol? form) (if (= "Long" (namespace form))
                     ((compiled form))
                     (let [found (ns-resolve home form)] (cond-> found (var? found) deref)))
    (vector? form) (mapv value-of form)
    (map? form) (update-vals form value-of)
    (not (and (seq? form) (seq form))) form
    :else (let [[head & arguments] form]
            (case head
              if (value-of (nth arguments (if (value-of (first arguments)) 1 2)))
              (fn let loop quote) ((compiled form))
              (apply (value-of head) (mapv value-of arguments))))))

(defn preview
  "A map with the `:value` of `form`, or nil if it throws. `:walks?` is false if a lazy seq in the
  value throws."
  [form]
  (binding [*out* (Writer/nullWriter)]
    (try
      (let [value (value-of form)]
        {:value value
         :walks? (try (dorun (tree-seq coll? seq value)) true (catch Exception _ false))})
      (catch Exception _ nil))))
