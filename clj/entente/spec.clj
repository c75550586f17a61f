(ns entente.spec
  "The language in which protocols are written. See docs/protocols.md.

  A protocol is a value that prints as its source. Its expressions are ordinary Clojure. They run
  when a part is first needed, and maybe more than once, so they must be pure. Mistakes throw
  :entente/invalid-protocol."
  (:refer-clojure :exclude [* + cat count disj empty? let loop])
  (:require
   [clojure.core :as core]
   [clojure.set :as set]
   [entente.impl.spec.error :as error]
   [entente.impl.spec.registry :as registry]
   [entente.impl.spec.role :as role]
   [entente.impl.spec.sort :as sort]
   [entente.impl.spec.syntax :as syntax]
   [entente.impl.support.lazy :as lazy]))

(set! *warn-on-reflection* true)

;;; Roles

(defn defrole
  "Declares a keyword as a role, named after it unless a name is given. A
  namespaced keyword also interns a function from indices to a role, unless you
  have defined that name yourself."
  ([k] (role/declare! k (when (keyword? k) (name k))))
  ([k role-name] (role/declare! k role-name)))

(def ^{:arglists '([k] [k role-name])} defthread
  "The same as defrole."
  defrole)

(defn defroles
  "Declares each keyword as a role."
  [& ks]
  (run! defrole ks))

(defn role
  "A role as a value. Equal names and indices give equal values."
  ([role-name] (role/role role-name nil))
  ([role-name indices] (role/role role-name indices)))

;;; Sorts

(defmacro predicate
  "A sort as a value, labelled with its source. A class tests instances; a
  function, var or set is a predicate; anything else is a constant under =."
  {:arglists '([expr])}
  [& _]
  (syntax/sort-form &env &form))

(defmacro like
  "A sort for maps that have at least these keys, or vectors of just this length.
  The parts are sorts, and nested maps and vectors are shapes too."
  {:arglists '([shape])}
  [& _]
  (syntax/sort-form &env &form))

(defmacro valid
  "A clojure.spec, or the name of one, as a sort."
  {:arglists '([spec])}
  [& _]
  (syntax/sort-form &env &form))

;;; Protocols

(defmacro ^:private defform
  "Defines a form of the language. entente.impl.spec.syntax knows it by its name."
  [sym arglists doc]
  `(defmacro ~sym ~doc {:arglists '~arglists} [~'& ~'_]
     (syntax/value-form ~'&env ~'&form)))

(defform --> ([sort? from to])
  "A handshake on an unbuffered channel. The sort defaults to Object.")

(defform -->> ([sort? from to])
  "An enqueue and then its dequeue on a buffered channel. The sort defaults to Object.")

(defform close ([from to])
  "The first close of a channel.")

(defform end ([])
  "Nothing: the protocol may stop here.")

(defform any ([] [roles])
  "One action of any kind between any two of the roles. With no argument, any one
  action at all.")

(defform cat ([& parts])
  "The parts in order, even if they share no role.")

(defform do ([& parts])
  "The same as cat.")

(defform alt ([& parts])
  "One of the parts. All that fit the actions so far stay open. With no parts, (end).")

(defform par ([& parts])
  "The parts interleaved in any way.")

(defform causal ([& body])
  "Like cat, but only actions that share an acting role keep their order. This holds at
  any depth of the body. A dequeue still follows its own enqueue.")

(defform * ([& body])
  "The body zero or more times.")

(defform + ([& body])
  "The body one or more times.")

(defform ? ([& body])
  "The body or nothing.")

(defform omega ([& body])
  "The body for ever: the protocol may never stop.")

(defform ω ([& body])
  "The same as omega.")

(defform cat-every ([bindings & body])
  "cat of the body for each combination of the bindings, as in for.")

(defform alt-every ([bindings & body])
  "alt of the body for each combination of the bindings. With none it is stuck.")

(defform par-every ([bindings & body])
  "par of the body for each combination of the bindings.")

(defform if ([test then else?])
  "Chooses by a Clojure expression, which may read &hist. else defaults to (end).")

(defform let ([bindings & body])
  "Binds Clojure values, as let does, for the body.")

(defform loop ([name bindings & body])
  "A named recursion point, for recur in any position.")

(defform recur ([name & values])
  "Starts the enclosing loop of that name again. If no action has happened since the
  loop last started, this adds no runs.")

(defform bind ([[name message] & body])
  "The message, which is a --> or a -->>, and then the body. The body may read the
  message's payload by name. The name may be a destructuring form, and more pairs
  may follow the first.")

(defform per-key ([[name key-function] & body])
  "Any number of runs of the body, interleaved, one for each value of
  (key-function payload). A message with a new key starts a run, and a run that is
  over is forgotten. The body may read the key by name.")

(defform via ([channel & body])
  "The body, whose actions happen on this channel, such as one inside a bound
  payload. The channel must be unused. It is linked as that payload is put.")

(defform within ([milliseconds & body])
  "The body, which must get to where it may stop within this time of becoming
  possible. Otherwise the session fails with :entente/timeout.")

(defform lossy ([& body])
  "The body, whose buffered messages may be dropped by their buffer, or never taken.")

(defform session ([k args])
  "A call of the protocol that defsession named k. (::k arg...) is short for it.")

(defform graph ([des header & edges])
  "A state machine: (graph des (0, 1, 2) (0, \"‽(Long,a,b)\", 1)). The header starts
  with the first state. Only a state with no edges may stop.")

(defmacro defsession
  "Defines the protocol k for this number of parameters. It may be used before it
  is defined. Redefining it affects new monitors only. A namespaced keyword also
  interns a function from arguments to the protocol, unless you have defined that
  name yourself."
  {:arglists '([k params & body])}
  [& [k]]
  (when (keyword? k)
    (registry/reserve-var! k))
  (syntax/definition-form &env &form))

(def ^:private export (lazy/resolved 'entente.impl.spec.export/json))

(defn to-json
  "A protocol as self-contained JSON text for the C API. Sorts become their
  labels, with \" #2\" and so on added where different sorts share one. Throws
  :entente/limit if its parameters are unbounded, and refuses &hist."
  [protocol]
  (@export protocol))

;;; Set helpers

(def empty? "clojure.core/empty?" core/empty?)
(def count "clojure.core/count" core/count)
(def disj "clojure.core/disj" core/disj)
(def difference "clojure.set/difference" set/difference)
(def union "clojure.set/union" set/union)

(def ^{:inline (fn [] #{}) :inline-arities #{0}} empty-set
  "The empty set. It may also be written as a call."
  #{})

(defn power-set
  "The set of all subsets."
  [items]
  (when (< 20 (bounded-count 21 items))
    (throw (error/limit "s/power-set takes at most 20 items. Choose them one at a time with s/?."
                        nil)))
  (reduce (fn [subsets item] (into subsets (map #(conj % item)) subsets)) #{#{}} items))

;;; Built-in protocols

(defn- other-than [type]
  (core/let [{:keys [value label]} (sort/of type)]
    (sort/of nil #(not= value (class %)) (str "(not " label ")") false nil)))

(defsession ::-->>not [type from to]
  (-->> (other-than type) from to))

(defsession ::pipe [sort role-name low high]
  (cat-every [i (range low (dec high))]
    (-->> sort (role-name i) (role-name (inc i)))))

(defsession ::pipe [sort role-name n]
  (::pipe sort role-name 0 n))
