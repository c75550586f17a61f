(ns entente.services.tools-test
  "Lint, the explorer, the diagrams and JSON, on the protocols of services."
  (:require
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.diagram :as diagram]
   [entente.explore :as explore]
   [entente.impl.bridge.native :as native]
   [entente.impl.frontend.checker :as checker]
   [entente.lint :as l]
   [entente.services.support :as it :refer [fault]]
   [entente.spec :as s]
   [entente.spec.lts :as lts]))

(def ^:private calls (s/per-key [_ :id] (s/within 10 (s/--> "a" "b") (s/--> "b" "a"))))

(deftest a-state-machine-has-a-stated-number-of-keys
  (doseq [keys [1 3]]
    (is (lts/bisimilar? (lts/lts calls :keys keys)
                        (lts/lts (s/par-every [_ (range keys)]
                                   (s/? (s/--> "a" "b") (s/--> "b" "a")))))))
  (is (re-find #"worker → client" (diagram/mermaid (it/jobs 10) :keys 1)))
  (is (every? :verdict (vals (l/lint (it/jobs 10) :include #{:may-terminate :never-stuck
                                                             :no-act-after-close}))))
  (is (false? (:verdict (l/check-one (s/per-key [_ :id] (s/omega (s/--> "a" "b")))
                                     (l/may-terminate))))))

(deftest the-explorer-follows-keys
  (let [follow #(select-keys (explore/follow calls %) [:allowed? :accepting?])
        ask (fn [id] [:sync "a" "b" {:id id}])
        answer (fn [id] [:sync "b" "a" {:id id}])]
    (is (= {:allowed? true :accepting? true}
           (follow (concat (map ask (range 5)) (map answer (range 5))))))
    (is (= {:allowed? false :accepting? false} (follow [(ask 1) (answer 2)]))))
  (is (explore/allows? (s/lossy (s/-->> "a" "b")) [[:send "a" "b" 1] [:receive "a" "b"]])))

(deftest what-a-tool-cannot-do-is-an-error
  (let [decided (s/bind [n (s/--> "a" "b")] (s/if (pos? n) (s/close "a" "b")))]
    (is (re-find #"no state machine" (:text (fault (lts/lts decided)))))
    (is (re-find #"cannot be written as JSON" (:text (fault (s/to-json decided))))))
  (is (thrown-with-msg? IllegalArgumentException #"cannot tell apart"
                        (l/lint ::it/chat :keys 1 :in-flight 1)))
  (is (thrown-with-msg? IllegalArgumentException #"no one state" (diagram/dot (a/monitor calls))))
  (is (thrown-with-msg? IllegalArgumentException #"cannot be compared"
                        (explore/difference calls (it/jobs 1))))
  (is (thrown-with-msg? IllegalArgumentException #"which channel"
                        (explore/follow (it/jobs 1)
                                        [[:send ::it/client ::it/worker {:id 1 :type :add}]]))))

(deftest json-has-version-2-only-for-a-service
  (let [document #(native/decode (native/utf8 (s/to-json %)))]
    (is (= 1 (:version (document (s/--> "a" "b")))))
    (doseq [protocol [(it/jobs 10) ::it/chat]]
      (is (= 2 (:version (document protocol))))
      (with-open [loaded (checker/protocol-list [(document protocol)])]
        (is (not (.isClosed loaded)))))
    (is (re-find #"\"via\":\{\"label\":\"\(:reply job\)\",\"reads\":\[\"x1\"\]\},\"lossy\":true"
                 (s/to-json (it/jobs 10))))))
