(ns entente.impl.tools.calculus.insertion
  "Inserts casts into a calculus program until it is any-step safe.

  A cast puts off a check until run time. If an action is unsafe when its channel has type B, it
  gets a cast that maps B to ★. The action then type-checks, and the cast fails if a run really gets
  there."
  (:require
   [clojure.string :as str]
   [entente.impl.tools.calculus.notation :as notation]
   [entente.impl.tools.calculus.safety :as safety]
   [entente.impl.tools.calculus.types :as types]
   [entente.impl.tools.calculus.typing :as typing]))

(set! *warn-on-reflection* true)

(defn describe
  "A problem from safety/problems, in the form that users see."
  [{:keys [path term trace type]}]
  {:process (inc (long (first path)))
   :action (assoc term :then (types/term :end {}))
   :type type
   :trace trace})

(defn- rejection [problem]
  (let [{:keys [action process trace type] :as data} (describe problem)
        before (map (fn [[_ from to]] (notation/pair from to)) trace)]
    (ex-info (str "The static action " action " of P" process " is not safe: "
                  (if (seq before) (str "after " (str/join ", " before)) "at the start")
                  " its channel has the type " type ".")
             (assoc data :reason :entente/rejected))))

(defn- with-casts [program mappings]
  (reduce-kv (fn [program path mapping]
               (update-in program (concat [:processes] path [:channel])
                          #(types/term :cast {:channel % :mapping mapping})))
             program
             mappings))

(defn- defer
  "Extends an action's cast to the type that is at fault. The action is then safe at that type, and
  its cast fails there at run time."
  [program mappings {:keys [path type]}]
  (let [seen (types/static-type (:channel (get-in (:processes program) path)) type)]
    (assoc-in mappings [path seen] (if (= seen types/wildcard) (types/star seen) types/wildcard))))

(defn- unmarked [program actions]
  (reduce #(update-in %1 (cons :processes (:path %2)) dissoc :mark) program actions))

(defn insert-casts
  "Adds casts, round by round, until no action is unsafe. This ends: each round covers one more type
  at each unsafe action, and a channel has finitely many types."
  [program]
  (let [marked (filter (comp :mark :term) (typing/nodes program))
        dynamic (filter #(= :dynamic (:mark (:term %))) marked)]
    (loop [mappings (zipmap (map :path dynamic) (repeat {}))]
      (let [candidate (with-casts program mappings)
            problems (safety/problems candidate false)]
        (when-some [static (first (filter #(= :static (:mark (:term %))) problems))]
          (throw (rejection static)))
        (if (seq problems)
          (recur (reduce #(defer program %1 %2) mappings problems))
          (unmarked candidate marked))))))
