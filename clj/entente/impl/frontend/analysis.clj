(ns entente.impl.frontend.analysis
  "Analyses the code of a session or a g/check, and gives a plain result.

  An interpreter runs the code on abstract values, such as \"some Long\", and hands each process's
  channel operations to the Rust checker. On the way it keeps mutable notes. This namespace reads
  those once the work is done, so that no caller has to."
  (:require
   [entente.impl.frontend.analysis.channels :as channels]
   [entente.impl.frontend.analysis.code :as code]
   [entente.impl.frontend.analysis.globals :as globals]
   [entente.impl.frontend.analysis.precision :as precision]
   [entente.impl.frontend.analysis.value :as v]))

(set! *warn-on-reflection* true)

(defn- notes [attempt]
  @(:notes (:analysis attempt)))

(defn- lost-code
  "The code that outsiders may run. Each item is a function's code and the mark that it was under."
  [attempt]
  (concat (:lost-code (notes attempt))
          (when (seq (precision/escaped-channels attempt))
            (for [group (v/leaves #(cond-> %1 (:group %2) (conj (:group %2)))
                                  #{}
                                  (:payloads attempt))]
              [group nil]))))

(defn- escapes
  "The interpreter notes each place where a value goes out of its sight. These are the ones that
  the checker confirms."
  [{:keys [channels result] :as attempt}]
  (let [escaped {:channel (precision/escaped-non-cells attempt)
                 :protocol (set (:protocols (:escaped result)))}
        linked (:linked (notes attempt))
        linked? (fn [[kind id]] (or (= :protocol kind) (linked id) (:link (channels id))))]
    (vec (for [{:keys [things why] :as escape} (:escapes (notes attempt))
               :let [confirmed (filter (fn [[kind id]] ((escaped kind) id)) things)]
               :when (and (seq confirmed) (not= :returned why))]
           (assoc escape :linked? (boolean (some linked? confirmed)))))))

(defn- written-sites
  "The channel operations that are written in `group` and in the functions that it names."
  [attempt group mark]
  (for [reached (globals/reachable (:analysis attempt) group)
        instruction (code/instructions reached)
        :let [op (code/operation instruction)]
        :when (and op (not (:model? instruction)))]
    {:origin instruction :op op :mark (or (:mark instruction) mark)}))

(defn- sites-past-budget [{:keys [result sites] :as attempt} group]
  (let [explored (into #{} (comp (keep :site) (map (comp :origin sites))) (:sites result))]
    (concat (remove (comp explored :origin) (written-sites attempt group nil))
            (for [instruction (code/instructions group)
                  :when (and (= :static (:mark instruction)) (:tail? instruction))]
              {:origin instruction :op :call :mark :static}))))

(defn- sites-past-escapes [attempt escapes]
  (concat (:loose-sites (notes attempt))
          (mapcat (fn [[group mark]] (written-sites attempt group mark)) (lost-code attempt))
          (for [escape escapes :when (and (:linked? escape) (= :static (:mark escape)))]
            (assoc escape :op :call))))

(defn- unexplored-sites [{:keys [result] :as attempt} {:keys [automata group]} escapes]
  (vec (for [site (cond
                    (empty? automata) nil
                    (not (:complete result)) (sites-past-budget attempt group)

                    (or (some :linked? escapes) (some #(= "escaped" (:doubt %)) (:sites result)))
                    (sites-past-escapes attempt escapes))
             :when (:origin site)
             :let [[from to] (map channels/role-name (:pair (:origin site)))]]
         (cond-> site (and from to) (assoc :link {:from from :to to})))))

(defn- private-makers [{:keys [channels result] :as attempt} body]
  (when (:complete result)
    (let [exposed (concat (:loose-makers (notes attempt))
                          (map (comp :maker :origin :site channels)
                               (precision/escaped-channels attempt))
                          (for [[group] (lost-code attempt)
                                :when (identical? (:root (:unit group)) (:root (:unit body)))
                                instruction (code/instructions group)]
                            (:maker instruction)))]
      (into #{} (comp (keep :maker) (remove (set exposed))) (code/instructions body)))))

(defn analyse
  "Analyses a job, which is a map:

      :group          the body's lowered code
      :captured       the abstract values of the locals around it
      :automata       its protocols
      :opts           the options of its form
      :session?       whether it runs as a session
      :permissive?    whether to let every commit pass, as an observed session does
      :unknown-data?  whether to treat a var that holds no function as unknown
      :follow-plain?  whether to follow a plain defn that may touch a channel, or :all of them

  The result has the :job, and:

      :checked           the Rust checker's report, which refers to things by id
      :sites :links :channels :payloads   a vector each, of what those ids stand for
      :escapes           the sites at which a channel or a k escapes, and :why
      :escaped-channels  the ids of the channels that an outsider may touch
      :unexplored        the sites that may reach a linked channel, unseen by the checker
      :private-makers    the numbers of the body's calls whose channels no outsider can touch
      :locked            the sites at which a process may wait while it holds a lock
      :throws            the sites at which a process may end by throwing
      :followed          the plain defns that were followed
      :unknown-code?     whether code may run that was not followed
      :actors            the instructions that start a process which may act on a protocol
      :may-leave-actor?  whether a process may wait for ever for an outsider, its part done
      :vars              a map from each var that was read to the value that it had
      :read-data?        whether the interpreter read a var that holds no function
      :buffers           a map from [protocol from to] to the buffer that was assumed"
  [job]
  (let [attempt (precision/analyse job)
        read-data? (not-every? fn? (vals (:vars (notes attempt))))
        escapes (escapes attempt)
        ;; This may read more vars, so it comes before the notes are taken.
        unexplored (unexplored-sites attempt job escapes)
        noted (notes attempt)]
    (merge (dissoc attempt :analysis :result)
           (select-keys noted [:buffers :followed :locked :throws :vars])
           {:job job
            :checked (:result attempt)
            :escapes escapes
            :escaped-channels (precision/escaped-channels attempt)
            :unexplored unexplored
            :private-makers (private-makers attempt (:group job))
            :read-data? read-data?
            :unknown-code? (contains? (:flags noted) :unknown-code?)})))
