(ns entente.runtime.harmless-test
  "Generated programs give the same result in a session as under core.async, and a failure in one
  stops its own work and nothing else. ENTENTE_HARMLESS_PROGRAMS raises their number."
  (:require
   [clojure.test :refer [deftest is testing]]
   [entente.runtime.harmless.programs :as programs]
   [entente.runtime.harmless.world :as world]
   [entente.runtime.support :as support :refer [reason thrown]])
  (:import
   (entente.impl.runtime.sessions Scope)
   (java.util SplittableRandom)))

(def ^:private program-count
  (parse-long (or (System/getenv "ENTENTE_HARMLESS_PROGRAMS") "24")))

(defn- assert-intact!
  "Each of these waits for ever if something was lost, and the test runner then shows where."
  [{:keys [pool lazy-pool service lazy-service memoised-service open] :as w}]
  (support/await-true #(zero? @open))
  (doseq [service [service @lazy-service (memoised-service)]]
    (is (= 2 (world/ask w service 1))))
  (doseq [pool [pool @lazy-pool]]
    (let [connections (world/drain w pool)]
      (is (= (set (range world/pool-size)) connections))
      (run! #((:put w) pool %) connections))))

(defn- session-world [fault reports]
  (assoc (world/world world/entente fault) :report #(swap! reports conj (reason %))))

(defn- assert-same-result!
  "Gives the points that the program reaches."
  [session expected mode]
  (let [reports (atom [])
        w (session-world nil reports)]
    (is (= [expected []] [(session w mode) @reports]) (str mode))
    (assert-intact! w)
    (world/shut-down w)
    (sort @(:points w))))

(defn- assert-contained! [session expected fault]
  (let [reports (atom [])
        w (session-world fault reports)
        failure (thrown (session w :enforce))]
    (is (= [:entente/process-failed "injected"] [(reason failure) (ex-message (ex-cause failure))]))
    (is (= [:entente/process-failed] @reports))
    (support/await-true (fn [] (every? #(empty? (.processes ^Scope %)) @(:sessions w))))
    (assert-intact! w)
    (is (= expected (session (assoc w :fault nil) :enforce)) "the next session works")
    (world/shut-down w)))

(defn- try-program [seed]
  (let [form (programs/program seed)
        plain-world (world/world world/plain nil)
        expected ((programs/as-plain form) plain-world)
        session (programs/as-session form)
        points (last (mapv #(assert-same-result! session expected %) [:enforce :observe :off]))
        random (SplittableRandom. (long seed))]
    (world/shut-down plain-world)
    (dotimes [_ (min 2 (count points))]
      (assert-contained! session expected (nth points (.nextInt random (count points)))))
    (count points)))

(deftest generated-programs-are-not-harmed
  (let [points (atom [])
        printed (support/uncaught
                  (fn [_]
                    (doseq [seed (range program-count)]
                      (testing (str "seed " seed)
                        (swap! points conj (try-program seed))))))]
    (is (= [] printed))
    (is (< (/ program-count 2) (count (filter pos? @points)))
      "most programs had a fault injected")))
