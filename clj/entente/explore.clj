(ns entente.explore
  "Questions about a protocol, for the REPL. See docs/lint.md.

  Each function takes a protocol, its keyword, or a state machine, and the
  options :in-flight, :max-states and :history of entente.spec.lts/lts.

  An action comes back as a map of :type (:sync, :send, :receive, :close, or :any
  for the wildcard), :sender, :receiver and, for a put, :sort. In a trace it may
  also be a label, or a vector such as [:sync p q payload] or [:close p q]. A put
  with neither sort nor payload stands for any."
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
  "Follows a trace as far as the protocol allows. Returns :allowed?; :trace, the
  part that was allowed; :refused, the action after that, if any; and, for the
  end of :trace, :accepting? and the :expected actions. entente.gradual/explain
  words it. The protocol may be unbounded."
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
  "One role's own view: the least state machine of its actions and the closes of
  the channels that it takes from. Draw, lint or explore it like a protocol."
  [protocol role & {:as options}]
  (arguments/check-options options machine/options)
  (machine/using
    protocol options
    (fn [machine]
      (let [role-name (role/role-name role)
            {:keys [actions]} (machine/summary machine)
            roles (into (sorted-set) (comp (mapcat (juxt :sender :receiver)) (remove nil?)) actions)]
        (when-not (or (roles role-name) (some #{{:type :any}} actions))
          (throw (arguments/invalid role-name (str "takes no part in the protocol. Its roles are "
                                                   (str/join ", " (take 20 roles)) "."))))
        (machine/minimal machine role-name options)))))

(defn- shortest-difference [old new options hopeful?]
  (let [[old-actions new-actions] (map (comp :actions machine/summary) [old new])
        found (machine/difference old new (cover/cover old-actions new-actions hopeful?) options)
        run (mapv (fn [[label index]] ((cover/cases (old-actions label)) index)) (:run found))]
    (cond
      (nil? found) nil
      (:refused found) {:new :refuses :trace (pop run) :refused (peek run)}
      :else {:new :goes-on :trace run})))

(defn- surest-difference [old new options]
  (when-let [possible (and (not (machine/same-protocol? old new)) (shortest-difference old new options false))]
    (or (shortest-difference old new options true) (assoc possible :certain? false))))

(defn difference
  "nil if new allows every run of old. Otherwise a shortest run that tells them
  apart: a :trace that both allow, after which :new either :refuses the action
  under :refused, or :goes-on where old may stop.

  A wider class, set or s/like allows the payloads of a narrower one. If a
  difference rests on sorts that cannot be compared, such as two functions or
  one that reads a bound payload, it has :certain? false."
  [old new & {:as options}]
  (arguments/check-options options machine/options)
  (machine/using old options
                 (fn [old] (machine/using new options #(surest-difference old % options)))))
