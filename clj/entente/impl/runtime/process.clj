(ns entente.impl.runtime.process
  "Starts and runs processes: threads, routines (go blocks and their kin) and callbacks.

  An `origin` says where a process is started. It is nil, or a map that a macro made: the :place
  as \"file:line\", a name for the :site that tells two forms on one line apart, and :direct? if
  the form is outside any function, catch or finally of the parent."
  (:require
   [entente.impl.runtime.channel :as channel]
   [entente.impl.runtime.operation :as operation]
   [entente.impl.runtime.plain :as plain])
  (:import
   (entente.impl.runtime.channels Port)
   (entente.impl.runtime.sessions Context Failures Operation Operation$Style Proc)))

(set! *warn-on-reflection* true)

(defn start ^Proc [kind origin ^Port result]
  (Proc/start kind (:place origin) (:site origin) (true? (:direct? origin))
              (some-> result .channel)))

(defn- needs-printing?
  "A session throws its body's exception, and its own failure. Any other exception is printed as in
  core.async, and a bare monitor's failure only by the first party to die of it."
  [^Proc process thrown]
  (let [session (.session process)]
    (and (or (nil? session)
             (and (not (.isBody process)) (or (.hasEnded session) (not (.isStopped session)))))
         (or (not (Failures/isFailure thrown)) (Failures/claimReport thrown)))))

(defn- end [^Proc process on-end value thrown]
  (try
    (when thrown
      (.crash process thrown))
    (when on-end
      (on-end value thrown))
    (when (and thrown (needs-printing? process thrown))
      (channel/as-outsider (channel/report-uncaught thrown)))
    (finally (.exit process))))

(deftype Crash [thrown])

(def paused
  "What `advance` gives if it has itself seen to it that the process is run again."
  (Object.))

(defn run
  "Runs a process on this thread until it ends or is suspended.

  `advance` gets the operation that woke the process, at first nil, and gives
  the next operation to wait in or else the process's value. `on-end`, if there
  is one, gets that value and the uncaught exception."
  [^Proc process advance on-end woken]
  (let [context (Context/current)
        outer (.switchTo context process)]
    (try
      (loop [woken woken]
        (let [reached (try
                        (.advance process context advance woken)
                        (catch Throwable thrown (Crash. thrown)))]
          (cond
            (instance? Operation reached)
            (let [resume (fn [] (plain/dispatch #(run process advance on-end reached)))]
              (when-not (.suspend ^Operation reached resume)
                (recur reached)))

            (identical? paused reached) nil
            (instance? Crash reached) (end process on-end nil (.thrown ^Crash reached))
            :else (end process on-end reached nil))))
      (finally (.switchTo context outer)))))

(defn result-channel []
  (let [^Port result (channel/chan 1)]
    (.markAsResult (.channel result))
    result))

(defn deliver-result
  "Puts a process's value, unless nil, on its result channel, and closes that."
  [^Port result value]
  (.deliver (.channel result) value (Context/current)))

(defn- launch
  "Hands a process to an executor. One that cannot start must not be waited for."
  [^Proc process execute task]
  (try
    (execute task)
    (catch Throwable thrown
      (.exit process)
      (throw thrown))))

(defn run-on-thread
  "Runs f as the process on one of core.async's threads, with the caller's bindings."
  [process f workload on-end]
  (launch process
          #(plain/thread-call % workload)
          (fn [] (run process (fn [_] (f)) on-end nil) nil)))

(defn thread
  "Runs f as a process on a thread. Gives its result channel."
  [kind origin workload f]
  (let [result (result-channel)]
    (run-on-thread (start kind origin result) f workload
                   (fn [value _] (deliver-result result value)))
    result))

(defn- marking-thread [advance]
  (fn [woken]
    (.set plain/go-thread-mark true)
    (try (advance woken) (finally (.set plain/go-thread-mark false)))))

(defn routine
  "Starts a process that holds no thread while it waits. See `run`."
  [kind origin result advance on-end]
  (let [process (start kind origin result)
        advance (cond-> advance (and operation/go-checking? plain/go-thread-mark) marking-thread)]
    (launch process plain/dispatch #(run process advance on-end nil))))

(defn call-later [process callback result on-caller?]
  (if callback
    (let [advance (fn [_] (callback result) nil)]
      (plain/dispatch (if on-caller?
                        ^:on-caller? (fn [] (run process advance nil nil))
                        (fn [] (run process advance nil nil)))))
    (.exit ^Proc process)))

(defn call-back
  "Gives the result of what was submitted to the callback, which may be nil. Until that returns, a
  callback that has to wait is a process, which (start-process) makes."
  [submitted callback on-caller? start-process]
  (cond
    (instance? Operation submitted)
    (let [^Operation pending submitted
          process (start-process)
          wake #(call-later process callback (.uncheckedResult pending) on-caller?)]
      (.handOver pending process (some? callback))
      (when-not (.suspend pending wake)
        (wake)))

    (nil? callback) nil
    on-caller? (callback submitted)
    :else (call-later (start-process) callback submitted false))
  nil)

(defn start-callback []
  (start :callback nil nil))

(defn put!
  "Puts without waiting. Gives false only if the port was closed already."
  [port message callback on-caller?]
  (let [submitted (operation/submit-put port message Operation$Style/CHECKED nil)]
    (call-back submitted callback on-caller? start-callback)
    (or (instance? Operation submitted) submitted)))

(defn take! [port callback on-caller?]
  (call-back (operation/submit-take port Operation$Style/CHECKED nil)
             callback
             on-caller?
             start-callback))
