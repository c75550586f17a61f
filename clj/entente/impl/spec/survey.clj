(ns entente.impl.spec.survey
  "Looks over a whole protocol before it runs.

  This finds misspelt names before the first action, and tells which channels need a buffer."
  (:require
   [entente.impl.spec.node :as node]
   [entente.impl.spec.registry :as registry]
   [entente.impl.spec.role :as role]
   [entente.impl.spec.scope :as scope]
   [entente.impl.spec.tree :as tree])
  (:import
   (entente.impl.spec.node Node Protocol)
   (java.util ArrayDeque HashMap HashSet)))

(set! *warn-on-reflection* true)

(defn read-ahead!
  "Reads into a scope every var, role and definition that a protocol's source names, at any depth.
  Throws if one does not exist. Returns the sites of its parts."
  [scope protocol]
  (let [sites (volatile! [])
        references (volatile! [])
        named (fn [{:keys [vars roles calls] :as site}]
                (vswap! sites conj site)
                (run! (fn [[k place]] (role/name-in scope k nil place)) roles)
                (-> (mapv #(scope/read scope %) vars)
                    (into (map (fn [[k arity place]] (registry/definition scope k arity place)))
                          calls)))]
    (tree/each-within protocol
      false
      (fn [value]
        (cond
          (node/protocol? value) (named (.-site ^Protocol value))
          (node/definition? value) (conj (named (:site value)) (:body value))
          (var? value) [(scope/read scope value)]
          (keyword? value) (do (registry/look-up registry/roles scope value)
                               (vals (registry/look-up registry/sessions scope value)))
          (fn? value) (some-> (meta value) vals)
          (or (instance? clojure.lang.IRef value) (volatile? value))
          (do (vswap! references conj value) nil))))
    (when (some :derefs? @sites)
      (run! #(scope/read scope %) @references))
    @sites))

(def ^:private max-calls 100000)

(def ^:private max-quiet-calls
  "A survey ends after this many calls in a row that show nothing new."
  10000)

(def ^:private max-nodes 3000000)

(defn- unfold!
  "Calls (see node detail) on the nodes of a protocol, until `patience` calls in a row have had none
  for which that was true. Calls are unfolded breadth first. A call that throws is skipped, since a
  run may never reach it; if `strict?`, the exception passes through. Gives whether it met every
  call."
  [scope protocol strict? patience see]
  (let [seen (HashSet.)
        todo (doto (ArrayDeque.) (.add [(tree/call-of protocol) []]))
        quiet (volatile! 0)
        nodes (volatile! 0)
        visit (fn [^Node item detail]
                (vswap! nodes inc)
                (when (see item detail)
                  (vreset! quiet 0))
                (when (and (identical? :call (.-op item)) (.add seen (tree/call-key item)))
                  (.add todo [item detail])))]
    (loop [calls 0]
      (when-let [[^Node call variables] (and (< calls (long max-calls))
                                             (< (long @nodes) (long max-nodes))
                                             (< (long (vswap! quiet inc)) (long patience))
                                             (.poll todo))]
        (try
          (tree/visit-body scope call variables node/unknown-history visit)
          (catch clojure.lang.ExceptionInfo thrown
            (when (and strict? (not (.-history? call)))
              (throw thrown))))
        (recur (inc calls))))
    (.isEmpty todo)))

(defn channel-uses
  "A map from [from to] to the kinds of put, :sync or :send, that the protocol has on that channel.
  A large protocol is unfolded only up to a bound."
  [scope protocol strict?]
  (let [uses (HashMap.)]
    (unfold! scope protocol strict? max-quiet-calls
             (fn [^Node item _]
               (when (#{:sync :send} (.-op item))
                 (let [pair [(.-from item) (.-to item)]
                       kinds (.getOrDefault uses pair #{})]
                   (when-not (kinds (.-op item))
                     (.put uses pair (conj kinds (.-op item)))
                     true)))))
    uses))

(defn routes
  "How the messages of a service travel. It gives the pairs of roles that have :lossy messages,
  those with messages that must be :taken, and those on which a via's channel is :closed. :whole?
  says that nothing was left unseen."
  [scope protocol]
  (let [found (volatile! {:lossy #{} :taken #{} :closed #{} :whole? true})
        see (fn [^Node item context]
              (let [before @found
                    note! #(vswap! found update % conj [(.-from item) (.-to item)])]
                (case (.-op item)
                  :send (when (:lossy? context) (note! :lossy))
                  :receive (note! :taken)
                  :close (when (:via context) (note! :closed))
                  :decide (vswap! found assoc :whole? false)
                  nil)
                (not= before @found)))
        met-all? (unfold! scope protocol false max-quiet-calls see)]
    (update @found :whole? #(and % met-all?))))

(defn written-puts
  "The kinds of put between two roles that the protocol's source shows, whatever their indices.
  Nothing else can be known of a body that a payload decides."
  [scope protocol from to]
  (let [unindexed #(re-find #"[^\[]*" (role/name-in scope % nil nil))]
    (set (for [[kind & roles] (mapcat :puts (read-ahead! scope protocol))
               :when (= (map unindexed roles) (map unindexed [from to]))]
           kind))))

(def ^:private service-forms #{:per-key :via :within :lossy :decide})

(def ^:private calls-searched-for-forms 64)

(defn features
  "The set of the forms of services that a protocol with these sites may have. The source does not
  show those in a part that a function gives, so the first few calls are then built to look."
  [scope protocol sites]
  (let [{:keys [computed] :as written} (into #{} (mapcat :features) sites)
        found (volatile! (some service-forms written))]
    (when (and computed (not @found))
      (unfold! scope protocol false calls-searched-for-forms
               (fn [^Node item detail]
                 (when (or (service-forms (.-op item)) (map? detail))
                   (vreset! found true))
                 false)))
    (cond
      (not @found) nil
      computed service-forms
      :else written)))
