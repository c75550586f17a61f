(ns entente.impl.tools.lts.cover
  "Pairs the actions of an old protocol with the actions of a new one that allow them.

  entente.explore/difference needs this because the core sees only labels. It cannot know that an
  action with the sort Number covers one with the sort Long."
  (:require
   [clojure.edn :as edn]
   [entente.impl.spec.inclusion :as inclusion]
   [entente.impl.spec.sort :as sort]))

(set! *warn-on-reflection* true)

(defn- labelled-sort
  "The sort that a label names, if it is a class or a simple constant."
  [label]
  (let [value (try (edn/read-string label) (catch RuntimeException _ nil))
        found (when (and (some? value) (not (coll? value)) (= label (pr-str value)))
                (sort/of value))]
    (when (or (= :class (:kind found)) (not (symbol? value)))
      found)))

(defn sort-of
  "An action's sort. It is nil if the action has only a label, and that names no sort."
  [action]
  (or (:sort (meta action)) (some-> (:sort action) labelled-sort)))

(defn cases
  "Splits an action into one for each payload, if its sort is a set or Boolean. The new protocol
  may allow those payloads by different actions."
  [action]
  (let [sort (sort-of action)]
    (if-let [payloads (when sort
                        (or (sort/decide sort {:member-of identity})
                            (when (= [Boolean] (sort/classes sort)) [true false])))]
      (mapv #(assoc action :message %) payloads)
      [action])))

(defn covers?
  "True only if the new action allows each payload that the old one does."
  [new old]
  (let [wide (sort-of new)
        narrow (sort-of old)]
    (cond
      (and wide (contains? old :message))
      (and (not (:reads wide)) (inclusion/allows? wide (:message old)))

      (and wide narrow) (inclusion/includes? wide narrow)
      :else (or (= (:sort new) (:sort old)) (= "Object" (:sort new))))))

(defn- may-cover?
  "False only if the new action surely lacks a payload of the old one. `rivals` are all the new
  actions of this type on this channel: several s/like sorts may cover a third between them."
  [rivals new old]
  (let [wide (sort-of new)
        narrow (sort-of old)]
    (cond
      (covers? new old) true

      (or (contains? old :message) (= :constant (:kind narrow)))
      (or (nil? wide) (some? (:reads wide)))

      (some (some-fn nil? inclusion/opaque?) [wide narrow]) true
      :else (and (next rivals)
                 (= :like (:kind wide) (:kind narrow))
                 (some (comp #{:set :class} :kind) (sort/parts narrow))))))

(defn cover
  "For each case of each old action, the indices of the new actions that surely allow it. If
  `optimistic?`, those that may allow it count too."
  [old-actions new-actions optimistic?]
  (let [without-payload #(dissoc % :sort :message)
        alike (group-by (comp without-payload new-actions) (range (count new-actions)))]
    (for [action old-actions]
      (for [old (cases action)
            :let [candidates (alike (without-payload old))
                  fits? (if optimistic? (partial may-cover? candidates) covers?)]]
        (concat (alike {:type :any}) (filter #(fits? (new-actions %) old) candidates))))))
