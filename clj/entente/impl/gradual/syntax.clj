(ns entente.impl.gradual.syntax
  "Expands the macros of `entente.gradual`.

  A session's body is macroexpanded once, and that expansion is used in two ways. Clojure compiles
  it. It is also encoded for the evaluator, and the compiled form carries that as text. So the
  session can be checked again at run time, whenever the proof that was made here no longer holds."
  (:require
   [entente.impl.frontend.analysis :as analysis]
   [entente.impl.frontend.expand :as expand]
   [entente.impl.frontend.expanded :as expanded]
   [entente.impl.frontend.forms :as forms]
   [entente.impl.frontend.globals :as globals]
   [entente.impl.frontend.go-block :as go-block]
   [entente.impl.frontend.instrument :as instrument]
   [entente.impl.frontend.waits :as waits]
   [entente.impl.gradual.proof :as proof]
   [entente.impl.gradual.runtime :as runtime]
   [entente.impl.runtime.options :as options]
   [entente.impl.runtime.session :as session]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.registry :as registry]
   [entente.impl.spec.syntax :as spec-syntax])
  (:import
   (clojure.lang RT Var)
   (entente.impl.frontend Source)))

(set! *warn-on-reflection* true)

(defn- options-form?
  "True if the first form of a body looks like options: it may give a map, and as a statement it
  would do nothing."
  [form]
  (or (map? form)
      (symbol? form)
      (and (seq? form) (#{#'assoc #'merge} (expand/global nil (first form))))))

(defn- parse
  [[macro bindings & more]]
  (when-not (and (vector? bindings)
                 (even? (count bindings))
                 (every? simple-symbol? (take-nth 2 bindings)))
    (throw (IllegalArgumentException.
             (str macro " starts with a vector of names and protocols, such as [k ::relay], not "
                  (pr-str bindings)))))
  (let [options? (and (next more) (options-form? (first more)))]
    {:names (vec (take-nth 2 bindings))
     :protocols (vec (take-nth 2 (rest bindings)))
     :opts (when options? (first more))
     :body (if options? (rest more) more)}))

(defn- symbols [form]
  (filter symbol? (forms/parts form)))

(defn- harmless-call? [^Var found]
  (let [library (namespace (symbol found))]
    (or (= "entente.spec" library)
        (::registry/interned (meta found))
        (and (= "clojure.core" library)
             (or (.isMacro found) ((:pure @analysis/modelled) (name (symbol found))))
             (not (#{#'rand #'rand-int #'rand-nth #'swap! #'reset! #'println #'prn} found))))))

(defn- known-now?
  "True if `form` can be evaluated at compile time: it reads no local, and calls nothing of the
  user's. `predicates?` says that the fn forms in it are only sorts, and will not be called."
  [env form predicates?]
  (let [calls (tree-seq #(and (coll? %) (not (and predicates? (seq? %) ('#{fn fn*} (first %)))))
                        seq
                        form)]
    (and (not-any? #(contains? env %) (symbols form))
         (not-any? #(when-let [found (expand/global nil %)]
                      (or (.isDynamic found) (not (.hasRoot found))))
                   (symbols form))
         (every? (fn [[head]]
                   (if-let [found (expand/global nil head)]
                     (harmless-call? found)
                     (not (and (symbol? head)
                               (or (namespace head) (re-find #"^\.|\.$|^new$" (name head)))))))
                 (filter seq? calls)))))

(defn- checked-options
  "The part of the options form that a proof depends on."
  [opts]
  (if (map? opts) (select-keys opts [:buffer :budget :elide]) opts))

(defn- all-known? [env {:keys [protocols opts]}]
  (let [buffer (:buffer opts)]
    (and (known-now? env protocols true)
         (known-now? env (checked-options opts) false)
         ;; A var may hold a function of the user's, which the check would call.
         (not (symbol? opts))
         (not (and (symbol? buffer) (some-> (expand/global nil buffer) .getRawRoot ifn?))))))

(defn- place [form]
  {:file (when-not (= "NO_SOURCE_PATH" *file*) *file*)
   :line (or (:line (meta form)) (when (bound? Compiler/LINE) @Compiler/LINE))})

(defmacro ^:private with-own-loader
  "A class loader that has been asked for a class cannot define it anew, as a defrecord in the code
  being compiled may need to. So the classes that a body names are looked up through another."
  [& body]
  `(with-bindings {Compiler/LOADER (RT/makeClassLoader)} ~@body))

(defn- encoded [form env expansion protocols]
  (let [{:keys [file line]} (place form)]
    (Source/encode expansion (set (keys env)) (set (symbols protocols)) file line)))

(defn- tail-recur
  "The `recur` in tail position of an expanded form, if there is one."
  [form]
  (loop [[form & more :as todo] [form]]
    (when todo
      (let [head (when (seq? form) (first form))]
        (if (= 'recur head)
          form
          (recur (seq (into (vec more)
                            (case head
                              if (drop 2 form)
                              clojure.core/case (cons (last form) (take-nth 2 (drop 3 form)))
                              (do let* letfn* entente.gradual/dynamic entente.gradual/static)
                              [(last form)]
                              nil)))))))))

(defn- refuse-recur!
  "A body becomes a function, so a `recur` at its end would not go where the user means it to."
  [[macro] body]
  (when-let [found (tail-recur body)]
    (throw (IllegalArgumentException.
             (str "Cannot recur across " macro
                  (some->> (:line (meta found)) (str " at line "))
                  ". Return a value from it, and recur outside.")))))

(defn- analysable
  "Expands a session's body. Gives the :expansion, which is a fn form, its Source as :chunks
  and :classes, and the :free locals that it uses."
  [form env {:keys [names protocols body]} private]
  (let [body (expand/expand-body {:locals env
                                  :sessions (set names)
                                  :private private
                                  :makers (volatile! -1)
                                  :direct? true
                                  :line (:line (place form))}
                                 names
                                 body)
        expansion (list 'fn* names body)]
    (refuse-recur! form body)
    (assoc (encoded form env expansion protocols) :expansion expansion)))

(defn- automata-form [env protocols]
  (mapv #(list `automaton/automaton (if (keyword? %) % (spec-syntax/protocol-form env %)))
        protocols))

(defn- with-known
  "Calls f with the session's automata and options. Gives nil if the protocol is not defined yet,
  since the form around this one may define it."
  [{:keys [protocols opts]} f]
  (try
    (f (mapv #(if (keyword? %)
                (automaton/automaton %)
                (first (eval (automata-form nil [%]))))
             protocols)
       (runtime/options (some-> (checked-options opts) not-empty eval)))
    (catch clojure.lang.ExceptionInfo e
      (when-not (= :entente/invalid-protocol (:reason (ex-data e)))
        (throw e)))))

(defn- prove-now [form env parts {:keys [chunks classes]}]
  (let [known #(when (all-known? env parts) (with-known parts %))]
    (if-let [on-session proof/*on-session*]
      (do (on-session form (known (fn [automata opts]
                                    #(proof/explained (Source. chunks classes nil) automata opts
                                                      nil))))
          nil)
      (known #(proof/on-entry chunks classes %1 %2 nil 0)))))

(defn- may-be-observed?
  "True unless the form's options are known to choose the mode :enforce, or to leave it as the
  default."
  [{:keys [opts]}]
  (or (seq? opts) (not= :enforce (options/chosen-mode opts))))

(defn- names-data?
  "True if the protocols or options name a var whose value may be set at start-up."
  [{:keys [protocols opts]}]
  (some #(when-let [found (expand/global nil %)]
           (not (or (fn? (.getRawRoot found)) (::registry/interned (meta found)))))
        (symbols [protocols (checked-options opts)])))

(defn- rejects-now?
  "True if a rejection should stop the compilation. One that depends on the mode, or on what a var
  holds now, is put off until the session is entered."
  [parts {:keys [rejection marked-static? rests-on-vars?]}]
  (and rejection
       (not rests-on-vars?)
       (not (names-data? parts))
       (or marked-static? (not (may-be-observed? parts)))))

(defn- instrumented
  "Each pass walks the whole function, so it runs only if a symbol there gives it work."
  [env function {:keys [^java.util.Set symbols vars]}]
  (cond->> function
    (waits/may-concern? symbols vars) (waits/breakable env)
    (.contains symbols 'try) instrument/process-code
    (.contains symbols 'clojure.core.async/go) go-block/hide-plain-blocks))

(defn- named-vars
  "A form that gives the user's vars which some code names, as the compiled code holds them."
  [{:keys [^java.util.Map vars]}]
  (mapv #(list 'var (.get vars %)) (globals/users-vars (.keySet vars))))

(defn- once
  "The function, made to let go of the locals that it closes over as it uses them."
  [[_ & tail :as function]]
  (with-meta (cons (with-meta 'fn* {:once true}) tail) (meta function)))

(defn session
  "The expansion of `g/session` if `run` is :run, or of `g/start` if it is :start."
  [form env run]
  (let [parts (parse form)
        private (gensym "private")
        [{:keys [chunks classes free] :as code} proof function]
        (with-own-loader
          (let [code (analysable form env parts private)]
            [code (prove-now form env parts code) (instrumented env (:expansion code) code)]))
        id [chunks classes (some? proof)]]
    (when (rejects-now? parts proof)
      (throw ((:rejection proof))))
    (runtime/compiled! id proof)
    `(let* [config# (runtime/enter '~id
                                   ~(automata-form env (:protocols parts))
                                   ~(:opts parts)
                                   ~(when-not proof free)
                                   ~(named-vars code)
                                   ~(place form))
            ~private (get config# :private)]
       (~(case run :run `session/run :start `session/start)
         config#
         ~(once function)))))

(defn check
  "The expansion of `g/check`. As in a session, locals are unknown if the protocol is known."
  [form env]
  (let [{:keys [protocols opts] :as parts} (parse form)
        {:keys [chunks classes free]} (analysable form env parts nil)]
    `(runtime/check '~chunks
                    '~classes
                    ~(automata-form env protocols)
                    ~opts
                    ~(when-not (and (seq protocols) (all-known? env parts)) free))))

(defn followable-defn
  "The expansion of `g/defn`."
  [form env]
  (let [[_ fn-name function] (macroexpand-1 (with-meta (cons `defn (rest form)) (meta form)))
        ;; The body may name the function, which is not defined yet.
        _ (intern *ns* (with-meta fn-name (meta (get (ns-interns *ns*) fn-name))))
        [{:keys [chunks classes] :as code} function]
        (with-own-loader
          (let [expansion (expand/expand {:locals env} function)
                code (encoded form env expansion nil)]
            [code (instrumented env expansion code)]))]
    `(do ~(with-meta (list 'def fn-name function) (meta form))
         (expanded/followable! (var ~(with-meta fn-name nil)) '~chunks '~classes
                               ~(named-vars code)))))
