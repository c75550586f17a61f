;; Models of the functions that core.async has deprecated.

;; A port is [channel on-take on-put]. `on-put` gives a vector of what to put, which may be empty.
(m/take-wrapped [take port]
  (let [parts (m/content port)
        value (take (first parts))]
    (if (or (nil? value) (m/handle? :nothing value)) value (m/on-take (second parts) value))))

;; The function may run on the putter's thread, where its wait or its exception affects others.
(m/on-take [f value]
  (if f (m/on-completer (m/channel-handler f) value) value))

(m/put-wrapped [put port value]
  (let [parts (m/content port)
        outputs ((nth parts 2) value)]
    (if (empty? outputs)
      (m/open? (first parts))
      (put (first parts) (first outputs)))))

(m/open? [c]
  (if (m/handle? :port c) (m/open? (first (m/content c))) (m/look c)))

(a/map< [f c]
  (m/handle :port [c f vector]))

(a/map> [f c]
  (m/handle :port [c nil (fn [value] [(f value)])]))

(a/filter> [pred c]
  (m/handle :port [c nil (fn [value] (if (pred value) [value] []))]))

(a/remove> [pred c]
  (a/filter> (complement pred) c))

;; `step` gives the state for the next value, and `finish` may put what is left.
(m/relay [in buffer state step finish]
  (let [out (a/chan buffer)]
    (a/go (loop [state state]
            (if-some [value (m/take in)]
              (recur (step out state value))
              (do (finish out state)
                  (a/close! out)))))
    out))

(a/filter<
  ([pred in] (a/filter< pred in nil))
  ([pred in buffer]
   (m/relay in buffer nil (fn [out _ value] (when (pred value) (m/put out value)) nil) vector)))

(a/remove<
  ([pred in] (a/remove< pred in nil))
  ([pred in buffer] (a/filter< (complement pred) in buffer)))

(a/unique
  ([in] (a/unique in nil))
  ([in buffer]
   (m/relay in buffer nil
            (fn [out previous value] (if (= previous value) previous (do (m/put out value) value)))
            vector)))

(m/put-group [out group]
  (when (seq group)
    (m/put out group))
  [])

(a/partition
  ([n in] (a/partition n in nil))
  ([n in buffer]
   (m/relay in buffer []
            (fn [out group value]
              (let [group (conj group value)]
                (if (< (count group) n) group (m/put-group out group))))
            m/put-group)))

(a/partition-by
  ([f in] (a/partition-by f in nil))
  ([f in buffer]
   (m/relay in buffer [[] nil]
            (fn [out state value]
              (let [mark (f value)
                    group (nth state 0 nil)]
                [(conj (if (= mark (nth state 1 nil)) group (m/put-group out group)) value) mark]))
            (fn [out state] (m/put-group out (nth state 0 nil))))))

(m/spread [f in out]
  (a/go (loop []
          (if-some [value (m/take in)]
            (do (m/for-each (fn [output] (m/put out output)) (f value))
                (when (m/open? out)
                  (recur)))
            (a/close! out)))))

(a/mapcat<
  ([f in] (a/mapcat< f in nil))
  ([f in buffer]
   (let [out (a/chan buffer)]
     (m/spread f in out)
     out)))

(a/mapcat>
  ([f out] (a/mapcat> f out nil))
  ([f out buffer]
   (let [in (a/chan buffer)]
     (m/spread f in out)
     in)))
