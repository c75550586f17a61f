(ns entente.impl.tools.diagram.events
  "Extracts the run to draw from a trace, a lint result, a report or an exception.

  The result is a scenario, which entente.impl.tools.diagram.sequence draws. It is a map:

      :events     the actions, in order
      :loop-from  the index from which they repeat for ever, if they do
      :preface    a note to put before them
      :verdict    the lines of a note to put after them"
  (:require
   [clojure.string :as str]
   [entente.impl.tools.lts.action :as action]
   [entente.impl.tools.lts.arguments :as arguments]))

(set! *warn-on-reflection* true)

(defn- event
  "An event of the checker's or of a failure stays as it is. Anything else is read as an action."
  [x]
  (if (and (map? x) (some x [:at :collected])) x (action/coerce x)))

(defn- expectation [expected]
  (let [[shown more] (split-at 4 (map action/words expected))]
    (cond-> (vec (map-indexed #(str (if (zero? %1) "expected " "or ") %2) shown))
      (seq more) (conj (str "or " (count more) " more")))))

(defn- refusal [refused expected]
  {:event (assoc refused :refused? true)
   :verdict (if (seq expected) (expectation expected) ["expected nothing more"])})

(defn- ending-with [trace {:keys [event verdict]}]
  {:events (conj (vec trace) event) :verdict verdict})

(def ^:private endings
  {:may-stop ["may stop here"] :stuck ["stuck"]})

(defn- finding [{:keys [kind trace expected sites]}]
  (let [places (distinct (map #(str (name (:op %)) " at " (:file %) ":" (:line %)) sites))]
    {:events trace
     :verdict (concat (when kind [(name kind)])
                      (when-not (= :violation kind) (take 4 places))
                      (expectation expected))}))

(defn- report [{:keys [findings actions]}]
  (finding (or (first (sort-by #(not= :always (:certainty %)) findings))
               (first (filter :trace actions))
               (throw (IllegalArgumentException.
                        "The report has no finding, and so no run to draw.")))))

(defn- failure [{:keys [reason trace expected] :as data}]
  (let [earlier (- (:actions data (transduce (keep :actions) + (:protocols data))) (count trace))
        scenario (if (= :entente/violation reason)
                   (ending-with trace (refusal (select-keys data [:type :sender :receiver :message])
                                               expected))
                   {:events trace :verdict (cons (name reason) (expectation expected))})]
    (cond-> scenario (pos? earlier) (assoc :preface (str earlier " earlier actions")))))

(defn- entente-data [throwable]
  (->> (iterate ex-cause throwable)
       (take-while some?)
       (map ex-data)
       (filter #(str/starts-with? (str (:reason %)) ":entente/"))
       first))

(defn- from-map [{:keys [trace refused] :as x}]
  (cond
    (contains? x :findings) (report x)
    (contains? x :report) (report (:report x))
    (qualified-keyword? (:reason x)) (failure x)
    (contains? x :witness)
    {:events (:witness x) :loop-from (:loop-from x) :verdict (endings (:then x))}
    (and refused (:new x))
    (ending-with trace (assoc (refusal refused nil) :verdict ["only the old protocol allows this"]))
    (:new x) {:events trace :verdict ["only the old protocol may stop here"]}
    refused (ending-with trace (refusal refused (:expected x)))
    (contains? x :allowed?) {:events trace}
    trace (finding x)))

(defn scenario [x]
  (let [found (cond
                (instance? Throwable x) (some-> (entente-data x) from-map)
                (sorted? x) nil
                (map? x) (from-map x)
                (sequential? x) {:events x})]
    (when-not found
      (throw (arguments/invalid x (str "has no run to draw. Give a trace, a failed check, a "
                                       "finding or a failure."))))
    (update found :events (partial mapv #(cond-> (event %)
                                           (and (map? %) (:refused? %)) (assoc :refused? true))))))
