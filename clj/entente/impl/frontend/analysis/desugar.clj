(ns entente.impl.frontend.analysis.desugar
  "Syntactic rules on expanded forms: what `lower` recognises, and the simpler
  forms that it lowers in place of others. None of this is ever compiled."
  (:require
   [clojure.string :as str]))

(set! *warn-on-reflection* true)

(defn- async-names [names]
  (set (for [library ["clojure.core.async" "entente.async"]
             n names]
         (symbol library (name n)))))

(def process? (async-names '[go thread io-thread]))

(def select? (async-names '[alts! alts!!]))

(defn parks?
  "True if `form` has a parking operation of the go block around it."
  [form]
  (let [calls? (fn [names form]
                 (and (seq? form) (symbol? (first form)) (names (name (first form)))))]
    (boolean (some #(calls? #{"<!" ">!" "alts!"} %)
                   (tree-seq #(and (coll? %) (not (calls? #{"go" "go-loop" "quote"} %)))
                             seq
                             form)))))

(defn unlocks?
  "True if `cleanup` is that of `locking`."
  [cleanup]
  (boolean (some #(and (seq? %) (= 'monitor-exit (first %))) cleanup)))

(defn always-recurs? [form]
  (and (seq? form)
       (case (first form)
         recur true
         (do let*) (recur (last form))
         if (and (= 4 (count form)) (every? always-recurs? (drop 2 form)))
         false)))

(defn pair-hint
  "The roles in `(op (k ::p ::q) ...)`, to name a site that was never followed."
  [[channel]]
  (when (and (seq? channel)
             (= 3 (count channel))
             (every? (some-fn keyword? string?) (rest channel)))
    {:pair (vec (rest channel))}))

(defn- eager-clauses
  "Code that adds what `for` yields to the vector `acc`."
  [acc [item coll & clauses] body]
  (let [[modifiers inner] (split-with (comp keyword? first) (partition 2 clauses))
        items (gensym "items")
        again (fn [value] `(recur (next ~items) ~value))]
    `(loop* [~items (seq ~coll) ~acc ~acc]
            (if ~items
              (let* [~item (first ~items)]
                    ~(reduce (fn [then [modifier argument]]
                               (case modifier
                                 :let `(let* ~argument ~then)
                                 :while `(if ~argument ~then ~acc)
                                 `(if ~argument ~then ~(again acc))))
                             (again (if (seq inner)
                                      (eager-clauses acc (apply concat inner) body)
                                      `(conj ~acc ~body)))
                             (reverse modifiers)))
              ~acc))))

(defn- for-as-thunk [[_ [item coll & clauses] body]]
  (let [[source acc] [(gensym "source") (gensym "acc")]]
    `(let* [~source ~coll]
           (entente.model/lazy
             (fn* [] (let* [~acc []] ~(eager-clauses acc (list* item source clauses) body)))))))

(defn- interop [[head & args :as form] find-class]
  (let [member (name head)
        owner (some-> (namespace head) symbol)]
    (cond
      (and (str/starts-with? member ".") (< 1 (count member)) args)
      (list* '. (list 'do (first args)) (symbol (subs member 1)) (rest args))

      (and owner (find-class owner))
      (if (= "new" member)
        (list* 'new owner args)
        (list* '. owner (symbol member) args))

      (and (str/ends-with? member ".") (< 1 (count member)))
      (list* 'new (symbol (subs member 0 (dec (count member)))) args)

      :else form)))

(defn simplify
  "A form that means the same as `form`, or `form` itself."
  [[head & args :as form] var-name find-class]
  (let [named (var-name head)]
    (cond
      (and (= named `for) (vector? (first args)) (= 2 (count args))) (for-as-thunk form)

      ;; Macros such as doseq ask this only to pick the faster of two equal paths.
      (= head `chunked-seq?) false

      (and (= named `take)
           (seq? (second args))
           (= 2 (count (second args)))
           (= `repeatedly (var-name (first (second args)))))
      (list `repeatedly (first args) (second (second args)))

      (and (= named `take)
           (seq? (second args))
           (= 3 (count (second args)))
           (= `iterate (var-name (first (second args)))))
      (list* 'entente.model/take-iterated (first args) (rest (second args)))

      ;; Map destructuring of a seq of keyword arguments.
      (and (= head 'clojure.lang.PersistentArrayMap/createAsIfByAssoc)
           (seq? (first args))
           (= `to-array (ffirst args)))
      (list 'entente.model/keyword-arguments (second (first args)))

      (and (symbol? head) (not named) (not (special-symbol? head))) (interop form find-class)
      :else form)))
