(ns entente.impl.tools.simulation.search
  "The work behind `entente.simulate`: finding a run that fails, shrinking it, and the result."
  (:require
   [entente.impl.runtime.options :as options]
   [entente.impl.support.wording :as wording]
   [entente.impl.tools.simulation.findings :as findings]
   [entente.impl.tools.simulation.player :as player]
   [entente.impl.tools.simulation.steering :as steering]
   [entente.impl.tools.simulation.trace :as trace])
  (:import
   (entente.impl.bridge Scheduler)
   (entente.impl.runtime.simulation Simulation)))

(set! *warn-on-reflection* true)

;;; Options

(def ^:private uncontrolled-kinds
  #{:does-not-repeat :outside-channel :outside-thread :outside-wait :stall :step-limit
    :stuck-thread})

(def ^:private defaults
  {:runs 1000 :seed 0 :max-steps 100000 :patience 1000 :stall-after 20000 :ignore #{}})

(def ^:private max-steps-limit 100000000)

(def ^:private rules
  (let [kinds (into findings/kinds uncontrolled-kinds)]
    {:runs {:valid? pos-int? :wanted "a positive number"}
     :seed {:valid? int? :wanted "an integer"}
     :early-timeouts {:valid? boolean? :wanted "true or false"}
     :ignore {:valid? #(and (set? %) (every? kinds %))
              :wanted (str "a set of kinds, from " (pr-str (vec (sort kinds))))}
     :max-steps {:valid? #(and (pos-int? %) (<= % max-steps-limit))
                 :wanted "a number from 1 to 100,000,000"}
     :patience {:valid? nat-int? :wanted "a number of milliseconds"}
     :stall-after {:valid? pos-int? :wanted "a positive number of milliseconds"}}))

(defn- checked [given f]
  (options/check rules "simulation" given)
  (when-not (or (fn? f) (var? f))
    (options/refuse "A simulation needs a function of no arguments, not " (wording/payload f) "."))
  (into defaults (filter (comp some? val)) given))

;;; The result

(defn- uncontrolled [^Simulation simulation]
  (vec (for [[kind place] (.uncontrolled simulation)] (assoc place :kind kind))))

(defn- result
  "Code that does not repeat was still controlled, so that alone leaves the result complete."
  [{:keys [ignore]} {:keys [uncontrolled withheld] :as parts}]
  (let [named (filterv #(not (ignore (:kind %))) uncontrolled)
        excused? (and (seq uncontrolled) (empty? named))
        withheld (when-not excused? (set withheld))]
    (cond-> (assoc (dissoc parts :withheld)
                   :uncontrolled named
                   :complete? (and (every? #(= :does-not-repeat (:kind %)) named)
                                   (empty? withheld)
                                   (not (false? (:fits? parts)))))
      (seq withheld) (assoc :withheld withheld)
      (seq ignore) (assoc :ignore ignore))))

(defn- gaps [^Simulation simulation]
  {:uncontrolled (uncontrolled simulation) :withheld (set (.withheld simulation))})

;;; Shrinking

(def ^:private max-attempts 400)

(def ^:private max-shrinking-steps 1000000)

(defn- kinds-of [outcome]
  (set (map :kind (:findings outcome))))

(defn- size [{:keys [script steps]}]
  [(.-deviations (player/facts script)) steps])

(defn- shrunk
  "The outcome of a run that still `fails?`, with as few forced choices as can be found."
  [^Simulation simulation outcome fails? how]
  (loop [best outcome attempt 0 attempts 0 steps 0]
    (if-let [script (and (< attempts (long max-attempts))
                         (< steps (long max-shrinking-steps))
                         (not (or (.isCancelled simulation) (.hasStuckThreads simulation)))
                         (Scheduler/simplerThan (:script best) attempt))]
      (let [tried (player/replay simulation script how)
            better? (and (fails? tried) (neg? (compare (size tried) (size best))))]
        (recur (if better? tried best)
               (if better? 0 (inc attempt))
               (inc attempts)
               (+ steps (long (:steps tried)))))
      best)))

(def ^:private longest-schedule
  "A shrunk schedule that is longer than this gives way to a shorter one of a longer run."
  200)

(defn- simplest-schedule [simulation outcome fails? how]
  (let [{:keys [schedule]} (if (:outsiders? outcome)
                             outcome
                             (shrunk simulation outcome fails? how))]
    (if (<= (count schedule) (long longest-schedule))
      schedule
      (min-key count (:schedule outcome) schedule))))

(defn- not-repeating
  "A wait for ever may be due to state that earlier runs have left, so it is not reported."
  [parts {:keys [findings]}]
  (let [{doubtful true certain false} (group-by #(contains? #{:deadlock :leak} (:kind %)) findings)]
    (-> (assoc parts :findings (vec certain))
        (update :uncontrolled conj {:kind :does-not-repeat})
        (update :withheld into (map :kind) doubtful))))

(defn- repeats? [^Simulation simulation schedule]
  (or (.isCancelled simulation) (:fits? (player/replay simulation schedule {}))))

(defn- repeats-with-stable-hashes? [simulation options]
  (let [stable (assoc options :stable-hashes true)]
    (repeats? simulation (:schedule (player/search simulation stable {})))))

(def ^:private repetitions
  "A run that depends on the order of two channels in a set repeats by luck every other time."
  24)

(def ^:private max-repeated-steps 100000)

(defn- with-traced-findings
  "Adds the findings of the simplest run that fails as this one did. If that run does not repeat,
  it is :lost?."
  [parts ^Simulation simulation outcome]
  (let [fails? #(every? (kinds-of %) (kinds-of outcome))
        schedule (simplest-schedule simulation outcome fails? {})
        play (fn [how] (when-not (.isCancelled simulation) (player/replay simulation schedule how)))
        same? #(and (:fits? %) (fails? %))
        again (play player/traced)
        affordable (quot (long max-repeated-steps) (inc (long (:steps again 0))))
        times (if (or (:outsiders? again) (.hasStuckThreads simulation))
                0
                (min (long repetitions) affordable))]
    (cond
      (nil? again) (assoc parts :findings (:findings outcome))

      (and (same? again) (every? same? (repeatedly times #(play {}))))
      (assoc parts :findings (mapv #(assoc % :schedule schedule) (:findings again)))

      :else (assoc (not-repeating parts outcome) :lost? (not (:outsiders? outcome))))))

;;; The four ways in

(defn- explored [^Simulation simulation options]
  (let [outcome (player/search simulation options {:runs (:runs options) :verify? true})
        parts (assoc (gaps simulation) :runs (:runs outcome) :findings [])]
    (cond
      (seq (:findings outcome)) (with-traced-findings parts simulation outcome)
      (or (seq (:uncontrolled parts)) (repeats? simulation (:schedule outcome))) parts
      (repeats-with-stable-hashes? simulation options) parts
      :else (not-repeating parts outcome))))

(defn explore
  "Most code that does not repeat walks a set of channels. Stable hashes mend that, but they make
  channels dear, so they are used only if a finding needs them."
  [given f]
  (let [options (checked given f)]
    (player/with-simulation options f
      (fn [simulation]
        (let [{:keys [lost?] :as plain} (explored simulation options)
              stable (when lost? (explored simulation (assoc options :stable-hashes true)))]
          (result options (dissoc (if (seq (:findings stable)) stable plain) :lost?)))))))

(def ^:private traced-and-verified (assoc player/traced :verify? true))

(defn- result-of-one-run [options simulation outcome]
  (result options (-> (select-keys outcome [:runs :value :findings :trace :schedule :fits?])
                      (update :trace vec)
                      (merge (gaps simulation)))))

(defn run [given f]
  (let [options (assoc (checked given f) :stable-hashes true)]
    (player/with-simulation options f
      #(result-of-one-run options % (player/search % options traced-and-verified)))))

(defn replay [given schedule f]
  (when-not (string? schedule)
    (options/refuse "A schedule is a string, the :schedule of a finding, and not "
                    (wording/payload schedule) "."))
  (let [options (checked given f)]
    (player/with-simulation options f
      #(result-of-one-run options % (player/replay % schedule traced-and-verified)))))

(defn- same-site? [expected actual]
  (or (not (and (:line expected) (:line actual)))
      (and (= (wording/file-name (:file expected)) (wording/file-name (:file actual)))
           (or (= (:line expected) (:line actual)) (:rough (meta actual))))))

(defn- reproduces?
  "To the checker, a wait for ever is a deadlock even if another process spins meanwhile."
  [{:keys [kind sites]} found]
  (let [among? #(some (fn [site] (some (partial same-site? site) %)) sites)]
    (if (= kind (:kind found))
      (or (empty? sites) (empty? (:sites found)) (among? (:sites found)))
      (and (= :deadlock kind) (among? (:waiting found))))))

(def ^:private runs-to-confirm 200)

(defn- steered-search
  "Every other run is steered, since the trace may be of a way that the real code cannot take."
  [simulation options finding]
  (let [started (atom 0)
        shows? (partial reproduces? finding)]
    (player/search simulation options
                   {:runs (:runs options)
                    :tracers #(let [number (swap! started inc)]
                                (trace/tracer (when (odd? number)
                                                (steering/steering (:trace finding)
                                                                   [(:seed options) number]))))
                    :guide steering/guide
                    :ends #(boolean (some shows? (findings/findings % nil)))})))

(defn confirm [given {:keys [kind needs trace] :as finding} f]
  (when-not (and (findings/kinds kind) (sequential? trace))
    (options/refuse "confirm needs one of the :findings of a report, not "
                    (wording/payload finding) "."))
  (let [options (merge (checked given f)
                       {:runs (or (:runs given) runs-to-confirm)
                        :stable-hashes true
                        :early-timeouts (or (:early-timeouts given) (contains? needs :timeout))})
        matching (fn [outcome] (filterv #(reproduces? finding %) (:findings outcome)))]
    (player/with-simulation (assoc options :ignore (disj findings/kinds kind :spin)) f
      (fn [^Simulation simulation]
        (let [outcome (steered-search simulation options finding)
              schedule (when (seq (matching outcome))
                         (simplest-schedule simulation outcome (comp seq matching) player/traced))
              found (when (and schedule (not (.isCancelled simulation)))
                      (matching (player/replay simulation schedule
                                               (assoc traced-and-verified :unverified? true))))]
          (result options (assoc (gaps simulation)
                                 :runs (:runs outcome)
                                 :reproduced? (boolean (seq found))
                                 :findings (mapv #(assoc % :schedule schedule) found))))))))
