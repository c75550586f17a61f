(ns entente.impl.bridge.handle-test
  (:require
   [clojure.test :refer [deftest is]]
   [entente.impl.bridge.native :as native])
  (:import
   (clojure.lang ExceptionInfo)
   (entente.impl.bridge Native)))

(defn- new-protocol []
  (native/own (Native/protocolNew)))

(defn- role-id [address role-name]
  (Native/protocolRole address (native/utf8 role-name)))

(deftest a-handle-closed-during-a-call-outlives-the-call
  (let [handle (new-protocol)]
    (native/with-handle [address handle]
      (role-id address "a")
      (.close handle)
      (.close handle)
      ;; These would take the place of a value that had been freed.
      (dotimes [_ 100] (new-protocol))
      (is (= 1 (role-id address "b"))))
    (is (.isClosed handle))
    (is (thrown? IllegalStateException (native/with-handle [address handle] address)))
    (is (thrown? IllegalStateException (native/with-unshared-handle [address handle] address)))))

(deftest closing-may-race-with-calls
  (dotimes [_ 200]
    (let [handle (new-protocol)
          call #(try
                  (native/with-handle [address handle] (role-id address "a"))
                  (catch IllegalStateException _ nil))
          callers (vec (repeatedly 3 #(future (set (take-while some? (repeatedly 50 call))))))]
      (.close handle)
      (is (every? #{0} (mapcat deref callers))))))

(deftest a-handle-of-another-type-is-refused
  (native/with-handle [address (new-protocol)]
    (is (thrown-with-msg? IllegalStateException #"live handle" (Native/graphSummary address)))))

(deftest core-errors-are-ex-info-with-their-text
  (let [failure (try (Native/graphRead (native/utf8 "dés 😀")) (catch ExceptionInfo e e))]
    (is (= {:reason :entente/invalid-protocol} (ex-data failure)))
    (is (re-find #"dés 😀" (ex-message failure)))))
