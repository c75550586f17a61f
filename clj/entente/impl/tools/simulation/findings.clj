(ns entente.impl.tools.simulation.findings
  "Turns the faults of a simulated run into findings like the checker's."
  (:require
   [entente.impl.runtime.snapshot :as snapshot]
   [entente.impl.tools.simulation.trace :as trace])
  (:import
   (entente.impl.runtime.simulation Fault Fault$Site Run)))

(set! *warn-on-reflection* true)

(def kinds
  #{:blocking-in-go :closed-timeout :deadlock :exception :incomplete :leak :lost-message :nil-put
    :orphan :overflow :parking-outside-go :spin :violation})

(def ^:private kinds-by-message
  "core.async's exceptions differ only in their text."
  {:nil-put #"(?i)^(assert failed: )?can't put nil on channel"
   :overflow #"^(Assert failed: )?No more than \d+ pending (puts|takes)"
   :parking-outside-go #"^Assert failed: (<!|>!|alts!) used not in \(go"})

(defn- own-kind [thrown]
  (let [{:keys [reason unread]} (ex-data thrown)]
    (case reason
      :entente/violation :violation
      :entente/deadlock :deadlock
      :entente/incomplete (if (seq unread) :orphan :incomplete)
      (some (fn [[kind pattern]] (when (re-find pattern (str (ex-message thrown))) kind))
            kinds-by-message))))

(defn- causes [thrown]
  (take 20 (take-while some? (iterate ex-cause thrown))))

(defn kind-of
  "The kind of finding that an uncaught exception is."
  [thrown]
  (or (some own-kind (causes thrown)) :exception))

(defn place-in-stack
  "A call that is written in a go block has no line of its own, so such a place is ^:rough."
  [frames]
  (some (fn [^StackTraceElement frame]
          (some-> (snapshot/place-in-stack [frame])
                  (with-meta {:rough (.contains (.getClassName frame) "$state_machine")})))
        frames))

(defn- site [op place]
  (with-meta {:file (:file place) :line (:line place) :op op} (meta place)))

(defn- sites-of [fault-sites]
  (for [^Fault$Site at fault-sites] (site (.-operation at) (.-place at))))

(defn- exception-sites [kind thrown fallback]
  (let [^Throwable cause (or (first (filter own-kind (causes thrown))) (last (causes thrown)))
        {:keys [processes] :as data} (ex-data cause)
        thrown-at (place-in-stack (.getStackTrace cause))]
    (case kind
      :deadlock (for [{[wait & others] :waits :as waiter} processes :when wait]
                  (site (if others :alts (:op wait)) waiter))
      :violation [(site ({:close :close :receive :take} (:type data) :put) data)]
      (:incomplete :orphan) []
      (:nil-put :overflow) [(site (if (re-find #"takes" (ex-message cause)) :take :put)
                                  (or thrown-at (first fallback)))]
      [(site :throw (or thrown-at (first fallback)))])))

(defn sites [^Fault fault]
  (let [detail (.-detail fault)
        own (sites-of (.-sites fault))]
    (vec (distinct (cond
                     (instance? Throwable detail) (exception-sites (.-kind fault) detail own)
                     (map? detail) [(site :assertion detail)]
                     :else (filter :op own))))))

(defn- trace-of
  "What a failed session does after the refused step is left out."
  [run ^Fault fault]
  (let [events (vec (trace/events run (.-step fault)))
        refused (when (= :violation (.-kind fault))
                  (last (keep-indexed #(when (:refused? %2) %1) events)))]
    (cond-> events refused (subvec 0 (inc (long refused))))))

(defn findings
  "The findings of a run that has this schedule. Without a tracer they have no places."
  [^Run run schedule]
  (vec (for [^Fault fault (.faults run)
             :let [detail (.-detail fault)]]
         (cond-> {:kind (.-kind fault)
                  :schedule schedule
                  :trace (if (.isTraced run) (trace-of run fault) [])
                  :sites (sites fault)}
           (instance? Throwable detail) (assoc :exception detail)
           (= :spin (.-kind fault)) (assoc :waiting (vec (distinct (filter :op (sites-of detail)))))
           (map? detail) (assoc :assertion (select-keys detail [:expected :actual :message]))))))
