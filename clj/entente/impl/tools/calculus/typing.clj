(ns entente.impl.tools.calculus.typing
  "Type-checks the data in a calculus program, and flattens the program into a control-flow graph.

  Safety is decided on that graph. It forgets values, so an `if` may go either way, and a loop is a
  cycle."
  (:require
   [entente.impl.tools.calculus.expression :as expression :refer [malformed]]
   [entente.impl.tools.calculus.types :as types]))

(set! *warn-on-reflection* true)

(defn- sorts [gamma expressions]
  (mapv #(expression/sort-of gamma %) expressions))

(defn- node
  "A subterm's node, and the subterms that follow it with their contexts."
  [delta {:keys [gamma loops path term] :as context}]
  (let [inside (fn [k] (assoc context :path (conj path k) :term (get term k)))
        action (fn [sort]
                 (let [k (types/channel-name (:channel term))]
                   (when-not (contains? delta k)
                     (throw (malformed "The channel " (pr-str k) " has no type.")))
                   {:term term :name k :action [(:from term) (:to term) sort]}))]
    (case (:op term)
      :send [(action (expression/sort-of gamma (:value term))) [(inside :then)]]
      :receive [(action (:sort term))
                [(assoc-in (inside :then) [:gamma (:variable term)] (:sort term))]]
      :if (if (= :bool (expression/sort-of gamma (:test term)))
            [{} [(inside :then) (inside :else)]]
            (throw (malformed "The test " (pr-str (:test term)) " is not a boolean.")))
      :loop (let [given (sorts gamma (:values term))]
              [{} [(-> (inside :body)
                       (update :gamma into (map vector (:variables term) given))
                       (assoc-in [:loops (:label term)] {:path path :sorts given}))]])
      :recur (let [target (loops (:label term))]
               (when (not= (:sorts target) (sorts gamma (:values term)))
                 (throw (malformed term
                                   (if target
                                     (str " needs values of " (:sorts target))
                                     " is in no such loop")
                                   ".")))
               [{:jump (:path target)} []])
      (:end :err) [{} []]
      (throw (malformed (pr-str term) " is not a process.")))))

(defn nodes
  "A node for each subterm, with its :path in the processes and the paths that
  are :next. A send or receive also has its :term, channel :name and :action.
  Throws IllegalArgumentException if the program's data is ill-typed."
  [{:keys [delta processes]}]
  (loop [pending (map-indexed (fn [i term] {:term term :path [i] :gamma {} :loops {}}) processes)
         found []]
    (if-some [context (first pending)]
      (let [[{:keys [jump] :as fields} following] (node delta context)]
        (recur (into (rest pending) (reverse following))
               (conj found (assoc (dissoc fields :jump)
                                  :path (:path context)
                                  :next (if jump [jump] (mapv :path following))))))
      found)))
