(ns entente.impl.spec.node
  "What the protocol macros expand to: protocol values, and the trees that their bodies build."
  (:require
   [clojure.string :as str]
   [entente.impl.spec.error :as error]
   [entente.impl.spec.registry :as registry]
   [entente.impl.spec.role :as role]
   [entente.impl.spec.scope :as scope]
   [entente.impl.spec.sort :as sort])
  (:import
   (entente.impl.bridge StructuralKey StructuralKey$Wrapper)
   (java.util ArrayList)))

(set! *warn-on-reflection* true)

;; `body` takes a scope and builds the tree. `site` is what is known without running it:
;; {:source :place :name :vars :roles [[keyword place]] :calls [[keyword arity place]] :history? :derefs?}
(deftype Protocol [site body ^int hash]
  StructuralKey$Wrapper
  (content [_] body)
  (contentHash [_] hash)
  Object
  (toString [_] (str/join (force (:source site))))
  (hashCode [_] hash)
  (equals [this other] (StructuralKey/alike this other)))

(defmethod print-method Protocol [protocol ^java.io.Writer writer]
  (.write writer (str protocol)))

(defn protocol [site body]
  (Protocol. site body (StructuralKey/hash body)))

(defn plain-name
  "The keyword, if a protocol is just a call of it with no arguments."
  [^Protocol value]
  (let [{:keys [name calls]} (.-site value)]
    (when (and name (= 1 (count calls)) (= 0 (nth (nth calls 0) 1)) (= name (nth (nth calls 0) 0)))
      name)))

(defn protocol? [x]
  (instance? Protocol x))

;; op                          a         b     c
;; :sync :send :receive :close from      to    sort
;; :cat :alt :par              parts
;; :star :plus :causal         parts (one)
;; :call                       function  args  whether it reads the history
;; :bind                       message   function from the payload's stand-in to the body
;; :any
(deftype Node [op a b c place])

(defn group [op parts]
  (Node. op parts nil nil nil))

(def end (group :cat []))
(def stuck (group :alt []))
(def wildcard (Node. :any nil nil nil nil))

(defn action [scope op sort from to place]
  (let [from (role/name-in scope from nil place)
        to (role/name-in scope to nil place)]
    (if (identical? op :async)
      (group :cat [(Node. :send from to sort place) (Node. :receive from to nil place)])
      (Node. op from to sort place))))

(defn any [scope roles place]
  (when-not (or (nil? roles) (sequential? roles) (set? roles))
    (throw (error/invalid (str "s/any takes a collection of roles, not " (error/brief roles) ".") place)))
  (let [size (bounded-count 1000 roles)
        _ (scope/count-parts! scope (* 4 size size))
        names (distinct (map #(role/name-in scope % nil place) roles))
        branches (ArrayList.)]
    (run! (fn [from]
            (run! (fn [to]
                    (when (not= from to)
                      (run! #(.add branches (Node. % from to (when (#{:sync :send} %) sort/object) place))
                            [:sync :send :receive :close])))
                  names))
          names)
    (group :alt branches)))

(defn each
  "Runs f on each item, within the limit on parts."
  [scope items f]
  (reduce (fn [_ item]
            (scope/count-parts! scope 1)
            (f item)
            nil)
          nil
          items))

(defn call
  "A body that is built when it is needed, by (f scope arg...)."
  [f args place]
  (Node. :call f args false place))

(def unknown-history
  "What &hist is to a survey, which has no run to follow."
  (with-meta [] {::unknown true}))

(defn with-history
  "A body that is built by (f scope history)."
  [f place]
  (Node. :call f [] true place))

(defn by-history [history test then else]
  (cond
    (identical? history unknown-history) (group :alt [(then) (else)])
    (test) (then)
    :else (else)))

(defn bind [message body place]
  (Node. :bind message body nil place))

(defn session [scope k args place]
  (when-not (keyword? k)
    (throw (error/invalid (str "A protocol is named by a keyword, not " (error/brief k) ".") place)))
  (let [{:keys [body site]} (registry/definition scope k (count args) place)]
    (call body args (:place site))))

(defn session-or-lookup
  "What (k arg...) stands for as a protocol: a call, unless k only picks one from a map."
  [scope k args place]
  (if (and (map? (first args)) (contains? (first args) k) (not (contains? @registry/sessions k)))
    (apply k args)
    (session scope k args place)))

(defn session-value
  "A call as a protocol value."
  [k args]
  (protocol {:source (delay [(if (seq args) (str "(" k " " (str/join " " (map error/brief args)) ")") (str k))])
             :name k
             :calls [[k (count args) nil]]}
    (fn [scope] (session scope k args nil))))

(defn argument
  "What (head arg...) stands for among values: a role, a protocol, or a lookup."
  [scope head args place]
  (cond
    (or (string? head) (role/declared? head)) (role/applied scope head args place)
    (contains? @registry/sessions head) (session-value head args)
    (or (simple-keyword? head) (not (number? (first args)))) (apply head args)
    :else (role/applied scope head args place)))

(defn part
  "The value of an expression that stands where a protocol should."
  [scope value place]
  (cond
    (or (instance? Node value) (protocol? value)) value
    (keyword? value) (session scope value [] place)
    (var? value) (recur scope (scope/read scope value) place)
    (::session (meta value)) (session scope (::session (meta value)) [] place)
    (sequential? value) (let [parts (ArrayList.)]
                          (each scope value #(.add parts (part scope % place)))
                          (group :cat parts))
    :else (throw (error/invalid (str (error/brief value) " is not a protocol.") place))))

(defn coerce
  "A keyword, a vector of protocols or the function of a defsession as a protocol value."
  [value]
  (cond
    (protocol? value) value
    (keyword? value) (session-value value [])
    (::session (meta value)) (session-value (::session (meta value)) [])
    :else (protocol {:source (delay [(error/brief value)])}
            (fn [scope] (part scope value nil)))))

(deftype Definition [site body]
  clojure.lang.ILookup
  (valAt [_ k] (case k :site site :body body nil)))

(defn definition? [x]
  (instance? Definition x))

(defn define! [k arity site body]
  (swap! (registry/cell! registry/sessions k) assoc arity (Definition. site body))
  (registry/intern-fn! k (with-meta (fn [& args]
                                      (registry/definition nil k (count args) nil)
                                      (session-value k (vec args)))
                           {::session k}))
  k)

(defn graph-state
  "`graph` is a function from a scope and a state to its pairs of an action and a state."
  [scope graph state]
  (if-let [edges (seq (graph scope state))]
    (group :alt (mapv (fn [[step to]] (group :cat [step (call graph-state [graph to] nil)])) edges))
    end))
