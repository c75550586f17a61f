(ns entente.impl.gradual.proof
  "Checks a session's source, and says how to run it and for how long that holds."
  (:require
   [entente.impl.frontend.analysis :as analysis]
   [entente.impl.frontend.analysis.channels :as channels]
   [entente.impl.frontend.analysis.globals :as globals]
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

(defn- analyse
  "What a var holds may prove something, since a proof is made again when that changes. But it may
  yet be set. So if every run fails, the body is checked again with such vars unknown. That checked
  stands if it fails too, or if the body runs code that could set them."
  [job]
  (let [analysed (analysis/analyse job)
        fails? (:rejected (:checked analysed))]
    (if (and (:session? job) fails? (:read-data? analysed))
      (let [wary (analysis/analyse (assoc job :unknown-data? true))]
        (cond
          (:rejected (:checked wary)) analysed
          (:unknown-code? analysed)
          (assoc wary :rests-on-vars? true :vars (merge (:vars analysed) (:vars wary)))

          :else (assoc analysed :rests-on-vars? true)))
      (assoc analysed :rests-on-vars? (and (not fails?) (:read-data? analysed))))))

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

(defn- protocol-config [{:keys [checked links channels] :as analysed} index automaton]
  (let [elide? (report/elided? analysed index)
        escaped (set (for [id (:escaped-channels analysed)
                           :let [{:keys [protocol from to]} (some-> (:link (channels id)) links)]
                           :when (= index protocol)]
                       [from to]))]
    {:automaton automaton
     :plan (when elide?
             (into {} (for [{:keys [link mode]} (:plan checked)
                            :let [{:keys [protocol from to]} (links link)]
                            :when (= index protocol)]
                        [[from to] (keyword mode)])))
     :residual (when elide? (get (:residuals checked) index))
     :private? (when (report/followed? analysed index) (fn [from to] (not (escaped [from to]))))}))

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
  [{:keys [job actors] :as analysed}]
  (when (some #(report/elided? analysed %) (range (count (:automata job))))
    (into #{}
          (map (fn [{:keys [file line] :as origin}]
                 (when ('#{go io-thread thread} (some-> origin :args first :const :simple-name))
                   (str (wording/file-name (or file "NO_SOURCE_PATH")) ":" line))))
          actors)))

(defn- rejection [summary analysed]
  (let [text (explain/rejection summary)
        marked-static? (some #(and (= :static (:mark %)) (= :rejected (:status %)))
                             (:actions summary))]
    {:rejection #(ex-info text {:reason :entente/rejected :report summary})
     :marked-static? marked-static?
     :rests-on-vars? (:rests-on-vars? analysed)}))

(defn- prove [group automata opts captured vague?]
  (let [job {:group group
             :captured (abstract group captured vague?)
             :automata automata
             :opts opts
             :session? true}
        analysed (analyse job)
        {:keys [verdict complete?] :as summary} (report/report analysed)
        closed? (and complete? (not (:unknown-code? analysed)))]
    (merge {:automata automata
            :vars (vec (:vars analysed))
            :fits? (fits job (:buffers analysed) (not-empty (map some? captured)) vague?)
            :config (session/prepare
                      {:place (:place summary)
                       :closed? closed?
                       :private (when-not closed? (:private-makers analysed))
                       :awaited (awaited-places analysed)
                       :protocols (vec (map-indexed #(protocol-config analysed %1 %2) automata))})}
           (when (= :rejected verdict)
             (rejection summary analysed)))))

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
