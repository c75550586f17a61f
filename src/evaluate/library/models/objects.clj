;; Models of atoms, volatiles and vars, of multimethods, and of the networks of entente.util.

;; An atom is a cell that holds [value]. Whoever changes it takes that out meanwhile, so a function
;; that has effects is not followed there.
(m/holding [c x] (m/put c x) c)
(m/atom [x] (m/handle :atom (m/holding (m/cell) [x])))
(m/volatile! [x] (m/handle :volatile (m/holding (m/cell) [x])))
(m/held [content] (if (m/unknown? content) (m/anything) (if content (nth content 0) (m/anything))))
(m/exchange [a f]
            (let [before (m/held (m/take (m/content a)))
                  after (f before)]
              (m/put (m/content a) [after])
              [before after]))
(m/deref [a] (first (m/exchange a identity)))
(m/reset! [a x] (second (m/exchange a (constantly x))))
(m/reset-vals! [a x] (m/exchange a (constantly x)))
(m/vreset! [a x] (m/reset! a x))
(m/volatile.deref [a] (m/deref a))
(m/volatile.reset [a x] (m/reset! a x))
(m/swap! [a f & args] (second (apply m/swap-vals! a f args)))
(m/swap-vals! [a f & args]
  (let [before (m/held (m/take (m/content a)))
        change (fn [] (apply f before args))]
    (if (m/effect-free? change)
      (let [after (if (m/inside-try?)
                    (try
                      (change)
                      (catch java.lang.Throwable e (m/put (m/content a) [before]) (throw e)))
                    (change))]
        (m/put (m/content a) [after])
        [before after])
      (do (m/put (m/content a) [before])
          (m/escape :lost-in-data a f args)))))
;; The atom is not followed, but the function is, to see whether it waits.
(m/unknown.swap! [a f & args] (reset! a (apply f (m/anything) args)))
(m/unknown.swap-vals! [a f & args] (reset-vals! a (apply f (m/anything) args)))
(m/compare-and-set! [a old new]
                    (if (or (boolean? old) (keyword? old))
                      (= old (first (m/exchange a (fn [x] (if (= x old) new x)))))
                      (boolean (m/escape :lost-in-data a new))))

;; A var is a handle round an atom, if its changes are followed. What the vars hold at the end is
;; for anyone to use, as the body's value is.
(m/with-vars [vars body]
  (m/for-each (fn [entry] (m/put (m/content (first entry)) [(second entry)])) vars)
  [(body) (mapv first vars)])

(m/var.deref [v]
  (if (m/content v) (m/deref (m/content v)) (m/anything)))

(m/call-held [place & args]
  (apply (m/deref place) args))

(m/var.var-get [v]
  (m/var.deref v))

(m/var.alter-var-root [v f & args]
  (if (m/content v)
    (m/reset! (m/content v) (apply f (m/var.deref v) args))
    (m/call-unknown f args)))

(m/var.define [v x]
  (m/var.alter-var-root v (constantly x))
  v)

(m/with-redefs [vars values f]
  (let [roots (mapv m/var.deref vars)
        set-all (fn [values] (mapv m/var.define vars values))
        is-in-try (m/inside-try?)]
    (set-all values)
    (let [result (try
                   (f)
                   (catch java.lang.Throwable e
                     (when (and (m/assumed? e) (not is-in-try)) (m/unreachable))
                     (set-all roots)
                     (throw e)))]
      (set-all roots)
      result)))

(m/dispatch [multi value-of & args] (apply (m/method multi (apply value-of args)) args))

;; A network's third arity, which the real one lacks, gives the id of its hub.
(m/network [make pairs hub]
           (let [channels (m/each (fn [all pair] (if (get all pair) all (assoc all pair (make))))
                                  {}
                                  pairs)]
             (fn ([] channels) ([from to] (get channels [from to])) ([_ _ _] hub))))
(m/both-ways [pairs] (m/each (fn [all pair] (conj all pair [(second pair) (first pair)])) [] pairs))
(m/check-ids [ids]
             (when-not (and (next ids) (apply distinct? ids))
               (throw (new java.lang.IllegalArgumentException))))
(m/util.ring [make ids]
             (m/check-ids (seq ids))
             (let [neighbours (conj (vec (rest ids)) (first ids))]
               (m/network make (m/both-ways (mapv vector ids neighbours)) nil)))
(m/util.mesh [make ids]
             (m/check-ids (seq ids))
             (loop [ps (seq ids) qs (next ids) pairs []]
               (cond
                 qs (recur ps (next qs) (conj pairs [(first ps) (first qs)]))
                 (next ps) (recur (next ps) (next (next ps)) pairs)
                 :else (m/network make (m/both-ways pairs) nil))))
(m/util.star [make hub leaves]
             (m/check-ids (cons hub leaves))
             (m/network make (m/both-ways (mapv (partial vector hub) leaves)) [hub]))
(m/ends [network c]
        (m/each (fn [found entry] (if (= c (val entry)) (key entry) found)) nil (network)))
(m/util.putter-id [network c] (first (m/ends network c)))
(m/util.taker-id [network c] (second (m/ends network c)))
(m/util.puts [network put tos] (map (fn [to] [(network (first put) to) (second put)]) tos))
(m/util.takes [network froms to] (map (fn [from] (network from to)) froms))
(m/role-of [role & id]
           (if (or (keyword? role) (string? role)) (apply m/indexed-role role id) (apply role id)))
(m/link-all [network role monitor]
            (m/for-each (fn [entry]
                          (let [ids (key entry)]
                            (a/link (val entry) (role (first ids)) (role (second ids)) monitor)))
                        (network)))
(m/util.link-ring [ring role monitor] (m/link-all ring (partial m/role-of role) monitor))
(m/util.link-mesh [mesh role monitor] (m/link-all mesh (partial m/role-of role) monitor))
(m/util.link-star [star hub-role leaf-role monitor]
                  (let [hub (nth (or (star nil nil nil)
                                     (throw (new java.lang.IllegalArgumentException)))
                                 0)]
                    (m/link-all star
                                (fn [id]
                                  (cond (not= id hub) (m/role-of leaf-role id)
                                        (nil? hub) (m/role-of hub-role)
                                        :else (m/role-of hub-role hub)))
                                monitor)))

;; A method with a primitive result gives some value of that type, whatever its code gave.
(m/giving [result method & arguments] (apply method arguments) result)
