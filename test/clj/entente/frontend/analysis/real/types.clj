(ns entente.frontend.analysis.real.types
  "Generates a user's own interfaces, protocols, types and multimethods, and expressions that
  dispatch on them.

  All names come from one small pool, so that fields and methods often share them. Nothing here
  avoids what Clojure refuses to compile; the caller leaves those forms out."
  (:require
   [entente.async :as a]
   [entente.guarantees.chance :refer [below one-of percent? pick shuffled]]))

(def ^:private names '[size label top-up ok?])

(def ^:private interface-names '[Gauge Meter])

(def ^:private type-names '[Box Cell Item Node])

(def ^:private tags [::a ::b ::c ::d])

(defn- times [n f]
  (vec (repeatedly n f)))

(defn- some-of [most items]
  (vec (take (below (inc most)) (shuffled items))))

(defn- hinted [sym tag]
  (cond-> sym tag (vary-meta assoc :tag tag)))

(defn- constant []
  (one-of 1 1 2.5 "text" :word \c ''name))

(defn- argument []
  (one-of 1 1 2.5 (constant)))

;;; Methods

(defn- result
  "The body of a method. It calls only the protocols in `callable`, so that no calls loop."
  [locals callable]
  (cond
    (and (seq locals) (percent? 35)) (pick locals)
    (and (seq callable) (percent? 15)) (list (:method (pick callable)) 'this)
    (percent? 5) (one-of (list (keyword (pick names)) 'this)
                         (list (symbol (str ".-" (pick names))) 'this)
                         nil)
    :else (constant)))

(defn- arities
  "Some arities of a protocol's method. A parameter may hide a field."
  [{:keys [earlier]} fields]
  (mapv (fn [parameters]
          (list (into ['this] parameters) (result (into parameters fields) earlier)))
        (let [one [(one-of 'x (pick names))]]
          (one-of [[] one] [[] one] [[] one] [[]] [one]))))

(defn- java-method [fields [method parameters]]
  (list method (into ['this] parameters) (result (into (mapv #(with-meta % nil) parameters) fields)
                                                 nil)))

(defn- signature []
  (let [tag #(one-of nil nil nil 'long 'double (pick '[String Number int float boolean char]))]
    [(hinted (symbol (munge (pick names))) (one-of (tag) (tag) (tag) (tag) 'void))
     (one-of [] [(hinted 'x (tag))])]))

(def ^:private java-interfaces
  '[{:name java.util.concurrent.Callable :signatures [[call []]]}
    {:name java.util.function.DoubleSupplier :signatures [[getAsDouble []]]}
    {:name java.util.function.LongFunction :signatures [[apply [x]]]}
    {:name clojure.lang.IFn :signatures [[invoke []] [invoke [x]] [applyTo [x]]]}
    {:name clojure.lang.Named :signatures [[getName []]]}
    {:name clojure.lang.Fn}
    {:name clojure.lang.IReduceInit :signatures [[reduce [f x]]]}
    {:name clojure.lang.IDeref :signatures [[deref []]]}
    {:name clojure.lang.ILookup :signatures [[valAt [x]]]}
    {:name Object :signatures [[toString []]]}])

(defn- implementation [fields {:keys [name signatures]}]
  (cons name (mapv #(java-method fields %) signatures)))

(defn- inline-methods [{:keys [interfaces protocols]} fields]
  (-> []
      (into (mapcat (fn [{:keys [name method] :as protocol}]
                      (cons name (mapv #(cons method %) (arities protocol fields)))))
            (some-of 2 protocols))
      (into (mapcat #(implementation fields %))
            (into (some-of 2 interfaces) (some-of 1 java-interfaces)))))

;;; Values

(defn- instance [{:keys [name fields record?]}]
  (let [arguments (mapv #(if (:tag (meta %)) (one-of 1 2.5) (argument)) fields)]
    (if (and record? (percent? 25))
      (list (symbol (str "map->" name)) (zipmap (map keyword fields) arguments))
      (cons (symbol (one-of (str "->" name) (str name "."))) arguments))))

(defn- a-proxy [{:keys [home interfaces protocols]}]
  (let [{:keys [name method]} (pick protocols)
        other (pick interfaces)]
    `(proxy [~(one-of 'Object 'Exception 'Number) ~(symbol (str home "." name)) ~(:name other)] []
       (~(symbol (munge method)) [~'& ~'_] ~(constant))
       ~@(when (percent? 50) [(list 'toString [] (one-of nil "text"))]))))

(defn- built-in []
  (one-of nil false true (constant) (constant) (pick tags) (pick tags) {:kind (pick tags)}
          [1] {} #{1} `(list 1) `(range 2) `(map inc [1]) `(seq [1]) `(first {1 2}) `(int 1)
          `(count [1]) `(subvec [1 2] 1) `(fn [] 1) `inc `(atom 1) `(ex-info "" {})
          `(IllegalStateException.) `(StringBuilder.) `String))

(defn- with-implementation [{:keys [home protocols]} form]
  `(with-meta ~form {'~(symbol (str home) (str (:method (pick protocols))))
                     (fn [~'& ~'_] ~(constant))
                     :type ~(pick tags)}))

(defn- new-value [{:keys [types] :as world}]
  (let [made (one-of (instance (pick types))
                     (instance (pick types))
                     (instance (pick types))
                     `(reify ~@(inline-methods world []))
                     `(reify ~@(inline-methods world []))
                     (one-of (a-proxy world) (built-in))
                     (built-in)
                     (built-in))]
    (if (percent? 75)
      made
      (one-of (with-implementation world made)
              `(assoc ~made ~(keyword (pick (conj names 'kind))) ~(one-of (argument) (pick tags)))
              `(dissoc ~made ~(keyword (pick names)))))))

(defn- value [world]
  (if (percent? 70)
    (new-value world)
    (one-of (pick '[held-0 held-1 held-2])
            (list (pick '[make-0 make-1]))
            `(if (~'unknown ~(percent? 50)) ~(new-value world) ~(new-value world))
            `(let [~'x (~'unknown ~(new-value world))]
               (if (instance? ~(pick (concat type-names interface-names '[String Number])) ~'x)
                 ~'x
                 ~(new-value world))))))

;;; Calls

(def ^:private extended-types
  (concat '[nil Object Object String Long Integer Number Boolean CharSequence Comparable Exception
            RuntimeException java.util.Map java.util.List clojure.lang.APersistentVector
            clojure.lang.AFunction clojure.lang.Fn clojure.lang.IFn clojure.lang.IObj
            clojure.lang.IPersistentCollection clojure.lang.IPersistentMap clojure.lang.IRecord
            clojure.lang.IType clojure.lang.Keyword clojure.lang.Named clojure.lang.ISeq]
          interface-names
          type-names))

(defn- protocol-call [{:keys [protocols]} target]
  (let [method (:method (pick protocols))]
    (one-of (list method target)
            (list method target)
            (list method target (argument))
            `(apply ~method ~target ~(one-of [] [(argument)]))
            `(first (map ~method [~target])))))

(defn- method-call [[method parameters] target]
  (list* (symbol (str "." method)) target (times (count parameters) argument)))

(defn- member-call [{:keys [interfaces]} target]
  (let [signature (pick (mapcat :signatures (one-of interfaces interfaces java-interfaces)))
        member (pick names)]
    (one-of (method-call signature target)
            (method-call signature target)
            (list (symbol (str (one-of "." ".-") member)) target)
            (list (symbol (str "." (munge member))) target (argument)))))

(defn- own-member-call
  "Calls an object by a name that it has, which a call at random seldom does."
  [{:keys [interfaces types] :as world}]
  (let [interface (pick interfaces)
        object `(reify ~@(implementation [] interface))
        {:keys [fields] :as type} (pick types)]
    (one-of (method-call (pick (:signatures interface)) object)
            (protocol-call world object)
            (list (symbol (str "." (pick (or (seq fields) names)))) (instance type)))))

(defn- use-of-target
  "A form that dispatches on the local `target`."
  [world]
  (let [target (hinted 'target (when (percent? 15) (pick (concat interface-names type-names))))]
    (one-of (protocol-call world target)
            (protocol-call world target)
            (member-call world target)
            (member-call world target)
            (one-of (list (keyword (pick names)) target)
                    (list target)
                    (list target (argument))
                    `(deref ~target)
                    `(str ~target)
                    `(name ~target)
                    `(apply ~target [1])
                    `(reduce (fn [~'_ ~'_] 1) 1 ~target)
                    `(if (~(pick `[coll? fn? ifn? map? number? record? seq?]) ~target) 1 "no")
                    `(if (= ~target ~(value world)) 1 "no")
                    `(if (satisfies? ~(:name (pick (:protocols world))) ~target) 1 "no")
                    `(if (instance? ~(or (pick extended-types) 'Object) ~target) 1 "no")))))

;;; Definitions

(defn- extension [{:keys [name method] :as protocol} extended]
  (let [function (arities protocol [])]
    (one-of `(extend-type ~extended ~name (~method ~@function))
            `(extend-protocol ~name ~extended (~method ~@function))
            `(extend ~extended ~name ~(one-of {(keyword method) (cons `fn function)}
                                              {(keyword method) (keyword (pick names))}
                                              {})))))

(defn- field [record? sym]
  (cond-> (hinted sym (one-of nil nil nil nil 'long 'double (pick '[int float String Long])))
    (and (not record?) (percent? 10)) (vary-meta assoc :unsynchronized-mutable true)))

(defn- multimethod [{:keys [protocols]} sym]
  (let [[dispatch-function choices]
        (one-of [`(fn [~'x & ~'_] ~'x) (conj tags nil 1 "text" 'Object 'CharSequence 'Comparable)]
                [`(fn [~'x & ~'_] (:kind ~'x ~'x)) tags]
                [`(fn [~'x & ~'_] [(:kind ~'x ~'x) ~(pick tags)])
                 (for [a tags b tags] [a b])]
                [(one-of `class `type) (concat tags extended-types)]
                [(:method (pick protocols)) [1 2.5 "text" :word]])
        fallback (one-of :default :default (pick tags))
        chosen (conj (vec (take 4 (shuffled choices))) (one-of fallback :default))]
    (-> [`(defmulti ~sym ~dispatch-function
            :default ~fallback ~@(when (percent? 50) [:hierarchy `(var ~'ranks)]))]
        (into (map (fn [choice] `(defmethod ~sym ~choice [~'& ~'_] ~(constant)))) chosen)
        (into (times 3 (fn [] `(prefer-method ~sym ~(pick chosen) ~(pick chosen))))))))

(defn- derivations
  "Some edges of a diamond, in which a tag may have two parents."
  []
  (let [[a b c d] (shuffled tags)]
    (filterv (fn [_] (percent? 70))
             (for [pair [[a c] [a b] [b d] [c d]]] (cons `derive pair)))))

(defn world
  "The types of one program, for the namespace `home`."
  [home]
  {:home home
   :interfaces (mapv (fn [name] {:name name :signatures (times (inc (below 3)) signature)})
                     interface-names)
   :protocols (reduce (fn [earlier [name method]]
                        (conj earlier {:name name :method method :earlier earlier}))
                      []
                      (map vector '[First Second] (shuffled names)))
   :types (mapv (fn [name]
                  (let [record? (percent? 50)]
                    {:name name
                     :record? record?
                     :fields (mapv #(field record? %) (some-of 3 names))}))
                type-names)})

(defn definitions
  "The top-level forms that define a world."
  [{:keys [interfaces protocols types] :as world}]
  (reduce into
          [`(def ~'ranks (-> (make-hierarchy) ~@(derivations)))]
          [(derivations)
           (for [{:keys [name signatures]} interfaces]
             `(definterface ~name ~@(map #(apply list %) signatures)))
           (for [{:keys [name method]} protocols]
             `(defprotocol ~name
                :extend-via-metadata ~(percent? 35)
                (~method [~'this] [~'this ~'x])))
           (for [{:keys [name fields record?]} types]
             `(~(if record? `defrecord `deftype)
                ~name
                ~fields
                ~@(inline-methods world (mapv #(with-meta % nil) fields))))
           (for [protocol protocols
                 extended (cond-> (some-of 8 extended-types) (percent? 70) (conj 'Object))]
             (extension protocol extended))
           (mapcat #(multimethod world %) '[choose-0 choose-1])
           (for [sym '[held-0 held-1 held-2]] `(def ~sym ~(new-value world)))
           (for [sym '[make-0 make-1]] `(defn ~sym [] ~(new-value world)))
           (for [sym '[use-0 use-1]] `(defn ~sym [~'target] ~(use-of-target world)))]))

(defn expression
  "A form that computes a value by dispatch on one of the world's values."
  [world]
  (cond
    (percent? 15) (list (pick '[choose-0 choose-1])
                        (one-of (pick tags) {:kind (pick tags)} 'String (value world)))
    (percent? 20) (own-member-call world)
    (percent? 10) (list (pick '[use-0 use-1]) (value world))
    ;; A go block is compiled in another way. The vector lets nil through its channel.
    (percent? 10) `(let [~'made ~(value world)]
                     (first (a/<!! (a/go (try
                                           (let [~'target (a/<! (a/go ~'made))]
                                             [~(use-of-target world)])
                                           (catch Throwable ~'_ [true]))))))
    :else `(let [~'target ~(value world)] ~(use-of-target world))))
