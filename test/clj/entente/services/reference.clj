(ns entente.services.reference
  "A naive meaning for protocols with keys, reply channels, deadlines and lossy messages.

  A state is a set of terms, and a term holds its own runs, channels and times. Nothing is shared
  or cached, and what is possible is found by trying every event. A term is a map with an :op.

  An event has a :kind, :from, :to, a :payload if it is a put, and the :channel of a via. A take has
  the :owner that its put was given.")

(def end {:op :end})

(defn- both [op a b] {:op op :a a :b b})

(defn- then [a b]
  (cond (= end a) b (= end b) a :else (both :cat a b)))

(defn- map-parts [f term]
  (reduce #(cond-> %1 (%2 %1) (update %2 f)) term [:a :b :act :body]))

(defn- in-context
  "Merges the context into each action. The body of an inner :carry has a channel of its own."
  [context {:keys [op] :as term}]
  (case op
    :act (merge term context)
    :carry (-> (update term :act #(in-context context %))
               (update :body #(in-context (dissoc context :channel) %)))
    (map-parts #(in-context context %) term)))

(defn term
  "The term of a generated protocol."
  [[op & [x y :as args]]]
  (let [act (fn [[kind from to tag]] {:op :act :kind kind :from from :to to :tag tag})]
    (case op
      (:sync :send :close) (act (cons op args))
      (:cat :alt :par) (both op (term x) (term y))
      (:star :causal) {:op op :body (term x)}
      :? (both :alt (term x) end)
      :lossy (in-context {:lossy? true} (term x))
      :within {:op :within :ms x :body (term y)}
      :per-key {:op :per-key :site x :body (term y) :runs {}}
      :carry {:op :carry :act (act x) :body (in-context {:channel ::unbound} (term y))}
      :count {:op :count :act (act x) :body (term y) :passed []})))

(defn- may-stop? [{:keys [op a b body runs late?]}]
  (case op
    (:end :star) true
    (:act :carry :count) false
    (:cat :par) (and (may-stop? a) (may-stop? b))
    :alt (or (may-stop? a) (may-stop? b))
    :causal (may-stop? body)
    :within (and (not late?) (may-stop? body))
    :per-key (every? #(some may-stop? %) (vals runs))))

(defn- in-time? [{:keys [op a b body runs late?]}]
  (case op
    (:cat :par) (and (in-time? a) (in-time? b))
    :alt (or (in-time? a) (in-time? b))
    (:causal :carry) (in-time? body)
    :within (and (not late?) (in-time? body))
    :per-key (every? #(some in-time? %) (vals runs))
    true))

(defn- actors [{:keys [kind from to]}]
  (case kind :sync #{from to} :receive #{to} #{from}))

(defn- rest-of
  "What is left of an action once it has happened."
  [{:keys [kind lossy?] :as act}]
  (if (and (= :send kind) (not lossy?)) (assoc act :kind :receive :tag nil) end))

(defn- waits? [event act]
  (and (= :act (:op act))
       (or (some (actors act) (actors event))
           (and (= [:receive :send] (map :kind [event act]))
                (= (map event [:from :to]) (map act [:from :to])))
           (recur event (rest-of act)))))

(declare over?)

(defn- passed
  "What is left of a term if an event goes ahead of it, or nil."
  [event {:keys [op a b act body runs] :as term}]
  (let [pass #(passed event %)]
    (case op
      :end term
      :act (when-not (waits? event term) term)
      (:cat :par) (when-let [a (pass a)] (some->> (pass b) (both op a)))
      :alt (let [[a b] (keep pass [a b])] (if b (both :alt a b) a))
      :star (if-let [left (pass body)] (assoc term :body left) end)
      (:causal :within) (some->> (pass body) (assoc term :body))
      :carry (when (pass act) (some->> (pass body) (assoc term :body)))
      :count (when (pass act) (update term :passed conj event))
      :per-key (let [left (update-vals runs #(set (keep pass %)))]
                 (when (every? #(some in-time? %) (vals left))
                   (assoc term
                          :body (or (pass body) end)
                          :runs (into {} (remove (comp over? val)) left)))))))

(defn- stop-clocks [term]
  (cond-> (map-parts stop-clocks term)
    (not (:entered? term)) (dissoc :started :late?)))

(declare ways start-clocks)

(defn- fits? [{:keys [kind payload] :as event} act]
  (and (= (map event [:kind :from :to]) (map act [:kind :from :to]))
       (or (:probe? event) (= (:channel event) (:channel act)))
       (not= ::unbound (:channel act))
       (or (:probe? event) (#{:receive :close} kind) (= (:tag act) (:tag payload)))))

(defn- after-count [{:keys [payload]} {:keys [body] earlier :passed}]
  (reduce #(some->> %1 (passed %2)) (reduce then end (repeat (:n payload 0) body)) earlier))

(defn- keyed-ways [event causal? {:keys [site body runs] :as term}]
  (let [[owner-site owner-key] (:owner event)
        k (if owner-site owner-key (:key (:payload event)))
        start (if causal? {:op :causal :body body} body)
        found (when (and k (contains? #{nil site} owner-site))
                (mapcat #(ways (dissoc event :owner) false %) (get runs k [start])))
        run (set (map #(start-clocks (:now event) (:term %)) found))]
    (when (some (comp in-time? :term) found)
      [{:term (assoc term :runs (if (over? run) (dissoc runs k) (assoc runs k run)))
        :owner [site k]
        :lossy? (:lossy? (first found))}])))

(defn- ways
  "Each way in which a term takes an event: the :term that is left, the :owner of the message,
  whether that is :lossy?, and the ids of the withins that it has :entered."
  [event causal? {:keys [op a b act body] :as term}]
  (let [inside #(ways event causal? %)
        leaving (fn [f found] (for [way found] (update way :term f)))
        ahead-of (fn [earlier] (if causal? (passed event earlier) (when (may-stop? earlier) end)))]
    (case op
      :end nil
      :act (cond
             (and (vector? (:owner event)) (not (:probe? event))) nil
             (fits? event term) [{:term (rest-of term) :lossy? (:lossy? term)}])
      :cat (concat (leaving #(then % b) (inside a))
                   (when-let [left (ahead-of a)] (leaving #(then left %) (inside b))))
      :alt (concat (inside a) (inside b))
      :par (concat (leaving #(both :par % b) (inside a)) (leaving #(both :par a %) (inside b)))
      :star (leaving #(then (stop-clocks (ahead-of term)) (then % (stop-clocks term)))
                     (inside body))
      :causal (leaving #(assoc term :body %) (ways event true body))
      :within (for [way (inside body)]
                (cond-> (update way :entered conj (:id term))
                  (or (:late? term) (not (or (may-stop? body) (may-stop? (:term way)))))
                  (update :term #(assoc term :body % :entered? true))))
      :carry (let [channel (:reply (:payload event))]
               (concat (leaving #(then % (in-context {:channel channel} body)) (inside act))
                       (when-let [_ (and causal? (passed event act))]
                         (leaving #(assoc term :body %) (inside body)))))
      :count (for [way (inside act)
                   :let [left (after-count event term)]
                   :when left]
               (update way :term then left))
      :per-key (when-not (or (:probe? event) (= :root (:owner event)))
                 (keyed-ways event causal? term)))))

(def pairs [["a" "b"] ["b" "a"] ["a" "c"] ["c" "b"]])

(def ^:private probes
  (for [[from to] pairs, kind [:sync :send :receive :close]]
    {:kind kind :from from :to to :probe? true}))

(defn- over? [run]
  (and (some may-stop? run)
       (not-any? (comp in-time? :term) (for [term run, probe probes, way (ways probe false term)]
                                         way))))

(defn- start-clocks
  "Runs the clock of each within that some event could enter now, and stops the others."
  [now term]
  (let [number (fn number [term]
                 (case (:op term)
                   (:per-key :count) term
                   (cond-> (map-parts number term) (= :within (:op term)) (assoc :id (gensym)))))
        numbered (number term)
        possible (set (for [probe probes, way (ways probe false numbered), id (:entered way)] id))
        start (fn start [{:keys [id entered? started] :as term}]
                (cond-> (dissoc (map-parts start term) :id)
                  (and id (or entered? (possible id))) (assoc :started (or started now))
                  (and id (not (or entered? (possible id)))) (dissoc :started :late?)))]
    (start numbered)))

(defn start [protocol]
  #{(start-clocks 0 (term protocol))})

(defn step
  "The :state after an event, with the :owner and :lossy? of its message, or nil if it is refused."
  [state event]
  (let [found (mapcat #(ways event false %) state)]
    (when-let [way (first (filter (comp in-time? :term) found))]
      (assoc way
             :owner (:owner way :root)
             :state (set (map #(start-clocks (:now event) (:term %)) found))))))

(defn wait
  "The state at a later time, or nil if a deadline has been missed."
  [state now]
  (let [expire (fn expire [{:keys [ms runs started] :as term}]
                 (cond-> (map-parts expire term)
                   (and started (< (+ started ms) now)) (assoc :late? true)
                   runs (assoc :runs (into {}
                                           (comp (map (fn [[k run]] [k (set (map expire run))]))
                                                 (remove (comp over? second)))
                                           runs))))
        later (set (map expire state))]
    (when (some in-time? later) later)))

(defn accepting? [state]
  (boolean (some may-stop? state)))
