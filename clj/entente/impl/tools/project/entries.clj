(ns entente.impl.tools.project.entries
  "Finds a project's entry points, and writes a call of each for the checker.

  An entry point has a :name, a :kind, the :file and :line of its form, and that form's :id and
  :home. A session has an :analysis. Any other has a :body, and perhaps a function :f for
  that to call."
  (:require
   [entente.impl.frontend.caller :as caller]
   [entente.impl.tools.project.forms :as forms])
  (:import
   (clojure.lang IRecord IType MultiFn RestFn Var)
   (entente.impl.frontend RecordingLoader)
   (java.lang.reflect Method)))

(set! *warn-on-reflection* true)

(def function-name
  "No name in the user's code can hide it."
  (symbol "entry point"))

(defn- arguments [from n]
  (for [position (range from (+ from n))]
    `(caller/argument ~position)))

(defn- arities
  "How many arguments a function can take. A variadic one counts with none to spare."
  [f]
  (into (sorted-set)
        (concat (when (instance? RestFn f) [(.getRequiredArity ^RestFn f)])
                (for [^Method method (.getDeclaredMethods (class f))
                      :when (= "invoke" (.getName method))]
                  (.getParameterCount method)))))

(defn- own-function? [{:keys [classes]} f]
  (and (fn? f) (some #{(class f)} classes)))

(defn- call
  "The shorter arities mostly call the longest."
  [kind label f]
  {:kind kind
   :name label
   :f f
   :body `(caller/use-result (~function-name ~@(arguments 0 (last (arities f)))))})

(defn- of-var [{:keys [exposed? used?] :as form} ^Var found]
  (let [{:keys [macro private test] simple :name} (meta found)
        f (.getRawRoot found)]
    (cond
      (own-function? form test) {:kind :test :name simple :f test :body `(do (~function-name) nil)}
      (or macro (not (own-function? form f))) nil
      (= '-main simple) (call :main simple f)
      ;; A private function's callers are all in the project, and know what they give it.
      (and private used?) nil
      (or exposed? (= #{0} (arities f))) (call :function simple f))))

(defn- of-method [{:keys [form home exposed?] :as kept}]
  (let [multimethod (some-> (forms/var-of home (second form)) .getRawRoot)]
    (for [f (when (and exposed? (instance? MultiFn multimethod)) (vals (methods multimethod)))
          :when (own-function? kept f)]
      (call :function (forms/label kept) f))))

(defn- of-type [{:keys [home]} ^Class c]
  (let [[_ _ _ fields & more] (.get (.-forms ^RecordingLoader (.getClassLoader c)) (.getName c))
        size (count (remove '#{__extmap __hash __hasheq __meta} fields))
        type-name (symbol (.getName c))
        made `(new ~type-name ~@(arguments 0 size))
        methods (filter seq? more)
        has? (fn [wanted] (some #(and (= wanted (forms/head %)) (= 1 (count (second %)))) methods))
        component? (and (has? "start") (has? "stop"))]
    (concat (when component?
              [{:kind :component
                :name (str (.getSimpleName c) ", started and stopped")
                :body `(let* [made# ~made
                              result# (. made# ~'start)
                              started# (if (instance? ~type-name result#) result# made#)]
                         (caller/use-component started#)
                         (. started# ~'stop)
                         nil)}])
            (for [[_ parameters & body :as method] methods
                  :when (and (forms/uses-async? home body)
                             (not (and component? (#{"start" "stop"} (forms/head method)))))]
              {:kind :function
               :name (str (.getSimpleName c) "." (forms/head method) "/" (count parameters))
               :body `(caller/use-result (. ~made ~(symbol (forms/head method))
                                            ~@(arguments size (dec (count parameters)))))}))))

(defn makes-channel?
  "True for a form such as (def jobs (chan 10)), whose channel has no user yet."
  [{:keys [form home]}]
  (and (#{"def" "defonce"} (forms/head form))
       (seq? (last form))
       (#{"chan" "promise-chan"} (some-> (forms/var-of home (first (last form))) symbol name))))

(defn- of-statement [{:keys [form direct? defines] :as kept}]
  (cond
    (makes-channel? kept) nil
    (#{"def" "defonce"} (forms/head form)) (when direct? `(caller/use-result ~(last form)))
    (or defines (re-find #"^(def|extend|ns$|require$|use$|comment$)" (str (forms/head form)))) nil
    :else `(do ~form nil)))

(defn- of-form [{:keys [classes defines form] :as kept}]
  (let [types (filter #(and (or (.isAssignableFrom IRecord %) (.isAssignableFrom IType %))
                         (not (.startsWith (.getName ^Class %) "compile__stub")))
                classes)]
    (cond
      (seq types) (mapcat #(of-type kept %) types)
      (= "defmethod" (forms/head form)) (of-method kept)
      (some #(own-function? kept (.getRawRoot ^Var %)) defines) (keep #(of-var kept %) defines)
      :else (when-let [body (of-statement kept)]
              [{:kind :top-level :name (forms/label kept) :body body}]))))

(defn entry-points
  "`forms` are those of forms/related, and `sessions` those of loading/load-all!."
  [forms sessions]
  (let [at (forms/by-line forms)
        qualified (fn [{:keys [home] :as entry}] (update entry :name #(str home "/" %)))
        in-session? (fn [{:keys [uses]}] (some #(= 'entente.impl.gradual.runtime/enter (symbol %))
                                               uses))]
    (->> (concat (for [form forms
                       :when (and (:reaches? form) (not (in-session? form)))
                       entry (of-form form)]
                   (merge (select-keys form [:file :line :id :home]) entry))
                 (for [[[file line column] session] sessions]
                   (assoc session :kind :session :file file :line line :column column
                          :name (str (forms/label (at file line)) ", a session"))))
         (map qualified)
         (sort-by (juxt :file :line :column :name))
         vec)))
