(ns entente.impl.tools.project.forms
  "Relates a project's top-level forms to each other: what each defines, which use core.async, and
  which reach one that does."
  (:require
   [entente.impl.frontend.class-files :as class-files]
   [entente.impl.frontend.globals :as globals]
   [entente.impl.runtime.plain :as plain])
  (:import
   (clojure.lang Var)
   (entente.impl.frontend References)))

(set! *warn-on-reflection* true)

(defn head
  "The name of the macro or function that a form calls, or nil."
  [form]
  (when (and (seq? form) (symbol? (first form)))
    (name (first form))))

(defn parts
  "The form and all that is inside it, apart from comments."
  [form]
  (tree-seq #(and (coll? %) (not= "comment" (head %))) seq form))

(defn var-of ^Var [home x]
  (when (symbol? x)
    (let [found (try (ns-resolve home x) (catch Exception _not-a-class nil))]
      (when (var? found) found))))

(defn channel-var? [^Var found]
  (plain/read-port? (.getRawRoot found)))

(defn- asynchronous? [^Var found]
  (let [home (namespace (symbol found))]
    (or (channel-var? found)
        (and (globals/asynchronous? home)
             (some? (re-matches #"clojure.*|entente\.(async|util)" home))))))

(defn uses-async?
  "True if a part of a form that is written in this namespace names core.async or a channel."
  [home form]
  (boolean (some #(some-> (var-of home %) asynchronous?) (parts form))))

(defn- compiled-names
  "The names of the vars in a class, which include those that macros have put there."
  [c]
  (into []
        (keep (fn [[kind home simple]] (when (= "var" kind) (symbol home simple))))
        (References/of (class-files/recorded c))))

(defn- vars-used [{:keys [classes form home]}]
  (when-not (= "ns" (head form))
    (into #{} (keep #(var-of home %)) (concat (mapcat compiled-names classes) (parts form)))))

(defn by-line
  "A function of a file and a line, which gives the top-level form there."
  [forms]
  (let [index (update-vals (group-by :file forms)
                           #(into (sorted-map) (map (juxt :line identity)) %))]
    (fn [file line]
      (when-let [[_ found] (and line (some-> (index file) (rsubseq <= line) first))]
        (when (<= line (:end-line found))
          found)))))

(defn- implemented
  "The multimethod or the protocols to which a form adds code."
  [{:keys [form home uses]}]
  (case (head form)
    "defmethod" (keep #(var-of home %) [(second form)])
    ("defrecord" "deftype" "extend" "extend-protocol" "extend-type")
    (filter #(let [root (.getRawRoot ^Var %)] (and (map? root) (:on-interface root))) uses)
    nil))

(defn- spread
  "The ids of the forms that reach a seed, through forms that `passes?`."
  [users seeds passes?]
  (loop [reached (set seeds) [id & more :as todo] seeds]
    (if (seq todo)
      (let [added (when (passes? id) (distinct (remove reached (users id))))]
        (recur (into reached added) (into more added)))
      reached)))

(defn related
  "The kept forms, each with more keys:

      :id        its position
      :defines   its vars
      :uses      the vars that it names
      :direct?   whether one of those is core.async's, or holds a channel
      :exposed?  whether it is direct, or reaches a form that is through private functions alone
      :reaches?  whether it reaches one at all
      :used?     whether another form names one of its vars"
  [kept]
  (let [forms (into [] (map-indexed #(assoc %2 :id %1 :uses (vars-used %2))) kept)
        at (by-line forms)
        definer (into {} (for [home (distinct (map :home forms))
                               found (vals (ns-interns home))
                               :let [{:keys [file line]} (meta found)
                                     form (at file line)]
                               :when form]
                           [found (:id form)]))
        defines (update-vals (group-by val definer) #(sort-by symbol (map key %)))
        edges (for [{:keys [id uses] :as form} forms
                    edge (concat (for [used (keep definer uses)] [used id])
                                 (for [declared (keep definer (implemented form))] [id declared]))
                    :when (apply not= edge)]
                edge)
        users (update-vals (group-by first edges) #(map second %))
        direct (for [{:keys [id uses]} forms :when (some asynchronous? uses)] id)
        hidden? #(some-> (defines %) (->> (every? (comp (some-fn :private :macro) meta))))
        flags {:direct? (set direct)
               :exposed? (spread users direct hidden?)
               :reaches? (spread users direct any?)
               :used? users}]
    (mapv (fn [{:keys [id] :as form}]
            (merge form {:defines (defines id)} (update-vals flags #(contains? % id))))
          forms)))

(defn label
  "What people call a top-level form: the name that it defines, or else what it starts with."
  [{:keys [form]}]
  (let [[_ defined value] (when (seq? form) form)]
    (cond
      (not (and (head form) (symbol? defined) (re-find #"^(def|extend)" (head form))))
      (str "(" (head form) " ...)")

      (= "defmethod" (head form)) (str defined " " (pr-str value))
      :else (str defined))))

(defn label-at
  "The label, or in a record or a type, that of the method at this line."
  [{:keys [form] :as kept} line]
  (let [methods (when (#{"defrecord" "deftype"} (head form))
                  (filter #(and (head %) (<= (:line (meta %) 0) line)) form))]
    (str (label kept) (some->> (last methods) head (str "'s ")))))
