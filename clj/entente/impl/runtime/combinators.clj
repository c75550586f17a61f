(ns entente.impl.runtime.combinators
  "core.async's operations on whole channels, such as pipe, merge and pipeline, as processes of the
  calling session. Each reads ahead and buffers exactly as core.async's does, so that the checker
  has one model for both."
  (:refer-clojure :exclude [into map merge reduce take transduce])
  (:require
   [clojure.core :as core]
   [entente.impl.runtime.channel :as channel]
   [entente.impl.runtime.continuations :as continuations :refer [from from-any to]]
   [entente.impl.runtime.operation :as operation :refer [close!]]
   [entente.impl.runtime.plain :as plain]
   [entente.impl.runtime.process :as process])
  (:import
   (entente.impl.runtime.sessions Context Failures Mode Operation$Style)))

(set! *warn-on-reflection* true)

(defn- closing [port close?]
  {:closes #(when close? [port])})

(defn pipe
  "Moves values from in to out, until in closes or out turns one down. Closes
  out when in closes, unless close? is false. Returns out."
  ([in out] (pipe in out true))
  ([in out close?]
   (continuations/start :pipe (closing out close?)
     (fn move []
       (from in (fn [value]
                  (cond
                    (some? value) (to out value #(when % (move)))
                    close? (close! out))))))
   out))

(defn- put!! [port message]
  (operation/block (operation/submit-put port message Operation$Style/CHECKED nil)))

(defn- take!! [port]
  (operation/block (operation/submit-take port Operation$Style/CHECKED nil)))

(defn- inner-chan [size]
  (channel/make-private! (channel/chan size)))

(defn- transformed
  "A closed channel of what the transducer makes of one value."
  [xform ex-handler value]
  (let [unhandled (volatile! nil)
        enforced? (some-> (.session (Context/current)) .mode (identical? Mode/ENFORCE))
        handler (or ex-handler
                    (if enforced?
                      (fn [thrown] (vreset! unhandled thrown) nil)
                      (fn [thrown] (Context/survived thrown) (channel/report-uncaught thrown))))
        outputs (channel/chan 1 xform handler)]
    (put!! outputs value)
    (plain/close! outputs)
    (when-let [thrown @unhandled]
      (throw thrown))
    outputs))

(defn- run-pipeline
  "Each value of in becomes a job, [value slot], and its slot joins a queue. A
  worker fills the slot with a channel of outputs, and the slots are emptied in order."
  [n out in close? start-worker]
  (assert (pos? n) "A pipeline needs at least one worker.")
  (let [jobs (inner-chan n)
        slots (inner-chan n)]
    (dotimes [_ n]
      (start-worker jobs slots))
    (continuations/start :pipeline {:made [jobs slots]}
      (fn feed []
        (from in (fn [value]
                   (if (nil? value)
                     (close! jobs)
                     (let [slot (inner-chan 1)]
                       (to jobs [value slot] (fn [_] (to slots slot (fn [_] (feed)))))))))))
    (letfn [(next-slot []
              (from slots (fn [slot]
                            (cond
                              slot (from slot emit)
                              close? (close! out)))))
            (emit [outputs]
              (from outputs (fn [value]
                              (if (nil? value)
                                (next-slot)
                                (to out value #(if % (emit outputs) (next-slot)))))))]
      (continuations/start :pipeline (assoc (closing out close?) :made [jobs slots]) next-slot))))

(defn pipeline
  "Like pipe, through the transducer xf, which n threads apply to each value on
  its own. Outputs keep the order of the inputs. ex-handler is as for chan;
  without one, an exception in xf is a fault of the session, if any. Returns a
  channel that closes when all is done."
  ([n out xf in] (pipeline n out xf in true nil))
  ([n out xf in close?] (pipeline n out xf in close? nil))
  ([n out xf in close? ex-handler]
   (run-pipeline n out in close?
                 (fn [jobs slots]
                   (process/thread :pipeline nil :mixed
                                   #(if-let [[value slot] (take!! jobs)]
                                      (do (put!! slot (transformed xf ex-handler value))
                                          (recur))
                                      (close! slots)))))))

(defn pipeline-async
  "Like pipeline, but (af value channel) must return at once, and see to it that
  its outputs are put on the channel and that the channel is closed."
  ([n out af in] (pipeline-async n out af in true))
  ([n out af in close?]
   (run-pipeline n out in close?
                 (fn [jobs slots]
                   (continuations/start :pipeline {:made [slots]}
                     (fn work []
                       (from jobs (fn [[value slot :as job]]
                                    (if job
                                      (let [outputs (channel/chan 1)]
                                        (af value outputs)
                                        (to slot outputs (fn [_] (work))))
                                      (close! slots))))))))))

(defn split
  "Returns two channels: of the values of in that satisfy pred, and of the
  others. Both close when in does. They are unbuffered unless buffers are given."
  ([pred in] (split pred in nil nil))
  ([pred in yes-buffer no-buffer]
   (let [yes (channel/chan yes-buffer)
         no (channel/chan no-buffer)]
     (continuations/start :split {:made [yes no]}
       (fn route []
         (from in (fn [value]
                    (if (nil? value)
                      (run! close! [yes no])
                      (to (if (pred value) yes no) value #(when % (route))))))))
     [yes no])))

(defn reduce
  "Returns a channel that gets the reduction of in's values with f, from init,
  once in closes or f gives a reduced value."
  [f init in]
  (letfn [(fold [total]
            (from in (fn [value]
                       (if (nil? value)
                         total
                         (let [total (f total value)]
                           (if (reduced? total) @total (fold total)))))))]
    (continuations/start :reduce nil #(fold init))))

(defn transduce
  "Like reduce, with (xform f), whose completion is applied to the result."
  [xform f init in]
  (let [f (xform f)]
    (continuations/start :transduce nil #(from (channel/make-private! (reduce f init in)) f))))

(defn into
  "Returns a channel that gets coll with all of in's values added, once in closes."
  [coll in]
  (reduce conj coll in))

(defn onto-chan!
  "Puts the items of coll on out, until out turns one down, and then closes out,
  unless close? is false. Returns a channel that closes afterwards. If walking
  coll can block, use onto-chan!!."
  ([out coll] (onto-chan! out coll true))
  ([out coll close?]
   (letfn [(finish [] (when close? (close! out)))
           (copy [items]
             (if items
               (to out (first items) #(if % (copy (next items)) (finish)))
               (finish)))]
     (continuations/start :onto-chan (closing out close?) #(copy (seq coll))))))

(defn onto-chan!!
  "Like onto-chan!, on a thread, so walking coll may block."
  ([out coll] (onto-chan!! out coll true))
  ([out coll close?]
   (let [copy (^:once fn* []
                (try
                  (loop [items (seq coll)]
                    (cond
                      (and items (put!! out (first items))) (recur (next items))
                      close? (close! out)))
                  (catch clojure.lang.ExceptionInfo thrown
                    (when (and close? (Failures/isFailure thrown))
                      (plain/close! out))
                    (throw thrown))))]
     (process/thread :onto-chan nil :mixed copy))))

(defn- filled-by [copy coll]
  (let [size (min 100 (bounded-count 100 coll))
        out (channel/chan (when (pos? size) size))]
    (if (pos? size)
      (copy out coll)
      (plain/close! out))
    out))

(defn to-chan!
  "Returns a channel of the items of coll, which closes after the last. It reads
  up to 100 ahead. If walking coll can block, use to-chan!!."
  [coll]
  (filled-by onto-chan! coll))

(defn to-chan!!
  "Like to-chan!, on a thread, so walking coll may block."
  [coll]
  (filled-by onto-chan!! coll))

(defn- throw-if-stopped
  "A callback reads a failure as a close. Only an outsider of a failed session is meant to."
  [port]
  (when-let [scope (channel/failed-scope port)]
    (when-not (.config scope)
      (throw (.failure scope)))))

(defn map
  "Returns a channel of f applied to the first values of all ins, then to the
  second, and so on. It closes when one of them does, and is unbuffered unless a
  buffer is given."
  ([f ins] (map f ins nil))
  ([f ins buffer]
   (let [ins (vec ins)
         out (channel/chan buffer)]
     (if (empty? ins)
       (plain/close! out)
       (continuations/start :map {:made [out]}
         (fn round []
           (from (continuations/gather ins true #(process/take! %1 %2 true))
                 (fn [values]
                   (if (some nil? values)
                     (do (run! throw-if-stopped ins)
                         (close! out))
                     (to out (apply f values) (fn [_] (round)))))))))
     out)))

(defn merge
  "Returns a channel of all values of all ins. It closes when they all have, and
  is unbuffered unless a buffer is given."
  ([ins] (merge ins nil))
  ([ins buffer]
   (let [out (channel/chan buffer)]
     (letfn [(forward [open]
               (if (empty? open)
                 (close! out)
                 (from-any open (fn [[value in]]
                                  (if (nil? value)
                                    (forward (core/into [] (remove #{in}) open))
                                    (to out value (fn [_] (forward open))))))))]
       (continuations/start :merge {:made [out]} #(forward (vec ins))))
     out)))

(defn take
  "Returns a channel of the first n values of in. It closes after them or when in
  does, and is unbuffered unless a buffer is given."
  ([n in] (take n in nil))
  ([n in buffer]
   (let [out (channel/chan buffer)]
     (letfn [(forward [left]
               (if (pos? left)
                 (from in (fn [value]
                            (if (nil? value)
                              (close! out)
                              (to out value (fn [_] (forward (dec left)))))))
                 (close! out)))]
       (continuations/start :take {:made [out]} #(forward n)))
     out)))
