(ns entente.runtime.support
  "Sessions with no checker, so that every fault is left for the run time to find."
  (:require
   [clojure.test :as t]
   [clojure.walk :as walk]
   [entente.async :as a]
   [entente.impl.runtime.session :as session]
   [entente.impl.spec.automaton :as automaton])
  (:import
   (java.util.logging Handler LogRecord Logger)))

(set! *warn-on-reflection* true)

(defn config [protocols opts]
  {:opts opts
   :place {:file "session.clj" :line 1}
   :protocols (mapv (fn [protocol] {:automaton (automaton/automaton protocol)}) protocols)})

(defn- expand [runner bindings opts body]
  `(~runner (config ~(vec (take-nth 2 (rest bindings))) ~opts)
            (fn ~(vec (take-nth 2 bindings)) ~@body)))

(defmacro session [bindings opts & body]
  (expand `session/run bindings opts body))

(defmacro start [bindings opts & body]
  (expand `session/start bindings opts body))

(defmacro thrown
  "What body throws, or nil."
  [& body]
  `(try ~@body nil (catch Throwable thrown# thrown#)))

(defn reason [failure]
  (:reason (ex-data failure)))

(defmacro in-thread-and-go
  "Runs body twice, with `spawn`, `put`, `take` and `alts` standing for the blocking forms
  and then for the parking ones."
  [& body]
  `(do (t/testing "in threads"
         ~@(walk/postwalk-replace {'spawn `a/thread 'put `a/>!! 'take `a/<!! 'alts `a/alts!!} body))
       (t/testing "in go blocks"
         ~@(walk/postwalk-replace {'spawn `a/go 'put `a/>! 'take `a/<! 'alts `a/alts!} body))))

(defn await-true
  "Returns once (ready?) holds. The test runner ends a wait that is for ever."
  [ready?]
  (while (not (ready?))
    (Thread/sleep 1)))

(defn await-waiters
  "Returns once n parties of a handle, k or monitor wait."
  [watched n]
  (await-true #(<= n (count (filter (comp seq :waits) (:processes (session/status watched)))))))

(defn await-exit
  "Returns once no process of a handle or k is left."
  [watched]
  (await-true #(empty? (:processes (session/status watched)))))

(defn uncaught
  "The exceptions that reach the default handler during (f)."
  [f]
  (let [before (Thread/getDefaultUncaughtExceptionHandler)
        seen (atom [])]
    (Thread/setDefaultUncaughtExceptionHandler
      (reify Thread$UncaughtExceptionHandler
        (uncaughtException [_ _ thrown] (swap! seen conj thrown))))
    (try (f seen) (finally (Thread/setDefaultUncaughtExceptionHandler before)))
    @seen))

(defn logged
  "The messages that Entente logs during (f seen). `seen` is an atom of those so far."
  [f]
  (let [logger (Logger/getLogger "entente")
        seen (atom [])
        handler (proxy [Handler] []
                  (publish [^LogRecord record] (swap! seen conj (.getMessage record)))
                  (flush [])
                  (close []))]
    (.setUseParentHandlers logger false)
    (.addHandler logger handler)
    (try
      (f seen)
      (finally
        (.removeHandler logger handler)
        (.setUseParentHandlers logger true)))
    @seen))

(defn await-collected
  "Returns once the collector has cleared the weak reference."
  [^java.lang.ref.Reference reference]
  (await-true #(do (System/gc) (nil? (.get reference)))))
