(ns entente.impl.frontend.analysis.program
  "Gives the checker a body's processes as automata, one edge at a time, as its
  exploration asks for them. So only those pairs of a local state and a payload
  that can really meet are ever interpreted."
  (:require
   [entente.impl.frontend.analysis.channels :as channels]
   [entente.impl.frontend.analysis.flow :as flow]
   [entente.impl.frontend.analysis.globals :as globals]
   [entente.impl.frontend.analysis.intrinsics :as intrinsics]
   [entente.impl.frontend.analysis.machine :as machine]
   [entente.impl.frontend.analysis.notes :as notes]
   [entente.impl.frontend.analysis.sorts :as sorts]
   [entente.impl.frontend.analysis.value :as v]
   [entente.impl.frontend.checker :as checker]
   [entente.impl.runtime.session :as session]
   [entente.impl.spec.automaton :as automaton])
  (:import
   (java.util ArrayList HashMap)
   (java.util.concurrent.atomic AtomicLong)))

(set! *warn-on-reflection* true)

(defn- table
  "Numbers things by a key. `:sent` counts those that the checker has."
  []
  {:ids (HashMap.) :items (ArrayList.) :sent (AtomicLong.)})

(defn- id-of [{:keys [^HashMap ids ^ArrayList items]} k item]
  (or (.get ids k)
      (let [id (long (.size items))]
        (.put ids k id)
        (.add items item)
        id)))

(defn- item [{:keys [^ArrayList items]} id]
  (.get items (int id)))

(defn- unsent
  "Applies `f` to each item that is new, which may add more."
  [{:keys [^ArrayList items ^AtomicLong sent]} f]
  (loop [done []]
    (if (< (.get sent) (.size items))
      (recur (conj done (f (.get items (int (.getAndIncrement sent))))))
      done)))

(defn- held [kind field x]
  (v/leaves #(cond-> %1 (= kind (v/kind %2)) (conj (field %2))) #{} x))

(defn- site-id [{:keys [sites]} site]
  (when (:origin site)
    (id-of sites site site)))

(defn- link-id [{:keys [links]} [protocol from to :as link]]
  (id-of links link {:protocol protocol :from from :to to}))

(defn- payload-id [{:keys [payloads]} value]
  (id-of payloads (v/key-of value) value))

(defn- state-id [{:keys [states max-states]} k state]
  (when (< (long max-states) (count (:items states)))
    (throw (machine/spent)))
  (id-of states k (assoc state :identity k)))

(defn- effect-id [program state]
  (state-id program (flow/state-key state) state))

(defn- settled-id
  "The id of the state from which `start`'s next effects can be chosen."
  [program start]
  (let [effects (machine/settle (:analysis program) start)
        ids (mapv #(effect-id program %) effects)]
    (if (= 1 (count ids))
      (first ids)
      (state-id program (v/key-of ids) {:choices ids}))))

(defn- resumed-id [program state value]
  (settled-id program #(flow/give % (assoc state :effect nil) value)))

(defn- pooled [program state]
  (if-let [choices (:choices state)]
    (into #{} (mapcat #(pooled program (item (:states program) %))) choices)
    (into #{}
          (filter #(:pooled (item (:channels program) %)))
          (into (held :chan :id (:of (:identity state)))
                (for [[kind id] (:escaping state) :when (= :channel kind)] id)))))

(defn- branch-node [program {:keys [op port value parked?]}]
  (case op
    :put {:op "put"
          :channel (:id port)
          :payload (payload-id program value)
          :parked (boolean parked?)}
    :take {:op "take" :channel (:id port)}
    {:op (name op)}))

(defn- effect-node [program {{:keys [op port site] :as effect} :effect :as state}]
  (case op
    :end {:op "end"}
    ;; The others run on until the failure reaches them.
    :abort (if (:now? effect) {:op "abort"} {:op "select" :site nil :branches [{:op "wait"}]})
    :new {:op "new"}
    :select {:op "select"
             :site (site-id program site)
             :branches (mapv #(branch-node program %) (:branches effect))}
    :close {:op "close"
            :channel (:id port)
            :site (site-id program site)
            :to (resumed-id program state nil)}
    :link {:op "link"
           :channel (:id port)
           :link (link-id program (:link effect))
           :to (resumed-id program state port)}
    :spawn {:op "spawn"
            :child (settled-id program (intrinsics/child effect))
            :to (resumed-id program state (:result effect))}
    :nil-put {:op "nil-put"
              :site (site-id program site)
              :to (settled-id program #(flow/throws %
                                                    (assoc state :effect nil)
                                                    IllegalArgumentException))}))

(defn- node [program {:keys [choices escaping] :as state}]
  (assoc (cond
           choices {:op "choice"
                    :to (if (seq choices) choices [(state-id program (:identity state) state)])}
           (seq escaping) {:op "escape"
                           :channels (sort (for [[kind id] escaping :when (= :channel kind)] id))
                           :protocols (sort (for [[kind id] escaping :when (= :protocol kind)] id))
                           :to (effect-id program (assoc state :escaping #{}))}
           :else (effect-node program state))
         :holds (sort (pooled program state))))

(defn- with-nodes
  "Gives `answer` once every state that it mentions has a node."
  [program answer]
  (vswap! (:nodes program) into (unsent (:states program) #(node program %)))
  answer)

(defn- edge [program id branch input]
  (let [{:keys [effect] :as state} (item (:states program) id)
        {:keys [op port value]} (get (:branches effect) branch)
        result (case op
                 :put (= :done input)
                 :take (when-not (= :closed input) (item (:payloads program) input))
                 value)]
    (if (= :abort (:op effect))
      (effect-id program (assoc-in state [:effect :now?] true))
      (resumed-id program state (if (:pair? effect) [result port] result)))))

(defn- shape-hash
  "A hash that does not tell channels apart, so that a loop which makes one on
  each turn draws them all from one pool."
  ^long [x]
  (cond
    (= :chan (v/kind x)) 1
    (seq (v/parts x)) (reduce #(unchecked-add (unchecked-multiply 31 (long %1)) (shape-hash %2))
                              (long (hash (when (v/kind x) (:group x))))
                              (if (set? x) [(count x)] (v/parts x)))
    :else (hash x)))

(defn- slot [program id index]
  (let [{{:keys [spec site]} :effect :as state} (item (:states program) id)
        channel-id (id-of (:channels program)
                          [(shape-hash (:of (:identity state))) spec site index]
                          (assoc spec :pooled true :site site))
        channel (v/leaf :chan (into {:id channel-id}
                                    (filter val)
                                    (select-keys spec [:foreign :cell? :linkable?])))
        ;; A loop of unknown length could hold ever more channels. One that is given up is free
        ;; again.
        excess? (and (< (long (:pooled (:precision (:analysis program)))) (long index))
                     (some (comp seq :undecided) (flow/frames state)))
        why (if excess? :widened (:escaped spec))]
    (when excess?
      (notes/note! (:notes (:analysis program)) :cut-short?))
    (some->> (:xf spec) (vector channel-id) (notes/add! (:notes (:analysis program)) :transducers))
    {:channel channel-id
     :to (settled-id program (fn [run]
                               (flow/give run
                                          (flow/lose run (assoc state :effect nil)
                                                     (when why channel) why)
                                          (if excess? v/something channel))))}))

(defn- match [program automata payload protocol sort-ids]
  (some->> (sorts/outcomes (item (:payloads program) payload)
                           (map (juxt identity #(automaton/sort-of (automata protocol) %))
                                sort-ids))
           (mapv (fn [[ids known]] {:sorts ids :payload (payload-id program (:of known))}))))

(defn- drain [{:keys [nodes sites links channels payloads]}]
  (let [states @nodes]
    (vreset! nodes [])
    {:states states
     :sites (unsent sites (fn [site] {:dynamic (= :dynamic (:mark site))}))
     :links (unsent links identity)
     :channels (unsent channels #(merge {:pooled false :link nil}
                                        (select-keys % [:buffer :size :link :pooled])))
     :payloads (unsent payloads (fn [value] {:holds (sort (held :chan :id value))
                                             :protocols (sort (held :session :index value))}))}))

(defn- pair-channel [program notes {:keys [automata opts]} protocol from to]
  (let [pair [protocol from to]]
    (when-not (contains? (:buffers @notes) pair)
      (notes/add! notes
                  :buffers
                  [pair
                   (channels/buffer-shape (session/buffer-spec (automata protocol) opts from to))]))
    (when-let [shape (get (:buffers @notes) pair)]
      (v/leaf :chan
              {:id (id-of (:channels program) pair (assoc shape :link (link-id program pair)))}))))

(defn- reaches-protocol?
  "True if this value holds a `k` or a linked channel."
  [{:keys [channels analysis]} value]
  (or (seq (held :session :index value))
      (some #(or (:link (item channels %)) ((:linked @(:notes analysis)) %))
            (remove neg? (held :chan :id value)))))

(defn- actors
  "The instructions that start a process which may act on a protocol."
  [{:keys [states payloads] :as program}]
  (let [passed-around? (some #(reaches-protocol? program %) (:items payloads))]
    (set (for [{{:keys [op f context]} :effect} (:items states)
               :when (and (= :spawn op) (or passed-around? (reaches-protocol? program f)))]
           (:origin context)))))

(defn- may-leave-actor?
  "True if a process other than the body may wait for ever for an outsider, with nothing left to do
  in a protocol. Only a monitor could then tell whether the session may end without it."
  [{:keys [states] :as program}]
  (some (fn [{{:keys [op branches]} :effect :as state}]
          (and (= :select op)
               (not (:main? state))
               (some #(= :wait (:op %)) branches)
               (not-any? #(or (= :default (:op %)) (= :timeout (:foreign (:port %)))) branches)
               (not (reaches-protocol? program (:of (:identity state))))))
        (:items states)))

(defn- within-budget [f]
  (fn [& args]
    (try
      (apply f args)
      (catch clojure.lang.ExceptionInfo e
        (when-not (::machine/spent (ex-data e))
          (throw e))))))

(def ^:private allows-all
  "(s/* (s/any)), in the JSON format."
  {:version 1 :protocol {:op "star" :parts [{:op "any"}]}})

(defn explore
  "Explores the body `:group` with its `:captured` values against `:automata`, at
  `precision`. Gives the checker's `:result`, the tables that its ids refer to,
  and the `:analysis` with its notes."
  [{:keys [group captured automata opts session?] :as job} precision]
  (let [notes (notes/notes)
        tables {:states (table) :sites (table) :links (table) :channels (table) :payloads (table)
                :nodes (volatile! []) :max-states (:states precision)}
        analysis (assoc (machine/analysis job precision notes)
                        :pair-channel (partial pair-channel tables notes job))
        program (assoc tables :analysis analysis)
        answering (fn [f] (within-budget #(with-nodes program (apply f program %&))))
        body (globals/closure group captured)
        sessions (mapv #(v/leaf :session {:index %}) (range (count automata)))
        _ (payload-id program v/something)
        main ((answering settled-id)
              (assoc (flow/state (flow/frame body (flow/arity-for body (count sessions)) sessions
                                             {:origin nil :mark nil}))
                     :main? true))
        result (if main
                 (checker/explore (if (:permissive? job)
                                      (mapv (constantly allows-all) automata) automata)
                                  (merge (drain program)
                                         {:version 1
                                          :session session?
                                          :leaves_parked true
                                          :enqueues_at_close true
                                          :main main
                                          :budget (:budget precision)
                                          :reduce (not (false? (:reduce opts)))
                                          :elide
                                          (not (or (:permissive? job) (false? (:elide opts))))
                                          :lenient (boolean (:dynamic? (:unit group)))})
                                  {:edge (answering edge)
                                   :slot (answering slot)
                                   :match (partial match program automata)
                                   :program? (:follow-plain? job)
                                   :drain #(drain program)})
                 {:complete false :states 0})]
    (assoc (update-vals (select-keys tables [:sites :links :channels :payloads]) (comp vec :items))
           :analysis analysis
           :actors (actors program)
           :may-leave-actor? (may-leave-actor? program)
           :result result)))
