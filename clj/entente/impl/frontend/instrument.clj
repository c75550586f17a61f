(ns entente.impl.frontend.instrument
  "Adds a few calls to users' `try` forms, by which the run time can follow them.

  - A `finally` that closes a channel notes the exception that is passing through it. If the
    protocol refuses the close, that exception becomes the session's failure.
  - A `catch Throwable` does not swallow the error that halts a process of a failed session.
  - A go block says when it enters and leaves a `catch` or a `finally`."
  (:require
   [entente.impl.frontend.forms :refer [call-of? like map-parts parts rewrite]])
  (:import
   (entente.impl.runtime.sessions Context)))

(set! *warn-on-reflection* true)

(def ^:private clause? (partial call-of? '#{catch finally}))

(defn- new-try?
  "False once it is instrumented, and while a threading macro has yet to give it its body."
  [form]
  (and (call-of? #{'try} form) (not (::done (meta form))) (not (clause? (second form)))))

(defn- closes-in-finally? [form]
  (and (call-of? #{'finally} (last form))
       (some #(and (symbol? %) (= "close!" (name %))) (parts (last form)))))

(defn- catches-throwable? [clause]
  (and (call-of? #{'catch} clause) ('#{Throwable java.lang.Throwable} (second clause))))

(defn- around-catch
  "The catch clause, with these forms before and after its body."
  [[head thrown binding & body :as clause] before after]
  (like clause `(~head ~thrown ~binding ~@before (let* [value# (do ~@body)] ~@after value#))))

(defn- noting-exception [form]
  (let [protected (rest (butlast form))]
    (like form
          `(try ~@(if (some clause? protected)
                    [(with-meta (apply list 'try protected) {::done true})]
                    protected)
                (catch Throwable thrown# (Context/unwinding thrown#) (throw thrown#))
                (finally ~@(rest (last form)) (Context/unwinding nil))))))

(defn- instrument-try [form]
  (let [halting #(cond-> % (catches-throwable? %) (around-catch nil [`(Context/afterCatch)]))]
    (-> (map-parts halting form)
        (cond-> (closes-in-finally? form) noting-exception)
        (vary-meta assoc ::done true))))

(defn process-code
  "Instruments the code of a process. Its macros need not have been expanded."
  [form]
  (rewrite #(and (new-try? %) (or (closes-in-finally? %) (some catches-throwable? %)))
           instrument-try
           form))

(def runs-elsewhere?
  "True for an expanded form whose parts may run later, or in another process."
  (partial call-of? '#{clojure.core.async/go clojure.core.async/io-thread clojure.core.async/thread
                       clojure.core/for deftype* fn* reify*}))

(def starts-process?
  (partial call-of? '#{entente.async/go entente.async/io-thread entente.async/thread}))

(defn cleanup-marks
  "Has the expanded body of a go block say when it enters and leaves a catch or finally. Its
  state machine has no such blocks for the run time to find in the bytecode."
  [form]
  (let [enter `(Context/cleaningUp true)
        leave `(Context/cleaningUp false)
        mark (fn [part]
               (cond
                 (call-of? #{'catch} part) (around-catch part [enter] [leave])
                 (call-of? #{'finally} part) (like part `(finally ~enter ~@(rest part) ~leave))
                 :else (cleanup-marks part)))]
    (cond
      (or (runs-elsewhere? form) (starts-process? form) (:unexpanded (meta form))) form
      (call-of? #{'try} form) (map-parts mark form)
      :else (map-parts cleanup-marks form))))
