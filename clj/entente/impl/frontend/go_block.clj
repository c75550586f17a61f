(ns entente.impl.frontend.go-block
  "Compiles the body of a go block, with core.async's compiler, to a state machine that
  entente.impl.runtime.go runs as a process."
  (:require
   [entente.impl.frontend.expand :as expand]
   [entente.impl.frontend.forms :as forms]
   [entente.impl.frontend.instrument :as instrument]
   [entente.impl.runtime.go :as go])
  (:import
   (entente.impl.runtime.goblocks Slots)))

(set! *warn-on-reflection* true)

(defn- state-machine-compiler
  "core.async has moved it between versions."
  []
  (or (resolve 'clojure.core.async.impl.go/state-machine)
      (requiring-resolve 'clojure.core.async.impl.ioc-macros/state-machine)
      (requiring-resolve 'clojure.core.async.impl.go/state-machine)))

(def ^:private get-slot 'clojure.core.async.impl.ioc-macros/aget-object)
(def ^:private set-slots 'clojure.core.async.impl.ioc-macros/aset-all!)

(defn- compact
  "A state machine that reaches its slots by static calls. It is one method, and the JVM only
  interprets one of over 8,000 bytes, so this makes up for the Requests."
  [machine]
  (let [[[state]] (last machine)]
    (forms/rewrite #(and (forms/call-of? #{get-slot set-slots} %) (= state (second %)))
      (fn [[head _ & more]]
        (if (= get-slot head)
          `(Slots/get ~state ~@more)
          (reduce (fn [state slot] `(Slots/set ~state ~@slot))
                  state
                  (partition 2 more))))
      machine)))

(defn- mentioned
  "The symbols in a form and in its metadata."
  [form]
  (into #{} (filter symbol?) (tree-seq #(or (coll? %) (meta %))
                                       #(cons (not-empty (meta %)) (when (coll? %) %))
                                       form)))

(def ^:private parkers
  {'clojure.core.async/<! `go/park-take
   'clojure.core.async/>! `go/park-put
   'clojure.core.async/alts! `go/park-alts})

;;; Nested go blocks
;;
;; core.async's compiler analyses all of a body, but emits the parts that do not park as they were
;; written. So it would compile a nested go block twice, and one at depth n 2^n times.

(defn- in-outer-analysis?
  "True while core.async's compiler is analysing a go block around the form being expanded."
  []
  (when-let [env (some-> (resolve 'clojure.tools.analyzer.env/*env*) deref)]
    (and (instance? clojure.lang.IDeref env)
         (some? (-> @env :passes-opts :mark-transitions/transitions)))))

(def ^:private plain-go? (partial forms/call-of? '#{clojure.core.async/go}))

(defmacro nested
  "A go block that the analysis of an outer one does not look into."
  [form]
  (cond
    (in-outer-analysis?) `(throw (IllegalStateException. "A nested go block was not compiled."))
    (plain-go? form) (apply (find-var (first form)) form (select-keys &env (mentioned form))
                            (rest form))
    :else form))

(defn- hidden
  "core.async's compiler takes a function as it was written, even in a loop that it takes apart."
  [form]
  `((^:once fn* [] (nested ~form))))

(defn hide-plain-blocks
  "The expanded code, with core.async's own go blocks in it made as cheap to nest as Entente's."
  [form]
  (cond
    (or (forms/call-of? '#{entente.async/go} form) (:unexpanded (meta form))) form
    (plain-go? form) (hidden (forms/map-parts hide-plain-blocks form))
    :else (forms/map-parts hide-plain-blocks form)))

(defn- compiled [form env body]
  (let [expanded (if (expand/expanded? form)
                   (cons 'do body)
                   (expand/expand-body {:locals env :plain? true :direct? true} [] body))
        ;; Each level of nested go blocks would otherwise pass on all the locals of the one before.
        used (select-keys env (mentioned expanded))
        ;; The compiler reads each outer local through a one-shot fn, so that it can be cleared.
        readers (update-vals used (fn [_] (gensym)))
        instrumented (-> expanded instrument/cleanup-marks instrument/process-code
                         hide-plain-blocks)]
    `(go/start ~(go/origin form)
               (let [~@(mapcat (fn [[local reader]]
                                 [reader `(^:once fn* [] ~(vary-meta local dissoc :tag))])
                               readers)]
                 ~(compact ((state-machine-compiler) instrumented 0 [readers used] parkers))))))

(defn code
  "The code of a go block."
  [form env body]
  (if (in-outer-analysis?)
    (hidden form)
    (compiled form env body)))
