(ns entente.frontend.analysis.silent-outsiders-test
  "A session may end while a process waits for an outsider. A proof must not change that, and the
  checker must not count on what that process would do next."
  (:require
   [clojure.core.async :as core]
   [clojure.test :refer [are deftest is testing]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.impl.runtime.session :as session]
   [entente.spec :as s]))

(def never (a/chan))
(def plain-never (core/chan))

(def wait-unseen
  "It has no source, as if it were typed at the REPL."
  (eval `(fn [] (a/<!! never))))

(s/defsession ::stream []
  (s/* (s/--> Long "a" "b"))
  (s/close "a" "b"))

(g/defn stream-beside [k watch]
  (let [out (k "a" "b")]
    (watch out)
    (a/go (a/>! out 1) (a/close! out))
    [(a/<!! out) (a/<!! out)]))

(deftest a-session-ends-without-a-watcher-that-holds-its-channel
  (are [watch] (= [1 nil] (g/session [k ::stream] {:timeout 60000} (stream-beside k watch)))
    #(a/go (a/<! never) (a/close! %))
    #(a/go (a/<! plain-never) (a/close! %))
    #(a/take! never (fn [_] (a/close! %)))
    #(a/thread (wait-unseen) (a/close! %))
    #(let [signal (delay (a/<!! never))] (a/thread @signal (a/close! %)))
    #(let [wait (memoize a/<!!)] (a/thread (wait never) (a/close! %)))
    #(let [signal (a/chan)]
       (java.util.List/of signal)
       (a/go (a/<! signal) (a/close! %)))))

(deftest what-a-watcher-may-never-do-rejects-nothing
  (are [wait] (= [:cast #{:possible}]
                 ((juxt :verdict #(set (map :certainty (:findings %))))
                  (g/check [k (s/--> Long "a" "b")]
                    (a/thread wait (a/close! (k "a" "b")))
                    (a/go (a/>! (k "a" "b") 1))
                    (a/<!! (k "a" "b")))))
    (a/<!! never)
    (wait-unseen))
  (testing "but a fault that needs no outsider does"
    (is (= :rejected (:verdict (g/check [k (s/--> Long "a" "b")]
                                 (a/go (a/<! never) (a/close! (k "a" "b")))
                                 (a/go (a/>! (k "a" "b") "one"))
                                 (a/<!! (k "a" "b"))))))))

(defprotocol Stoppable (await-stop [system]))
(defrecord Server [stop] Stoppable (await-stop [_] (a/<!! stop)))
(def system (atom (->Server never)))

(defn- stream-until [wait]
  (g/session [k ::stream] {:timeout 60000}
    (stream-beside k #(a/thread (wait) (a/close! %)))))

(deftest a-session-ends-without-a-watcher-that-waits-in-code-from-outside
  (is (= [1 nil] (stream-until #(a/<!! never))))
  (is (= [1 nil] @(g/start [k ::stream] {:timeout 60000}
                    (stream-beside k #(a/thread (await-stop @system) (a/close! %))))))
  (testing "and is not rejected for what the watcher would do next"
    (is (= 1 (g/session [k (s/--> Long "a" "b")] {:timeout 60000}
               (a/thread (await-stop @system) (a/close! (k "a" "b")))
               (a/go (a/>! (k "a" "b") 1))
               (a/<!! (k "a" "b")))))))

(deftest a-watcher-may-wait-in-any-code-from-outside
  (let [wait (fn [_] (a/<!! never))
        items (lazy-seq (wait 1))
        later (delay (wait 2))]
    (are [waiting] (= :cast (:verdict (g/check [k (s/--> Long "a" "b")]
                                        (a/thread waiting (a/close! (k "a" "b")))
                                        (a/go (a/>! (k "a" "b") 1))
                                        (a/<!! (k "a" "b")))))
      (first items)
      (force later)
      (swap! (atom 1) wait)
      (sort-by wait [1 2])
      (.invoke ^clojure.lang.IFn wait 1))))

(defmacro ^:private may-leave?
  "Whether a session with this body may end while all its processes wait."
  [& body]
  `(let [config# (promise)
         running# (fn [~'wait ~'items]
                    (g/start [~'k (s/close "a" "b")]
                      (deliver config# (session/current-config))
                      ~@body))]
     (with-open [^java.io.Closeable _# (running# #(a/<!! never) (lazy-seq (a/<!! never)))]
       (boolean (when-let [test# (:may-leave? @config#)]
                  (test# (:awaited @config#)))))))

(deftest a-wait-from-outside-does-not-end-a-session-that-needs-the-waiter
  (is (true? (may-leave? (a/close! (k "a" "b")) (a/thread (wait) (a/close! (k "a" "b"))))))
  (is (false? (may-leave? (a/thread (wait) (a/close! (k "a" "b"))))))
  (is (false? (may-leave? (a/thread (wait)) (a/thread (= :none items) (a/close! (k "a" "b"))))))
  (is (false? (may-leave? (a/thread (while true (wait)))
                          (a/thread (wait) (a/close! (k "a" "b")))))))

(deftest a-session-with-an-escaped-channel-is-not-left-on-the-checkers-word
  (is (false? (may-leave? (a/close! (k "a" "b"))
                          (a/thread (wait) (a/close! (k "a" "b")))
                          (java.util.List/of (a/chan))))))

(deftest a-monitor-that-sees-every-action-decides-by-itself
  (let [run (fn [wait]
              (g/session [k (s/per-key [_ :id] (s/-->> map? "a" "b"))] {:timeout 60000}
                (a/>!! (k "a" "b") (read-string "{:id 1}"))
                (a/thread (wait) (a/close! (k "a" "b")))
                (a/<!! (k "a" "b"))))]
    (is (= {:id 1} (run #(a/<!! never))))))

(defn finish [c] (a/close! c))

(deftest a-later-check-of-other-code-does-not-end-a-session
  (let [start (fn [wait]
                (g/start [k (s/close "a" "b")]
                  (finish (k "a" "b"))
                  (a/thread (wait) (a/close! (k "a" "b")))
                  (session/current-config)))
        {:keys [may-leave? awaited]} @(start (constantly nil))]
    (is (not (with-redefs [finish (fn [c] (a/close! c))] (may-leave? awaited))))
    (is (may-leave? (conj awaited nil)))))

(deftest a-process-that-the-protocol-needs-keeps-its-checks-left-out
  (is (= {["a" "b"] :off}
         (:plan (g/check [k (s/-->> :ready "a" "b")]
                  (a/go (a/<! never) (a/>! (k "a" "b") :ready) (a/<! (k "a" "b")))
                  nil)))))

(deftest a-task-that-waits-on-no-channel-keeps-the-checks-left-out
  (is (= {["a" "b"] :off}
         (:plan (g/check [k (s/--> Long "a" "b")]
                  (let [counter (atom 0)] (.start (Thread. #(println @counter))))
                  (a/go (a/>! (k "a" "b") 1))
                  (a/<!! (k "a" "b")))))))

(g/defn gather [k workers takes]
  (dotimes [_ workers] (a/go (a/<! never) (a/>! (k "a" "b") 1)))
  (dotimes [_ takes] (a/<!! (k "a" "b"))))

(deftest counting-tells-whether-the-body-waits-for-its-workers
  (is (= {["a" "b"] :off} (:plan (g/check [k (s/* (s/--> Long "a" "b"))] (gather k 100 100)))))
  (is (= {["a" "b"] :check}
         (:plan (g/check [k (s/* (s/--> Long "a" "b"))]
                  (dotimes [_ 100] (a/go (a/<! never) (a/close! (k "a" "b")))))))))

(deftest an-unread-message-is-a-fault-with-checks-left-out-too
  (is (= :entente/incomplete
         (try (g/session [k (s/cat (s/any) (s/alt (s/--> Long "c" "d")
                                                  (s/cat (s/--> Long "c" "e") (s/* (s/any)))))]
                (a/>!! (a/link (a/chan 1) "a" "b" k) 1)
                (let [c (if (read-string "true") (k "c" "d") (k "c" "e"))]
                  (a/go (a/>! c 1))
                  (a/<!! c)))
              (catch clojure.lang.ExceptionInfo e (:reason (ex-data e)))))))

(deftest a-fault-in-one-observed-protocol-may-cause-one-in-another
  (let [faults (atom 0)]
    (g/session [k (s/--> Long "a" "b") j (s/--> Long "a" "b")]
      {:on-violation (fn [_] (swap! faults inc))}
      (a/go (a/>! (k "a" "b") (read-string "oops")))
      (a/go (a/>! (j "a" "b") (a/<! (k "a" "b"))))
      (a/<!! (j "a" "b")))
    (is (= 2 @faults))))
