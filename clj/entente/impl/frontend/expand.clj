(ns entente.impl.frontend.expand
  "Expands every macro in a body once, so that the code that is analysed is the
  code that is compiled.

  A few macros stay, with their parts expanded and their names qualified: `go`
  and its kin, whose expansions are state machines; the marks; and `case` and
  `for`, whose expansions hide their meaning behind hashing and chunking."
  (:require
   [entente.impl.frontend.forms :as forms :refer [like]]
   [entente.impl.spec.role :as role])
  (:import
   (clojure.lang Compiler$LocalBinding IObj IPersistentCollection IRecord ISeq Var)
   (java.util.concurrent Future FutureTask)))

(set! *warn-on-reflection* true)

(def kept-macros
  "Macros whose arguments are all plain expressions."
  '#{clojure.core.async/go clojure.core.async/io-thread clojure.core.async/thread
     entente.async/<! entente.async/>! entente.async/alts! entente.async/go
     entente.async/io-thread entente.async/thread entente.gradual/dynamic
     entente.gradual/static})

(def ^:private channel-makers
  "The calls of entente.async whose value is a channel that nothing else has seen."
  '#{chan go into io-thread merge onto-chan! onto-chan!! promise-chan reduce take thread thread-call
     to-chan! to-chan!! transduce})

(defn- resolved
  "Like `resolve`, but it gives nil for a class that cannot be found."
  [sym]
  (try (resolve sym) (catch Exception _ nil)))

(defn global
  "The var that `head` names, unless it is among `locals`."
  ^Var [locals head]
  (when (and (symbol? head) (not (contains? locals head)))
    (let [found (resolved head)]
      (when (var? found) found))))

(defn- tag-of [sym]
  (let [tag (:tag (meta sym))]
    (when (or (symbol? tag) (string? tag))
      (symbol tag))))

(defn- bind-one [env sym]
  (if (symbol? sym)
    ;; The compiler takes index 0 for `this`.
    (let [binding (Compiler$LocalBinding. 1 sym (tag-of sym) nil false nil)]
      (assoc env :locals (assoc (:locals env) sym binding)))
    env))

(defn bind
  "The environment, with these symbols as locals too."
  [env syms]
  (reduce bind-one env syms))

(defn- inherit
  "The map, with what the metadata of `form` has under `k`."
  [m form k]
  (if-some [value (get (meta form) k)]
    (assoc m k value)
    m))

(declare expand)

(defn- expand-all
  "A loop takes less stack than `mapv` for each level of a deep form."
  [env forms]
  (loop [done [] forms (seq forms)]
    (if forms
      (recur (conj done (expand env (first forms))) (next forms))
      done)))

(defn- expand-bindings
  "Gives the environment after `bindings`, and them expanded."
  [env bindings]
  (loop [env env done [] bindings (seq bindings)]
    (if-let [more (next bindings)]
      (let [sym (first bindings)]
        (recur (bind-one env sym) (conj (conj done sym) (expand env (first more))) (next more)))
      [env done])))

(defn- expand-arity [env [params & body :as arity]]
  (like arity (cons params (expand-all (bind env params) body))))

(defn fn-parts
  "The name, or nil, and the arities of a `fn*` form."
  [[_ & tail]]
  (let [fn-name (when (symbol? (first tail)) (first tail))
        tail (if fn-name (rest tail) tail)]
    [fn-name (if (vector? (first tail)) [tail] tail)]))

(defn- expand-fn [env form]
  (let [[fn-name arities] (fn-parts form)
        env (bind (dissoc env :direct?) [fn-name])]
    (like form (concat [(first form)]
                       (when fn-name [fn-name])
                       (mapv #(expand-arity env %) arities)))))

(defn- expand-try-part [env part]
  (case (when (seq? part) (first part))
    catch (let [[head thrown sym & body] part]
            (like part
                  (list* head thrown sym (expand-all (bind (dissoc env :direct?) [sym]) body))))
    finally (like part (cons 'finally (expand-all (dissoc env :direct?) (rest part))))
    (expand env part)))

(defn- expand-dot [env [_ target member & args :as form]]
  (like form (list* '.
                    (expand env target)
                    (if (seq? member)
                      (like member (cons (first member) (expand-all env (rest member))))
                      member)
                    (expand-all env args))))

(defn- pairs? [x]
  (and (vector? x) (even? (count x))))

(defn- expand-special
  "A malformed form stays as it is, for the compiler to report."
  [env [head & tail :as form]]
  (case head
    (let* loop*) (if (pairs? (first tail))
                   (let [[env bindings] (expand-bindings env (first tail))]
                     (like form (list* head bindings (expand-all env (rest tail)))))
                   form)
    letfn* (if (pairs? (first tail))
             (let [env (bind env (take-nth 2 (first tail)))]
               (like form (list* head (expand-all env (first tail)) (expand-all env (rest tail)))))
             form)
    fn* (expand-fn env form)
    try (like form (cons head (mapv #(expand-try-part env %) tail)))
    . (expand-dot env form)
    (new def) (like form (list* head (first tail) (expand-all env (rest tail))))
    reify* (like form (cons head (for [part tail]
                                   (if (seq? part)
                                     (like part
                                           (cons (first part)
                                                 (expand-arity (dissoc env :direct?) (rest part))))
                                     part))))
    (do if recur throw set! monitor-enter monitor-exit)
    (like form (cons head (expand-all env tail)))
    form))

(defn- expand-case [env [_ value & clauses :as form]]
  (like form (list* `case
                    (expand env value)
                    (mapcat (fn [clause]
                              (conj (pop clause) (expand env (peek clause))))
                            (mapv vec (partition-all 2 clauses))))))

(defn- expand-for [env [_ clauses body :as form]]
  (let [expand-let (fn [env done bindings]
                     (let [[env bindings] (expand-bindings env (destructure bindings))]
                       [env (conj done :let bindings)]))
        [env clauses] (reduce (fn [[env done] [left right]]
                                (cond
                                  (= :let left) (expand-let env done right)
                                  (or (keyword? left) (symbol? left))
                                  [(bind env [left]) (conj done left (expand env right))]
                                  :else (let [item (gensym "item")]
                                          (expand-let (bind env [item])
                                                      (conj done item (expand env right))
                                                      [left item]))))
                              [env []]
                              (partition 2 clauses))]
    (like form [`for clauses (expand env body)])))

(defn- plain-name? [x]
  (and (simple-symbol? x) (not= '& x)))

(defn- plain-pattern?
  "True for a name, a vector of names, or a map that has only the :keys of some."
  [x]
  (let [names (if (and (map? x) (== 1 (count x))) (:keys x) x)]
    (or (plain-name? x) (and (vector? names) (every? plain-name? names)))))

(defn- surely-conforms?
  "True for a `let`, a `fn` or their kin with only plain patterns. Checking those against their
  specs would take longer than expanding them, and most macros expand to some."
  [macro form]
  (let [bindings (second form)]
    (when (vector? bindings)
      (cond
        (identical? #'let macro) (and (pairs? bindings)
                                      (every? plain-pattern? (take-nth 2 bindings)))
        (identical? #'fn macro) (every? plain-pattern? bindings)
        (identical? #'when-let macro) (and (== 2 (count bindings))
                                           (plain-pattern? (nth bindings 0)))))))

(defn- check-specs! [env macro form]
  (when-not (or (:compiled? env) (surely-conforms? macro form))
    (Compiler/checkSpecs macro form)))

(defn- well-formed-for? [env [_ clauses :as form]]
  (and (= 3 (count form))
       (pairs? clauses)
       (try
         (doseq [[left right] (partition 2 clauses)
                 :when (or (= :let left) (not (keyword? left)))]
           (check-specs! env #'let (list `let (if (= :let left) right [left right]))))
         true
         (catch Exception _ false))))

(defn- in-place-of
  "The expansion of a call, with that call's line unless it has its own, and perhaps its hint."
  [form expansion keeps-hint?]
  (if (instance? IObj expansion)
    (with-meta expansion (cond-> (meta expansion)
                           (and (seq? expansion) (not (:line (meta expansion))))
                           (-> (inherit form :line) (inherit form :column))

                           keeps-hint? (inherit form :tag)))
    expansion))

(defn- in? [^String home ^Var found]
  (.equals home (.getName (.-name (.-ns found)))))

(defn- as-compiler
  "Calls a macro or an :inline function. One that walks code, or calls `macroexpand`, finds the
  locals in the compiler's var. The method around them must not come to close over ours."
  [{:keys [locals line]} f args]
  (push-thread-bindings {Compiler/LOCAL_ENV locals
                         Compiler/METHOD nil
                         Compiler/LINE (or line @Compiler/LINE)})
  (try
    (apply f args)
    (finally (pop-thread-bindings))))

(defn- apply-macro
  "A macro that fails stays as it is, for the compiler to report."
  [env macro form]
  (let [args (cons form (cons (:locals env) (rest form)))
        expansion (try
                    (check-specs! env macro form)
                    ;; No macro of clojure.core reads the compiler's vars.
                    (if (in? "clojure.core" macro)
                      (.applyTo ^Var macro args)
                      (as-compiler env macro args))
                    (catch Exception _ form)
                    (catch AssertionError _ form))]
    (if (and (seq? expansion) (not (identical? expansion form)))
      ;; core.async's compiler keeps the hint on a macro call, and Clojure's drops it.
      (in-place-of form expansion (:plain? env))
      expansion)))

(defn- indexed-role
  "`(::worker i)` would be a keyword lookup in plain Clojure."
  [env form]
  (like form (cons 'entente.impl.frontend.expanded/indexed-role (expand-all env form))))

(defn- expand-role [env form]
  (if (and (seq? form) (keyword? (first form)) (next form))
    (indexed-role env form)
    (expand env form)))

(defn- has-only-leaves? [^ISeq form]
  (or (nil? form)
      (and (not (instance? IPersistentCollection (.first form))) (recur (.next form)))))

(defn- hinted-class
  "The class that the compiler takes the target of a method call to have, if a hint names one."
  [env [head target]]
  (let [^Compiler$LocalBinding local (when (symbol? target) (get (:locals env) target))
        tag (or (some-> (namespace head) symbol) (tag-of target) (some-> local .-tag))
        found (some-> tag resolved)]
    (when (class? found) found)))

(defn- mark-get
  "Tells the evaluator of a `(.get x)` that cannot wait, since its hint is no future's."
  [env [head :as form]]
  (let [c (when (and (symbol? head) (= ".get" (name head))) (hinted-class env form))]
    (cond-> form
      (and c (not (isa? c Future)) (not (isa? FutureTask c))) (vary-meta assoc :no-future true))))

(defn- expand-call [env form]
  (let [head (first form)]
    (cond
      (and (or (string? head) (and (keyword? head) (role/declared? head)))
           (next form)
           (not (:plain? env)))
      (indexed-role env form)

      (has-only-leaves? form) form

      (contains? (:sessions env) head)
      (like form (cons head (mapv #(expand-role env %) (rest form))))

      :else (like form (expand-all env form)))))

(defn- vouched [env ^Var found form]
  (if (and (:private env) (in? "entente.async" found) (channel-makers (.-sym found)))
    (like form ['entente.impl.frontend.expanded/vouched (:private env) (vswap! (:makers env) inc)
                form])
    form))

(defn- expand-kept
  "What a macro wrote has no line, and a go block would give its own to every operation."
  [env named form]
  (let [inside (case named
                 (entente.async/go entente.async/io-thread entente.async/thread)
                 (assoc env :direct? true)

                 (cond-> env (= "clojure.core.async" (namespace named)) (dissoc :direct?)))]
    (like form (cons (with-meta named {:line (:line env) :direct? (:direct? env) ::expanded? true})
                     (expand-all inside (rest form))))))

(defn- apply-inline
  "What the compiler puts in place of this call, if the var has an :inline form. Those of
  clojure.core agree with their functions, which the evaluator knows better."
  [env found form]
  (let [inline (when-not (in? "clojure.core" found) (:inline (meta found)))]
    (if (and inline ((or (:inline-arities (meta found)) any?) (count (rest form))))
      (try
        (in-place-of form (as-compiler env inline (rest form)) true)
        ;; The compiler will report it.
        (catch Exception _ form))
      form)))

(defn- expand-once
  "The result of one step of expanding a call of this var, or the same form if there is none."
  [env ^Var found form]
  (if (.isMacro found)
    (let [named (symbol found)]
      (case named
        (clojure.core.async/go-loop entente.async/go-loop)
        (like form [(symbol (namespace named) "go") (like form (cons `loop (rest form)))])

        ;; Expanding one of the first two defines a class, which may happen only once.
        (clojure.core/gen-class clojure.core/gen-interface clojure.core/case clojure.core/for
                                entente.gradual/check entente.gradual/session entente.gradual/start)
        form

        (if (kept-macros named) form (apply-macro env found form))))
    (apply-inline env found form)))

(defn- expand-macro-parts
  "Expands what it can inside the call of a macro that stays."
  [env macro form]
  (let [named (symbol macro)]
    (case named
      clojure.core/case (if (next form) (expand-case env form) form)
      clojure.core/for (if (well-formed-for? env form) (expand-for (dissoc env :direct?) form) form)
      (entente.gradual/check entente.gradual/session entente.gradual/start)
      (vary-meta form assoc :unexpanded true)
      (if (kept-macros named) (vouched env macro (expand-kept env named form)) form))))

(defn- expand-literal [env form items]
  (forms/literal-like (with-meta form (some-> (meta form) (update-vals #(expand env %)))) items))

(defn expand
  "Expands `form` throughout. In `env`, `:locals` is a macro's `&env` and
  `:sessions` holds the symbols bound to a `k`. `:direct?` says that the form is
  outside any function, catch or finally of its process. `:plain?` says that it is
  ordinary Clojure, in which no call stands for a role. `:compiled?` says that the
  compiler has accepted it, so its macros' specs hold. Given the symbol `:private`,
  each call that makes a channel is numbered from the volatile `:makers` and
  wrapped, so that the session can vouch for those that do not escape."
  [env form]
  (cond
    (not (instance? IPersistentCollection form)) form
    (seq? form)
    (let [env (inherit env form :line)
          special? (special-symbol? (first form))
          found (when-not special? (global (:locals env) (first form)))
          expansion (if found (expand-once env found form) form)]
      (cond
        special? (expand-special env form)
        (not (identical? expansion form)) (expand env expansion)
        (and found (.isMacro ^Var found)) (expand-macro-parts env found form)
        found (vouched env found (expand-call env form))
        (seq form) (mark-get env (expand-call env form))
        :else form))

    (instance? IRecord form) form
    (map-entry? form) (expand-all env form)
    (map? form) (expand-literal env form (mapv #(expand-all env %) form))
    (or (vector? form) (set? form)) (expand-literal env form (expand-all env form))
    :else form))

(defn expanded?
  "True for the call of a macro that has stayed in an expansion, and whose parts are expanded."
  [form]
  (::expanded? (meta (first form))))

(defn expand-body
  "Expands `body` as one `do` form in which `params` are locals too."
  [env params body]
  (cons 'do (expand-all (bind env params) body)))
