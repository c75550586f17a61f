(ns entente.impl.spec.outline
  "The outline of a service: its order and its sorts, with no keys, channels or time.

  Lint and the diagrams need a finite state machine. In their outline, an s/per-key is a few runs
  side by side, each of which may happen or not.

  The checker uses one where it cannot follow the service itself. It must never take a correct
  program for a wrong one, so its outline allows all that the monitor does. Any run of an s/per-key
  may take any message. An action under s/via may go unseen, since the checker does not know that
  its channel is linked. A body that a payload decides may do anything, except for the payloads that
  the checker knows.

  A scope asks for an outline by a number of keys, or for the checker by a map. That has, for each
  body that a payload decides, the set of the known values."
  (:require
   [entente.impl.spec.error :as error]
   [entente.impl.spec.node :as node]
   [entente.impl.spec.scope :as scope]
   [entente.impl.spec.service :as service]
   [entente.impl.spec.sort :as sort])
  (:import
   (entente.impl.bridge StructuralKey)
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
  "Stands for a key or a payload that is never bound. No s/bind has its variable."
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

(def ^:private any-body (service/with-context {:via nil :after nil} any-actions))

(defn- with-sort [^Node message f]
  (if (identical? :cat (.-op message))
    (node/group :cat (update (.-parts message) 0 with-sort f))
    (Node. (.-op message) (.-from message) (.-to message) (f (.-sort message)) nil nil nil nil
           (.-place message))))

(defn decided
  "The values that decide a body, with a key that tells them apart as the monitor does. That goes
  further than `=`, since the order of a map or the class of a number may decide too."
  [values]
  [values (StructuralKey. values nil)])

(defn- branches
  "A bind whose payload decides its body, as a choice with a branch for each known value."
  [scope ^Node bind ^Node decide known]
  (let [values (.-sort decide)
        site (class (.-build decide))
        message (first (.-parts bind))
        builds? #(try (some? (apply (.-build decide) scope %)) (catch RuntimeException _ false))
        branch (fn [takes? body]
                 (let [details {:builds? builds? :site site :takes? takes? :values values}]
                   (node/bind (with-sort message #(sort/branch % details)) body (.-place bind))))
        own (get known site #{})]
    (node/group :alt
                (conj (mapv (fn [[found :as choice]]
                              (branch #(= choice %)
                                      #(service/with-context {:after %}
                                         (node/call (.-build ^Node ((.-build bind) %)) found
                                                    (.-place bind)))))
                            (sort-by (comp pr-str first) own))
                      ;; An analysis that meets one more value is done again.
                      (branch #(not (own %)) (constantly (if (empty? known) any-body node/end)))))))

(defn- for-checker [scope ^Node item context known]
  (case (.-op item)
    :decide any-body
    :bind (let [body ((.-build item) unknown-key)]
            (cond
              ;; Its message may go unseen, so it can bind nothing.
              (:via context) (node/group :cat (conj (.-parts item) body))

              (and (instance? Node body) (identical? :decide (.-op ^Node body)))
              (branches scope item body known)

              :else item))
    :any (if (:after context)
           (throw (error/invalid "The checker cannot keep s/any behind a payload." nil))
           item)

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
      (map? outline) (for-checker scope item context outline)
      :else (for-keys scope item context outline))))
