(ns entente.impl.tools.simulation.trace
  "Records a run's channel operations, as events like those in the checker's traces.

  Finding an operation's place costs more than the operation, so most runs have no tracer. A run
  that fails is played again with one.

  A *party* is one side of an event. It has the :op, the :port, the :message of a put, the :result
  and the :place."
  (:require
   [clojure.string :as str]
   [entente.impl.gradual.describe :as describe]
   [entente.impl.support.wording :as wording]
   [entente.impl.tools.simulation.ports :as ports])
  (:import
   (entente.impl.runtime.monitors Link)
   (entente.impl.runtime.sessions Operation)
   (entente.impl.runtime.simulation Run)
   (java.util ArrayList)))

(set! *warn-on-reflection* true)

(defn tracer
  "`steering` is nil, or comes from entente.impl.tools.simulation.steering."
  [steering]
  {:events (ArrayList.) :waiting (volatile! []) :refusal (volatile! nil) :steering steering})

(defn- link-fields [^Link link]
  {:sender (.-from link) :receiver (.-to link)})

(defn channel-fields
  "The part of an event that says which channel it is on."
  [port]
  (if-let [link (ports/link port)]
    (link-fields link)
    {:sender nil :receiver nil :channel (describe/channel (some-> (ports/record port) .-origin))}))

(defn- payload-text [payload]
  (str/replace (wording/payload payload)
               #"#<clojure\.core\.async\.impl\.channels[^>]*>?"
               "#<channel>"))

(defn- event [type [{:keys [port link]} :as parties] payload refused?]
  (cond-> {:type type
           :refused? refused?
           :at (into [] (comp (keep :place) (map describe/place) (distinct)) parties)}
    (not (#{:default :wait} type)) (merge (if link (link-fields link) (channel-fields port)))
    (some? payload) (assoc :payload (payload-text payload))))

(defn- emit!
  "An event is put into words only when it is read, since a spin has many that no one reads."
  [^Run run type parties payload refused?]
  (let [{:keys [^ArrayList events steering]} (.-tracer run)
        worded (delay (event type parties payload refused?))]
    (.add events [(.steps run) worded])
    (when-let [on-event (:on-event steering)]
      (on-event worded))))

(defn- emit-alone! [run {:keys [op port message result] :as party}]
  (let [[type payload] (case op
                         :put (if result [:send message] [:closed-put])
                         :take (cond
                                 (some? result) [:receive result]
                                 (ports/timeout? port) [:wait]
                                 :else [:closed-take])
                         [op])]
    (emit! run type [party] payload false)))

(defn- party [branches port result place]
  (let [branch (first (filter #(identical? port (ports/port-of %)) branches))]
    (cond-> {:op :take :port port :result result :place place}
      (vector? branch) (assoc :op :put :message (nth branch 1)))))

(defn- woken!
  "The parties whose waits have ended since the last call."
  [^Run run]
  (let [waiting (:waiting (.-tracer run))
        {still true ended false} (group-by #(.isActive ^Operation (:operation %)) @waiting)]
    (vreset! waiting (or still []))
    (for [{:keys [^Operation operation branches place]} ended
          :when (.chosenPort operation)]
      (party branches (.chosenPort operation) (.uncheckedResult operation) place))))

(defn catch-up!
  "Records the waits that no operation ended, such as those for a timeout or a go block's value."
  [run]
  (run! #(emit-alone! run %) (woken! run)))

(defn waits! [^Run run operation branches place]
  (vswap! (:waiting (.-tracer run)) conj {:operation operation :branches branches :place place})
  (catch-up! run))

(defn- handshake
  "The actor, and its peer among the others if the two have met on a channel with no buffer."
  [{:keys [op port] :as actor} others]
  (when (and (#{:put :take} op) (not (ports/buffered? port)))
    (when-let [peer (first (filter #(and (identical? port (:port %)) (not= op (:op %))) others))]
      (if (= :put op) [actor peer] [peer actor]))))

(defn note-refusal!
  "A monitor has refused a commit, within the operation of the process that is at this place.
  `parties` are the commit's own, which need not include that operation."
  [^Run run ^Link link type message parties place]
  (let [{:keys [waiting refusal]} (.-tracer run)
        waiter (fn [party] (first (filter #(identical? party (:operation %)) @waiting)))]
    (vreset! refusal {:type type
                      :message message
                      :parties (mapv #(assoc (or (waiter %) {:place place}) :link link) parties)})))

(defn emit-refusal!
  "Records the refusal that was noted, if there is one."
  [^Run run]
  (let [{:keys [waiting refusal]} (.-tracer run)]
    (when-let [{:keys [type message parties]} @refusal]
      (vreset! refusal nil)
      (vswap! waiting (partial filterv #(not-any? (comp #{(:operation %)} :operation) parties)))
      (emit! run type parties message true))))

(defn completed!
  "Records an operation that did not wait, and those that it woke. `op` is :close, :default, or
  nil for the put or take on `port` among the branches."
  [^Run run op branches port result place]
  (let [actor (cond-> (party branches port result place) op (assoc :op op))]
    (if-let [{:keys [parties]} @(:refusal (.-tracer run))]
      (do (when (every? :operation parties)
            (emit-alone! run actor))
          (emit-refusal! run))
      (let [others (woken! run)
            pair (handshake actor others)]
        (if pair
          (emit! run :sync pair (:message (first pair)) false)
          (emit-alone! run actor))
        (doseq [other others :when (not-any? #(identical? other %) pair)]
          (emit-alone! run other))))))

(defn events
  "A lazy seq of the events of a run that is over, up to the end of this step."
  ([run] (events run Long/MAX_VALUE))
  ([^Run run step]
   (for [[at worded] (:events (.-tracer run)) :while (<= (long at) (long step))]
     @worded)))
