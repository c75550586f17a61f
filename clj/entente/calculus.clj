(ns entente.calculus
  "The core calculus of gradual multiparty sessions, as data that prints in its
  own notation: safety, cast insertion, and an evaluator. See docs/calculus.md.

  Process and channel names are keywords. The data types are :nat and :bool. An
  expression is a natural, a boolean, a symbol, or a quoted call of + - * < =
  and, or or not. A malformed term throws IllegalArgumentException."
  (:refer-clojure :exclude [cast cat loop send])
  (:require
   [entente.impl.support.lazy :as lazy]
   [entente.impl.tools.calculus.expression :as expression :refer [malformed]]
   [entente.impl.tools.calculus.insertion :as insertion]
   [entente.impl.tools.calculus.reduction :as reduction]
   [entente.impl.tools.calculus.safety :as safety]
   [entente.impl.tools.calculus.schedule :as schedule]
   [entente.impl.tools.calculus.types :as types]
   [entente.impl.tools.calculus.typing :as typing]))

(set! *warn-on-reflection* true)

(defn- expect [what valid? x]
  (if (valid? x) x (throw (malformed "Expected " what ", not " (pr-str x) "."))))

(defn- a-name [x] (expect "a keyword as a name" keyword? x))
(defn- a-sort [x] (expect ":nat or :bool" #{:nat :bool} x))
(defn- a-type [x]
  (expect "a channel type" (comp #{:epsilon :wildcard :message :alt :cat :star} :op) x))
(defn- a-channel [x] (expect "a channel's name or a cast" #(or (keyword? %) (= :cast (:op %))) x))
(defn- an-action [x] (expect "a send or a receive" (comp #{:send :receive} :op) x))
(defn- a-program [x] (expect "a program" #(= :program (:op %)) x))

;;; Channel types

(def epsilon "ε, which allows nothing more." types/epsilon)

(def wildcard "★, which allows any one communication." types/wildcard)

(defn message
  "pq?t: p communicates a value of data type t to q."
  [p q t]
  (types/term :message {:from (a-name p) :to (a-name q) :sort (a-sort t)}))

(defn alt
  "B1 + B2. The order of the parts does not matter."
  [type & more]
  (types/alt (map a-type (cons type more))))

(defn cat
  "B1 · B2. With no parts it is ε."
  [& parts]
  (types/cat (map a-type parts)))

(defn star
  "B*"
  [type]
  (types/star (a-type type)))

(defn after
  "The type that `type` has after pq?t, or nil if it does not allow that. Every
  branch that allows it stays alive."
  [type p q t]
  (types/step (a-type type) [p q t]))

;;; Channel terms

(defn cast
  "C⟨B1 ↦ B2, …⟩. `channel` is a name or another cast, and a type that `mapping`
  lacks maps to itself. Safety is judged by the image. At run time the cast
  passes only if the present type maps to itself."
  [channel mapping]
  (run! a-type (mapcat identity (expect "a map from types to types" map? mapping)))
  (types/term :cast {:channel (a-channel channel) :mapping mapping}))

;;; Processes

(def end "0, the process that has finished." (types/term :end {}))

(defn- action [op channel p q fields]
  (types/term op
              (assoc fields
                     :channel (a-channel channel)
                     :from (a-name p)
                     :to (a-name q)
                     :then end)))

(defn send
  "C[pq!e]"
  [channel p q e]
  (action :send channel p q {:value e}))

(defn receive
  "C[pq?x:t], which binds the symbol x in what follows."
  [channel p q x t]
  (expression/check-variable x)
  (action :receive channel p q {:variable x :sort (a-sort t)}))

(defn process
  "Single sends and receives in sequence. The last argument may be any process."
  [& steps]
  (reduce (fn [following step]
            (assoc (expect "one action before another step" #(= end (:then %)) (an-action step))
                   :then following))
          (or (last steps) end)
          (reverse (butlast steps))))

(defn if
  "if e P1 P2"
  [e then else]
  (types/term :if {:test e :then then :else else}))

(defn loop
  "μX(x = e, …).P, where `label` is a keyword and `bindings` is [symbol e …]."
  [label bindings body]
  (expect "a vector of symbols and expressions in pairs"
          #(and (vector? %) (even? (count %)))
          bindings)
  (let [variables (vec (take-nth 2 bindings))]
    (run! expression/check-variable variables)
    (types/term :loop {:label (a-name label)
                       :variables variables
                       :values (vec (take-nth 2 (rest bindings)))
                       :body body})))

(defn recur
  "X(e, …), which starts the enclosing loop of that label again."
  [label & es]
  (types/term :recur {:label (a-name label) :values (vec es)}))

(defn static
  "Marks the first action of a process: insert-casts must prove it."
  [step]
  (assoc (an-action step) :mark :static))

(defn dynamic
  "Marks the first action of a process: insert-casts leaves it to run time."
  [step]
  (assoc (an-action step) :mark :dynamic))

(defn program
  "Processes side by side, numbered from 1, under Δ: a map from channel names to
  types. Throws if their data is ill-typed, or a channel has no type."
  [delta processes]
  (doseq [[k type] (expect "a map from channel names to types" map? delta)]
    (a-name k)
    (a-type type))
  (doto (types/term :program {:delta delta :processes (vec processes)})
    typing/nodes))

;;; Static semantics

(defn unsafe-actions
  "The actions that keep a program from being any-step safe, each as
  {:process n, :action P, :type B, :trace [[channel p q] …]}: after that shortest
  trace the action's channel has type B. Throws :entente/limit past a million states."
  [program]
  (into [] (comp (map insertion/describe) (distinct))
        (sort-by (comp (juxt first count) :path) (safety/problems (a-program program) false))))

(defn one-step-safe?
  "Whether every communication that can come next is safe. Waiting is no action."
  [program]
  (empty? (safety/problems (a-program program) true)))

(defn any-step-safe?
  "Whether every communication of every run is safe, up to a cast that fails.
  Either branch of an `if` may be taken. A safe program may still get stuck."
  [program]
  (empty? (safety/problems (a-program program) false)))

(defn insert-casts
  "The program without marks, and with casts that make it any-step safe. A dynamic
  action always gets one, and an unmarked action only if it is unsafe. Throws
  :entente/rejected if a static action is unsafe."
  [program]
  (insertion/insert-casts (a-program program)))

;;; Dynamic semantics

(defn steps
  "Every reduction of a program, as {:processes [n …], :program reduct}. A
  communication adds :channel, :from, :to and :value. If it reduces its ends to
  err, :error is :cast for a failed cast, and otherwise :type."
  [program]
  (vec (reduction/steps (a-program program))))

(defn run
  "Reduces a program up to its first err. Returns its last :program, the :trace of
  communications, and an :outcome of :done, :stuck, :err (with :error) or :unfinished.

    :schedule   the first communications, each [p q] or the numbers [sender receiver];
                one that cannot happen throws IllegalArgumentException
    :seed       chooses the steps after those (0)
    :max-steps  after which the run is :unfinished (10,000)"
  ([program] (run program {}))
  ([program opts] (schedule/run (a-program program) opts)))

(defn run-all
  "A shortest run, as from `run`, to each way in which the program can end. Runs
  that never end are left out. Throws :entente/limit past :max-states (100,000)."
  ([program] (run-all program {}))
  ([program opts] (schedule/run-all (a-program program) opts)))

;;; Reports

(def ^:private report-text (lazy/resolved 'entente.impl.tools.calculus.report/text))

(defn show
  "A term or program as text. A report of g/check is shown as the program that was
  checked, with its casts, in a notation widened for buffers, closes and selects."
  [x]
  (if-some [model (:entente/model (meta x))]
    (if (:program model)
      (@report-text model)
      (throw (malformed "The report has no program to show: "
                        "its analysis ended before the first step.")))
    (str (expect "a term, a program or a report of g/check" #(= ::term (type %)) x))))
