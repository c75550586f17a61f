(ns entente.impl.tools.project.findings
  "Turns what the checks of all entry points have found into one finding for each cause."
  (:require
   [entente.impl.tools.project.forms :as forms]
   [entente.impl.tools.project.messages :as messages]))

(set! *warn-on-reflection* true)

(defn- as-written
  "Some operations are wrong where they stand, whatever leads to them."
  [finding]
  (cond-> finding
    (#{:blocking-in-go :closed-timeout :parking-outside-go} (:kind finding)) (assoc :needs #{})))

(defn- level [{:keys [kind needs sites]} entry]
  (if (or (seq needs)
          (and (= :leak kind) (#{:main :test :top-level} (:kind entry)))
          ;; The peer may answer with a put that does not wait.
          (= [:callers-reply] (distinct (map :op sites))))
    :warning
    :error))

(defn- in-project
  "The finding with the project's own sites first. One with none is placed at its entry point."
  [{:keys [sites] :as finding} entry sources]
  (let [{own true others false} (group-by #(contains? sources (:file %)) (distinct sites))]
    (assoc finding :sites (into (or own [(assoc (select-keys entry [:file :line :column])
                                                :op (:op (first others)))])
                                others))))

(defn- expects-throw?
  "True if the form is there to catch the assertion that fails for this kind of mistake."
  [form kind]
  (when (#{:overflow :parking-outside-go} kind)
    (case (forms/head form)
      ("thrown?" "thrown-with-msg?") true
      "try" (some #(and (= "catch" (forms/head %)) (= 'AssertionError (second %))) form)
      false)))

(defn- around
  "The forms that a site is in, and the vars that the outermost defines."
  [form-at {:keys [file line column]}]
  (let [{:keys [form defines]} (form-at file line)
        is-site? #(= [line column] ((juxt :line :column) (meta %)))]
    (concat (cons form defines)
            (filter #(and (coll? %) (some is-site? (forms/parts %))) (rest (forms/parts form))))))

(defn- marks
  "The values of ^:entente/ignore around a finding. A single kind stands for the set of it."
  [form-at {:keys [sites entry]}]
  (for [x (mapcat #(around form-at %) (cons entry sites))
        :let [mark (:entente/ignore (meta x))]
        :when mark]
    (if (keyword? mark) #{mark} mark)))

(defn- keeps-alive?
  "True for the wait of a -main that ends in @(promise), as that of a server does. The reader gives
  that form no place, so the -main must have no other wait that could be meant."
  [form-at {:keys [kind entry] [site] :sites}]
  (let [wait? (comp #{"deref" ".acquire" ".await" ".get" ".join" ".lock"} forms/head)]
    (and (= [:deadlock :main :wait] [kind (:kind entry) (:op site)])
         (= #{`@(~'promise)}
            (set (filter wait? (forms/parts (:form (form-at (:file site) (:line site))))))))))

(defn- waived? [form-at {:keys [kind sites] :as finding}]
  (or (keeps-alive? form-at finding)
      (some #(or (not (coll? %)) (some #{kind} %)) (marks form-at finding))
      (some #(expects-throw? % kind) (mapcat #(around form-at %) sites))))

(def ^:private ending-kinds
  "A process that meets one of these is gone or busy for good, so others then wait for it."
  #{:nil-put :parking-outside-go :spin :violation})

(defn- without-consequences [findings]
  (let [causes (set (map :level (filter (comp ending-kinds :kind) findings)))]
    (remove #(and (#{:deadlock :leak :incomplete :orphan} (:kind %))
                  (or (causes :error) (causes (:level %))))
            findings)))

(defn- rank
  "Of the findings for one cause, the first in this order is shown."
  [{:keys [level kind needs trace sites entry]}]
  [(= :warning level) (count needs) (= :leak kind) (count sites) (count trace)
   (mapv (juxt :file :line :column) sites) (:name entry)])

(defn- defining-macro
  "The macro of the top-level form, if the site is that whole form. The macro has then written the
  operation itself. A deref has no place of its own, so it may be from either."
  [form-at {:keys [file line column op]}]
  (let [{:keys [form home]} (form-at file line)]
    (when (and (not= :wait op) (seq? form) (nil? column) (= line (:line (meta form))))
      (let [found (forms/var-of home (first form))]
        (when (and (:macro (meta found)) (not (re-find #"^clojure\." (str (symbol found)))))
          found)))))

(defn- one-per-cause
  "Two findings have one cause if they are of a kind, or are both waits, and share a site. The
  blocking operations of one entry point are mostly in one go block that should be a thread. A
  warning about the code that a defining macro adds is given once for all its uses."
  [form-at findings]
  (let [causes (fn [{:keys [kind level needs sites entry]}]
                 (concat (for [site sites] [(get {:leak :deadlock} kind kind) (dissoc site :op)])
                         (when-let [macro (and (= :warning level)
                                               (defining-macro form-at (first sites)))]
                           [[kind macro needs]])
                         (when (= :blocking-in-go kind) [[kind (:name entry)]])))]
    (:kept (reduce (fn [{:keys [kept known]} {:keys [entry] :as finding}]
                     (let [index (or (some known (causes finding)) (count kept))]
                       {:kept (update kept index #(update (or % finding) :entries conj entry))
                        :known (merge (zipmap (causes finding) (repeat index)) known)}))
                   {:kept [] :known {}}
                   (sort-by rank findings)))))

(defn- shown
  "A place with its file's path as people see it."
  [sources {:keys [file line column] :as place}]
  (cond-> place
    file (assoc :file (:path (sources file) file) :line (or line 1) :column (or column 1))))

(defn source-line [{:keys [lines]} line]
  (nth lines (dec (or line 1)) ""))

(defn- described [sources form-at {:keys [kind level needs entry entries sites] :as finding}]
  (let [{:keys [file line] :as site} (first sites)
        who (or (some-> (form-at file line) (forms/label-at line)) (:name entry))
        visible (-> (update finding :sites (partial mapv #(shown sources %)))
                    (assoc :throws (map #(shown sources %) (:throws entry))
                           :waived (apply concat (marks form-at finding))))]
    (merge (shown sources (dissoc site :op))
           {:level level
            :kind kind
            :needs (vec (sort needs))
            :message (messages/message visible who)
            :definition who
            :source (source-line (sources file) line)
            :notes (vec (messages/notes visible))
            :advice (messages/advice visible)
            :entry (:name entry)
            :entries (vec (sort (distinct (map :name entries))))
            :trace (mapv #(shown sources %) (:trace finding))})))

(defn gather
  "`found` has maps of a :finding and its :entry point. `sources` has each file by its :file."
  [found sources forms]
  (let [form-at (forms/by-line forms)
        placed (for [{:keys [finding entry]} (map #(update % :finding as-written) found)
                     ;; With no site, it is only the stand-in for a caller that waits.
                     :when (or (seq (:sites finding)) (not= :leak (:kind finding)))]
                 (assoc (in-project finding entry sources)
                        :entry entry :level (level finding entry)))]
    (->> (vals (group-by (comp (juxt :file :line :column :name) :entry) placed))
         (mapcat without-consequences)
         (remove #(waived? form-at %))
         (one-per-cause form-at)
         (map #(described sources form-at %))
         (sort-by (juxt :file :line :column :kind))
         vec)))
