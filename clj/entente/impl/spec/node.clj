(ns entente.impl.spec.node
  "The functions that the protocol macros expand to, and the two types that they make.

  A Protocol is the value that users hold: a function that builds a tree when it is needed. The
  tree is made of Nodes. For example, the tree of (s/* (s/--> Long ::a ::b)) is a :star node over
  a :sync node. A loop or a call of a definition is a :call node, whose own tree is built only when
  a run reaches it. So a protocol may be infinite."
  (:require
   [clojure.string :as str]
   [entente.impl.spec.error :as error]
   [entente.impl.spec.registry :as registry]
   [entente.impl.spec.role :as role]
   [entente.impl.spec.scope :as scope]
   [entente.impl.spec.sort :as sort]
   [entente.impl.support.lazy :as lazy])
  (:import
   (clojure.lang PersistentVector)
   (entente.impl.bridge StructuralKey StructuralKey$Wrapper)
   (java.util ArrayList)))

(set! *warn-on-reflection* true)

;; `body` is a function from a scope to the tree. `site` is what the source text alone tells:
;;   :source :place  the text, and where it is
;;   :name           the keyword, if the form is a call of a definition
;;   :vars           the vars that it names
;;   :roles          [keyword place] for each role keyword in it
;;   :calls          [keyword arity place] for each call in it
;;   :features       the set of the forms of services in it, with :decide if a payload decides a
;;                   body, and :computed if a function gives a part
;;   :puts           [:sync or :send, from, to] for each message whose roles are written out
;;   :unbuffered?    whether it surely has no buffered put, other than in its :calls
;;   :history?       whether it reads &hist
;;   :derefs?        whether it calls deref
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

;; Which fields a node has depends on its op. The others are nil.
;;   :sync :send           from, to, sort
;;   :receive :close       from, to
;;   :cat :alt :par        parts
;;   :star :plus :causal   parts, of which there is one
;;   :call                 build, args, history?: the body is (build scope arg...), or if
;;                         history?, (build scope history)
;;   :bind                 parts, which is just the message; build, a function from the payload's
;;                         stand-in to the body
;;   :any                  none
;; entente.impl.spec.service makes the nodes :per-key, :within, :context and :decide.
(deftype Node [op from to sort parts build args history? place])

(defn- action-node [op from to sort place]
  (Node. op from to sort nil nil nil nil place))

(defn group [op parts]
  (Node. op nil nil nil parts nil nil nil nil))

(def end (group :cat []))
(def stuck (group :alt []))
(def wildcard (group :any nil))

(defn action [scope op sort from to place]
  (let [from (role/name-in scope from nil place)
        to (role/name-in scope to nil place)]
    (if (identical? op :async)
      (group :cat [(action-node :send from to sort place) (action-node :receive from to nil place)])
      (action-node op from to sort place))))

(defn any
  "The tree of (s/any roles): a choice of every action between two different roles."
  [scope roles place]
  (when-not (or (nil? roles) (sequential? roles) (set? roles))
    (throw (error/invalid (str "s/any takes a collection of roles, not " (error/brief roles) ".")
                          place)))
  (let [size (bounded-count 1000 roles)
        _ (scope/count-parts! scope (* 4 size size))
        names (distinct (map #(role/name-in scope % nil place) roles))
        branches (ArrayList.)]
    (run! (fn [from]
            (run! (fn [to]
                    (when (not= from to)
                      (run! #(let [sort (when (#{:sync :send} %) sort/object)]
                               (.add branches (Node. % from to sort nil nil ::any nil place)))
                            [:sync :send :receive :close])))
                  names))
          names)
    (group :alt branches)))

(defn of-any?
  "Whether an action is one of the choices of an s/any."
  [^Node action]
  (identical? ::any (.-args action)))

(defn items
  "A seq of the items of a collection. Each counts towards the limit on a body's parts."
  [scope collection]
  (seq (reduce (fn [all item]
                 (scope/count-parts! scope 1)
                 (conj all item))
               []
               collection)))

;; A protocol's code calls these two in place of Java, so that its class has less to link.

(defn no-parts []
  (ArrayList.))

(defn add-part! [^ArrayList parts part]
  (.add parts part))

(defn call
  "A node whose body is built when it is needed, by (f scope arg...)."
  [f args place]
  ;; Each round of a loop reads the arguments, which is much faster if their class is known.
  (Node. :call nil nil nil nil f (if (instance? PersistentVector args) args (into [] args)) false
         place))

(def unknown-history
  "The value of &hist during a survey, which follows no particular run."
  (with-meta [] {::unknown true}))

(defn with-history
  "A node whose body is built when it is needed, by (f scope history)."
  [f place]
  (Node. :call nil nil nil nil f [] true place))

(defn by-history
  "The tree of an s/if whose test reads &hist. A survey cannot know the answer, and takes both
  ways."
  [history test then else]
  (cond
    (identical? history unknown-history) (group :alt [(then) (else)])
    (test) (then)
    :else (else)))

(defn bind [message body place]
  (Node. :bind nil nil nil [message] body nil nil place))

(defn session [scope k args place]
  (when-not (keyword? k)
    (throw (error/invalid (str "A protocol is named by a keyword, not " (error/brief k) ".")
                          place)))
  (let [{:keys [body site]} (registry/definition scope k (count args) place)]
    (call body args (:place site))))

(defn session-or-lookup
  "What (k arg...) means where a protocol is expected. It is a call of the definition k, unless k
  names no definition and is a key of the first argument."
  [scope k args place]
  (if (and (not (contains? @registry/sessions k)) (map? (first args)) (contains? (first args) k))
    (apply k args)
    (session scope k args place)))

(defn session-value
  "The call (k arg...) as a protocol value."
  [k args]
  (protocol {:source (delay [(if (seq args)
                               (str "(" k " " (str/join " " (map error/brief args)) ")")
                               (str k))])
             :name k
             :calls [[k (count args) nil]]}
    (fn [scope] (session scope k args nil))))

(defn argument
  "What (head arg...) means where a value is expected: a role, a protocol, or a lookup in a map."
  [scope head args place]
  (cond
    (or (string? head) (role/declared? head)) (role/applied scope head args place)
    (contains? @registry/sessions head) (session-value head args)
    (or (simple-keyword? head) (not (number? (first args)))) (apply head args)
    :else (role/applied scope head args place)))

(defn part
  "The tree or protocol for a value that was given where a protocol is expected."
  [scope value place]
  (cond
    (or (instance? Node value) (protocol? value)) value
    (keyword? value) (session scope value [] place)
    (var? value) (recur scope (scope/read scope value) place)
    (::session (meta value)) (session scope (::session (meta value)) [] place)
    (sequential? value) (group :cat (mapv #(part scope % place) (items scope value)))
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

(def ^:private graph-tree (lazy/resolved 'entente.impl.spec.graph/tree))

(defn graph
  "The tree of an s/graph. Compiled code calls this and not entente.impl.spec.graph, because after
  AOT compilation nothing else would load that namespace."
  [edge-text start sorts-in place]
  (@graph-tree edge-text start sorts-in place))
