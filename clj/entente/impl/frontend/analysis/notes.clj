(ns entente.impl.frontend.analysis.notes
  "What one analysis learns on the side, apart from the processes' automata."
  (:require
   [entente.impl.frontend.analysis.value :as v]))

(set! *warn-on-reflection* true)

(defn notes []
  (volatile! {:flags #{}
              :vars {}
              :assigned #{}
              :buffers {}
              :escapes []
              :lost-code #{}
              :loose-sites #{}
              :lengths {}
              :locked #{}
              :throws #{}
              :loose-makers #{}
              :compared #{}
              :linked #{}
              :followed (sorted-set)
              :folded {}
              :transducers {}
              :variety {}}))

(defn note! [notes flag]
  (when-not (contains? (:flags @notes) flag)
    (vswap! notes update :flags conj flag)))

(defn add! [notes k x]
  (vswap! notes update k conj x))

(defn assigns!
  "Notes the vars that `f` may change, if it is a function whose code is known."
  [notes f]
  (when-let [assigned (when (= :closure (v/kind f)) (not-empty (:assigned (:unit (:group f)))))]
    (vswap! notes update :assigned into assigned)))

(defn buffers-shared!
  "Notes that any buffer object in `value` may come to serve more than one channel."
  [notes value]
  (when (and (contains? (:flags @notes) :made-buffer?) (v/holds? #(= :buffer (:tag %)) value))
    (note! notes :shared-buffers?)))

(defn at-least!
  "Notes that a collection of this `length` was at `place`."
  [notes place length]
  (vswap! notes update-in [:lengths place] (fnil max 0) length))

(defn varied?
  "Notes that `x` passed `place`. True once more than `limit` other values have."
  [notes place x limit]
  (let [seen (get (:variety @notes) place #{})
        k (v/key-of x)]
    (cond
      (contains? seen k) false
      (< (count seen) (long limit)) (do (vswap! notes assoc-in [:variety place] (conj seen k))
                                        false)
      :else true)))

(defn unfollowed-maker! [notes {:keys [origin]}]
  (some->> (:maker origin) (add! notes :loose-makers)))

(defn lost!
  "Notes that `value` left the analysis at `site`. Gives what escapes with it:
  `[:channel id]` and `[:protocol index]`."
  [notes value site why]
  (when (v/holds? #(= :timeout (:foreign %)) value)
    (note! notes :timeouts-carry?))
  (let [things (v/leaves (fn [things leaf]
                           (case (v/kind leaf)
                             :chan (cond-> things
                                     (not (:foreign leaf)) (conj [:channel (:id leaf)]))
                             :session (conj things [:protocol (:index leaf)])
                             :closure (do (add! notes :lost-code [(:group leaf) (:mark site)])
                                          things)
                             :lazy (do (note! notes :unknown-code?)
                                       things)
                             things))
                         #{}
                         value)
        escape (assoc site
                      :things things
                      :why (if (v/holds? #(= :lazy (v/kind %)) value) :lazy why))]
    (when (and (seq things) (not-any? #{escape} (:escapes @notes)))
      (add! notes :escapes escape))
    things))
