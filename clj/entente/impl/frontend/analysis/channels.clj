(ns entente.impl.frontend.analysis.channels
  "The channel operations that everything else is modelled with. Each rule
  takes `[run state args]` and stops at an effect for the checker."
  (:require
   [clojure.core.async.impl.protocols :as protocols]
   [entente.impl.frontend.analysis.flow :as flow]
   [entente.impl.frontend.analysis.models :as models]
   [entente.impl.frontend.analysis.notes :as notes]
   [entente.impl.frontend.analysis.types :as t]
   [entente.impl.frontend.analysis.value :as v]
   [entente.impl.frontend.analysis.widen :as widen]
   [entente.impl.spec.role :as role]))

(set! *warn-on-reflection* true)

(defn- site [state op]
  (assoc (flow/site state) :op op))

(defn- unfollowed [run state op args result]
  (notes/add! (:notes run) :loose-sites (site state op))
  (flow/unknown-call run state args result :unknown-channel))

(defn- port? [x]
  (or (= :chan (v/kind x)) (v/unknown? x)))

(defn crossing
  "Calls `then` with what another process gets to know of `value`. A lazy seq's
  effects could happen on either side, and a value that keeps changing as it
  goes round between processes has no loop variable to widen."
  [run state value limit then]
  (notes/buffers-shared! (:notes run) value)
  (let [lazy? #(= :lazy (v/kind %))
        place [(flow/current state) (:origin (flow/site state))]
        drop-lazy (fn drop-lazy [forget! x]
                    (cond (lazy? x) (do (forget! x) (v/unknown (t/types x)))
                          (v/holds? lazy? x) (v/map-parts #(drop-lazy forget! %) x)
                          :else x))]
    (flow/forgetting run
                     state
                     #(let [value (drop-lazy % value)]
                        (if (notes/varied? (:notes run) place value limit)
                          (widen/clip value 0 %)
                          value))
                     then)))

(defn- nil-put [run state op]
  (if (some (comp seq :clauses) (flow/handlers state))
    (flow/throws run state (if (= op :alts) Throwable IllegalArgumentException))
    (flow/effect! run state {:op :nil-put :site (site state op)})))

(defn- may-be-interrupted!
  "With no session, no check depends on this, so only code that expects an interrupt gets one."
  [run state]
  (when (some (fn [[^Class c]] (if (:session? run)
                                 (.isAssignableFrom c InterruptedException)
                                 (= c InterruptedException)))
              (mapcat :clauses (flow/handlers state)))
    (flow/may-throw! run state InterruptedException)))

(defn- add-branch
  "Calls `then` with the state and `branch` as the checker will see it."
  [run state op {:keys [port value] :as branch} then]
  (let [put? (= :put (:op branch))
        [[nilable?] [_ payload]] (when put?
                                   (let [cases (t/nil-cases value)] [(first cases) (last cases)]))]
    ;; An outsider may have linked an escaped channel to a monitor that then fails.
    (when (and (seq (flow/handlers state)) (or nilable? (if (v/own-channel? port)
                                                          ((:escaped? run) port)
                                                          (not= :timeout (:foreign port)))))
      (flow/may-throw! run state Throwable))
    (cond
      (not (v/own-channel? port))
      ;; A timeout is an ordinary channel, so it gives only nil only if no one puts on any.
      (let [timeout? (= :timeout (:foreign port))
            only-closes? (and timeout? (not (:timeouts-carry? run)))]
        (cond
          (not timeout?) (notes/add! (:notes run) :loose-sites (site state op))
          put? (notes/note! (:notes run) :timeouts-carry?))
        (then (flow/lose run state value :unknown-channel)
              {:op :wait
               :port port
               :value (cond put? v/some-boolean only-closes? nil :else v/anything)}))

      put? (crossing run state payload (if (:cell? port) v/max-size (:payloads (:precision run)))
                     #(then %1 (assoc branch :value %2)))
      :else (then state branch))))

(defn- select
  "`options` has `:default` if the operation does not wait, `:pair?` if it gives
  `[value port]`, and `:blocking?` if an interrupt can end it."
  [run state op branches options]
  (cond
    (not-every? (comp port? :port) branches)
    ;; An alts throws only if it gets as far as the bad port.
    (if (or (next branches) (v/kind (:port (first branches))))
      (unfollowed run state op (mapv (juxt :port :value) branches) v/anything)
      (flow/throws run state IllegalArgumentException))

    (some #(and (= :put (:op %)) (nil? (:value %))) branches) (nil-put run state op)

    :else
    (do (when (:blocking? options)
          (may-be-interrupted! run state))
        (when (and (some :locked? (flow/handlers state))
                   (not (contains? options :default))
                   (not (:cell? (:port (first branches)))))
          (notes/add! (:notes run) :locked (flow/site state)))
        (let [[state ready] (reduce (fn [[state ready] branch]
                                      (add-branch run state op branch #(vector %1 (conj ready %2))))
                                    [state []]
                                    branches)]
          (flow/effect! run state {:op :select
                                   :site (when-not (or (:hidden? options)
                                                       (:cell? (:port (first branches))))
                                           (site state op))
                                   :pair? (:pair? options)
                                   :branches (cond-> ready
                                               (contains? options :default)
                                               (conj {:op :default
                                                      :port :default
                                                      :value (:default options)}))})))))

(defn- with-arity [counts rule]
  (fn [run state args]
    (if (counts (count args))
      (rule run state args)
      (flow/throws run state clojure.lang.ArityException))))

(defn- taking [options]
  (with-arity #{1}
              (fn [run state [port]] (select run state :take [{:op :take :port port}] options))))

(defn- transducer [run port]
  (when (v/own-channel? port)
    (get (:transducers @(:notes run)) (:id port))))

(defn- putting
  "`name` is the rule's own, by which a put through a transducer comes back to it."
  [name options]
  (with-arity #{2}
    (fn [run state [port value]]
      (let [transformed? (and (= :box (v/kind value)) (= :transformed (:tag value)))
            xf (transducer run port)]
        (if (and xf (some? value) (not transformed?))
          ((:invoke run)
           run
           state
           (v/known-fn 'entente.model/put-through)
           [(v/known-fn name) port xf value]
           false)
          (select run
                  state
                  :put
                  [{:op :put
                    :port port
                    :value (if transformed? (:content value) value)
                    :parked? (:parked? options)}]
                  options))))))

(defn- choosing [options]
  (with-arity pos?
    (fn [run state [ports & more :as args]]
      (let [given (cond (and (= 1 (count more)) (map? (first more))) (first more)
                        (and (even? (count more)) (every? keyword? (take-nth 2 more)))
                        (apply hash-map more))]
        (cond
          (not (and given (or (nil? ports) (sequential? ports) (set? ports))))
          (unfollowed run state :alts args (v/instance clojure.lang.IPersistentVector))

          (empty? ports) (flow/throws run state AssertionError)
          :else (select run
                        (flow/lose run
                                   state
                                   (filter #(transducer run %) (map first (filter vector? ports)))
                                   :transducer)
                        :alts
                        (mapv #(if (vector? %)
                                 {:op :put :port (get % 0) :value (get % 1)}
                                 {:op :take :port %})
                              ports)
                        (merge options {:pair? true} (select-keys given [:default]))))))))

(defn- closing [hidden?]
  (with-arity #{1}
    (fn [run state [port :as args]]
      (cond
        (v/own-channel? port)
        (flow/effect! run
                      state
                      {:op :close :port port :site (when-not hidden? (site state :close))})
        (v/kind port) (do (notes/add! (:notes run) :loose-sites (site state :close))
                          (flow/may-throw! run state Throwable)
                          (flow/give run (flow/lose run state args :unknown-channel) nil))
        :else (flow/throws run state IllegalArgumentException)))))

(defn new-channel!
  "Stops to make a channel. Making one is no effect that laziness could move."
  [run state spec]
  (if (:speculative? run)
    (flow/give run state (v/leaf :chan (assoc (select-keys spec [:foreign :cell?]) :id -1)))
    (flow/effect! run state {:op :new :spec spec :site (flow/site state)})))

(def ^:private buffer-kinds
  {"FixedBuffer" "fixed" "DroppingBuffer" "dropping" "SlidingBuffer" "sliding"})

(defn buffer-shape
  "The checker's description of a buffer argument, or nil if it is not known."
  [buffer]
  (cond
    (nil? buffer) {:buffer "none" :size 0}
    (and (int? buffer) (< 0 buffer Integer/MAX_VALUE)) {:buffer "fixed" :size (long buffer)}
    (and (= :box (v/kind buffer)) (= :buffer (:tag buffer))) (:shape buffer)
    (and (satisfies? protocols/Buffer buffer) (zero? (count buffer)))
    (when-let [kind (and (= "clojure.core.async.impl.buffers" (.getPackageName (class buffer)))
                         (buffer-kinds (.getSimpleName (class buffer))))]
      (some-> (buffer-shape (clojure.lang.Reflector/getInstanceField buffer "n"))
              (assoc :buffer kind)))))

(defn- making-buffer
  "Once a buffer object is seen to be shared, every channel that is given one escapes."
  [kind]
  (with-arity #{1}
    (fn [run state [size]]
      (if-let [shape (and size (not (:shared-buffers? run)) (buffer-shape size))]
        (let [buffer (v/amend (v/box :buffer Object nil) :shape (assoc shape :buffer kind))]
          (notes/note! (:notes run) :made-buffer?)
          (flow/give run state buffer))
        (do (flow/may-throw! run state Throwable)
            (flow/give run state v/something))))))

(defn- make-channel
  "A transducer is applied by whoever puts. That is right only if it holds no channel, and if it
  neither closes its channel nor adds to it at the close."
  [run state shape [xf :as transducing] linkable?]
  (let [followed? (and (or (nil? xf) (models/transducer-kinds xf))
                       (not (v/holds? (comp #{:chan :session :lazy} v/kind) transducing)))]
    (when (or (nil? shape) (and xf (or (not followed?) (= "none" (:buffer shape)))))
      (flow/may-throw! run state Throwable))
    (new-channel! run
                  (flow/lose run state (when-not followed? transducing) :transducer)
                  (assoc (or shape (buffer-shape nil))
                         :linkable? (and linkable? (nil? xf))
                         :xf (when followed? xf)
                         :escaped (cond (not followed?) :transducer
                                        (not shape) :unknown-buffer)))))

(defn- make-timeout [run state [milliseconds :as args]]
  (when-not (and (= 1 (count args)) (t/all-of? milliseconds [Long Integer Short Byte]))
    (flow/may-throw! run state Throwable))
  (new-channel! run state (assoc (buffer-shape nil) :foreign :timeout)))

(defn role-name
  "The name of the role that `x` surely stands for, else nil."
  [x]
  (when-let [designator (if (= :fn (v/kind x)) (:f x) (when (v/scalar? x) x))]
    (try
      (role/role-name designator)
      (catch clojure.lang.ExceptionInfo _ nil))))

(defn session-channel
  "`(k from to)`."
  [run state k args]
  (let [names (map role-name args)]
    (if-let [channel (and (= 2 (count args))
                          (every? some? names)
                          ((:pair-channel run) (:index k) (first names) (second names)))]
      (flow/give run state channel)
      (flow/unknown-call run state (cons k args) v/something :unknown-role))))

(defn- link [run state [port from to k :as args]]
  (let [names (map role-name [from to])]
    (if (and (v/own-channel? port) (:linkable? port) (= :session (v/kind k)) (every? some? names))
      (do (flow/may-throw! run state Throwable)
          (notes/add! (:notes run) :linked (:id port))
          (flow/effect! run state {:op :link :port port :link (into [(:index k)] names)}))
      (flow/unknown-call run state args port :unknown-link))))

(def rules
  "By unqualified name, for core.async's operations and Entente's alike."
  {'<! (taking {})
   '<!! (taking {:blocking? true})
   'poll! (taking {:default nil})
   '>! (putting 'entente.async/>! {})
   '>!! (putting 'entente.async/>!! {:blocking? true})
   'offer! (putting 'entente.async/offer! {:default nil})
   'alts! (choosing {})
   'alts!! (choosing {:blocking? true})
   'close! (closing false)
   'link (with-arity #{4 5} link)
   'buffer (making-buffer "fixed")
   'dropping-buffer (making-buffer "dropping")
   'sliding-buffer (making-buffer "sliding")
   'timeout make-timeout
   'promise-chan (fn [run state args]
                   (make-channel run state {:buffer "promise" :size 1} args false))})

(def model-rules
  "By name in `entente.model`."
  {'chan (fn [run state [linkable? buffer & transducing]]
           (when (and (= :box (v/kind buffer)) (flow/held-elsewhere? state buffer))
             (notes/buffers-shared! (:notes run) buffer))
           (make-channel run state (buffer-shape buffer) transducing linkable?))
   'cell (fn [run state _] (new-channel! run state (assoc (buffer-shape 1) :cell? true)))
   'put (putting 'entente.model/put {})
   'take (taking {})
   'try-take (taking {:default (v/box :nothing Object nil)})
   'try-put (putting 'entente.model/try-put {:default :full})
   'parked-put (putting 'entente.model/parked-put {:parked? true})
   'put-result (putting 'entente.model/put-result {:hidden? true})
   'close-result (closing true)
   'name-port (fn [run state [port]]
                (if (v/unknown? port)
                  (new-channel! run state (assoc (buffer-shape nil) :foreign :outside))
                  (flow/give run state port)))})
