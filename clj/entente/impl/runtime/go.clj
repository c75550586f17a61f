(ns entente.impl.runtime.go
  "Runs a go block, which is one of core.async's state machines, as a process.

  core.async parks only at its own <!, >! and alts!. So Entente's are macros that expand to
  core.async's on a Request, which is a stand-in channel that describes the real operation. That
  works in core.async's own go blocks too."
  (:require
   [clojure.core.async.impl.dispatch :as dispatch]
   [clojure.core.async.impl.protocols :as impl]
   [entente.impl.runtime.channel :as channel]
   [entente.impl.runtime.operation :as operation]
   [entente.impl.runtime.process :as process]
   [entente.impl.support.wording :as wording])
  (:import
   (clojure.lang Var)
   (entente.impl.runtime.goblocks Thrown)
   (entente.impl.runtime.sessions Operation Operation$Kind Operation$Style)
   (java.util.concurrent.atomic AtomicReferenceArray)))

(set! *warn-on-reflection* true)

;; Slots of core.async's state machine.
(def ^:const function-slot 0)
(def ^:const block-slot 1)
(def ^:const value-slot 2)
(def ^:const bindings-slot 3)
(def ^:private ^:const handlers-slot 4)

(defn- outcome-or-thrown [operation]
  (try (operation/outcome operation) (catch Throwable failure (Thrown. failure))))

(defn- submit [kind target argument style place]
  (cond
    (identical? kind Operation$Kind/TAKE) (operation/submit-take target style place)
    (identical? kind Operation$Kind/PUT) (operation/submit-put target argument style place)
    :else (operation/submit-alts target argument style place)))

(defn- answer-handler
  "Answers the handler of one of core.async's own go blocks."
  [submitted handler]
  (let [resume (impl/commit handler)]
    (cond
      (not (instance? Operation submitted)) (channel/->Box submitted)

      (.suspend ^Operation submitted
                (fn [] (dispatch/run #(resume (outcome-or-thrown submitted)))))
      nil

      :else (channel/->Box (outcome-or-thrown submitted)))))

;; The argument is a put's message or the options of an alts.
(deftype Request [kind target argument place]
  impl/ReadPort
  (take! [_ handler]
    (answer-handler (submit kind target argument Operation$Style/CHECKED place) handler))

  impl/WritePort
  (put! [this _ handler] (impl/take! this handler)))

(defn taking [port place]
  (Request. Operation$Kind/TAKE port nil place))

(defn putting [port message place]
  (Request. Operation$Kind/PUT port message place))

(defn choosing [place ports & {:as options}]
  (Request. Operation$Kind/ALTS ports options place))

(defn submit-request [^Request request style]
  (submit (.kind request) (.target request) (.argument request) style (.place request)))

(defn- park
  "Ends a block of the state machine: it goes on at once, or returns the operation to wait in."
  [^AtomicReferenceArray state next-block submitted]
  (.lazySet state block-slot next-block)
  (if (instance? Operation submitted)
    submitted
    (do (.lazySet state value-slot submitted)
        :recur)))

(defn park-take [state next-block port]
  (park state next-block (if (instance? Request port)
                           (submit-request port Operation$Style/CHECKED)
                           (operation/submit-take port Operation$Style/TOLERANT nil))))

(defn park-put [state next-block port message]
  (park state next-block (if (instance? Request port)
                           (submit-request port Operation$Style/CHECKED)
                           (operation/submit-put port message Operation$Style/TOLERANT nil))))

(defn park-alts [state next-block ports & {:as options}]
  (park state next-block (operation/submit-alts ports options Operation$Style/TOLERANT nil)))

(defn throw-into
  "Sends the machine to its handler of the exception. Throws that if there is none."
  [^AtomicReferenceArray state thrown]
  (.lazySet state value-slot thrown)
  (.lazySet state block-slot (or (first (.get state handlers-slot)) (throw thrown))))

(defn- resume-with
  "Gives the machine the operation's result, or sends it to the handler of what that throws."
  [^AtomicReferenceArray state operation]
  (try
    (.lazySet state value-slot (operation/outcome operation))
    (catch Throwable thrown (throw-into state thrown))))

(defn start
  "Starts a go block from its state machine. Gives its result channel."
  [origin machine]
  (let [^AtomicReferenceArray state (machine)
        result (process/result-channel)]
    (.lazySet state bindings-slot (Var/getThreadBindingFrame))
    (process/routine :go origin result
                     (fn [woken]
                       (when woken
                         (resume-with state woken))
                       (or (machine state) (.get state value-slot)))
                     (fn [value _] (process/deliver-result result value)))
    result))

(defn place
  "\"file:line\" of a form that is being expanded."
  [form]
  (let [line (or (:line (meta form)) (:line (meta (first form))) @clojure.lang.Compiler/LINE)]
    (str (wording/file-name *file*) ":" line)))

(defn origin
  "Where the form that is being expanded starts a process. See entente.impl.runtime.process."
  [form]
  {:place (place form)
   :site (str "entente-site-" (clojure.lang.RT/nextID))
   :direct? (true? (:direct? (meta (first form))))})
