;; Models of mult, pub, mix and multiplex, which keep their channels in a cell.

;; A cell is a one-slot channel that holds a vector of [key value] entries.
(m/new-cell [] (m/holding (m/cell) []))
(m/alter [cell f]
  (let [before (m/take cell)
        entries (if (m/inside-try?)
                  (try (f before)
                       (catch java.lang.Throwable e (m/put cell (or before [])) (throw e)))
                  (f before))]
    ;; A cell that has escaped may give nil.
    (m/put cell (or entries []))
    entries))
(m/without [entries k] (filterv (fn [entry] (not= k (first entry))) entries))
(m/lookup [entries k] (some (fn [entry] (when (= k (first entry)) (second entry))) entries))
(m/inside [tag handle]
          (if (m/handle? tag handle) (m/content handle) (m/escape :unknown-channel handle)))
(m/for-each [f xs] (loop [xs (seq xs)] (when xs (f (first xs)) (recur (next xs)))))
;; Taps that are not known are taken to be ready, so they need no process each.
(m/all-at-once [f xs]
  (if (and (next xs) (not (m/unknown? xs)))
    (let [done (m/chan (count xs))]
      (m/for-each (fn [x] (a/go (f x) (m/put-result done true)) nil) xs)
      (m/for-each (fn [_] (m/take done)) xs))
    (m/for-each f xs)))
(a/mult [source] (if (m/many-taps?) (m/crowd source identity) (m/mult source)))
(m/mult [source]
        (let [taps (m/new-cell)
              send-to (fn [value]
                        (fn [entry]
                          (let [c (nth entry 0 nil)]
                            (when-not (m/put c value)
                              (m/alter taps (fn [entries] (m/without entries c)))))))]
          (a/go (m/each-taken source (fn [value]
                                       (m/all-at-once (send-to value) (m/alter taps identity))))
                (m/all-at-once (fn [entry] (when (nth entry 1 nil) (a/close! (nth entry 0 nil))))
                               (m/alter taps identity)))
          (m/handle :mult [source taps])))
(a/tap ([mult c] (a/tap mult c true))
       ([mult c close?]
        (m/note-tap)
        (if (m/handle? :crowd mult)
          (m/join-crowd mult c close?)
          (m/alter (second (m/inside :mult mult))
                   (fn [entries] (conj (m/without entries c) [c close?]))))
        c))
(a/untap [mult c]
         (m/alter (second (m/inside :mult mult)) (fn [entries] (m/without entries c)))
         nil)
(a/untap-all [mult] (m/alter (second (m/inside :mult mult)) (constantly [])) nil)
(a/pub ([source topic-of] (a/pub source topic-of (constantly nil)))
       ([source topic-of buffer-for]
        (if (m/many-taps?) (m/crowd source topic-of) (m/pub source topic-of buffer-for))))
(m/pub [source topic-of buffer-for]
  (let [topics (m/new-cell)
        input (fn [mult] (first (m/inside :mult mult)))]
    (a/go (m/each-taken source (fn [value]
                                 (let [topic (topic-of value)]
                                   (when-some [mult (m/lookup (m/alter topics identity)
                                                              topic)]
                                     (m/put (input mult) value)))))
          (m/for-each (fn [entry] (a/close! (input (nth entry 1 nil))))
                      (m/alter topics identity)))
    (m/handle :pub [source topics buffer-for])))
(a/sub ([pub topic c] (a/sub pub topic c true))
       ([pub topic c close?]
        (m/note-tap)
        (if (m/handle? :crowd pub) (m/join-crowd pub c close?) (m/sub pub topic c close?))))
(m/sub [pub topic c close?]
  (let [parts (m/inside :pub pub)
        topics (nth parts 1 nil)
        buffer-for (nth parts 2 nil)
        ensure (fn [entries]
                 (if (m/lookup entries topic)
                   entries
                   (conj entries [topic (a/mult (a/chan (buffer-for topic)))])))]
    (a/tap (or (m/lookup (m/alter topics ensure) topic) (m/anything)) c close?)))
(a/unsub [pub topic c]
         (when-some [mult (m/lookup (m/alter (second (m/inside :pub pub)) identity) topic)]
           (a/untap mult c)))
(a/unsub-all ([pub] (m/alter (second (m/inside :pub pub)) (constantly [])) (m/anything))
             ([pub topic]
              (m/alter (second (m/inside :pub pub)) (fn [entries] (m/without entries topic)))
              (m/anything)))

;; A mix is [inputs mode changes]. Each input is an entry of a channel and its flags.
(m/flagged [inputs flag]
  (mapv first (filterv (fn [entry] (get (second entry) flag)) inputs)))

(m/among? [channels c]
  (some (fn [other] (= c other)) channels))

(m/mix-plan [inputs mode]
  (let [solos (m/flagged inputs :solo)
        others (fn [flag]
                 (filterv (fn [c] (not (m/among? (m/flagged inputs flag) c))) (mapv first inputs)))]
    [(if (and (seq solos) (= :pause mode)) solos (others :pause))
     (if (seq solos) solos (others :mute))]))

(a/mix [out]
  (if (m/many-taps?) (m/mix-many out) (m/mix out)))

(m/mix [out]
  (let [inputs (m/new-cell)
        mode (m/atom :mute)
        changes (m/chan (a/sliding-buffer 1))
        plan (fn [] (m/mix-plan (m/alter inputs identity) (m/deref mode)))]
    (a/go (loop [current (plan)]
            (let [chosen (a/alts! (conj (first current) changes))
                  value (nth chosen 0 nil)
                  c (nth chosen 1 nil)]
              (cond
                (= c changes) (recur (plan))
                (nil? value) (do (m/alter inputs (fn [entries] (m/without entries c)))
                                 (recur (plan)))
                (m/among? (second current) c) (when (m/put out value) (recur current))
                :else (recur current)))))
    (m/handle :mix [inputs mode changes])))

(m/change-mix [mix f]
  (let [parts (m/inside :mix mix)]
    (m/alter (nth parts 0 nil) f)
    (m/put-result (nth parts 2 nil) true)
    (boolean (m/anything))))

(m/with-flags [entries c flags]
  (conj (m/without entries c) [c flags]))

(a/admix [mix c]
  (m/note-tap)
  (if (m/handle? :mix-many mix)
    (do ((m/content mix) c) true)
    (m/change-mix mix (fn [entries] (m/with-flags entries c nil)))))

(a/unmix [mix c]
  (m/change-mix mix (fn [entries] (m/without entries c))))

(a/unmix-all [mix]
  (m/change-mix mix (constantly [])))

(a/toggle [mix changes]
  (let [toggled (fn [entries c flags] (m/with-flags entries c (merge (m/lookup entries c) flags)))]
    (m/change-mix mix (fn [entries] (reduce-kv toggled entries changes)))))

(a/solo-mode [mix mode]
  (when-not (contains? (hash-set :mute :pause) mode)
    (throw (new java.lang.AssertionError)))
  (if (m/handle? :mix mix)
    (m/reset! (second (m/content mix)) mode)
    (m/escape :unknown-channel mix))
  (m/change-mix mix identity))

;; This is in clojure.core.async.lab. Only a take that waits is followed, since the real port loses
;; a message to any other.
(m/multiplex [& ports]
  (if (m/session?)
    (m/escape :outsider ports)
    (m/handle :multiplex (m/holding (m/cell) (mapv vector ports)))))

;; The real port never wakes a taker that is waiting when its last input closes.
(m/take-multiplexed [inputs blocking?]
  (let [choose (fn [ports] (if blocking? (a/alts!! ports) (a/alts! ports)))]
    (loop [has-waited? false]
      (if-some [ports (seq (mapv first (m/alter inputs identity)))]
        (let [ready (a/alts! ports :default nil)
              waits? (= :default (nth ready 1 nil))
              chosen (if waits? (choose ports) ready)]
          (if-some [value (nth chosen 0 nil)]
            value
            (do (m/alter inputs (fn [entries] (m/without entries (nth chosen 1 nil))))
                (recur (or has-waited? waits?)))))
        (when has-waited? (choose [(m/chan nil)]))))))
