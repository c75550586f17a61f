(ns entente.services.generate
  "Random protocols that mix the forms of services with the others, and random events for them.

  A protocol is first a vector, such as [:per-key 0 [:send \"a\" \"b\" :x]]. A payload has a :tag,
  which its sort tests, and a :key, a :reply channel and a count :n."
  (:require
   [entente.services.reference :as reference]
   [entente.spec :as s])
  (:import
   (java.util Random)))

(set! *warn-on-reflection* true)

(defn pick [^Random random choices]
  (nth choices (.nextInt random (count choices))))

(defn- message [random {:keys [kinds pairs]}]
  (-> [(pick random kinds)] (into (pick random pairs)) (conj (pick random [:x :y]))))

(defn- part
  "Within one body that has a deadline, nothing is ambiguous, so all agree on when it may stop."
  [random depth context]
  (let [inner #(part random (dec depth) context)
        one #(message random context)]
    (case (if (pos? depth)
            (pick random [:message :cat :cat :alt :par :star :? :causal :lossy :within :carry
                          :count])
            :message)
      :message (one)
      :cat [:cat (inner) (inner)]
      :alt [:alt (inner) (inner)]
      :par [:par (inner) (inner)]
      :star [:star (inner)]
      :? [:? (inner)]
      :causal [:causal (inner)]
      :lossy [:lossy (inner)]
      :within (if (:untimed? context)
                (inner)
                [:within
                 (pick random [10 25])
                 (pick random [(one) [:cat (one) (one)] [:cat (one) [:star (one)]]])])
      :carry [:carry (one) (part random (dec depth)
                                 (assoc context :pairs [(pick random reference/pairs)] :via? true))]
      :count (if (:via? context) (one) [:count (one) (one)]))))

(defn protocol
  "`kinds` are those of its messages: :sync, :send or both."
  [random kinds]
  (let [context {:kinds kinds :pairs reference/pairs}
        keyed (fn [site] [:per-key site (part random 3 context)])
        before #(part random 1 context)
        ;; A deadline after a per-key starts only with its body's first action.
        after #(pick random [[:close "a" "b"] (part random 1 (assoc context :untimed? true))])
        whole (case (int (pick random (range 10)))
                (0 8 9) (part random 4 context)
                1 [:cat (part random 3 context) [:lossy (message random context)]]
                2 (keyed 0)
                3 [:cat (keyed 0) (after)]
                4 [:cat (before) [:cat (keyed 0) (after)]]
                5 [:par (keyed 0) (before)]
                6 [:cat (keyed 0) (keyed 1)]
                7 [:cat [:alt (keyed 0) (message random context)] (after)])]
    (pick random [whole [:causal whole]])))

(defn short-conversations
  "A protocol whose keys have only a few messages each."
  [random kinds]
  (let [context {:kinds kinds :pairs reference/pairs}
        keyed [:per-key 0 (part random 2 context)]]
    (pick random [keyed
                  [:causal keyed]
                  [:causal [:cat keyed [:close "a" "b"]]]
                  [:par keyed [:? [:close "a" "b"]]]])))

(defn value
  "The protocol that a vector stands for."
  [[op x y tag :as form]]
  (let [[kind from to first-tag] (when (vector? x) x)]
    (case op
      :sync (s/--> (s/like {:tag tag}) x y)
      :send (s/-->> (s/like {:tag tag}) x y)
      :close (s/close x y)
      :cat (s/cat (value x) (value y))
      :alt (s/alt (value x) (value y))
      :par (s/par (value x) (value y))
      :star (s/* (value x))
      :? (s/? (value x))
      :causal (s/causal (value x))
      :lossy (s/lossy (value x))
      :within (s/within x (value y))
      :per-key (s/per-key [_ :key] (value y))
      :carry (if (= :sync kind)
               (s/bind [m (s/--> (s/like {:tag first-tag}) from to)] (s/via (:reply m) (value y)))
               (s/bind [m (s/-->> (s/like {:tag first-tag}) from to)] (s/via (:reply m) (value y))))
      :count (if (= :sync kind)
               (s/bind [m (s/--> (s/like {:tag first-tag}) from to)]
                 (s/cat-every [_ (range (:n m))] (value y)))
               (s/bind [m (s/-->> (s/like {:tag first-tag}) from to)]
                 (s/cat-every [_ (range (:n m))] (value y))))
      (throw (ex-info "There is no such form." {:form form})))))

(defn source
  "The same as code. It names only the forms that it has, which lets the checker prove more."
  [[op x y tag]]
  (let [named #(symbol "entente.spec" (name ({:sync :--> :send :-->> :star :*} % %)))]
    (case op
      (:sync :send) `(~(named op) (s/like {:tag ~tag}) ~x ~y)
      :close `(s/close ~x ~y)
      :within `(s/within ~x ~(source y))
      :per-key `(s/per-key [_# :key] ~(source y))
      :carry (let [m (gensym)]
               `(s/bind [~m ~(source x)] (s/via (:reply ~m) ~(source y))))
      :count (let [m (gensym)]
               `(s/bind [~m ~(source x)] (s/cat-every [_# (range (:n ~m))] ~(source y))))
      `(~(named op) ~@(map source (keep identity [x y]))))))

(defn events
  "The events that could come next, in a random order. `queues` has the messages in each
  [from to channel], and `channels` the :owner of each reply channel so far."
  [^Random random kinds {:keys [channels now queues turn]}]
  (let [puts (for [kind kinds
                   [from to] reference/pairs
                   channel (cons nil (take-last 3 (sort (keys channels))))
                   tag [:x :y]]
               (cond-> {:kind kind :from from :to to :channel channel
                        :payload {:tag tag :key (pick random [1 2]) :reply turn
                                  :n (pick random [0 1 2])}}
                 (vector? (get channels channel)) (assoc :owner (channels channel))))
        takes (for [[[from to channel] [message]] (sort-by (comp str key) queues)
                    :when message]
                {:kind :receive :from from :to to :channel channel :owner (:owner message)})
        all (java.util.ArrayList. ^java.util.List
              (vec (concat puts takes takes [{:kind :close :from "a" :to "b"}])))]
    (java.util.Collections/shuffle all random)
    (map #(assoc % :now now) all)))

(defn after
  "The world after an event that was allowed. `message` is what a put leaves in its queue."
  [world {:keys [kind from to channel payload]} {:keys [lossy? owner state]} message]
  (cond-> (assoc world :state state)
    payload (assoc-in [:channels (:reply payload)] owner)
    (and (= :send kind) (not lossy?))
    (update-in [:queues [from to channel]] (fnil conj []) (assoc message :owner owner))
    (= :receive kind) (update-in [:queues [from to channel]] (comp vec rest))))
