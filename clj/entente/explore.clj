(ns entente.explore
  "Answers questions about a protocol's runs, at the REPL. See docs/lint.md.

  Each function takes a protocol, its keyword, or a state machine. It also takes the options
  :in-flight, :keys, :max-states and :history of entente.spec.lts/lts.

  An action comes back as a map of :type (:sync, :send, :receive, :close, or :any for the wildcard),
  :sender, :receiver and, for a put, :sort. In a trace it may also be a label, or a vector such as
  [:sync p q payload] or [:close p q]. A put with neither sort nor payload stands for any put."
  (:require
   [clojure.string :as str]
   [entente.impl.spec.role :as role]
   [entente.impl.tools.lts.arguments :as arguments]
   [entente.impl.tools.lts.cover :as cover]
   [entente.impl.tools.lts.machine :as machine]
   [entente.impl.tools.lts.walk :as walk]))

(set! *warn-on-reflection* true)

(defn- unbuilt [protocol options]
  (if (machine/machine? protocol) protocol (machine/deferred protocol options)))

(defn follow
  "Follows a trace as far as the protocol allows. The protocol may be unbounded. Returns a map,
  which entente.gradual/explain can put into words:

  :allowed?    whether the whole trace is allowed
  :trace       the part that is allowed
  :refused     the action after that part, if any
  :accepting?  whether the protocol may stop after that part
  :expected    the actions that are possible after that part"
  [protocol trace & {:as options}]
  (arguments/check-options options machine/options)
  (walk/follow (unbuilt protocol options) trace))

(defn allows?
  "Whether a run may begin with this trace."
  [protocol trace & {:as options}]
  (:allowed? (follow protocol trace options)))

(defn next-actions
  "The actions that are possible after a trace, or nil if it is not allowed."
  ([protocol] (next-actions protocol []))
  ([protocol trace & {:as options}]
   (let [{:keys [allowed? expected]} (follow protocol trace options)]
     (when allowed? expected))))

(defn samples
  "Random runs, each a map of :trace and :finished?, which is false if the run is
  stuck or was cut short. Options: :count (5), :max-length (20), and :seed (0),
  which fixes the result. The protocol may be unbounded."
  [protocol & {:keys [seed max-length] :or {seed 0 max-length 20} :as options}]
  (arguments/check-options options (conj machine/options :count :max-length :seed))
  (walk/samples (unbuilt protocol options) seed (:count options 5) max-length))

(defn view
  "The protocol as one role sees it. This is the smallest state machine of the role's own actions
  and of the closes of the channels that it takes from. Draw, lint or explore it like a protocol."
  [protocol role & {:as options}]
  (arguments/check-options options machine/options)
  (machine/using
    protocol options
    (fn [machine]
      (let [role-name (role/role-name role)
            {:keys [actions]} (machine/summary machine)
            roles (into (sorted-set)
                        (comp (mapcat (juxt :sender :receiver)) (remove nil?))
                        actions)]
        (when-not (or (roles role-name) (some #{{:type :any}} actions))
          (throw (arguments/invalid role-name (str "takes no part in the protocol. Its roles are "
                                                   (str/join ", " (take 20 roles)) "."))))
        (machine/minimal machine role-name options)))))

(defn- shortest-difference [old new options optimistic?]
  (let [[old-actions new-actions] (map (comp :actions machine/summary) [old new])
        found (machine/difference old new (cover/cover old-actions new-actions optimistic?) options)
        run (mapv (fn [[label index]] ((cover/cases (old-actions label)) index)) (:run found))]
    (cond
      (nil? found) nil
      (:refused found) {:new :refuses :trace (pop run) :refused (peek run)}
      :else {:new :goes-on :trace run})))

(defn- surest-difference [old new options]
  (when (and (some machine/service [old new]) (not (machine/same-protocol? old new)))
    (throw (IllegalArgumentException.
             (str "Protocols with keys, reply channels, deadlines or lossy messages cannot be "
                  "compared, since their state machines leave those out."))))
  (when-let [possible (and (not (machine/same-protocol? old new))
                           (shortest-difference old new options false))]
    (or (shortest-difference old new options true) (assoc possible :certain? false))))

(defn difference
  "Gives nil if `new` allows every run of `old`. Otherwise it gives a shortest run that tells them
  apart, with the :trace that both allow. Then :new is :refuses if only `old` allows the action
  under :refused, or :goes-on if only `old` may stop there.

  A wider class, set or s/like allows the payloads of a narrower one. Some sorts cannot be compared,
  such as two functions, or one that reads a bound payload. A difference that rests on those has
  :certain? false."
  [old new & {:as options}]
  (arguments/check-options options machine/options)
  (machine/using old options
                 (fn [old] (machine/using new options #(surest-difference old % options)))))
