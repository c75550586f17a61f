(ns entente.impl.frontend.analysis.precision
  "How much the analysis keeps, and which of its attempts stands. Each attempt is
  sound by itself, and is bounded by counts, never by time."
  (:require
   [entente.impl.frontend.analysis.program :as program]))

(set! *warn-on-reflection* true)

(def default-budget
  "The most global states that are explored."
  200000)

(def usual
  "The limits of an ordinary attempt. The first three are `widen`'s."
  {:control 1024 ; for a variable that ends its loop
   :choice-free 1024 ; for any variable on a turn with no choice in it
   :data 0 ; for any other variable
   :gathered 3 ; channels that a loop of unknown length may collect
   :pooled 16 ; channels from one place that may be in use meanwhile
   :payloads 16 ; distinct values at one put
   :spawns 1024 ; distinct values at one start of a process
   :calls 64 ; distinct arguments of one function
   :depth 6 ; nested calls of one function
   :paths 128 ; ways to reach one choice
   :share 1 ; the part of the budget that the attempt gets
   :states 10000 ; local states
   :fuel 400000}) ; instructions

(def ^:private quick
  (assoc usual :control 32 :pooled 4 :paths 16 :share 1/4 :states 2500 :fuel 100000))

(def ^:private sharp
  (assoc usual
         :data 32
         :gathered 6
         :payloads 1024
         :calls 1024
         :depth 64
         :paths 2048
         :share 1/4
         :states 2500
         :fuel 100000))

(def ^:private blunt
  (assoc usual
         :control 2
         :pooled 1
         :choice-free 64
         :payloads 2
         :spawns 64
         :calls 4
         :depth 2
         :paths 8
         :share 1/4
         :states 2500
         :fuel 100000))

(defn escaped-channels
  "The ids of the program's own channels that an outsider may touch."
  [{:keys [result channels links]}]
  (let [named (set (:channels (:escaped result)))
        protocols (set (:protocols (:escaped result)))]
    (set (for [[id {:keys [link foreign]}] (map-indexed vector channels)
               :when (and (not foreign)
                          (or (named id) (and link (protocols (:protocol (links link))))))]
           id))))

(defn escaped-non-cells
  "`escaped-channels` without the cells in which models keep their state."
  [found]
  (set (remove (comp :cell? (:channels found)) (escaped-channels found))))

(defn- notes [attempt]
  @(:notes (:analysis attempt)))

(defn- corrected
  "The job without the hopes that this attempt has shown to be wrong: that a channel differs from
  everything unknown, that no one puts on a timeout, that each channel has a buffer of its own, and
  that no var which was read is changed."
  [job found]
  (let [{:keys [assigned compared flags vars]} (notes found)
        changed (filter assigned (map symbol (keys vars)))]
    (cond-> job
      (some (escaped-channels found) compared) (assoc :aliases? true)
      (:timeouts-carry? flags) (assoc :timeouts-carry? true)
      (:shared-buffers? flags) (assoc :shared-buffers? true)
      (seq changed) (update :assigned (fnil into #{}) changed))))

(defn- attempt [job precision]
  (let [budget (or (:budget (:opts job)) default-budget)
        scale (max 1/10 (/ budget default-budget))
        precision (-> (assoc precision :budget (long (Math/ceil (* budget (:share precision)))))
                      (update :states #(long (* scale %)))
                      (update :fuel #(long (* scale %))))]
    (loop [job job]
      (let [found (program/explore job precision)
            next-job (corrected job found)]
        (if (identical? next-job job) found (recur next-job))))))

(defn- in-doubt? [{:keys [result] :as found}]
  (or (some :doubt (:sites result))
      (seq (:findings result))
      (not-every? (comp #{:returned} :why) (:escapes (notes found)))))

(defn- complete [found]
  (when (:complete (:result found)) found))

(defn- doubts [{:keys [result] :as found}]
  {:faults (+ (count (filter :doubt (:sites result))) (count (:findings result)))
   :escapes (count (escaped-non-cells found))})

(defn- with-atoms
  "`found`, or an attempt that follows atoms if that leaves less in doubt."
  [job found]
  (let [before (doubts found)
        other (when (and (complete found)
                         (:atoms? (:flags (notes found)))
                         (pos? (long (:faults before))))
                (complete (attempt job (assoc sharp :atoms? true))))
        after (some-> other doubts)]
    (if (and other
             (< (long (:faults after)) (long (:faults before)))
             (<= (long (:escapes after)) (long (:escapes before))))
      other
      found)))

(defn analyse
  "Starts with a quick attempt, and keeps more only while widening may have left a
  doubt. If the budget runs out, it keeps less."
  [job]
  (let [unsure? (fn [found flag] (and (flag (:flags (notes found))) (in-doubt? found)))
        glance (attempt job quick)
        found (if (or (not (complete glance)) (unsure? glance (some-fn :cut-short? :crowded?)))
                (attempt job usual)
                glance)
        best (or (complete found) (complete glance))]
    (with-atoms job
                (cond
                  (nil? best) (or (complete (attempt (update job :follow-plain? boolean) blunt))
                                  found)
                  (and (complete found) (unsure? found :widened?))
                  (or (complete (attempt job sharp)) found)
                  :else best))))
