(ns entente.impl.tools.calculus.report
  "Shows the program behind a report of g/check in the calculus's notation, with its casts.

  The text has a line for each protocol's type, then one for each process, and then one for each
  type at which a cast can fail. docs/calculus.md has an example."
  (:require
   [clojure.string :as str]
   [entente.impl.bridge.native :as native]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.export :as export]
   [entente.impl.tools.calculus.notation :as notation]))

(set! *warn-on-reflection* true)

(defn- action-type [op from to sort]
  (case op
    "any" "★"
    "sync" (str (notation/pair from to) "?" sort)
    "send" (str "enq(" (notation/pair from to) "?" sort ")")
    "receive" (str "deq(" (notation/pair from to) ")")
    "close" (str "close(" (notation/pair from to) ")")))

(defn- type-text
  "The text of a protocol's JSON form. It has parentheses if it binds less tightly than `context`,
  which is 0 inside a par, 1 inside an alt, 2 inside a cat and 3 under a star."
  [{:keys [action from op parts sort to] :as form} context]
  (let [texts (fn [level] (map #(type-text % level) parts))
        wrap (fn [level text] (if (< (long level) (long context)) (str "(" text ")") text))
        body #(type-text {:op "cat" :parts parts} %)
        joined (fn [level separator none]
                 (case (count parts)
                   0 none
                   1 (type-text (first parts) context)
                   (wrap level (str/join separator (texts level)))))]
    (case op
      "par" (joined 0 " ∥ " "ε")
      "alt" (joined 1 " + " "∅")
      "cat" (joined 2 " · " "ε")
      ("star" "plus" "optional" "omega")
      (str (body 3) ({"star" "*" "plus" "⁺" "optional" "ˀ" "omega" "ʷ"} op))
      "causal" (str "causal(" (body 0) ")")
      "bind" (str "bind(" (:name form) " = " (type-text action 0) "; " (body 0) ")")
      "async" (type-text {:op "cat" :parts [(assoc form :op "send") (assoc form :op "receive")]}
                         context)
      "call" (:name form)
      "end" "ε"
      "stuck" "∅"
      (wrap 2 (action-type op from to sort)))))

(defn- type-lines [k automaton]
  (try
    (let [json (export/json-bytes (automaton/protocol automaton))
          {:keys [definitions protocol]} (native/decode json)
          alias? (and (= "call" (:op protocol)) (= 1 (count definitions)))
          only (when alias? (val (first definitions)))]
      (if (and only (not-any? #(= "call" (:op %)) (tree-seq :parts :parts only)))
        [(str k " : " (type-text only 0))]
        (cons (str k " : " (type-text protocol 0))
              (for [[label form] (sort-by key definitions)]
                (str "  " (name label) " = " (type-text form 0))))))
    (catch clojure.lang.ExceptionInfo _
      ;; It is unbounded or reads its history, and so has no finite form.
      [(str k " : " (automaton/label automaton))])))

(defn- channel-name [{:keys [automata]} protocol]
  (if (next automata) (str "k" (inc (long protocol))) "k"))

(defn- fault
  "Describes where a cast can fail: the communications before it, and what the type then allows."
  [{:keys [links]} {:keys [expected link trace]}]
  (let [protocol-of (comp :protocol links)]
    {:protocol (protocol-of link)
     :after (for [event (butlast trace)
                  :when (and (:link event) (= (protocol-of link) (protocol-of (:link event))))
                  :when (#{"sync" "send" "receive" "close"} (:type event))
                  :let [{:keys [from to]} (links (:link event))]]
              (notation/pair from to))
     :allows (map #(action-type (:type %) (:sender %) (:receiver %) (:sort %)) expected)}))

(defn- fault-line [model [{:keys [after allows protocol]} label]]
  (str label " is the type of " (channel-name model protocol)
       (if (seq after) (str " after " (str/join ", " after)) " at the start")
       ". It allows " (if (seq allows) (str/join " or " allows) "nothing") "."))

(defn- subject
  "The start of an operation's text, up to its ! or ?, such as \"k⟨B1 ↦ ★⟩[ab\"."
  [{:keys [casts later-links program result sites] :as model} site channel]
  (if-some [link (or (:link (nth (:channels program) channel)) (later-links channel))]
    (let [{:keys [from protocol to]} (nth (:links program) link)
          deferred? (or (not (:complete result)) (and site (= :dynamic (:mark (nth sites site)))))
          source (or (casts [site link]) (when deferred? "⋯"))]
      (str (channel-name model protocol) (when source (str "⟨" source " ↦ ★⟩")) "["
           (notation/pair from to)))
    (when site (str "c" channel "["))))

(defn- branch-moves [{:keys [describe] :as model} site {:keys [channel closed on op payload to]}]
  (let [prefix #(some-> (subject model site channel) (str % "]"))
        taken #(prefix (str "?" (str/join "|" (map (comp describe :payload) %))))
        moves (case op
                "put" (cond-> []
                        (or to (not closed)) (conj [(prefix (str "!" (describe payload))) to])
                        closed (conj [(prefix "!closed") closed]))
                "take" (cond-> (vec (for [[target received] (sort-by key (group-by :to on))]
                                      [(taken received) target]))
                         closed (conj [(prefix "?nil") closed]))
                [[(when site op) to]])]
    (or (seq moves) [[(prefix "?_") nil]])))

(defn- moves
  "A state's moves, each as [prefix target]. The prefix is nil for a step that is not shown, and the
  target is nil if no run gets there."
  [model {:keys [branches channel child op site slots to]}]
  (distinct (case op
              ("end" "abort") []
              "select" (mapcat #(branch-moves model site %) branches)
              "choice" (map #(vector nil %) to)
              "new" (map #(vector nil (:to %)) slots)
              "close" [[(some-> (subject model site channel)
                                (str/replace #"[^\[]$" "$0 ")
                                (str "close]"))
                        to]]
              "spawn" [[{:spawn child} to]]
              "nil-put" [["nil-put" to]]
              [[nil to]])))

(defn- without-hidden-steps
  "Redirects each state's moves past the states that only pass control on."
  [all-moves]
  (let [settle (fn [id]
                 (loop [id id seen #{}]
                   (let [[[prefix to] & more] (when id (all-moves id))]
                     (if (and to (not prefix) (not more) (not (seen id)))
                       (recur to (conj seen id))
                       id))))]
    (mapv #(distinct (map (fn [[prefix to]] [prefix (settle to)]) %)) all-moves)))

(defn- state-names
  "Names for the processes, and for the states that branch or are reached in several ways."
  [{:keys [main states]} all-moves]
  (let [following (fn [id]
                    (keep identity (mapcat (fn [[prefix to]] [(:spawn prefix) to]) (all-moves id))))
        seen (volatile! #{})
        first-visit? #(when-not (@seen %) (vswap! seen conj %))
        order (loop [pending (list main) order []]
                (if-some [id (peek pending)]
                  (if (first-visit? id)
                    (recur (into (pop pending) (reverse (following id))) (conj order id))
                    (recur (pop pending) order))
                  order))
        arrivals (frequencies (mapcat following order))
        processes (distinct (cons main (keep (comp :child states) order)))
        joins (filter #(or (next (all-moves %))
                           (and (seq (all-moves %)) (< 1 (long (arrivals % 0)))))
                      (remove (set processes) order))
        numbered (fn [letter ids] (map-indexed (fn [i id] [id (str letter (inc (long i)))]) ids))]
    (concat (numbered "P" processes) (numbered "X" joins))))

(defn- process-lines [{:keys [program] :as model}]
  (let [all-moves (without-hidden-steps (mapv #(moves model %) (:states program)))
        named (state-names program all-moves)
        names (into {} named)
        ending #(if (= "abort" (:op (nth (:states program) %))) "err" "0")
        chain (fn [move]
                (loop [[prefix to] move texts []]
                  (let [texts (cond-> texts
                                prefix (conj (if (map? prefix)
                                               (str "go(" (names (:spawn prefix)) ")")
                                               prefix)))
                        [onward] (when to (all-moves to))]
                    (cond
                      (nil? to) (str/join "." (conj texts "⊥"))
                      (names to) (str/join "." (conj texts (names to)))
                      onward (recur onward texts)
                      (and (seq texts) (= "0" (ending to))) (str/join "." texts)
                      :else (str/join "." (conj texts (ending to)))))))]
    (for [[id label] named
          :let [select? (= "select" (:op (nth (:states program) id)))
                chains (distinct (map chain (all-moves id)))]]
      (str label " = " (if (seq chains) (str/join (if select? " + " " ⊕ ") chains) (ending id))))))

(defn text [{:keys [automata result] :as model}]
  (let [program @(:program model)
        doubted (filter :doubt (:sites result))
        exact? #(and (not= "escaped" (:doubt %)) (seq (:trace %)))
        faults (map-indexed (fn [i found] [found (str "B" (inc (long i)))])
                            (distinct (map #(fault program %) (filter exact? doubted))))
        labels (into {} faults)
        model (assoc model
                :program program
                :casts (into {} (for [{:keys [link site] :as entry} doubted]
                                  [[site link]
                                   (if (exact? entry) (labels (fault program entry)) "⋯")]))
                :later-links (into {}
                                   (keep #(when (= "link" (:op %)) [(:channel %) (:link %)]))
                                   (:states program)))]
    (str/join "\n" (concat (mapcat #(type-lines (channel-name model %1) %2) (range) automata)
                           (process-lines model)
                           (map #(fault-line model %) faults)))))
