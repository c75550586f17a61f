(ns entente.impl.tools.lint.explain
  "Puts the results of entente.lint and entente.explore into words, for g/explain."
  (:require
   [clojure.string :as str]
   [entente.impl.tools.lts.action :as action]))

(set! *warn-on-reflection* true)

(def ^:private meanings
  {:cant-terminate "no run ends"
   :causality "each action that must follow another shares a role with it"
   :close-after-send "every put is followed, in every run, by a close of its channel"
   :may-terminate "an end always stays reachable"
   :must-terminate "every run comes to an end"
   :never-stuck "wherever no action is possible, the protocol is finished"
   :no-act-after-close "a closed channel is not put on or closed again"
   :send-before-close "a channel is closed only after a put on it"})

(def ^:private endings
  {:goes-on nil
   :loops nil
   :may-stop "The protocol may stop here."
   :stuck "Nothing is possible here, yet the protocol is not finished."})

(defn- channel [{:keys [sender receiver]}]
  (str sender " → " receiver))

(defn- unclosed
  "The index of a run's first put that no close of its channel follows."
  [run loop-from]
  (let [last-close (into {} (keep-indexed #(when (= :close (:type %2)) [(channel %2) %1])) run)]
    (first (keep-indexed (fn [index step]
                           (when (and (action/put? step)
                                      (< (last-close (channel step) -1)
                                         (min index (or loop-from index))))
                             index))
                         run))))

(defn- conclusion [check run loop-from then]
  (let [here (if (empty? run) "the start" "here")]
    (case check
      :causality (str "The last action has to wait for the one before, "
                      "but no role takes part in both,\n"
                      "so nobody knows when it may happen. "
                      "Use s/par or s/causal, or add a message.")
      :close-after-send (str (some-> (endings then) (str " "))
                             (when-let [index (unclosed run loop-from)]
                               (str "After step " (inc index) ", " (channel (run index))
                                    " is never closed.")))
      :may-terminate (str "From " here ", no end can be reached.")
      :no-act-after-close (str (channel (peek run)) " was closed already.")
      :send-before-close (str "Nothing was put on " (channel (peek run)) ".")
      (endings then))))

(def ^:private shown-at-each-end 15)

(defn- numbered [run loop-from]
  (let [line #(format "%3d. %s" (inc %) (action/words (run %)))
        size (count run)
        tail (- size shown-at-each-end)]
    (concat
      (if (> tail (inc shown-at-each-end))
        (concat (map line (range shown-at-each-end))
                [(str "     … " (- tail shown-at-each-end) " more")]
                (map line (range tail size)))
        (map line (range size)))
      (when loop-from
        [(if (= (inc loop-from) size)
           (str "Step " size " repeats for ever.")
           (str "Steps " (inc loop-from) " to " size " repeat for ever."))]))))

(defn- paragraph [heading lines]
  (str/join "\n  " (cons heading (mapcat str/split-lines (remove str/blank? lines)))))

(defn- check-text [check-name {:keys [verdict witness loop-from then] :as result}]
  (let [formula (:formula (meta result))
        check (if formula (first formula) check-name)
        run (mapv (memoize action/parse) witness)]
    (paragraph
      (str (if check-name (pr-str check-name) "The check") (if verdict " holds" " fails")
           (when-let [meaning (or (meanings check)
                                  (some->> formula pr-str (str "the protocol satisfies ")))]
             (str (if verdict ": " ". It asks that ") meaning))
           ".")
      (when witness
        (concat [(if (empty? run)
                   "It fails before anything has happened."
                   "A shortest run that breaks it:")]
                (numbered run loop-from)
                [(conclusion check run loop-from then)])))))

(defn- choices [heading actions]
  (when (seq actions)
    (cons heading (map #(str "  " (action/words %)) actions))))

(defn- follow-text [{:keys [allowed? accepting? trace refused expected]}]
  (paragraph
    (if allowed?
      "The protocol allows this trace."
      (str "The protocol does not allow step " (inc (count trace)) ", " (action/words refused) "."))
    (concat (numbered trace nil)
            (choices (if allowed? "Next:" "Expected:") expected)
            [(cond
               accepting? (endings :may-stop)
               (empty? expected) (endings :stuck))])))

(defn- difference-text [{:keys [trace refused certain?] :or {certain? true}}]
  (paragraph
    (if certain?
      "The new protocol does not allow every run of the old one."
      (str "The new protocol may not allow every run of the old one: "
           "some of their sorts cannot be compared."))
    (concat (numbered trace nil)
            [(if refused
               (str (if certain? "Only" "Perhaps only") " the old one allows "
                    (action/words refused) (if (empty? trace) " first." " next."))
               (str "Only the old one may stop " (if (empty? trace) "at once." "here.")))])))

(defn- check? [x]
  (and (map? x) (boolean? (:verdict x)) (contains? x :time)))

(defn- kind [x]
  (when (map? x)
    (cond
      (every? check? (vals x)) :checks
      (sorted? x) nil
      (check? x) :check
      (boolean? (:allowed? x)) :follow
      (#{:refuses :goes-on} (:new x)) :difference)))

(defn result?
  "Whether x came from entente.lint, or from entente.explore's follow or difference."
  [x]
  (some? (kind x)))

(defn text [result]
  (case (kind result)
    :check (check-text (:name (meta result)) result)
    :checks (if (empty? result)
              "No checks were run."
              (->> (sort-by (comp not :verdict val) result)
                   (map (fn [[check-name result]] (check-text check-name result)))
                   (str/join "\n")))
    :follow (follow-text result)
    :difference (difference-text result)))
