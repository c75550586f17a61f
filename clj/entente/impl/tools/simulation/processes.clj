(ns entente.impl.tools.simulation.processes
  "Runs go blocks, threads, callbacks and timeouts as processes of a simulated run.

  A go block gives way by leaving its state machine, as it does to park. So go blocks take turns
  on one thread, which costs far less than passing the turn between threads."
  (:require
   [clojure.core.async]
   [clojure.core.async.impl.channels :as channels]
   [clojure.core.async.impl.protocols :as impl]
   [entente.impl.runtime.go :as go]
   [entente.impl.runtime.operation :as operation]
   [entente.impl.runtime.process :as process]
   [entente.impl.tools.simulation.operations :as operations]
   [entente.impl.tools.simulation.ports :as ports])
  (:import
   (clojure.lang Var)
   (entente.impl.runtime.go Request)
   (entente.impl.runtime.process Crash)
   (entente.impl.runtime.sessions Operation Operation$Kind Operation$Style)
   (entente.impl.runtime.simulation Run SimulatedProcess)
   (java.util.concurrent.atomic AtomicReferenceArray)))

(set! *warn-on-reflection* true)

(defn start!
  "Starts a go block or a thread. Each makes the channel for its value just before it starts."
  [^SimulatedProcess parent kind task]
  (set! (.-result (.spawn parent kind task)) (.-lastMade parent))
  (.point parent))

;;; Go blocks

(defn- continue-with
  "Ends this step of a go block. Its next is (step), once what was submitted has a result."
  [^SimulatedProcess process submitted step]
  (set! (.-nextStep process) step)
  (.clearPermit process)
  (if (and (instance? Operation submitted) (.suspend ^Operation submitted #(.unpark process)))
    (.suspend process)
    (.pause process))
  process/paused)

(defn- next-step
  "Takes the calling go block's next step, which at first is (start)."
  [start]
  (let [process (SimulatedProcess/current)
        step (or (.-nextStep process) start)]
    (set! (.-nextStep process) nil)
    (step)))

(defn- give-result [process ^AtomicReferenceArray state submitted]
  (.lazySet state go/value-slot (if (instance? Operation submitted)
                                  (do (operations/woken! process submitted)
                                      (operation/outcome submitted))
                                  submitted)))

(defn- submit!
  "Does a go block's operation. Gives its result, the Operation to wait in, or a Crash."
  [^SimulatedProcess process request style]
  (set! (.-isAtOperation process) true)
  (let [submitted (try (go/submit-request request style)
                       (catch Throwable thrown (process/->Crash thrown)))]
    (set! (.-isAtOperation process) false)
    (set! (.-intent process) nil)
    submitted))

(defn- resume-later
  "Ends the step of an operation. The next calls (resume thrown), which runs the machine on."
  [process state submitted resume]
  (continue-with process submitted
                 #(resume (if (instance? Crash submitted)
                            (.-thrown ^Crash submitted)
                            (try (give-result process state submitted)
                                 nil
                                 (catch Throwable thrown thrown))))))

(defn- branches-of [^Request request]
  (condp identical? (.-kind request)
    Operation$Kind/TAKE [(.-target request)]
    Operation$Kind/PUT [[(.-target request) (.-argument request)]]
    (.-target request)))

(defn- op-of [^Request request]
  (condp identical? (.-kind request) Operation$Kind/TAKE :take Operation$Kind/PUT :put :alts))

(defn park
  "Does the operation at which a go block's state machine has stopped, as a step of its own.

  `request` describes core.async's operation. If its port is a Request too, the operation is
  Entente's. Gives :recur if the machine is to go on at once, and otherwise `process/paused`."
  [^SimulatedProcess process ^AtomicReferenceArray state next-block ^Request request resume]
  (let [own? (instance? Request (.-target request))
        ^Request request (if own? (.-target request) request)
        style (if own? Operation$Style/CHECKED Operation$Style/TOLERANT)]
    (.lazySet state go/block-slot next-block)
    (operations/arrive! process
                        (op-of request)
                        (when (.isTraced (.-run process)) (branches-of request))
                        (.-place request))
    ;; core.async does give a line to the call at which a block parks.
    (when-let [place (.-place process)]
      (set! (.-place process) (with-meta place nil)))
    (if (.keepsTurn process)
      (let [submitted (submit! process request style)]
        (if (and (not (instance? Operation submitted))
                 (not (instance? Crash submitted))
                 (.keepsTurn process))
          (do (.lazySet state go/value-slot submitted)
              :recur)
          (resume-later process state submitted resume)))
      (continue-with process nil
                     (fn []
                       ;; A transducer sees the bindings of the process that puts.
                       (Var/resetThreadBindingFrame (.get state go/bindings-slot))
                       (resume-later process state (submit! process request style) resume))))))

(defn plain-resumer
  "The `resume` for one of core.async's own go blocks. (run state) is how core.async runs one."
  [run ^AtomicReferenceArray state]
  (fn [thrown]
    (when thrown
      (try
        (go/throw-into state thrown)
        ;; core.async closes the block's channel when its machine throws.
        (catch Throwable _ (.set state go/function-slot (fn [_] (throw thrown))))))
    (run state)))

(defn own-resumer
  "The `resume` for one of Entente's go blocks."
  [^SimulatedProcess process state]
  (fn [thrown]
    (when thrown
      (go/throw-into state thrown))
    ((.-machine process) nil)))

(defn start-routine!
  "Stands in for `process/routine`."
  [parent kind origin result advance on-end]
  (let [proc (process/start kind origin result)
        start (fn []
                (set! (.-machine (SimulatedProcess/current)) advance)
                (advance nil))
        step (fn [_]
               (let [reached (next-step start)]
                 ;; A combinator is no state machine, and gives the operation that it waits in.
                 (if (instance? Operation reached)
                   (continue-with (SimulatedProcess/current) reached #(advance reached))
                   reached)))]
    (start! parent kind #(process/run proc step on-end nil))))

;;; core.async's pool

(defn- wakes?
  "True for a task by which a channel gives a waiting operation its result. Others are go blocks."
  [task]
  (let [class-name (.getName (class task))]
    (or (.startsWith class-name "clojure.lang.")
        (.startsWith class-name "clojure.core.async.impl.channels")
        (.startsWith class-name "entente.impl.runtime."))))

(defn dispatch!
  "Stands in for core.async's `dispatch/run`, which is `original`."
  [^SimulatedProcess process original ^Runnable task]
  (cond
    (not (wakes? task)) (start! process :go #(next-step task))
    ;; The waiter may be an outsider, whose code must not become part of the run.
    (or (.hasOutsiders (.-run process)) (nil? (.-lastUsed process)))
    (.unsimulated process #(original task))

    :else (.withoutPoints process task)))

;;; Callbacks

(deftype Callback [^Run run origin function]
  clojure.lang.IFn
  (invoke [_ result] (function result)))

(def ^:private calls-back-on-waker?
  "Later versions of core.async run a callback on the thread that wakes it, unless told not to."
  (some? (resolve 'clojure.core.async/on-caller)))

(defn call-back
  "Stands in for `process/call-back`. It marks the callback as the run's, whoever wakes it."
  [^SimulatedProcess process original submitted callback on-caller? start-process]
  (original submitted
            (some->> callback (Callback. (.-run process) (.-place process)))
            on-caller?
            start-process)
  (when (instance? Operation submitted)
    (.point process)))

(defn call-later
  "Stands in for `process/call-later`, on any thread."
  [original proc callback result on-caller?]
  (if (instance? Callback callback)
    (let [^Run run (.-run ^Callback callback)
          waker (SimulatedProcess/current)
          task #(process/run proc (fn [_] (callback result) nil) nil nil)]
      (when-not (and on-caller?
                     calls-back-on-waker?
                     (identical? run (some-> waker .-run))
                     (.deferCallback waker task))
        (.perform run #(.spawn run :callback (.-origin ^Callback callback) task))))
    (original proc callback result on-caller?)))

;;; Timeouts

(defn timeout
  "A channel that closes after this much virtual time. It is shared with no other caller."
  [^SimulatedProcess process milliseconds]
  (let [port (channels/chan nil)]
    (set! (.-isTimeout (ports/record port)) true)
    (.after (.-run process) milliseconds #(impl/close! port))
    port))
