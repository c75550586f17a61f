(ns entente.simulation.reference
  "Generates small programs, and lists all their outcomes by trying every interleaving.

  It shares no code with the simulator. A program has `:buffers`, one for each channel, and
  `:processes`. A process is a vector of instructions, and logs the result of each:

      [:put c v]  [:take c]  [:offer c v]  [:poll c]  [:close c]  [:alts branches default?]
      [:write v]  [:read]    which use one shared atom

  A branch is [c] or [c v]. An outcome is the vector of all the processes' logs."
  (:require
   [entente.guarantees.chance :refer [below one-of percent? seeded]]))

(set! *warn-on-reflection* true)

;;; Programs

(defn- instruction [value]
  (let [c (below 2)]
    (one-of [:put c value] [:put c value] [:take c] [:take c] [:offer c value] [:poll c] [:close c]
            [:alts [(one-of [c] [c value]) (one-of [(- 1 c)] [(- 1 c) value])] (percent? 25)]
            (one-of [:write value] [:read]))))

(defn generate [seed]
  (seeded seed
    {:buffers [(one-of 0 1) (one-of 0 1 2)]
     :processes (into [] (map-indexed (fn [p length]
                                        (mapv #(instruction (+ (* 10 (inc p)) %)) (range length))))
                      (one-of [3 3] [2 2 1] [2 2 2] [3 2]))}))

;;; Their meaning
;;
;; A state has the :logs, the :atom, the set of processes that are :waiting, and for each channel
;; its :items, whether it is :closed?, and the queues of waiting :takers and :putters.

(defn- finish
  "Logs the result of process p's instruction, and takes it out of every queue."
  [state p result]
  (let [without #(filterv (comp (partial not= p) :process) %)
        leave #(-> % (update :takers without) (update :putters without))]
    (-> (update-in state [:logs p] conj result)
        (update :waiting disj p)
        (update :channels (partial mapv leave)))))

(defn- answer [state {:keys [process label]} result]
  (finish state process (if label [result label] result)))

(defn- put-now [state {:keys [c value] :as putter}]
  (let [{:keys [items size closed? takers]} (get-in state [:channels c])]
    (cond
      closed? (answer state putter false)
      (seq takers) (-> state (answer (first takers) value) (answer putter true))
      (< (count items) size) (-> (update-in state [:channels c :items] conj value)
                                 (answer putter true)))))

(defn- take-now [state {:keys [c] :as taker}]
  (let [{:keys [items closed?] [putter] :putters} (get-in state [:channels c])
        [head & others] (cond-> items putter (conj (:value putter)))]
    (when (or head closed?)
      (cond-> (answer (assoc-in state [:channels c :items] (vec others)) taker head)
        putter (answer putter true)))))

(defn- try-branch [state branch]
  (if (:value branch) (put-now state branch) (take-now state branch)))

(defn- wait [state p branches]
  (reduce #(update-in %1 [:channels (:c %2) (if (:value %2) :putters :takers)] conj %2)
          (update state :waiting conj p)
          branches))

(defn- close [state p c]
  (reduce #(answer %1 %2 nil)
          (finish (assoc-in state [:channels c :closed?] true) p nil)
          (get-in state [:channels c :takers])))

(defn- successors [state p [op x y]]
  (let [branch {:process p :c x :value y}]
    (case op
      (:put :take) [(or (try-branch state branch) (wait state p [branch]))]
      (:offer :poll) [(or (try-branch state branch) (finish state p nil))]
      :close [(close state p x)]
      :write [(finish (assoc state :atom x) p nil)]
      :read [(finish state p (:atom state))]
      :alts (let [branches (for [[c value] x] {:process p :c c :value value :label c})]
              (or (seq (keep #(try-branch state %) branches))
                  [(if y (finish state p [nil :default]) (wait state p branches))])))))

(defn- local? [[op]]
  (contains? #{:read :write} op))

(defn outcomes
  "Another process may run between any two instructions, unless both use the atom."
  [{:keys [buffers processes]}]
  (let [due (fn [state p] (get-in processes [p (count (get-in state [:logs p]))]))
        step (fn step [state p]
               (let [instruction (due state p)
                     after (successors state p instruction)]
                 (if (and (local? instruction) (local? (due (first after) p)))
                   (step (first after) p)
                   after)))
        next-states (fn [state]
                      (for [p (range (count processes))
                            :when (and (due state p) (not ((:waiting state) p)))
                            after (step state p)]
                        after))]
    (loop [states #{{:logs (mapv (constantly []) processes)
                     :waiting #{}
                     :channels (mapv (fn [size] {:size size :items [] :takers [] :putters []})
                                     buffers)}}
           found #{}]
      (if (empty? states)
        found
        (recur (set (mapcat next-states states))
               (into found (comp (filter (comp empty? next-states)) (map :logs)) states))))))
