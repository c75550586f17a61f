(ns entente.impl.spec.encode
  "Hands a protocol's bodies to the Rust core, as postfix code in an array of ints.

  The core knows roles, sorts and calls only by id. For example, (s/* (s/--> Long \"a\" \"b\")) is
  sent as an action, with the ids of a, b and Long, followed by a star. The tables here map each id
  back to its value. The core reports the ids that it has dropped, so the tables stay as small as
  its cache."
  (:require
   [entente.impl.bridge.native :as native]
   [entente.impl.spec.error :as error]
   [entente.impl.spec.scope :as scope]
   [entente.impl.spec.sort :as sort]
   [entente.impl.spec.tree :as tree]
   [entente.impl.support.lazy :as lazy])
  (:import
   (entente.impl.bridge IntList Native SortTable StructuralKey)
   (entente.impl.spec.node Node)
   (entente.impl.spec.sort Bound Sort)
   (java.util ArrayDeque ArrayList HashMap)
   (java.util.concurrent ConcurrentHashMap)))

(set! *warn-on-reflection* true)

;; Any thread may read the role tables and `sorts` at any time. The rest needs this object's lock.
;; If `history?`, the protocol may read &hist, and `entries` has each action's entry in it.
;; `features` is the set of the forms of services that it may have.
(deftype Tables [handle scope history? features
                 ^ConcurrentHashMap role-ids ^ConcurrentHashMap role-names
                 ^SortTable sorts ^HashMap sort-ids
                 ^ArrayList calls ^HashMap call-ids ^ArrayDeque free-calls
                 ^ArrayList entries ^HashMap entry-ids])

(deftype Call [key node variables])

(defn- new-protocol [features]
  (let [handle (native/own (Native/protocolNew))
        bits (reduce + 1 (keep {:via 2 :within 4 :outline 8} features))]
    (when (seq features)
      (native/with-unshared-handle [protocol handle]
        (Native/protocolAnnounce protocol bits)))
    handle))

(defn tables [scope history? features]
  (Tables. (new-protocol features) scope history? features
           (ConcurrentHashMap.) (ConcurrentHashMap.)
           (SortTable.) (HashMap.)
           (ArrayList.) (HashMap.) (ArrayDeque.)
           (ArrayList.) (HashMap.)))

(defn role-id ^long [^Tables tables role-name]
  (let [^ConcurrentHashMap ids (.-role-ids tables)]
    (or (.get ids role-name)
        (let [id (long (native/with-unshared-handle [protocol (.-handle tables)]
                         (Native/protocolRole protocol (native/utf8 role-name))))]
          (.put ^ConcurrentHashMap (.-role-names tables) id role-name)
          (.put ids role-name id)
          id))))

(defn role-name [^Tables tables id]
  (get (.-role-names tables) (long id)))

(defn sort-key [^Sort sort]
  ;; A spec or an expression may have the value and label of a constant, so they are set apart.
  (StructuralKey. (.-value sort)
                  (case (.-kind sort)
                    (:valid :expression :decision :branch) [(.-kind sort) (.-label sort)
                                                            (.-reads sort)]
                    (.-label sort))))

(defn- sort-id ^long [^Tables tables ^Sort sort place]
  (let [^HashMap ids (.-sort-ids tables)
        k (sort-key sort)]
    (or (.get ids k)
        (let [_ (sort/check-specs! sort place)
              id (.add ^SortTable (.-sorts tables) sort (sort/classes sort))]
          (native/with-unshared-handle [protocol (.-handle tables)]
            (Native/protocolNameSort protocol id (native/utf8 (.-label sort))))
          (.put ids k (long id))
          id))))

(defn- call-id ^long [^Tables tables call variables]
  (let [^HashMap ids (.-call-ids tables)
        ^ArrayList calls (.-calls tables)
        k (tree/call-key call)]
    (or (.get ids k)
        (let [id (long (or (.poll ^ArrayDeque (.-free-calls tables))
                           (do (.add calls nil) (dec (.size calls)))))]
          (.set calls id (Call. k call variables))
          (.put ids k id)
          id))))

(def ^:private history-entry (lazy/resolved 'entente.impl.spec.history/entry))

(defn- entry-id ^long [^Tables tables ^Node action]
  (let [^HashMap ids (.-entry-ids tables)
        ^ArrayList entries (.-entries tables)
        k [(.-op action) (.-from action) (.-to action) (some-> (.-sort action) sort-key)]]
    (or (.get ids k)
        (let [id (long (.size entries))]
          (.add entries (@history-entry action))
          (.put ids k id)
          id))))

(defmacro opcode
  "The number by which the core knows a kind of node."
  [op]
  ({:any 1 :action 2 :cat 3 :alt 4 :par 5 :star 6 :plus 7 :causal 8 :call 9 :bind 10
    :expression 11 :per-key 12 :within 13 :via 14 :lossy 15 :decide 16}
   op))

(defn add-variables! [^IntList code variables]
  (if variables
    (reduce #(.add ^IntList %1 (long %2)) (.add code (count variables)) variables)
    (.add code 0)))

(defn- check-announced! [^Tables tables feature place]
  (when-not (contains? (.-features tables) feature)
    (throw (error/invalid (str "This part uses a form of services, which could not be seen when "
                               "the protocol started. Define it with s/defsession, and call it by "
                               "name.")
                          place))))

(defn- add-expression! ^IntList [tables ^IntList code ^Sort expression place]
  (-> code (.add (opcode :expression)) (.add (sort-id tables expression place)))
  (add-variables! code (.-reads expression)))

(defn- add-route! [^Tables tables ^IntList code ^Node action {:keys [lossy? via]}]
  (when via
    (check-announced! tables :via (.-place action))
    (.add (add-expression! tables code via (.-place action)) (opcode :via)))
  (when (and lossy? (identical? :send (.-op action)))
    (check-announced! tables :lossy (.-place action))
    (.add code (opcode :lossy))))

(defn- add-form! [tables ^IntList code ^Node form detail]
  (let [place (.-place form)]
    (check-announced! tables (.-op form) place)
    (case (.-op form)
      :per-key (-> (add-expression! tables code (.-sort form) place)
                   (.add (opcode :per-key))
                   (.add (long detail)))
      :decide (.add (add-expression! tables code detail place) (opcode :decide))
      :within (let [nanoseconds (long (min 4e18 (* 1e6 (double (.-args form)))))]
                (-> code
                    (.add (opcode :within))
                    (.add (unchecked-int (bit-shift-right nanoseconds 32)))
                    (.add (unchecked-int nanoseconds)))))))

(defn- add-action! [^Tables tables ^IntList code ^Node action kind context]
  (let [^Sort sort (.-sort action)]
    (-> code
        (.add (opcode :action))
        (.add (long kind))
        (.add (role-id tables (.-from action)))
        (.add (role-id tables (.-to action))))
    (when sort
      (.add code (sort-id tables sort (.-place action))))
    (.add code (if (.-history? tables) (entry-id tables action) 0))
    (add-variables! code (cond-> (when sort (.-reads sort))
                           (:after context) (conj (.-variable ^Bound (:after context)))))
    (when (and context (not (scope/outline (.-scope tables))))
      (add-route! tables code action context))))

(defn- add-call! [^Tables tables ^IntList code ^Node call variables]
  (when (and (.-history? call) (not (.-history? tables)))
    (throw
      (error/invalid (str "This part reads &hist, which could not be seen when the protocol "
                          "started. Define it with s/defsession, or give a/monitor :history true.")
                     (.-place call))))
  (-> code
      (.add (opcode :call))
      (.add (call-id tables call variables))
      (.add (if (.-history? call) 1 0)))
  (add-variables! code variables))

(defn- body-code ^ints [^Tables tables call variables history]
  (let [code (IntList.)]
    (tree/visit-body (.-scope tables) call variables history
                     (fn [^Node node detail]
                       (case (.-op node)
                         :any (.add code (opcode :any))
                         :sync (add-action! tables code node 0 detail)
                         :send (add-action! tables code node 1 detail)
                         :receive (add-action! tables code node 2 detail)
                         :close (add-action! tables code node 3 detail)
                         :cat (-> code (.add (opcode :cat)) (.add (long detail)))
                         :alt (-> code (.add (opcode :alt)) (.add (long detail)))
                         :par (-> code (.add (opcode :par)) (.add (long detail)))
                         :star (.add code (opcode :star))
                         :plus (.add code (opcode :plus))
                         :causal (.add code (opcode :causal))
                         :call (add-call! tables code node detail)
                         (:per-key :within :decide) (add-form! tables code node detail)
                         :bind (-> code (.add (opcode :bind)) (.add (long detail))))))
    (.toArray code)))

(defn- forget-released!
  "Drops the ids that the core no longer uses. `released` has the number of calls, then their ids,
  and then the ids of sorts."
  [^Tables tables ^ints released]
  (let [^ArrayList calls (.-calls tables)
        ^SortTable sorts (.-sorts tables)]
    (dotimes [index (dec (alength released))]
      (let [id (aget released (inc index))]
        (if (< index (aget released 0))
          (when-let [^Call call (.set calls id nil)]
            (.remove ^HashMap (.-call-ids tables) (.-key call))
            (.push ^ArrayDeque (.-free-calls tables) (long id)))
          (when-let [sort (.get sorts id)]
            (.remove ^HashMap (.-sort-ids tables) (sort-key sort))
            (.remove sorts id)))))))

(defn define-root! [^Tables tables protocol]
  (locking tables
    (let [code (body-code tables (tree/call-of protocol) [] nil)]
      (native/with-unshared-handle [address (.-handle tables)]
        (Native/protocolDefineRoot address code (boolean (.-history? tables)))))))

(defn decide!
  "Calls f with the id of the body that a decision gives for these payloads. Until f has told the
  core of that id, no other thread may release it."
  [^Tables tables ^Sort decision payloads f]
  (let [call (tree/decided-call decision payloads)]
    (locking tables
      (f (call-id tables call (.-reads decision))))))

(defn call-node
  "The call that has this id. The core must be keeping the id in use."
  [^Tables tables id]
  (locking tables
    (.-node ^Call (.get ^ArrayList (.-calls tables) (int id)))))

(defn with-id!
  "Calls f with the id of a sort, or of a call that reads no variable. Until f has told the core of
  that id, no other thread may release it."
  [^Tables tables sort-or-call f]
  (locking tables
    (f (if (sort/sort? sort-or-call)
         (sort-id tables sort-or-call nil)
         (call-id tables sort-or-call nil)))))

(defn expand!
  "Gives the core the body of a call. `entry-ids` is the history, or nil if the call does not read
  it. If another thread has made the request stale, nothing happens, and the core asks again."
  [^Tables tables id ^ints entry-ids]
  (locking tables
    (when-let [^Call call (.get ^ArrayList (.-calls tables) (int id))]
      (let [history (when entry-ids
                      (mapv #(if (neg? %) {:type :any} (.get ^ArrayList (.-entries tables) (int %)))
                            entry-ids))
            code (body-code tables (.-node call) (.-variables call) history)]
        (native/with-unshared-handle [protocol (.-handle tables)]
          (when (Native/protocolDefine protocol (int id) entry-ids code)
            (forget-released! tables (Native/protocolReleased protocol))))))))
