(ns entente.async.differential-test
  "Random operations on an unlinked Entente channel and on core.async's must agree."
  (:require
   [clojure.core.async :as async]
   [clojure.core.async.impl.buffers :as buffers]
   [clojure.core.async.impl.dispatch :as dispatch]
   [clojure.core.async.impl.protocols :as impl]
   [clojure.test :refer [deftest is]]
   [clojure.test.check :as check]
   [clojure.test.check.generators :as gen]
   [clojure.test.check.properties :as prop]
   [entente.async :as a]))

(set! *warn-on-reflection* true)

(def ^:private buffer-makers
  {:none (constantly nil)
   :one (constantly 1)
   :three (constantly 3)
   :object #(async/buffer 2)
   :dropping #(async/dropping-buffer 2)
   :sliding #(async/sliding-buffer 2)
   :promise buffers/promise-buffer})

(def ^:private transducers
  {:none nil
   :filter (filter even?)
   :expand (mapcat #(repeat (mod % 4) %))
   :take (take 3)
   :batch (partition-all 2)
   :throw (map #(if (zero? (mod % 3)) (throw (ex-info "bad" {:value %})) %))})

(defn- ex-handler [thrown]
  (when (even? (:value (ex-data thrown)))
    :recovered))

(def ^:private gen-channel
  (gen/let [buffer (gen/elements (keys buffer-makers))
            xform (gen/one-of [(gen/return :none) (gen/elements (keys transducers))])]
    [buffer (if (= buffer :none) :none xform)]))

(def ^:private gen-operation
  (let [index (gen/choose 0 1)
        value (gen/choose 0 20)]
    (gen/frequency
      [[5 (gen/tuple (gen/elements [:put! :offer!]) index value)]
       [5 (gen/tuple (gen/elements [:take! :poll!]) index)]
       [3 (gen/tuple (gen/elements [:alts :alts-default])
                     (gen/vector (gen/tuple index (gen/one-of [(gen/return nil) value])) 1 3))]
       [1 (gen/tuple (gen/return :close!) index)]])))

(def ^:private theirs
  {:put! async/put! :take! async/take! :offer! async/offer! :poll! async/poll!
   :close! async/close! :alts!! async/alts!!})

(def ^:private ours
  {:put! a/put! :take! a/take! :offer! a/offer! :poll! a/poll! :close! a/close! :alts!! a/alts!!})

(defn- history
  "For each operation: its result, whom it woke with what, and which channels are closed."
  [chan api channel-specs operations]
  (let [channels (mapv (fn [[buffer xform]]
                           (chan ((buffer-makers buffer)) (transducers xform) ex-handler))
                       channel-specs)
        woken (atom [])
        indexed (fn [[result port]] [result (.indexOf ^java.util.List channels port)])
        ports (fn [branches]
                  (mapv (fn [[i value]] (if value [(channels i) value] (channels i))) branches))
        perform (fn [id [kind target value]]
                  (let [note #(swap! woken conj [id %])]
                    (case kind
                      :put! ((api kind) (channels target) value note)
                      :take! ((api kind) (channels target) note)
                      :offer! ((api kind) (channels target) value)
                      (:poll! :close!) ((api kind) (channels target))
                      :alts (some-> (async/do-alts (comp note indexed) (ports target)
                                                   {:priority true}) deref indexed)
                      :alts-default
                      (indexed ((api :alts!!) (ports target) :priority true :default :none)))))]
    (vec (map-indexed (fn [id operation]
                        (let [result (perform id operation)]
                          [result (frequencies (first (reset-vals! woken [])))
                           (mapv impl/closed? channels)]))
                      operations))))

(deftest random-operations-agree-with-core-async
  ;; Callbacks run at once, so that each is seen with the operation that caused it.
  (with-redefs [dispatch/run (fn [^Runnable task] (.run task))]
    (let [result (check/quick-check
                   1500
                   (prop/for-all [specs (gen/vector gen-channel 2)
                                  operations (gen/vector gen-operation 0 40)]
                     (= (history async/chan theirs specs operations)
                        (history a/chan theirs specs operations)
                        (history async/chan ours specs operations)
                        (history a/chan ours specs operations)))
                   :seed 3)]
      (is (:pass? result) (pr-str (:smallest (:shrunk result)))))))
