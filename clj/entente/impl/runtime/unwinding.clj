(ns entente.impl.runtime.unwinding
  "Lets a `finally` that closes a channel see the exception that is passing through it. If the
  protocol refuses the close, that exception is then the failure, whatever the block does next."
  (:import
   (entente.impl.runtime Context)))

(set! *warn-on-reflection* true)

(defn- parts [form]
  (tree-seq coll? seq form))

(defn- closes-finally? [form]
  (and (seq? form)
       (= 'try (first form))
       (not (::noted (meta form)))
       ;; A threading macro may have yet to give it its body.
       (not (and (seq? (second form)) ('#{catch finally} (first (second form)))))
       (let [cleanup (last form)]
         (and (seq? cleanup)
              (= 'finally (first cleanup))
              (some #(and (symbol? %) (= "close!" (name %))) (parts cleanup))))))

(defn- noting [form]
  (let [protected (rest (butlast form))
        thrown (gensym "thrown")]
    (with-meta `(try ~@(if (some #(and (seq? %) (= 'catch (first %))) protected) [(cons 'try protected)] protected)
                     (catch Throwable ~thrown (Context/unwinding ~thrown) (throw ~thrown))
                     (finally ~@(rest (last form)) (Context/unwinding nil)))
      (assoc (meta form) ::noted true))))

(defn noted
  "`form`, with each such `try` in its lists and vectors noting its exception."
  [form]
  (cond
    (not-any? closes-finally? (parts form)) form
    (vector? form) (with-meta (mapv noted form) (meta form))
    (or (not (seq? form)) (= 'quote (first form))) form
    :else (let [inner (with-meta (apply list (map noted form)) (meta form))]
            (cond-> inner (closes-finally? inner) noting))))
