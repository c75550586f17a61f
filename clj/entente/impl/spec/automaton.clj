(ns entente.impl.spec.automaton
  "Gives each protocol its automaton, which is the state machine that the Rust core builds for it.

  The core builds states on demand, and all monitors and checks of a protocol share them. So
  automata are cached here, and `automaton` gives the same object for the same protocol."
  (:require
   [entente.impl.bridge.native :as native]
   [entente.impl.spec.encode :as encode]
   [entente.impl.spec.error :as error]
   [entente.impl.spec.node :as node]
   [entente.impl.spec.outline :as outline]
   [entente.impl.spec.scope :as scope]
   [entente.impl.spec.survey :as survey])
  (:import
   (entente.impl.bridge Native SortTable StructuralKey)
   (entente.impl.spec.encode Tables)
   (entente.impl.spec.node Protocol)
   (java.util.concurrent ConcurrentHashMap)
   (java.util.concurrent.atomic AtomicBoolean)))

(set! *warn-on-reflection* true)

;; `uses` is an atom that caches survey/channel-uses. Monitors cache their residuals in the atom
;; `residuals`. `used` says that the automaton was looked up since the cache last made room.
(deftype Automaton [^Protocol protocol ^Tables tables uses residuals ^AtomicBoolean used])

(defn automaton? [x]
  (instance? Automaton x))

(defn tables ^Tables [^Automaton automaton]
  (.-tables automaton))

(defn protocol [^Automaton automaton]
  (.-protocol automaton))

(defn handle
  "The entente.impl.bridge.Handle of the core's protocol. It is never closed."
  [automaton]
  (.-handle (tables automaton)))

(defn history?
  "Whether the automaton keeps the history that &hist reads."
  [automaton]
  (.-history? (tables automaton)))

(defn features
  "The set of the forms of services that the protocol may have, or nil. With any, it needs the
  monitor of a service, and has a state machine only as an `outline`."
  [automaton]
  (.-features (tables automaton)))

(defn protocol-name
  "The keyword of the definition that the protocol calls, or nil."
  [automaton]
  (:name (.-site ^Protocol (protocol automaton))))

(defn label
  "The protocol's keyword as text, or else the start of its source."
  [automaton]
  (let [text (str (or (protocol-name automaton) (protocol automaton)))]
    (if (< 60 (count text))
      (str (subs text 0 57) "...")
      text)))

(defmethod print-method Automaton [automaton ^java.io.Writer writer]
  (.write writer (str "#entente/automaton " (pr-str (label automaton)))))

(defn sort-of [automaton sort-id]
  ;; The low 20 bits name the sort. With the higher ones the core tells apart its uses under s/bind.
  (.get ^SortTable (.-sorts (tables automaton)) (bit-and (long sort-id) 0xFFFFF)))

(defn expand! [automaton call-id history]
  (encode/expand! (tables automaton) call-id history))

(defn decide! [automaton decision payloads f]
  (encode/decide! (tables automaton) decision payloads f))

(defn answer!
  "Expands the calls that the core has asked for."
  [automaton request]
  (run! (fn [{:keys [id history]}]
          (expand! automaton id (some->> history (map unchecked-int) int-array)))
        (:calls request)))

(defn- survey! [^Automaton automaton strict?]
  (let [own (tables automaton)]
    (locking own
      (reset! (.-uses automaton)
              (survey/channel-uses (.-scope own) (protocol automaton) strict?)))))

(defn buffered?
  "Whether the channel between two role names needs a buffer: the protocol has a buffered put on it,
  and no handshake. A large protocol is unfolded only up to a bound."
  [^Automaton automaton from to]
  (= #{:send} (or (get (or @(.-uses automaton) (survey! automaton false)) [from to])
                  (when (:decide (features automaton))
                    (survey/written-puts (.-scope (tables automaton)) (protocol automaton)
                                         from to)))))

(defn- build [value history? outline]
  (let [scope (scope/create outline)
        sites (survey/read-ahead! scope value)
        history? (boolean (or history? (some :history? sites)))
        features (cond
                   (nil? outline) (survey/features scope value sites)
                   (map? outline) #{:outline :per-key})
        own (encode/tables scope history? features)
        ;; The first site is then the call of a definition, and the others are all that it leads to.
        unbuffered? (and (node/plain-name value) (every? :unbuffered? (rest sites)))]
    (when (and features history?)
      (throw (error/invalid (str "A protocol cannot have both &hist and keys, reply channels, "
                                 "deadlines, lossy messages or a shape that a payload decides.")
                            (:place (first sites)))))
    (encode/define-root! own value)
    (Automaton. value own (atom (when unbuffered? {})) (atom {}) (AtomicBoolean.))))

(def ^:private max-cached 512)
(def ^:private max-cached-bytes (* 48 1024 1024))

(def ^:private ^ConcurrentHashMap cache (ConcurrentHashMap.))

(defn- weight
  "What an automaton counts for in the cache: the bytes of its native states, with which its tables
  grow. There is a ceiling, so that one large protocol cannot evict itself."
  [cached]
  (min (quot (long max-cached-bytes) 4)
       (native/with-unshared-handle [address (handle cached)]
         (Native/protocolCacheBytes address))))

(def ^:private nanos-between-weighings
  "Weighing visits every automaton, and none grows much in this time."
  200000000)

(def ^:private last-weighed (volatile! (System/nanoTime)))

(defn- too-heavy? []
  (when (< (long nanos-between-weighings) (- (System/nanoTime) (long @last-weighed)))
    (or (< (long max-cached-bytes) (long (transduce (map weight) + (.values cache))))
        (do (vreset! last-weighed (System/nanoTime)) false))))

(defn- full? []
  (or (<= (long max-cached) (.size cache)) (too-heavy?)))

(defn- make-room!
  "Evicts automata until the cache has room. One that was used since the last pass gets a second
  chance."
  []
  (while (full?)
    (doseq [[k ^Automaton cached] cache]
      (when-not (.getAndSet ^AtomicBoolean (.-used cached) false)
        (.remove cache k)))))

(defn- current [k]
  (when-let [^Automaton cached (.get cache k)]
    (when (scope/current? (.-scope (tables cached)))
      (let [^AtomicBoolean used (.-used cached)]
        (when-not (.get used) (.set used true)))
      cached)))

(defn- cached [source history? outline]
  (let [value (when-not (keyword? source) (node/coerce source))
        ;; ::k and (::k) are one protocol, wherever they are written.
        plain (or (when-not value source) (node/plain-name value))
        k (if (and plain (not history?) (not outline))
            plain
            (StructuralKey. (or plain value) (or outline history?)))]
    (or (current k)
        (let [built (build (or value (node/coerce source)) history? outline)]
          (locking cache
            (or (current k)
                (do (make-room!)
                    (.put cache k built)
                    built)))))))

(defn automaton
  "The shared automaton of a protocol value or keyword. It stays the same object until something
  that it has read is redefined, or until it is evicted after long disuse.

  With :history true it keeps &hist. With :on-the-fly false, mistakes in parts that no run has
  reached yet are thrown now."
  ([source]
   (if (automaton? source) source (cached source false nil)))
  ([source {:keys [history on-the-fly]}]
   (let [plain (automaton source)
         result (if (and history (not (history? plain)))
                  (cached (protocol plain) true nil)
                  plain)]
     (when (false? on-the-fly)
       (survey! result true))
     result)))

(defn outline
  "An automaton that has a state machine: that of a service's outline for this many keys, or any
  other automaton as it is. See entente.impl.spec.outline."
  [automaton keys]
  (if (features automaton)
    (cached (protocol automaton) false keys)
    automaton))

(defn outlined
  "If the automaton is an outline for some keys, that of the service itself."
  [outline]
  (when (scope/outline (.-scope (tables outline)))
    (automaton (protocol outline))))

(defn routes
  "See entente.impl.spec.survey/routes."
  [automaton]
  (let [own (tables automaton)]
    (locking own
      (survey/routes (.-scope own) (protocol automaton)))))

(defn for-checker
  "The :automaton that the checker follows in the place of this one, and whether that is :exact?.
  If it is not, it allows more than the monitor will. So it does for a payload that decides a body,
  unless its values are among the `known`."
  [automaton known]
  (if-let [{:keys [lossy per-key via]} (features automaton)]
    (let [{:keys [whole?] :as found} (if lossy (routes automaton) {:whole? true})
          takes (when whole? (:lossy found))]
      {:automaton (cached (if whole?
                            (outline/with-free-takes (protocol automaton) takes)
                            outline/anything)
                          false
                          known)
       :exact? (and whole? (not (or per-key via (some (:taken found) takes))))})
    {:automaton automaton :exact? true}))
