(ns entente.services.monitor-test
  (:require
   [clojure.core.async :as async]
   [clojure.test :refer [are deftest is testing]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.impl.bridge.native :as native]
   [entente.impl.spec.automaton :as automaton]
   [entente.runtime.support :as runtime]
   [entente.services.support :as it :refer [an-hour blame fault job! open-keys pass! start]]
   [entente.spec :as s])
  (:import
   (entente.impl.bridge Native)
   (java.lang.ref WeakReference)))

(def ^:private jobs (it/jobs an-hour))

(deftest a-swapped-reply-shows-only-its-own-key
  (let [[_ queue] (start jobs)
        [one] (mapv #(job! queue %) [1 2])
        failure (fault (a/>!! one {:id 2}))]
    (is (= [:entente/violation 1] (blame failure)))
    (is (= [[:send 1] [:receive nil]] (map (juxt :type (comp :id :message)) (:trace failure))))
    (is (re-find #"for the key 1\.(?s).*at :id: 2, expected 1" (:text failure)))))

(deftest nothing-follows-the-body-of-a-via
  (let [[_ queue] (start jobs)
        [closed twice] (mapv #(job! queue %) [1 2])]
    (run! (fn [[id reply]] (pass! reply {:id id})) {1 closed 2 twice})
    (is (nil? (a/close! closed)) "a close is no message")
    (job! queue 2)
    (is (= [:entente/violation 2] (blame (fault (a/>!! twice {:id 2})))))))

(deftest the-end-lists-the-keys-that-are-owed
  (let [[monitor queue] (start jobs)
        replies (mapv #(job! queue %) (range 4))]
    (a/>!! (replies 1) {:id 1})
    (a/close! queue)
    (is (= #{0 2 3} (set (map :key (open-keys monitor)))))
    (is (every? (comp nat-int? :age-ms) (open-keys monitor)))
    (let [failure (fault (a/finish! monitor))]
      (is (= [:entente/incomplete #{0 2 3}] [(:reason failure) (set (:keys failure))]))
      (is (re-find #"the key 2 awaits worker to send" (:text failure))))))

(deftest a-deadline-needs-no-action-to-be-noticed
  (testing "it wakes the caller"
    (let [[_ queue] (start (it/jobs 5))
          failure (fault (a/<!! (job! queue 7)))]
      (is (= [:entente/timeout 7] (blame failure)))
      (is (re-find #"5 ms for the key 7(?s).*awaiting: worker to send" (:text failure)))))
  (testing "it is reported though no one waits"
    (let [reported (promise)
          [_ queue] (start (it/jobs 5) {:mode :enforce :on-violation #(deliver reported %)})]
      (fault (job! queue 7))
      (is (= [:entente/timeout 7] (blame (ex-data @reported))))))
  (testing "it runs from the start of a session, and may pass before the body begins"
    (let [protocol (s/within 0.001 (s/--> "a" "b"))
          reason #(:reason (fault (runtime/session [k protocol] {} (a/<!! (k "a" "b")))))]
      (is (= #{:entente/timeout} (set (repeatedly 300 reason)))))))

(deftest a-deadline-on-one-branch-leaves-the-others
  (let [protocol (s/alt (s/within 1 (s/-->> :done "a" "b")) (s/-->> :cancel "a" "b"))
        after-deadline (fn [message]
                         (let [monitor (a/monitor protocol)]
                           (Thread/sleep 3)
                           (fault (pass! (monitor "a" "b") message) (a/finish! monitor))))]
    (is (nil? (after-deadline :cancel)))
    (is (= :entente/timeout (:reason (after-deadline :done))))))

(deftest a-late-branch-stays-late-where-its-body-may-stop
  (let [[begin row other] (map #(s/-->> % "a" "b") [:begin :row :other])
        monitor (a/monitor (s/alt (s/within 1 begin (s/* row)) (s/cat begin other)))]
    (Thread/sleep 3)
    (pass! (monitor "a" "b") :begin)
    (is (= :entente/timeout (:reason (fault (pass! (monitor "a" "b") :row)))))))

(deftest a-bad-key-or-channel-is-named
  (let [put #(fault (a/>!! (second (start %1)) %2))
        job #(put jobs {:id 1 :type :add :reply %})]
    (are [pattern failure] (and (= :entente/violation (:reason failure))
                                (re-find pattern (:text failure)))
      #"key function :id gave nil" (put jobs {:type :add})
      #"key function inc threw ClassCast" (put (s/per-key [_ inc] (s/-->> ::it/client ::it/worker))
                                               "x")
      #"\(:reply job\) gave nil" (job nil)
      #"not a channel from entente.async" (job (async/chan 1))
      #"cannot start(?s).*gave 5" (fault (a/monitor (s/via 5 (s/--> "a" "b"))))
      #"already in use" (job (doto (a/chan 1) (a/>!! 1)))
      #"already in use" (job (job! (second (start jobs)) 1)))))

(deftest keys-are-compared-with-clojures-equality
  (are [first-key second-key] (let [[monitor queue] (start jobs)]
                                (job! queue first-key)
                                (and (fault (job! queue second-key)) (g/status monitor)))
    1 (int 1)
    1 1N
    [1 2] '(1 2)
    false false))

(deftest a-chat-hub
  (let [play (fn [& events]
               (let [[monitor inbox] (start ::it/chat)
                     outs (atom {})]
                 (fault (doseq [[type user] events]
                          (case type
                            :hang-up (a/close! (@outs user))
                            :join (let [event {:type type :user user :out (a/chan 1)}]
                                    (swap! outs assoc user (:out (pass! inbox event))))
                            (pass! inbox {:type type :user user})))
                        (a/close! inbox)
                        (a/finish! monitor))))]
    (is (nil? (play [:join 1] [:join 2] [:say 1] [:leave 1] [:hang-up 1] [:join 1] [:hang-up 1]
                    [:hang-up 2])))
    (is (= [:entente/violation 2] (blame (play [:join 1] [:join 2] [:join 2]))))
    (is (= [:entente/violation 1] (blame (play [:join 1] [:leave 1] [:say 1]))))
    (is (= [:entente/violation 1] (blame (play [:join 1] [:leave 1] [:hang-up 1] [:say 1]))))
    (is (= [2] (:keys (play [:join 1] [:join 2] [:leave 2] [:leave 1] [:hang-up 1]))))))

(deftest a-key-may-come-back-while-its-last-visit-is-still-queued
  (let [[monitor inbox] (start ::it/chat)
        outs [(a/chan 1) (a/chan 1)]]
    (doseq [out outs]
      (a/>!! inbox {:type :join :user 1 :out out})
      (a/>!! inbox {:type :leave :user 1}))
    (doseq [out outs]
      (dotimes [_ 2] (a/<!! inbox))
      (a/close! out))
    (is (empty? (open-keys monitor)))))

(deftest a-finished-run-lets-go-of-its-payload
  (let [[_ queue] (start jobs)
        [reply reference] (let [job {:id 1 :type :add :reply (a/chan 1)}]
                            [(:reply (pass! queue job)) (WeakReference. job)])]
    (a/>!! reply {:id 1})
    (runtime/await-collected reference)
    (is (= {:id 1} (a/<!! reply)))))

(deftest puts-that-wait-at-the-close-keep-their-keys
  (let [monitor (a/monitor jobs)
        queue (a/chan 1 ::it/client ::it/worker monitor {})]
    (dotimes [id 4] (a/put! queue {:id id :type :add :reply (a/chan 1)}))
    (a/close! queue)
    (doseq [{:keys [id reply]} (a/<!! (a/into [] queue))]
      (a/>!! reply {:id id}))
    (is (nil? (a/finish! monitor)))))

(deftest many-threads-share-one-monitor
  (let [[monitor queue] (start jobs)
        workers (mapv (fn [_] (a/thread (while (when-some [{:keys [id reply]} (a/<!! queue)]
                                                 (a/>!! reply {:id id})))))
                      (range 3))
        call #(let [reply (a/chan 1)]
                (a/put! queue {:id % :type :add :reply reply})
                (:id (a/<!! reply)))
        clients (mapv #(future (mapv call %)) (partition 500 (range 2000)))]
    (is (= (range 2000) (mapcat deref clients)))
    (a/close! queue)
    (run! a/<!! workers)
    (is (nil? (a/finish! monitor)))))

(deftest a-lossy-message-may-be-dropped-or-left
  (let [outcome (fn [protocol buffer takes]
                  (let [monitor (a/monitor protocol)
                        channel (a/link (a/chan buffer) "a" "b" monitor)]
                    (:reason (fault (run! #(a/>!! channel %) [1 2 3 :done])
                                    (dotimes [_ takes] (a/<!! channel))
                                    (a/finish! monitor)))))
        progress (s/cat (s/lossy (s/* (s/-->> Long "a" "b"))) (s/-->> :done "a" "b"))]
    (are [reason protocol buffer takes] (= reason (outcome protocol buffer takes))
      nil progress (a/sliding-buffer 2) 2
      :entente/incomplete progress (a/sliding-buffer 2) 1
      :entente/incomplete progress (a/dropping-buffer 2) 2
      nil progress 4 4
      nil (s/lossy (s/* (s/-->> "a" "b"))) (a/dropping-buffer 1) 0
      nil (s/* (s/any)) 4 0
      :entente/incomplete (s/causal (s/* (s/-->> "a" "b"))) 4 0)))

(deftest a-promise-can-be-a-reply-channel
  (let [[monitor queue] (start (s/per-key [_ :id]
                                 (s/bind [job (s/-->> ::it/client ::it/worker)]
                                   (s/via (:reply job) (s/-->> ::it/worker ::it/client)))))
        {:keys [reply]} (pass! queue {:id 1 :reply (a/promise-chan)})]
    (is (= [5 5] [(pass! reply 5) (a/<!! reply)]))
    (is (nil? (a/finish! monitor)))))

(s/defsession ::items [n]
  (s/cat-every [_ (range n)] (s/-->> Long "b" "a")))

(deftest a-payload-decides-the-shape
  (let [outcome (fn [protocol header items]
                  (let [monitor (a/monitor protocol)]
                    (:reason (fault (pass! (monitor "a" "b") header)
                                    (dotimes [item items] (pass! (monitor "b" "a") item))
                                    (a/finish! monitor)))))]
    (doseq [protocol [(s/bind [h (s/-->> "a" "b")] (::items (:n h)))
                      (s/bind [{:keys [n]} (s/-->> "a" "b")]
                        (s/loop more [i 0]
                          (s/if (< i n) [(s/-->> #(< % n) "b" "a") (s/recur more (inc i))])))
                      (s/bind [h (s/-->> "a" "b")]
                        (s/par-every [:let [n (get h :n)] i (range n)] (s/-->> i "b" "a")))]]
      (is (= [:entente/incomplete nil :entente/violation]
             (map #(outcome protocol {:n 2} %) [1 2 3])))
      (is (= :entente/invalid-protocol (outcome protocol {:n "two"} 0))))))

(deftest a-body-that-a-close-has-ruled-out-leaves-the-other-ways
  (let [counted (s/bind [n (s/-->> "c" "b")] (s/cat-every [_ (range n)] (s/-->> "a" "c")))
        outcome (fn [protocol]
                  (let [monitor (a/monitor (s/causal protocol (s/close "a" "b")))]
                    (a/close! (monitor "a" "b"))
                    (:reason (fault (pass! (monitor "c" "b") 1) (a/finish! monitor)))))]
    (is (= :entente/violation (outcome counted)))
    (is (nil? (outcome (s/alt counted (s/-->> "c" "b")))))))

(deftest a-key-decides-the-shape
  (let [monitor (a/monitor (s/per-key [id :id] (s/cat-every [_ (range id)] (s/-->> "a" "b"))))]
    (run! #(pass! (monitor "a" "b") {:id %}) [1 2 3 2 3])
    (is (= [3] (map :key (open-keys monitor))))))

(deftest the-protocol-sees-what-a-transducer-gives
  (let [protocol (s/causal (s/* (s/-->> vector? "a" "b")) (s/close "a" "b"))
        drain (fn [xform]
                (let [monitor (a/monitor protocol)
                      channel (a/chan 1 xform "a" "b" monitor {})]
                  (dotimes [i 5] (a/put! channel i))
                  (a/close! channel)
                  (let [taken (into [] (take-while some?) (repeatedly #(a/<!! channel)))]
                    (a/finish! monitor)
                    taken)))]
    (is (= [[0 1] [2 3] [4]] (drain (partition-all 2))))
    (is (= [[0] [0] [1]] (drain (comp (mapcat (juxt vector vector)) (take 3)))))
    (is (= [:entente/violation 0] ((juxt :reason :message) (fault (drain (map identity))))))))

(defn- observed [protocol options f]
  (let [faults (atom [])
        [monitor queue] (start protocol (assoc options :on-violation #(swap! faults conj %)))]
    (f queue faults)
    (a/close! queue)
    (a/finish! monitor)
    (mapv (comp blame ex-data) @faults)))

(deftest an-observed-fault-is-one-report-and-leaves-the-other-keys
  (is (= (map vector (repeat :entente/violation) [1 2 nil 4 5])
         (observed jobs {}
                   (fn [queue _]
                     (let [[one two three] (mapv #(job! queue %) [1 2 3])]
                       (is (= {:id 2} (pass! one {:id 2})))
                       (dotimes [_ 2] (pass! two {:id 2}))
                       (pass! queue {:type :add})
                       (pass! (:reply (pass! queue {:id 4 :type "add" :reply (a/chan 1)})) {:id 4})
                       (pass! queue {:id 5 :type :add})
                       (pass! three {:id 3}))))))
  (is (= [[:entente/timeout 1]]
         (observed (it/jobs 1) {}
                   (fn [queue faults]
                     (let [reply (job! queue 1)]
                       (runtime/await-true #(seq @faults))
                       (pass! reply {:id 1}))))))
  (testing "a run that has left out a message finds its place again"
    (let [say #(s/-->> %1 %2 %3)
          protocol (s/causal (s/per-key [_ :id]
                               (say map? ::it/client ::it/worker)
                               (say map? ::it/worker ::it/client)
                               (s/cat-every [n [2 3]]
                                 (say (s/like {:n n}) ::it/client ::it/worker)))
                             (s/close ::it/client ::it/worker))]
      (is (= [[:entente/violation 1]]
             (observed protocol {} (fn [queue _] (run! #(pass! queue {:id 1 :n %}) [1 2 3]))))))))

(s/defsession ::echo [n]
  (s/-->> (s/like {:n n}) "b" "a"))

(deftest many-deadlines-may-pass-at-once
  (let [faults (atom 0)
        [_ queue] (start (it/jobs 1) {:on-violation (fn [_] (swap! faults inc))})]
    (dotimes [id 5000] (job! queue id))
    (runtime/await-true #(<= 5000 (long @faults)))
    (is (= 5000 @faults))))

(deftest monitors-that-share-a-small-cache-keep-their-states
  (let [protocol (s/causal (s/per-key [_ :id]
                             (s/bind [job (s/-->> map? "a" "b")] (::echo (:n job))))
                           (s/* (s/-->> :tick "c" "d")))
        serve (fn []
                (let [monitor (a/monitor protocol)]
                  (dotimes [id 300]
                    (pass! (monitor "a" "b") {:id id :n id})
                    (pass! (monitor "c" "d") :tick)
                    (pass! (monitor "b" "a") {:id id :n id}))
                  (a/finish! monitor)))]
    (native/with-handle [address (automaton/handle (automaton/automaton protocol))]
      (Native/protocolSetCacheBudget address 2000))
    (is (= [nil nil nil] (mapv deref (mapv (fn [_] (future (serve))) (range 3)))))))

(deftest a-sample-chooses-among-keys
  (let [faults (observed jobs {:sample 0.5}
                         (fn [queue _]
                           (dotimes [round 2]
                             (dotimes [id 400] (pass! (job! queue id) {:id :wrong})))))]
    (is (< 100 (count (distinct faults)) 300))
    (is (= #{2} (set (vals (frequencies faults)))))))

(deftest a-pool-that-caps-its-queue-says-why
  (let [monitor (a/monitor (s/causal (s/par-every [_ (range 2)]
                                       (s/* (s/-->> "a" "b") (s/-->> "b" "a")))))
        queue (a/chan 16 "a" "b" monitor {})]
    (is (re-find #"no room for another message.*s/per-key"
                 (:text (fault (dotimes [job 3] (a/>!! queue job))))))))

(deftest mistakes-in-the-protocol-are-named
  (are [pattern form] (let [failure (fault form)]
                        (and (= :entente/invalid-protocol (:reason failure))
                             (re-find pattern (:text failure))))
    #"inside another" (a/monitor (s/per-key [_ :a] (s/per-key [_ :b] (s/--> "a" "b"))))
    #"A close has no key" (a/monitor (s/per-key [_ :a] (s/--> "a" "b") (s/close "a" "b")))
    #"needs a function" (a/monitor (s/per-key [_ 5] (s/--> "a" "b")))
    #"positive number" (a/monitor (s/within 0 (s/--> "a" "b")))
    #"needs its roles" (a/monitor (s/via (a/chan) (s/any)))
    #"&hist" (a/monitor (s/lossy (s/if (empty? &hist) (s/-->> "a" "b"))))
    #"fits both a per-key" (pass! ((a/monitor (s/cat (s/per-key [_ :id] (s/-->> "a" "b"))
                                                     (s/-->> "a" "b")))
                                   "a" "b")
                                  {:id 1})))
