(ns entente.impl.gradual.proof
  "Checks a session's source, and says how to run it and for how long that holds."
  (:require
   [entente.impl.frontend.analysis.channels :as channels]
   [entente.impl.frontend.analysis.code :as code]
   [entente.impl.frontend.analysis.globals :as globals]
   [entente.impl.frontend.analysis.precision :as precision]
   [entente.impl.frontend.analysis.types :as t]
   [entente.impl.frontend.analysis.value :as v]
   [entente.impl.gradual.explain :as explain]
   [entente.impl.gradual.report :as report]
   [entente.impl.runtime.session :as session]
   [entente.impl.support.wording :as wording]))

(set! *warn-on-reflection* true)

(defn- abstract
  "The abstract values of the `captured` locals. If `vague?`, only those that the
  protocol is made from are more than a class."
  [group captured vague?]
  (if captured
    (mapv (fn [value in-protocol?]
            (let [known (v/summary value globals/function-value)]
              (if (and vague? (not in-protocol?) (t/plain? known)) (v/unknown (t/types known)) known)))
          captured
          (:in-protocol (:unit group)))
    (mapv (constantly v/anything) (:captures group))))

(defn- analyse-once [job]
  (assoc (precision/analyse job) :job job))

(defn- vars-read [found]
  (:vars @(:notes (:analysis found))))

(defn- read-data? [found]
  (not-every? fn? (vals (vars-read found))))

(defn- analyse
  "What a var holds may prove something, since a proof is made again when that changes. But it may
  yet be set. So if every run fails, the body is checked again with such vars unknown. That result
  stands if it fails too, or if the body runs code that could set them."
  [job]
  (let [found (analyse-once job)
        fails? (:rejected (:result found))]
    (if (and (:session? job) fails? (read-data? found))
      (let [wary (analyse-once (assoc job :unknown-data? true))]
        (cond
          (:rejected (:result wary)) found
          (:unknown-code? (:flags @(:notes (:analysis found))))
          (assoc wary :rests-on-vars? true :first-vars (vars-read found))

          :else (assoc found :rests-on-vars? true)))
      (assoc found :rests-on-vars? (and (not fails?) (read-data? found))))))

(defn check
  "The report of `g/check`."
  [chunks classes automata opts captured]
  (session/check-options! opts)
  (let [group (globals/load-text chunks classes)]
    (report/report (analyse {:group group
                             :captured (abstract group captured false)
                             :automata automata
                             :opts opts
                             :session? (boolean (seq automata))
                             :follow-plain? (if (seq automata) true :all)}))))

(defn- protocol-config [{:keys [result links channels] :as found} index automaton]
  (let [elide? (report/elided? found index)
        escaped (set (for [id (precision/escaped-channels found)
                           :let [{:keys [protocol from to]} (some-> (:link (channels id)) links)]
                           :when (= index protocol)]
                       [from to]))]
    {:automaton automaton
     :plan (when elide?
             (into {} (for [{:keys [link mode]} (:plan result)
                            :let [{:keys [protocol from to]} (links link)]
                            :when (= index protocol)]
                        [[from to] (keyword mode)])))
     :residual (when elide? (get (:residuals result) index))
     :private? (when (report/followed? found index) (fn [from to] (not (escaped [from to]))))}))

(defn- private-makers
  "The numbers of the body's calls whose channels no outsider can touch."
  [{:keys [result channels job analysis] :as found}]
  (when (:complete result)
    (let [exposed (concat (:loose-makers @(:notes analysis))
                          (map (comp :maker :origin :site channels) (precision/escaped-channels found))
                          (for [[group] (report/lost-code found)
                                :when (identical? (:root (:unit group)) (:root (:unit (:group job))))
                                instruction (code/instructions group)]
                            (:maker instruction)))]
      (into #{} (comp (keep :maker) (remove (set exposed))) (code/instructions (:group job))))))

(defn- fits
  "The test of whether a proof made for `job` serves other options and locals."
  [{:keys [group automata opts captured]} buffers given vague?]
  (let [{:keys [budget elide]} opts
        buffer (if (fn? (:buffer opts)) ::by-pair (:buffer opts))]
    (fn [other locals]
      (and (or (nil? other) (map? other))
           (= budget (:budget other))
           (= elide (:elide other))
           (if (fn? (:buffer other))
             (and (= ::by-pair buffer)
                  (every? (fn [[[index from to] shape]]
                            (= shape (channels/buffer-shape (session/buffer-spec (automata index) other from to))))
                          buffers))
             (= buffer (:buffer other)))
           (or (empty? given) (v/same? captured (abstract group locals vague?)))))))

(defn- awaited-places
  "Where the processes start that may act on a protocol, if one of those is not monitored whole.
  A process that no macro starts has no place."
  [{:keys [job actors] :as found}]
  (when (some #(report/elided? found %) (range (count (:automata job))))
    (into #{}
          (map (fn [{:keys [file line] :as origin}]
                 (when ('#{go io-thread thread} (some-> origin :args first :const :simple-name))
                   (str (wording/file-name (or file "NO_SOURCE_PATH")) ":" line))))
          actors)))

(defn- rejection [summary found]
  (let [text (explain/rejection summary)
        marked-static? (some #(and (= :static (:mark %)) (= :rejected (:status %)))
                             (:actions summary))]
    {:rejection #(ex-info text {:reason :entente/rejected :report summary})
     :marked-static? marked-static?
     :rests-on-vars? (:rests-on-vars? found)}))

(defn- prove [group automata opts captured vague?]
  (let [job {:group group
             :captured (abstract group captured vague?)
             :automata automata
             :opts opts
             :session? true}
        found (analyse job)
        {:keys [verdict complete?] :as summary} (report/report found)
        {:keys [buffers flags]} @(:notes (:analysis found))
        closed? (and complete? (not (:unknown-code? flags)))]
    (merge {:automata automata
            :vars (vec (merge (:first-vars found) (vars-read found)))
            :fits? (fits job buffers (not-empty (map some? captured)) vague?)
            :config (session/prepare
                      {:place (:place summary)
                       :closed? closed?
                       :private (when-not closed? (private-makers found))
                       :awaited (awaited-places found)
                       :protocols (vec (map-indexed #(protocol-config found %1 %2) automata))})}
           (when (= :rejected verdict)
             (rejection summary found)))))

(def ^:private exact-proofs
  "After this many, a form's locals are taken to be data that differs on each run."
  8)

(defn on-entry
  "A proof for the session form with this source, which has `earlier` proofs already."
  [chunks classes automata opts captured earlier]
  (session/check-options! opts)
  (let [group (globals/load-text chunks classes)
        vague (when (and (seq captured) (<= (long exact-proofs) (long earlier)))
                (prove group automata opts captured true))]
    (if (and vague (not (:rejection vague)))
      vague
      (prove group automata opts captured false))))
