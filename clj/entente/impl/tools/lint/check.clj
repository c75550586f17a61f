(ns entente.impl.tools.lint.check
  "Has the Rust core check formulas against a protocol's state machine, for entente.lint."
  (:require
   [clojure.string :as str]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.tools.lint.formula :as formula]
   [entente.impl.tools.lts.arguments :as arguments]
   [entente.impl.tools.lts.machine :as machine]))

(set! *warn-on-reflection* true)

(def built-in
  (sorted-set :cant-terminate :causality :close-after-send :may-terminate :must-terminate
              :never-stuck :no-act-after-close :send-before-close))

(defn chosen
  "The formulas of some built-in checks, by name."
  [include exclude]
  (doseq [checks [include exclude] :when (not (coll? checks))]
    (throw (arguments/invalid checks "is not a collection of checks. Write it in #{}.")))
  (doseq [check (concat include exclude)
          :when (not-any? #{check} built-in)]
    (throw (arguments/invalid check
                              (str "is not a check. They are " (str/join ", " built-in) "."))))
  (into {} (comp (remove (set exclude)) (map (juxt identity vector))) include))

(defn- result [check-name formula outcome]
  (-> (cond-> outcome (:then outcome) (update :then keyword))
      (with-meta {:name check-name :formula (when (vector? formula) formula)})))

(defn- by-name [a b]
  (if (= (class a) (class b)) (compare a b) (compare (str (class a)) (str (class b)))))

(defn- check-closes!
  "A state machine has one channel for each pair of roles, and s/via makes one for each run."
  [machine formulas]
  (let [on-closes #{:close-after-send :no-act-after-close :send-before-close}
        asked (filter on-closes (flatten (vals formulas)))]
    (when-let [[from to] (and (seq asked)
                              (some-> (machine/service machine) automaton/routes :closed first))]
      (throw (arguments/invalid (first asked)
                                (str "cannot tell apart the channels that s/via closes from " from
                                     " to " to ". Exclude " (str/join ", " (sort on-closes))
                                     ".")))))
  machine)

(defn run [protocol formulas {:keys [engine witness] :as options}]
  (arguments/check-options options (conj machine/options :engine :witness))
  (when-not (= :dcj engine)
    (throw (arguments/invalid engine
                              (str "is not an engine. Entente has only its own, :dcj. For mCRL2,"
                                   " write the machine with entente.spec.lts/write-aut."))))
  (let [entries (vec formulas)
        id #(keyword (str %))
        request {:witness (boolean witness)
                 :checks (into {}
                               (map-indexed #(vector (id %1) (formula/checked (val %2))))
                               entries)}
        outcomes (:results (machine/using protocol options
                                          #(machine/lint (check-closes! % formulas) request)))]
    (into (sorted-map-by by-name)
          (map-indexed (fn [index [check-name formula]]
                         [check-name (result check-name formula (outcomes (id index)))]))
          entries)))
