(ns entente.impl.spec.outline
  "The outline of a service: its order and its sorts, with no keys, channels or time.

  Lint and the diagrams need a finite state machine. In their outline, an s/per-key is a few runs
  side by side, each of which may happen or not.

  The checker must never take a correct program for a wrong one, so its outline allows all that the
  monitor does. Any run of an s/per-key may take any message. An action under s/via may go unseen,
  since the checker does not know that its channel is linked. A body that a payload decides may do
  anything."
  (:require
   [entente.impl.spec.error :as error]
   [entente.impl.spec.node :as node]
   [entente.impl.spec.scope :as scope]
   [entente.impl.spec.service :as service]
   [entente.impl.spec.sort])
  (:import
   (entente.impl.spec.node Node Protocol)
   (entente.impl.spec.sort Bound)))

(set! *warn-on-reflection* true)

(def ^:private any-actions (node/group :star [node/wildcard]))

(def anything
  "The protocol that allows all."
  (node/protocol {:source ["(s/* (s/any))"]} (fn [_] any-actions)))

(defn with-free-takes
  "A protocol beside which these pairs of roles may take a message at any time."
  [^Protocol protocol pairs]
  (if (empty? pairs)
    protocol
    (node/protocol (.-site protocol)
      (fn [scope]
        (let [takes (for [[from to] (sort pairs)]
                      (node/group :star [(node/action scope :receive nil from to nil)]))]
          (node/group :par (into [protocol] takes)))))))

(def ^:private unknown-key
  "The key of a run in a state machine. No s/bind has its variable."
  (Bound. 1000000 nil nil))

(defn- optional [part]
  (node/group :alt [part node/end]))

(defn- for-keys [scope ^Node item context keys]
  (case (.-op item)
    :per-key (let [run (service/with-context {:keyed? true} ((.-build item) unknown-key))]
               (service/check-not-nested! item context)
               (scope/count-parts! scope keys)
               (node/group :par (vec (repeat keys (optional run)))))
    :decide (throw (error/invalid (str "A payload decides the shape of this part, so it has no "
                                       "state machine. Make that value a parameter to see one.")
                                  (.-place item)))
    item))

(defn- for-checker [^Node item context]
  (case (.-op item)
    :decide (service/with-context {:via nil} any-actions)

    (:sync :send :receive :close)
    (if (:via context)
      (service/with-context {:via nil :keyed? false} (optional item))
      item)

    item))

(defn node
  "What stands for a node in the outline that a scope asks for."
  [scope ^Node item context]
  (let [outline (scope/outline scope)]
    (cond
      (identical? :within (.-op item)) (service/with-context {} (first (.-parts item)))
      (identical? :checker outline) (for-checker item context)
      :else (for-keys scope item context outline))))
