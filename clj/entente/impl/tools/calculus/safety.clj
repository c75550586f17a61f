(ns entente.impl.tools.calculus.safety
  "Decides whether a calculus program is safe, by translating it for the Rust checker.

  A send and a receive that could communicate are called a meeting. Each meeting gets a link of its
  own, so that the protocol can take the casts at both ends into account. The protocol's states are
  the types that the channel can have. In each state, a meeting is one of three things:

  - safe: it has a transition to the next type.
  - unsafe: it has no transition, so the checker reports a doubt about its order.
  - stopped by a cast: it has a transition that no payload matches. The checker then reports a doubt
    about the payload, which is ignored here, and the run goes no further."
  (:require
   [entente.impl.frontend.checker :as checker]
   [entente.impl.tools.calculus.types :as types]
   [entente.impl.tools.calculus.typing :as typing]))

(set! *warn-on-reflection* true)

(def ^:private max-transitions 200000)
(def ^:private budget 1000000)

(defn- limit [message]
  (ex-info (str message " Check it in parts.") {:reason :entente/limit}))

(defn- address [node]
  [(:name node) (pop (:action node))])

(defn- ordinals
  "`own` are the sends, or the receives, between two processes on one channel. This gives a map from
  a path to the numbers of them that may have happened before it, counted up to `most`. It is nil if
  they are in several processes, since one process's count then tells nothing."
  [by-path own most]
  (when (apply = (map (comp first :path) own))
    (let [counts? (set (map :path own))]
      (loop [todo [[(subvec (:path (first own)) 0 1) 0]]
             found {}]
        (if-let [[path before] (peek todo)]
          (if (contains? (found path) before)
            (recur (pop todo) found)
            (let [after (if (counts? path) (min most (inc (long before))) before)]
              (recur (into (pop todo) (map #(vector % after)) (:next (by-path path)))
                     (update found path (fnil conj #{}) before))))
          found)))))

(defn- meetings
  "Each pair [send receive] that could communicate. Both must have the same channel and process
  names, and for some n it must be possible that they are the nth such send and the nth such
  receive."
  [nodes]
  (let [by-path (zipmap (map :path nodes) nodes)
        of-kind (fn [op] (filter #(= op (:op (:term %))) nodes))
        [sends receives] (map #(group-by address (of-kind %)) [:send :receive])]
    (vec (for [shared (distinct (map address (of-kind :send)))
               :let [sides [(sends shared) (receives shared)]]
               :when (second sides)
               :let [[sent received]
                     (map #(ordinals by-path % (apply max (map count sides))) sides)]
               sender (first sides)
               receiver (second sides)
               :when (and (not= (first (:path sender)) (first (:path receiver)))
                          (or (not (and sent received))
                              (some (get sent (:path sender) #{}) (received (:path receiver)))))]
           [sender receiver]))))

(defn- fails-cast? [meeting type]
  (some #(types/cast-fails? (:channel (:term %)) type) meeting))

(defn- unsafe-ends
  "The ends of a handshake that are not one-step safe when the channel has this type."
  [[sender receiver :as meeting] type]
  (or (seq (remove #(types/step (types/static-type (:channel (:term %)) type) (:action %)) meeting))
      (when (and (not= (:action sender) (:action receiver)) (not (fails-cast? meeting type)))
        [receiver])))

(defn- link [id]
  {:from (str "s" id) :to (str "r" id)})

(defn- protocol
  "The protocol of one channel, in the JSON format. It is the graph of the types that `start` can
  reduce to. `meetings` are pairs of an id and a meeting."
  [start meetings reduce-type]
  (loop [found [start]
         ids {start 0}
         edges []
         at 0]
    (when (< (long max-transitions) (* (count found) (count meetings)))
      (throw (limit (str "A channel's type has more than " max-transitions
                         " transitions in this program."))))
    (if-some [type (get found at)]
      (let [moves (for [[id meeting] meetings
                        :when (not (unsafe-ends meeting type))]
                    (if (fails-cast? meeting type)
                      [id "fails" type]
                      [id "passes" (reduce-type type (:action (first meeting)))]))
            fresh (distinct (remove ids (map peek moves)))
            ids (into ids (map vector fresh (iterate inc (count found))))
            edge (fn [[id sort to]] [at (assoc (link id) :op :sync :sort sort) (ids to)])]
        (recur (into found fresh) ids (into edges (map edge) moves) (inc at)))
      {:version 1 :protocol {:op :graph :start 0 :accepting (range (count found)) :edges edges}})))

(defn- states
  "The program's states for the checker: one for each node, then the end, and last those of a main
  process that starts all the others."
  [nodes meetings process-count one-step?]
  (let [id-of (zipmap (map :path nodes) (range))
        end (count nodes)
        channels (group-by first (for [[id meeting] (map-indexed vector meetings)
                                       node meeting]
                                   [(:path node) id]))
        state (fn [{:keys [path term] following :next}]
                (cond
                  term {:op :select
                        :site (id-of path)
                        :branches (for [[_ channel] (channels path)]
                                    {:op (if (= :send (:op term)) :put :take)
                                     :channel channel
                                     :payload 1
                                     :to (if one-step? end (id-of (first following)))})}
                  (seq following) {:op :choice :to (map id-of following)}
                  :else {:op :end}))]
    (-> (mapv state nodes)
        (conj {:op :end})
        (into (for [i (range process-count)]
                {:op :spawn :child (id-of [i]) :to (+ end (long i))})))))

(defn- explored [{:keys [delta processes]} nodes meetings one-step?]
  (let [numbered (map-indexed vector meetings)
        name-of (comp :name first second)
        by-name (group-by name-of numbered)
        protocol-ids (zipmap (keys by-name) (range))
        all (states nodes meetings (count processes) one-step?)]
    (checker/explore
      (mapv (fn [[k own]] (protocol (delta k) own (if one-step? (fn [type _] type) types/step)))
            by-name)
      {:version 1
       :budget budget
       :elide false
       :main (dec (count all))
       :sites (repeat (count nodes) {})
       :links (map #(assoc (link (first %)) :protocol (protocol-ids (name-of %))) numbered)
       :channels (map (fn [[id]] {:link id}) numbered)
       :payloads [{} {:is ["passes"]}]
       :states all})))

(defn- replay [delta senders]
  (reduce #(update %1 (:name %2) types/step (:action %2)) delta senders))

(defn problems
  "The actions that are not safe. Each has its :path and :term, a shortest :trace of [channel from
  to] that leads to the fault, and the :type that its channel has then. If `one-step?`, only the
  actions that can come next count."
  [program one-step?]
  (let [nodes (typing/nodes program)
        meetings (meetings nodes)
        result (explored program nodes meetings one-step?)]
    (when-not (:complete result)
      (throw (limit (str "The program has more than " budget " states."))))
    (for [{:keys [doubt link site trace]} (:sites result)
          :when (and (= "order" doubt) (seq trace))
          :let [{:keys [path term] k :name :as node} (nodes site)
                before (when-not one-step? (map (comp first meetings :link) (pop trace)))
                type (get (replay (:delta program) before) k)]
          :when (some #{node} (unsafe-ends (meetings link) type))]
      {:path path
       :term term
       :type type
       :trace (mapv #(into [(:name %)] (pop (:action %))) before)})))
