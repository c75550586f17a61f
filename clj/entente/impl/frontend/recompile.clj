(ns entente.impl.frontend.recompile
  "Compiles a top-level form again, to learn which classes it gives. Nothing is run or defined."
  (:require
   [entente.impl.frontend.class-files :as class-files]
   [entente.impl.support.wording :as wording])
  (:import
   (clojure.lang Compiler$C RT Var)
   (entente.impl.frontend Bytecode TrialLoader)
   (java.util.concurrent FutureTask)))

(set! *warn-on-reflection* true)

(def ^:private no-bindings
  "The frame of a thread that has bound no var."
  (delay (let [task (FutureTask. #(Var/getThreadBindingFrame))]
           (.start (Thread. task))
           (.get task))))

(defn at-top-level
  "Calls f as if a form of `file` were being loaded. A session is checked in the middle of compiling
  another form, whose state the compiler keeps in vars."
  [{:keys [home file]} loader f]
  (let [frame (Var/getThreadBindingFrame)
        settings (into {} (filter #(= "clojure.core" (str (.-ns ^Var (key %)))))
                       (get-thread-bindings))]
    (Var/resetThreadBindingFrame @no-bindings)
    (try
      (with-bindings* (assoc settings
                             Compiler/LOADER loader
                             #'*ns* home
                             #'*file* file
                             #'*source-path* (wording/file-name file)
                             #'*compile-files* false
                             #'*unchecked-math* false
                             #'*warn-on-reflection* false)
        f)
      (finally
        (Var/resetThreadBindingFrame frame)))))

(defn- analyse!
  "Clojure's analysis of a form compiles the functions in it. `eval` first wraps most forms in a
  function and compiling ahead of time does not, which changes the classes a little."
  [form ahead-of-time?]
  (let [{:keys [line column] :or {line @Compiler/LINE column @Compiler/COLUMN}} (meta form)]
    (with-bindings {Compiler/LINE line Compiler/COLUMN column}
      (let [expanded (macroexpand form)
            [head defined & more] (when (seq? expanded) expanded)]
        (case head
          do (run! #(analyse! % ahead-of-time?) (rest expanded))
          ;; Analysing the def itself would change its var. `deftest` has its body in the name.
          def (Compiler/analyze Compiler$C/EVAL [(:test (meta defined)) (last more)])
          (Compiler/analyze Compiler$C/EVAL
                            (if ahead-of-time? expanded (list 'fn* [] expanded))))))))

(defn classes
  "Each class that a form compiles to. It is a delay of a class-files/summary with the :form that
  the class was made from. `options` has :ahead-of-time? and the :compiler options."
  [origin form {:keys [ahead-of-time? compiler]}]
  (let [loader (TrialLoader. (RT/baseLoader))
        code #(Bytecode. (.get (.-classFiles loader) %))]
    (at-top-level origin loader
                  #(binding [*compiler-options* compiler]
                     (analyse! form ahead-of-time?)))
    (vec (for [[class-name source] (sort-by key (.-forms loader))
               :when (seq? source)]
           (delay (assoc (class-files/summary (code class-name) code) :form source))))))
