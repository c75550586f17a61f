(ns entente.impl.tools.calculus.insertion
  "Cast insertion: from marked actions to a program that is any-step safe."
  (:require
   [clojure.string :as str]
   [entente.impl.tools.calculus.notation :as notation]
   [entente.impl.tools.calculus.safety :as safety]
   [entente.impl.tools.calculus.types :as types]
   [entente.impl.tools.calculus.typing :as typing]))

(set! *warn-on-reflection* true)

(defn describe
  "A problem as users see it."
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
  "Makes an action's cast allow it at the type that is at fault, and so fail there."
  [program mappings {:keys [path type]}]
  (let [seen (types/static-type (:channel (get-in (:processes program) path)) type)]
    (assoc-in mappings [path seen] (if (= seen types/wildcard) (types/star seen) types/wildcard))))

(defn- unmarked [program actions]
  (reduce #(update-in %1 (cons :processes (:path %2)) dissoc :mark) program actions))

(defn insert-casts
  "Each round defers one more type at each unsafe action, and the types are finite."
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
