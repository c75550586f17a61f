(ns entente.impl.frontend.decisions
  "Follows a body whose shape a payload decides, where the checker knows enough of that payload.

  The first analysis lets such a body do anything, and notes the values that decide it. If all of
  them are known, the next one has a branch for each. entente.impl.spec.outline builds those."
  (:require
   [clojure.string :as str]
   [entente.impl.spec.outline :as outline]
   [entente.impl.spec.sort :as sort])
  (:import
   (entente.impl.frontend PureCall)
   (entente.impl.spec.sort Bound)))

(set! *warn-on-reflection* true)

(def ^:private unknown
  "Stands for a part of a payload that is not known. Looking into it throws."
  [:constant (Bound. nil 'unknown nil)])

(defn- with-unknowns
  "The description of data in which each part that is no known data is `unknown`."
  [description]
  (if (sequential? description)
    (let [[tag & parts] description
          inner (delay (mapv with-unknowns parts))
          hides? (fn [parts] (some #(identical? unknown %) (tree-seq sequential? seq parts)))]
      (cond
        (#{:constant :integer} tag) description
        (#{:unknown :channel :session :function :object} tag) unknown
        (= :record tag) (into [tag] (concat (take 2 parts) (drop 2 @inner)))
        ;; A pattern reads a seq as the keys and the values of a map.
        (and (re-find #"map|seq|list" (name tag)) (hides? (take-nth 2 @inner))) unknown
        (and (str/includes? (name tag) "set") (hides? @inner)) unknown
        :else (into [tag] @inner)))
    description))

(defn- plain-data? [value]
  (every? (some-fn nil? boolean? number? string? keyword? map? vector? set?)
          (tree-seq (some-fn map? vector? set?) seq value)))

(defn takes-branch?
  "Whether a described payload takes this branch of a decision, or nil if that is not known. What it
  shows is noted in the volatile `assumed`: its values under :decided, or else :undecided?."
  [assumed {:keys [builds? site takes? values]} description]
  (let [found (try
                (sort/value-of values (object-array [(PureCall/real (with-unknowns description))]))
                (catch RuntimeException _ nil))]
    (if (and found (plain-data? found) (builds? found))
      (let [decided (outline/decided found)]
        (vswap! assumed update-in [:decided site] (fnil conj #{}) decided)
        (takes? decided))
      (do (vswap! assumed assoc :undecided? true)
          nil))))

(defn- may-hide-metadata?
  "The evaluator keeps no metadata. So if it has met any, a collection may decide by what it hides."
  [{:keys [decided has-metadata?]}]
  (and has-metadata? (some coll? (mapcat first (mapcat val decided)))))

(def ^:private max-values 32)
(def ^:private max-rounds 8)

(defn refined
  "Calls (analyse known) until it meets no new values. Gives the last result if that is :exact?
  about every decision, and otherwise the first."
  [analyse]
  (let [coarse (analyse {})]
    (loop [known {} {:keys [decided undecided?] :as result} coarse round 0]
      (let [all (merge-with into known decided)]
        (cond
          (or undecided?
              (may-hide-metadata? result)
              (<= (long max-rounds) round)
              (< (long max-values) (count (mapcat val all))))
          coarse

          (= all known) (assoc result :exact? (pos? round))
          :else (recur all
                       ;; A value may come from a run that is not real, and have no sound body.
                       (try (analyse all)
                            (catch clojure.lang.ExceptionInfo _ {:undecided? true}))
                       (inc round)))))))
