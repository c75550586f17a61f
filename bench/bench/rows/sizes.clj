(ns bench.rows.sizes
  "Times `g/check` on programs of the sizes that services use, and Spin on the largest that it
  finishes within ten seconds."
  (:require
   [bench.checker.services :as services]
   [bench.checker.spin :as spin]
   [bench.harness :as harness]
   [entente.async :as a]
   [entente.gradual :as g]))

(set! *warn-on-reflection* true)

(defn- checker
  "A function that checks a body anew, and throws unless its findings are of these kinds."
  [kinds & arguments]
  (fn []
    (let [{:keys [findings verdict] :as report} (eval `(g/check ~@arguments))]
      (when-not (and (= kinds (set (map :kind findings))) (or (seq kinds) (= :proved verdict)))
        (throw (ex-info (with-out-str (g/explain report)) {}))))))

(defn- pool [workers size]
  (checker #{} `[~'k (::services/pool ~workers)] {:buffer size}
           `(services/pool ~'k ~workers a/<!!)))

(defn- chain [stages]
  (checker #{} [] `(services/chain ~stages 8 100)))

(defn- milliseconds [check]
  (/ (double (harness/median (drop 10 (repeatedly 31 #(harness/nanos check))))) 1e6))

(defn- timed [label check]
  {:name label :measure (fn [] {:value (milliseconds check) :unit "ms"})})

(defn- beside-spin [label check model parameters]
  {:name label
   :slow true
   :measure (fn []
              (let [{:keys [deadlock? megabytes seconds states]} (spin/verify model parameters)]
                (when deadlock?
                  (throw (ex-info "Spin finds a deadlock." parameters)))
                {:value (milliseconds check)
                 :unit "ms"
                 :note (format "Spin at %s: %,d states, %.1f s, %.0f MB"
                               parameters states seconds megabytes)}))})

(def rows
  [{:name "pool of 64 against 4" :target 2 :baseline (pool 4 1) :subject (pool 64 1024)}
   {:name "pool of 1,000 against 4" :target 2 :baseline (pool 4 1) :subject (pool 1000 1024)}
   {:name "chain of 20 against 10" :baseline (chain 10) :subject (chain 20)}
   (timed "early close in a pool of 1,000"
          (checker #{:violation} `[~'k (::services/pool 1000)] {:buffer 1024}
                   `(services/pool ~'k 1000 identity)))
   (timed "three pipelines" (checker #{} [] `(services/pipelines)))
   (timed "merge" (checker #{} [] `(services/merged)))
   (timed "mult" (checker #{} [] `(services/tapped a/mult #(a/tap %1 %3))))
   (timed "pub" (checker #{} [] `(services/tapped #(a/pub % odd?) a/sub)))
   (timed "n puts and n takes" (checker #{} [] `(services/loops (services/setting) 0)))
   (timed "one take too many" (checker #{:deadlock} [] `(services/loops (services/setting) 1)))
   (timed "service" (checker #{} [] `(services/service 32)))
   (beside-spin "pool of any size"
                (checker #{} [] `(services/chain 1 (services/setting) (services/setting)))
                "pools" {:STAGES 1 :N 11 :SIZE 8})
   (beside-spin "chain of 20" (chain 20) "pools" {:STAGES 3 :N 2 :SIZE 8})
   (beside-spin "a million puts and takes" (checker #{} [] `(services/loops 1000000 0))
                "loops" {:N 1000000})])
