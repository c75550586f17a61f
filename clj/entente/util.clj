(ns entente.util
  "Builds networks of channels: rings, stars and meshes.

  A network is a function. (network from to) gives the channel between two ids, or nil if there is
  none. (network) gives a map from each [from to] to its channel."
  (:require
   [entente.async :as a]
   [entente.impl.spec.role :as role]))

(set! *warn-on-reflection* true)

(defn- refuse [& text]
  (throw (IllegalArgumentException. ^String (apply str text))))

(defn- network [make-channel pairs facts]
  (let [channels (into {} (map (fn [pair] [pair (make-channel)])) (distinct pairs))
        by-sender (reduce-kv (fn [index pair ch] (assoc-in index pair ch)) {} channels)]
    (with-meta (fn
                 ([] channels)
                 ([from to] (get (get by-sender from) to)))
      (assoc facts ::ends (zipmap (vals channels) (keys channels))))))

(defn- check-ids [shape ids]
  (when-not (and (next ids) (apply distinct? ids))
    (refuse "A " shape " needs two or more ids, all different, not " (pr-str (vec (take 10 ids)))
            ".")))

(defn- both-ways [pairs]
  (mapcat (fn [[p q]] [[p q] [q p]]) pairs))

(defn ring
  "A network with a channel from (make-channel) in each direction between
  neighbours in ids. The last is a neighbour of the first."
  [make-channel ids]
  (check-ids "ring" (seq ids))
  (network make-channel (both-ways (map vector ids (rest (cycle ids)))) nil))

(defn mesh
  "A network with a channel from (make-channel) from each of ids to each other."
  [make-channel ids]
  (check-ids "mesh" (seq ids))
  (network make-channel (for [p ids, q ids :when (not= p q)] [p q]) nil))

(defn star
  "A network with a channel from (make-channel) in each direction between the
  hub and each leaf. The hub's id may be nil, and must not be a leaf's."
  [make-channel hub leaves]
  (check-ids "star" (cons hub leaves))
  (network make-channel (both-ways (map (partial vector hub) leaves)) {::hub hub}))

(defn- ends [network ch]
  (if-let [known (::ends (meta network))]
    (known ch)
    (some (fn [[pair candidate]] (when (= candidate ch) pair)) (network))))

(defn putter-id
  "The id at the sending end of a channel of the network, or nil."
  [network ch]
  (first (ends network ch)))

(defn taker-id
  "The id at the receiving end of a channel of the network, or nil."
  [network ch]
  (second (ends network ch)))

(defn puts
  "For alts: a put of value from one id to each of the others."
  [network [from value] tos]
  (map (fn [to] [(network from to) value]) tos))

(defn takes
  "For alts: the channels from each of froms to one id."
  [network froms to]
  (map (fn [from] (network from to)) froms))

(defn- role-of
  "The role for an id. A keyword or a string takes the id as its index, and a function as its
  argument."
  [role & id]
  (if (or (keyword? role) (string? role)) (role/role role id) (apply role id)))

(defn- link-all [network role monitor]
  (run! (fn [[[from to] ch]] (a/link ch (role-of role from) (role-of role to) monitor)) (network)))

(defn link-ring
  "Links each channel of a ring to the monitor. (role id) gives an id's role. Returns nil."
  [ring role monitor]
  (link-all ring role monitor))

(defn link-mesh
  "Links each channel of a mesh to the monitor. (role id) gives an id's role. Returns nil."
  [mesh role monitor]
  (link-all mesh role monitor))

(defn link-star
  "Links each channel of a star to the monitor. (leaf-role id) gives a leaf's role
  and (hub-role id) the hub's, or (hub-role) if its id is nil. Returns nil."
  [star hub-role leaf-role monitor]
  (when-not (contains? (meta star) ::hub)
    (refuse "link-star needs a network that was made by star."))
  (let [hub (::hub (meta star))]
    (link-all star
              #(cond
                 (not= % hub) (role-of leaf-role %)
                 (nil? hub) (role-of hub-role)
                 :else (role-of hub-role hub))
              monitor)))
