(ns entente.runtime.monitor-test
  "Bare monitors, linked by hand as in Discourje."
  (:require
   [clojure.core.async :as async]
   [clojure.test :refer [are deftest is testing]]
   [entente.async :as a]
   [entente.impl.runtime.session :as session]
   [entente.runtime.support :as support :refer [reason thrown]]
   [entente.spec :as s]
   [entente.util :as u]))

(set! *warn-on-reflection* true)

(s/defroles ::a ::b ::node ::hub)

(s/defsession ::anything []
  (s/* (s/any)))

(defn- actions [m]
  (map (juxt :type :message) (:trace (first (:protocols (session/status m))))))

(deftest only-commits-are-actions
  (let [m (a/monitor ::anything)
        ch (a/chan 1 ::a ::b m {})]
    (a/poll! ch)
    (a/alts!! [ch] :default nil)
    (a/put! ch 1)
    (a/put! ch 2)
    (a/offer! ch 3)
    (dotimes [_ 2]
      (a/close! ch))
    (is (= [false 1 2 nil] [(a/>!! ch 4) (a/<!! ch) (a/<!! ch) (a/<!! ch)]))
    (is (= [[:send 1] [:send 2] [:close nil] [:receive nil] [:receive nil]] (actions m)))
    (is (nil? (a/finish! m)))))

(deftest a-lost-value-has-no-receive
  (doseq [[buffer kept] [[(a/dropping-buffer 1) 1] [(a/sliding-buffer 1) 2]]]
    (let [m (a/monitor ::anything)
          ch (a/chan buffer ::a ::b m {})]
      (is (= [true true kept] [(a/>!! ch 1) (a/>!! ch 2) (a/<!! ch)]))
      (is (= [[:send 1] [:send 2] [:receive nil]] (actions m))))))

(deftest plain-operations-are-monitored-too
  (let [m (a/monitor (s/--> Long ::a ::b))
        ch (a/chan ::a ::b m {})]
    (async/put! ch :wrong)
    (is (= [nil ch] (async/alts!! [ch (async/chan)])))
    (is (= :entente/violation (reason (thrown (a/finish! m)))))))

(deftest the-monitor-does-not-steer-an-alts
  (let [m (a/monitor (s/-->> Long ::a ::b))]
    (is (= :entente/violation
           (reason (thrown (a/alts!! [[(a/chan 1 ::b ::a m {}) 1] [(m ::a ::b) 1]]
                                     :priority true)))))))

(deftest link-refuses-what-it-cannot-watch
  (let [m (a/monitor ::anything)]
    (are [text form] (thrown-with-msg? IllegalArgumentException text form)
      #"Only a channel from entente" (a/link (async/chan) ::a ::b m)
      #"used already" (a/link (doto (a/chan) (a/put! 1)) ::a ::b m)
      #"used already" (a/link (doto (a/chan) a/close!) ::a ::b m)
      #"Expected a monitor" (a/link (a/chan) ::a ::b ::anything)
      #"linked channel is made with" (a/chan ::a ::b m)
      #"no option :histroy" (a/monitor ::anything :histroy true))))

(deftest a-channel-can-be-linked-while-takes-wait
  (let [m (a/monitor (s/--> Long ::a ::b))
        [good bad idle] (repeatedly a/chan)
        taken (mapv #(doto (promise) (->> (partial deliver) (a/take! %))) [good bad idle])]
    (run! #(a/link % ::a ::b m) [good bad idle])
    (a/>!! good 1)
    (is (= :entente/violation (reason (thrown (a/>!! bad 2)))))
    (is (= [1 nil nil] (map deref taken)))))

(deftest linking-again-replaces-the-link
  (let [[old new] (repeatedly #(a/monitor ::anything))]
    (a/>!! (-> (a/chan 1 ::b ::a old {}) (a/link ::a ::b new {})) 1)
    (is (= [[] [[:send 1]]] (map actions [old new])))))

(deftest finish-checks-the-end-and-wakes-those-who-wait
  (let [m (a/monitor (s/--> Long ::a ::b))
        waiter (a/thread (thrown (a/<!! (m ::a ::b))))]
    (support/await-waiters m 1)
    (let [failure (thrown (a/finish! m))]
      (is (= [:entente/incomplete "monitor_test.clj"] ((juxt :reason :file) (ex-data failure))))
      (is (identical? failure (a/<!! waiter)))
      (is (identical? failure (thrown (a/finish! m)))))))

(deftest a-refused-close-throws
  (let [m (a/monitor (s/--> Long ::a ::b))]
    (is (= :close (:type (ex-data (a/<!! (a/thread (thrown (a/close! (m ::a ::b)))))))))))

(deftest a-party-that-throws-fails-the-monitor-and-is-printed-once
  (let [m (a/monitor ::anything)
        cause (ex-info "boom" {})
        printed (support/uncaught
                  (fn [seen]
                    (let [others (doall (repeatedly 3 #(a/go (a/<! (m ::b ::a)))))]
                      (a/thread (a/<!! (m ::a ::b)) (throw cause))
                      (a/>!! (m ::a ::b) 1)
                      (run! a/<!! others)
                      (support/await-true #(seq @seen)))))]
    (is (= [cause] printed))
    (is (identical? cause (ex-cause (thrown (a/finish! m)))))))

(deftest a-failure-flows-down-a-chain-of-combinators
  (let [m (a/monitor (s/* (s/--> Long ::a ::b)))
        total (a/reduce + 0 (a/merge [(a/map inc [(m ::a ::b)])]))]
    (support/uncaught
      (fn [seen]
        (a/>!! (m ::a ::b) 1)
        (a/put! (m ::b ::a) 2)
        (let [failure (thrown (a/<!! (m ::b ::a)))]
          (testing "so a partial sum is not taken for the whole"
            (is (identical? failure (thrown (a/<!! total))))))
        (support/await-true #(seq @seen))))))

(deftest a-pipeline-into-a-failed-channel-frees-its-threads
  (let [m (a/monitor (s/--> String ::a ::b))
        worker (promise)]
    (support/uncaught
      (fn [seen]
        (a/pipeline 1 (m ::a ::b) (map #(do (deliver worker (Thread/currentThread)) %))
                    (a/to-chan! (range 99)))
        (is (= :entente/violation (reason (thrown (a/<!! (m ::a ::b))))))
        (support/await-true #(seq @seen))
        (support/await-true #(not-any? (fn [frame] (re-find #"entente" (str frame)))
                                       (.getStackTrace ^Thread @worker)))))))

(deftest networks
  (let [ring (u/ring a/chan (range 4))
        star (u/star a/chan nil [0 1])
        mesh (u/mesh a/chan [:x :y :z])]
    (is (= [8 2 4 6] (map (comp count #(%)) [ring (u/ring a/chan [0 1]) star mesh])))
    (is (= [true true false] (map some? [(ring 3 0) (ring 0 3) (ring 0 2)])))
    (is (= [:x :z nil] [(u/putter-id mesh (mesh :x :z)) (u/taker-id mesh (mesh :x :z))
                        (u/putter-id mesh (a/chan))]))
    (is (= [[(star nil 0) :v] [(star nil 1) :v]] (u/puts star [nil :v] [0 1])))
    (is (= [(star 0 nil) (star 1 nil)] (u/takes star [0 1] nil)))
    (is (thrown-with-msg? IllegalArgumentException #"two or more ids" (u/mesh a/chan [1 1])))))

(deftest networks-link-to-roles
  (let [m (a/monitor ::anything)
        ring (u/ring a/chan (range 3))
        mesh (u/mesh a/chan (range 3))
        star (u/star a/chan nil [0 1])
        indexed-star (u/star a/chan 7 [0 1])]
    (is (= [nil nil nil nil] [(u/link-ring ring node m) (u/link-mesh mesh "node" m)
                              (u/link-star star hub node m) (u/link-star indexed-star hub node m)]))
    (is (= ["node[2] → node[0]" "node[0] → node[2]" "hub → node[1]" "node[0] → hub[7]"]
           (map str [(ring 2 0) (mesh 0 2) (star nil 1) (indexed-star 0 7)])))))
