(ns entente.impl.frontend.requests
  "Answers the evaluator's requests about what only the JVM knows: vars, classes, pure functions,
  dispatch, roles, sorts and buffers. A request is a vector of a keyword and its arguments."
  (:require
   [entente.impl.frontend.decisions :as decisions]
   [entente.impl.frontend.globals :as globals]
   [entente.impl.runtime.plain :as plain]
   [entente.impl.runtime.session :as session]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.formula :as formula]
   [entente.impl.spec.node :as node]
   [entente.impl.spec.role :as role]
   [entente.impl.spec.sort :as sort]
   [entente.impl.support.lazy :as lazy])
  (:import
   (clojure.lang MultiFn Reflector)
   (entente.impl.frontend ClassFacts PureCall Source)))

(set! *warn-on-reflection* true)

(defn- map->record [^Class c fields]
  (Reflector/invokeStaticMethod c "create" (object-array [(into {} fields)])))

(defn- pure-function [simple]
  (if (= "map->record" simple)
    map->record
    (let [f (.getRawRoot (clojure.lang.RT/var "clojure.core" simple))]
      (when (globals/compiled-as? "clojure.core" simple f) f))))

(defn- unless-invalid
  "What a function of roles gives, or nil if it refuses its arguments."
  [f designator indices]
  (try
    (f (PureCall/real designator) indices)
    (catch clojure.lang.ExceptionInfo _ nil)))

(defn buffer-shape
  "The [kind size] of the buffer that (k from to) gets under these options, or nil if not known."
  [automaton opts from to]
  (let [buffer (session/buffer-spec automaton opts from to)
        [kind size] (if (int? buffer) [:fixed buffer] (plain/buffer-shape buffer))]
    (cond
      (nil? buffer) [:none 0]
      (and (int? size) (< 0 size Integer/MAX_VALUE)) [kind (long size)])))

(defn- describe-formula [expression reads]
  (formula/for-evaluator expression (vec reads) globals/describe))

(defn- describe-sort
  "`reads` are the variables that the whole sort reads, of which this may be a part."
  [sort reads]
  (let [described (fn [test] #(vector test (globals/describe %)))
        inner #(describe-sort % reads)]
    (sort/decide sort
                 {:instance-of #(vector :instance-of %)
                  :equal-to (described :equal-to)
                  :member-of (described :member-of)
                  :satisfies (described :satisfies)
                  :map-with #(vector :map-with (for [[k part] %]
                                                 [(globals/describe k) (inner part)]))
                  :vector-of #(vector :vector-of (mapv inner %))
                  :branch #(vector :branch (inner (:sort %)) (constantly %))
                  :otherwise (fn [_] (if (:formula sort)
                                       [:equal-to-bound (describe-formula sort reads)]
                                       [:otherwise]))})))

;; A body that calls no plain function needs none of these.
(def ^:private may-reach? (lazy/resolved 'entente.impl.frontend.reach/may-reach?))
(def ^:private shows-sign? (lazy/resolved 'entente.impl.frontend.reach/shows-sign?))
(def ^:private survey (lazy/resolved 'entente.impl.frontend.reach/survey))
(def ^:private code (lazy/resolved 'entente.impl.frontend.dispatch/code))
(def ^:private dispatch-function (lazy/resolved 'entente.impl.frontend.dispatch/dispatch-function))
(def ^:private methods-for (lazy/resolved 'entente.impl.frontend.dispatch/methods-for))
(def ^:private own-method (lazy/resolved 'entente.impl.frontend.dispatch/own-method))
(def ^:private implementation (lazy/resolved 'entente.impl.frontend.dispatch/implementation))
(def ^:private hierarchy (lazy/resolved 'entente.impl.frontend.dispatch/hierarchy))

(defn dispatch-state
  "All that decides which method a multimethod chooses."
  [^MultiFn multimethod]
  [(.getMethodTable multimethod) (.getPreferTable multimethod) @(.-hierarchy multimethod)])

(defn- monitor-index
  "The position of a bare monitor among those of the job. A new one is noted, and gives nil."
  [{:keys [monitors]} assumed [definition arguments options line]]
  (let [[definition arguments options] (map #(PureCall/real %) [definition arguments options])
        options (apply hash-map options)]
    (when (every? #{:history :on-the-fly} (keys options))
      (let [protocol (if arguments (node/session-value definition arguments) definition)
            monitor [(automaton/automaton protocol options) line]
            index (.indexOf ^java.util.List (vec monitors) monitor)]
        (if (neg? index)
          (do (vswap! assumed update :new-monitors conj monitor) nil)
          index)))))

(defn answer
  "The answer to a request. The volatile `assumed` gets the :buffers, :multimethods and
  :new-monitors that entente.impl.frontend.analysis/analyse describes. The job also has the automata
  that are :followed, which for a service may be outlines."
  [{:keys [automata followed opts] :as job} assumed [kind a b c d]]
  (case kind
    :var (globals/describe-var a b)
    :may-reach (@may-reach? a b)
    :shows-sign (@shows-sign? a b c)
    :survey (@survey a b)
    :code (@code a)
    :dispatch-function (@dispatch-function a)
    :methods (do (vswap! assumed update-in [:multimethods a] #(or % (dispatch-state a)))
                 (@methods-for a b))
    :own-methods (globals/own-methods a)
    :own-method (@own-method a b)
    :implementation (@implementation a b c)
    :hierarchy (@hierarchy a)
    :monitor (monitor-index job assumed [a b c d])
    :source (.describe ^Source a)
    :class (ClassFacts/describe a)
    :member (ClassFacts/memberTypes a b c d)
    :signatures (ClassFacts/signatures (PureCall/real a) b c)
    :call (some-> (pure-function a) (PureCall/run b))
    :role-name (unless-invalid role/role-name a b)
    :indexed-role (some-> (unless-invalid role/role-name a b) globals/describe)
    :role (some-> (unless-invalid apply a b) globals/describe)
    :buffer (let [found (buffer-shape (automata a) opts b c)]
              (vswap! assumed assoc-in [:buffers [a b c]] found)
              found)
    :sort (let [sort (automaton/sort-of (followed a) b)] (describe-sort sort (:reads sort)))
    :formula (let [found (automaton/sort-of (followed a) b)]
               (describe-formula found (:reads found)))
    :branch (decisions/takes-branch? assumed (a) b)
    :expand (automaton/answer! (followed a) b)
    :pause nil))
