(ns entente.impl.tools.calculus.safety
  "The static semantics, decided by the checker.

  Each send and receive that could meet get a link of their own, so a protocol
  can depend on the casts at both ends. Its states are the channel's types. A
  handshake that is unsafe has no transition, so the checker doubts its order.
  One whose cast fails has a transition that no payload matches, so it is
  doubted in another way, and the run goes no further."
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
  "For the path of each of `own`, how many of them may have happened before it, up
  to `most`. If they are in several processes, one's count says nothing, and this is nil."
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
  "Each [send receive] with the same channel and process names, unless they
  cannot both be the nth such."
  [nodes]
  (let [by-path (zipmap (map :path nodes) nodes)
        of-kind (fn [op] (filter #(= op (:op (:term %))) nodes))
        [sends receives] (map #(group-by address (of-kind %)) [:send :receive])]
    (vec (for [shared (distinct (map address (of-kind :send)))
               :let [sides [(sends shared) (receives shared)]]
               :when (second sides)
               :let [[sent received] (map #(ordinals by-path % (apply max (map count sides))) sides)]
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
  "The graph of the types that `start` reduces to, by meetings with their ids."
  [start meetings reduce-type]
  (loop [found [start]
         ids {start 0}
         edges []
         at 0]
    (when (< (long max-transitions) (* (count found) (count meetings)))
      (throw (limit (str "A channel's type has more than " max-transitions " transitions in this program."))))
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
  "A state for each node, then the end, and last the main process that starts all."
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
        (into (for [i (range process-count)] {:op :spawn :child (id-of [i]) :to (+ end (long i))})))))

(defn- explored [{:keys [delta processes]} nodes meetings one-step?]
  (let [numbered (map-indexed vector meetings)
        name-of (comp :name first second)
        by-name (group-by name-of numbered)
        protocol-ids (zipmap (keys by-name) (range))
        all (states nodes meetings (count processes) one-step?)]
    (checker/explore
      (mapv (fn [[k own]] (protocol (delta k) own (if one-step? (fn [type _] type) types/step))) by-name)
      {:version 1
       :budget budget
       :elide false
       :main (dec (count all))
       :sites (repeat (count nodes) {})
       :links (map #(assoc (link (first %)) :protocol (protocol-ids (name-of %))) numbered)
       :channels (map (fn [[id]] {:link id}) numbered)
       :payloads [{} {:is ["passes"]}]
       :states all}
      nil)))

(defn- replay [delta senders]
  (reduce #(update %1 (:name %2) types/step (:action %2)) delta senders))

(defn problems
  "Each action that is not safe, with its :path and :term, and a shortest :trace
  of [channel from to] after which its channel has a :type that is at fault.
  With one-step?, only next actions count."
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
      {:path path :term term :type type :trace (mapv #(into [(:name %)] (pop (:action %))) before)})))
