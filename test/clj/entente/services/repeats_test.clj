(ns entente.services.repeats-test
  "A service's monitor follows conversations that it has seen before without the core. It must
  report just what a monitor reports that has seen none."
  (:require
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.services.support :as support :refer [an-hour job! open-keys pass!]]
   [entente.simulate :as sim]))

(defn- serve! [queue id]
  (let [reply (job! queue id)]
    (a/>!! reply {:id id})
    (a/close! reply)))

(defn- reports
  "The faults and the open keys after (play queue), which follows so many good requests."
  [milliseconds requests play]
  (let [faults (atom [])
        [monitor queue] (support/start (support/jobs milliseconds)
                                       {:on-violation #(swap! faults conj (ex-data %))})]
    (dotimes [id requests] (serve! queue (+ 100 id)))
    (play queue)
    {:open (set (map #(dissoc % :age-ms) (open-keys monitor)))
     :faults (map #(select-keys % [:reason :key :expected :mismatch]) @faults)}))

(def ^:private plays
  {:swapped #(let [[one two] [(job! % 1) (job! % 2)]]
               (a/>!! one {:id 2})
               (a/>!! two {:id 2}))
   :twice #(let [reply (job! % 1)]
             (pass! reply {:id 1})
             (pass! reply {:id 1}))
   :same-key #(do (job! % 1) (job! % 1))
   :no-key #(do (job! % 1) (job! % nil))
   :no-channel #(pass! % {:id 1 :type :add})
   :shared-channel #(pass! % {:id 2 :type :add :reply (job! % 1)})
   :wrong-sort #(pass! % {:id 1 :type "add" :reply (a/chan 1)})
   :closed-early #(a/close! (job! % 1))
   :after-close #(let [reply (job! % 1)]
                   (a/close! %)
                   (a/>!! reply {:id 2}))})

(deftest a-fault-is-the-same-after-many-good-requests
  (doseq [[label play] plays
          :let [fresh (reports an-hour 0 play)]]
    (is (seq (:faults fresh)) label)
    (is (= fresh (reports an-hour 20 play)) label)))

(deftest more-conversations-may-be-open-than-the-jvm-follows-alone
  (let [size 70000
        play (fn [queue]
               (let [replies (mapv #(job! queue (- %)) (range size))]
                 (doseq [index (range 1 size)]
                   (a/>!! (replies index) {:id (if (= 7 index) :wrong (- index))}))))
        {:keys [open faults]} (reports an-hour 20 play)]
    (is (= [0] (map :key open)))
    (is (= [[:entente/violation -7]] (map (juxt :reason :key) faults)))))

(deftest only-the-requests-that-wait-too-long-miss-their-deadlines
  (let [play (fn [queue]
               (let [first-reply (job! queue 1)]
                 (a/<!! (a/timeout 60))
                 (job! queue 2)
                 (a/>!! first-reply {:id 1})
                 (a/<!! (a/timeout 60))
                 (job! queue 3)
                 (a/<!! (a/timeout 60))))
        faults (fn [requests]
                 (->> (sim/run #(:faults (reports 100 requests play)))
                      :value
                      (map (juxt :reason :key))))]
    (is (= [[:entente/timeout 2]] (faults 0) (faults 20)))))
