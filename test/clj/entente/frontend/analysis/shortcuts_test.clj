(ns entente.frontend.analysis.shortcuts-test
  "What the evaluator does only to save time does not change a result."
  (:require
   [clojure.test :refer [deftest is testing]]
   [entente.async :as a]
   [entente.frontend.analysis.sending :refer [unknown]]
   [entente.gradual :as g]
   [entente.spec :as s]))

(s/defsession ::numbered []
  (s/* (s/--> :next "client" "counter") (s/--> Long "counter" "client"))
  (s/--> :stop "client" "counter"))

(s/defsession ::first-is-zero []
  (s/--> :next "client" "counter")
  (s/--> #{0} "counter" "client")
  (s/--> :stop "client" "counter"))

(defmacro ^:private counting
  "Checks a client, which may call (ask), against a loop that counts from `start`."
  [protocol start client]
  `(g/check [k# ~protocol]
     (let [requests# (k# "client" "counter")
           replies# (k# "counter" "client")
           ~'ask (fn [] (a/>!! requests# :next) (a/<!! replies#))]
       (a/thread (loop [n# ~start]
                   (when (= :next (a/<!! requests#))
                     (a/>!! replies# n#)
                     (recur (inc n#)))))
       ~client
       (a/>!! requests# :stop))))

(deftest a-loop-s-count-is-forgotten-only-if-nothing-rests-on-it
  (testing "its first values add no states"
    (let [known (counting ::numbered 0 (while (unknown true) (ask)))]
      (is (= :proved (:verdict known)))
      (is (= (:states (counting ::numbered (long (unknown 0)) (while (unknown true) (ask))))
             (:states known)))))
  (testing "a proof or a rejection that needs its first value is still found"
    (is (= :proved (:verdict (counting ::first-is-zero 0 (ask)))))
    (is (= :rejected (:verdict (counting ::first-is-zero 1 (ask)))))))

(defn- check-with-models []
  (-> (g/check [] (let [in (a/to-chan! (mapv inc (filterv odd? (range 4))))
                        all (a/into [] (a/merge [in (a/go 1)]))]
                    (run! (fn [_] (a/<!! (a/chan))) (a/<!! all))))
      (select-keys [:states :findings :complete?])))

(deftest a-result-does-not-depend-on-earlier-checks
  (let [expected (check-with-models)]
    (is (= [:deadlock] (map :kind (:findings expected))))
    (g/check [] (a/<!! (a/reduce + 0 (a/pipe (a/to-chan! (keep identity [1 nil])) (a/chan)))))
    (is (= expected (check-with-models)))
    (testing "or on those that run beside it, most of which start with no models lowered"
      (is (every? #{expected} (mapv deref (mapv (fn [_] (future (check-with-models)))
                                                (range 16))))))))
