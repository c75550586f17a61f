(ns entente.impl.spec.graph
  "Compiles s/graph, which writes a protocol as a state machine in the Aldebaran notation.

  For example, the edge (0, \"‽(Long,a,b)\", 1) leads from state 0 to state 1 by a handshake."
  (:require
   [clojure.edn :as edn]
   [clojure.string :as str]
   [entente.impl.spec.error :as error]
   [entente.impl.spec.node :as node]
   [entente.impl.spec.operand :as operand]
   [entente.impl.spec.source :as source]))

(set! *warn-on-reflection* true)

(def ^:private operators {"‽" :sync "!" :send "?" :receive "C" :close})

(defn- role-name
  "A role's name in its usual form. A label may write indices as w[0 1] or as w[0][1]."
  [text]
  (-> (str/trim text)
      (str/replace #"\]\s*\[" " ")
      (str/replace #"\s*\[\s*" "[")
      (str/replace #"\s*\]" "]")
      (str/replace #"\s{2,}" " ")))

(defn- parse-label
  "The operator, sort text, sender and receiver, or nil for the wildcard."
  [label place]
  (let [[_ mark sort from to] (re-matches #"(?s)\s*([‽!?C])\s*\((?:(.*),)?([^,]+),([^,]+)\)\s*"
                                          label)
        op (operators mark)]
    (cond
      (= "★" (str/trim label)) nil
      (and (#{:sync :send} op) (not (str/blank? (or sort "Object"))))
      [op (str/trim (or sort "Object")) (role-name from) (role-name to)]
      (and op (nil? sort)) [op nil (role-name from) (role-name to)]
      :else (throw (error/invalid (str "The label " (pr-str label) " is none of ‽(sort,p,q), "
                                       "!(sort,p,q), ?(p,q), C(p,q) and ★.")
                                  place)))))

(defn- read-sort [text place]
  (let [forms (try
                (binding [*read-eval* false] (read-string (str "[" text "\n]")))
                (catch RuntimeException _ nil))]
    (if (= 1 (count forms))
      (first forms)
      (throw (error/invalid (str "The sort " (pr-str text) " in a label is not one Clojure form.")
                            place)))))

(defn- parse-edge [edge place]
  (let [[from label to] (when (sequential? edge) edge)]
    (when-not (and (nat-int? from) (string? label) (nat-int? to) (= 3 (count edge)))
      (throw (error/invalid (str "An edge of s/graph is (from \"label\" to), not "
                                 (error/brief edge) ".")
                            (source/place edge place))))
    [from (parse-label label (source/place edge place)) to]))

(def ^:private parsed
  "A graph's edges, grouped by the state that they leave. The compiled code holds them as text,
  because a large literal would not fit in a JVM method."
  (memoize (fn [chunks] (group-by first (edn/read-string (str/join chunks))))))

(defn- state-tree
  "The tree of one state: a choice of its edges, each followed by a call of its target."
  [scope [edge-text sorts-in place :as graph] state]
  (let [sorts (sorts-in scope)
        edge-tree (fn [[_ [op sort from to] target]]
                    (node/group :cat [(if op
                                        (node/action scope op (sorts sort) from to place)
                                        node/wildcard)
                                      (node/call state-tree [graph target] nil)]))]
    (if-let [edges (get (parsed edge-text) state)]
      (node/group :alt (mapv edge-tree edges))
      node/end)))

(defn tree
  "The tree of a whole graph. (sorts-in scope) gives a map from the text of each sort to the sort."
  [edge-text start sorts-in place]
  (node/call state-tree [[edge-text sorts-in place] start] place))

(defn code
  "Code that gives the tree of an s/graph, from the form's arguments."
  [{:keys [scope place] :as ctx} [_ header & edges]]
  (when-not (and (sequential? header) (nat-int? (first header)))
    (throw (error/invalid "s/graph starts with des and (start, edges, states)." place)))
  (let [edges (mapv #(parse-edge % place) edges)
        sorts (vec (distinct (keep (comp second second) edges)))
        forms (mapv #(read-sort % place) sorts)]
    (operand/note! ctx :forms forms)
    `(node/graph ~(source/chunks (source/text edges))
                 ~(first header)
                 (fn [~scope] ~(zipmap sorts (map #(operand/sort-of ctx %) forms)))
                 ~place)))
