(ns entente.impl.spec.encode
  "Hands bodies to the core as the postfix code of src/protocol/code.rs, and
  keeps the tables behind its ids. The core says which ids it has dropped, so
  the tables stay as small as its cache."
  (:require
   [entente.impl.bridge.native :as native]
   [entente.impl.spec.error :as error]
   [entente.impl.spec.role :as role]
   [entente.impl.spec.sort :as sort]
   [entente.impl.spec.tree :as tree])
  (:import
   (entente.impl.bridge IntList Native SortTable StructuralKey)
   (entente.impl.spec.node Node)
   (entente.impl.spec.sort Sort)
   (java.util ArrayDeque ArrayList HashMap)
   (java.util.concurrent ConcurrentHashMap)))

(set! *warn-on-reflection* true)

;; The role tables and `sorts` may be read at any time. All else needs this object's lock.
(deftype Tables [handle scope traced?
                 ^ConcurrentHashMap role-ids ^ConcurrentHashMap role-names
                 ^SortTable sorts ^HashMap sort-ids
                 ^ArrayList calls ^HashMap call-ids ^ArrayDeque free-calls
                 ^ArrayList notes ^HashMap note-ids])

(deftype Call [key node variables])

(defn tables [scope traced?]
  (Tables. (native/own (Native/protocolNew)) scope traced?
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
  ;; The value tells the kind, except that a spec looks like a constant or a predicate.
  (StructuralKey. (.-value sort) (if (identical? :valid (.-kind sort)) [(.-label sort)] (.-label sort))))

(defn- sort-id ^long [^Tables tables ^Sort sort place]
  (let [^HashMap ids (.-sort-ids tables)
        k (sort-key sort)]
    (or (.get ids k)
        (let [_ (sort/check-specs! sort place)
              id (.add ^SortTable (.-sorts tables) sort (when (= :class (.-kind sort)) (.-value sort)))]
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

(defn- history-entry [^Node action]
  (let [party (fn [text] (zipmap [:name-expr :index-exprs] (role/parts text)))
        {:keys [kind value label] :as sort} (.-c action)]
    {:type (.-op action)
     :predicate (when sort
                  {:expr (if (#{:constant :set} kind)
                           value
                           (try
                             (binding [*read-eval* false] (read-string label))
                             (catch RuntimeException _ label)))})
     :sender (party (.-a action))
     :receiver (party (.-b action))}))

(defn- note-id ^long [^Tables tables ^Node action]
  (let [^HashMap ids (.-note-ids tables)
        ^ArrayList notes (.-notes tables)
        k [(.-op action) (.-a action) (.-b action) (some-> (.-c action) sort-key)]]
    (or (.get ids k)
        (let [id (long (.size notes))]
          (.add notes (history-entry action))
          (.put ids k id)
          id))))

(defn- add-variables! [^IntList code variables]
  (if variables
    (reduce #(.add ^IntList %1 (long %2)) (.add code (count variables)) variables)
    (.add code 0)))

(defn- add-action! [^Tables tables ^IntList code ^Node action kind]
  (let [^Sort sort (.-c action)]
    (-> code (.add 2) (.add (long kind)) (.add (role-id tables (.-a action))) (.add (role-id tables (.-b action))))
    (when sort
      (.add code (sort-id tables sort (.-place action))))
    (.add code (if (.-traced? tables) (note-id tables action) 0))
    (add-variables! code (when sort (.-reads sort)))))

(defn- add-call! [^Tables tables ^IntList code ^Node call variables]
  (when (and (.-c call) (not (.-traced? tables)))
    (throw (error/invalid "This part reads &hist, which could not be seen when the protocol started. Define it with s/defsession, or give a/monitor :history true."
                          (.-place call))))
  (-> code (.add 9) (.add (call-id tables call variables)) (.add (if (.-c call) 1 0)))
  (add-variables! code variables))

(defn- body-code ^ints [^Tables tables call variables history]
  (let [code (IntList.)]
    (tree/visit-body (.-scope tables) call variables history
                     (fn [^Node node detail]
                       (case (.-op node)
                         :any (.add code 1)
                         :sync (add-action! tables code node 0)
                         :send (add-action! tables code node 1)
                         :receive (add-action! tables code node 2)
                         :close (add-action! tables code node 3)
                         :cat (-> code (.add 3) (.add (long detail)))
                         :alt (-> code (.add 4) (.add (long detail)))
                         :par (-> code (.add 5) (.add (long detail)))
                         :star (.add code 6)
                         :plus (.add code 7)
                         :causal (.add code 8)
                         :call (add-call! tables code node detail)
                         :bind (-> code (.add 10) (.add (long detail))))))
    (.toArray code)))

(defn- forget-released! [^Tables tables ^ints released]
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
        (Native/protocolDefineRoot address code (boolean (.-traced? tables)))))))

(defn expand!
  "Gives the core the body of a call. Another thread may have made the request
  stale; the asker then simply asks again."
  [^Tables tables id ^ints notes]
  (locking tables
    (when-let [^Call call (.get ^ArrayList (.-calls tables) (int id))]
      (let [history (when notes
                      (mapv #(if (neg? %) {:type :any} (.get ^ArrayList (.-notes tables) (int %))) notes))
            code (body-code tables (.-node call) (.-variables call) history)]
        (native/with-unshared-handle [protocol (.-handle tables)]
          (when (Native/protocolDefine protocol (int id) notes code)
            (forget-released! tables (Native/protocolReleased protocol))))))))
