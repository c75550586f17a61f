(ns entente.impl.tools.lts.counter
  "Shows quickly that a protocol with a counter has too many states.

  Any Clojure code may end a loop, so only running it tells an endless counter from one that stops
  at a million. But running the bodies alone is far cheaper than building their states. So this
  follows one run from call to call, keeps none of it, and counts states that surely differ.

  A call is new if one of its counters is outside the range seen so far. A state that holds a new
  call is unlike every state before it. The count is never too high: a part that is not understood
  here ends the run."
  (:require
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.node :as node]
   [entente.impl.spec.scope :as scope]
   [entente.impl.spec.sort]
   [entente.impl.spec.tree :as tree])
  (:import
   (clojure.lang Counted)
   (entente.impl.bridge StructuralKey)
   (entente.impl.spec.node Node)
   (entente.impl.spec.sort Bound)
   (java.lang.management ManagementFactory)
   (java.util ArrayDeque ArrayList HashMap List)))

(set! *warn-on-reflection* true)

(def ^:private ^:const never
  "The length of a part that is not known to finish."
  -1)

(def ^:private ^:const max-depth 64)
(def ^:private ^:const max-nested-calls 4)
(def ^:private ^:const max-pending 1024)

;; Arguments can grow, and then each body takes longer than the last. So the run is given up once it
;; is clearly slower than building. The clock decides only how soon the answer comes.
(def ^:private ^:const nanos-to-warm-up 1000000000)
(def ^:private ^:const nanos-per-state 20000)

;; A call that a run can get to, after this many `actions` of the body that it is in.
(deftype Reached [^Node call ^long actions])

(defn- as-node ^Node [part]
  (if (node/protocol? part) (tree/call-of part) part))

(defn- body [scope ^Node call]
  (let [build (.-build call)
        args (.-args call)]
    (case (count args)
      0 (build scope)
      1 (build scope (nth args 0))
      2 (build scope (nth args 0) (nth args 1))
      (apply build scope args))))

(defn- parts ^List [^Node item]
  (if (identical? :bind (.-op item))
    (conj (.-parts item) ((.-build item) (Bound. 0 nil nil)))
    (.-parts item)))

(defn- length
  "The actions of a run with which a part finishes, or `never`. Each leads to another state. It
  looks into this many nested `calls`."
  ^long [scope part ^long calls ^long depth]
  (let [item (as-node part)
        op (when (< depth max-depth) (.-op item))]
    ;; The limit on a body's parts also ends a search through too many calls.
    (scope/count-parts! scope 1)
    (case op
      (:sync :send :receive :close :any) 1
      :star 0
      :call (if (or (zero? calls) (.-history? item))
              never
              (let [inner (body scope item)
                    direct (length scope inner 0 (inc depth))]
                ;; A run through further calls may come back to a state, so it counts for one.
                (if (== never direct)
                  (min 1 (length scope inner (dec calls) (inc depth)))
                  direct)))
      (:alt :bind :cat :par :plus)
      (let [all (parts item)
            choice? (identical? :alt op)]
        (loop [index 0, so-far (if choice? never 0)]
          (if (== index (.size all))
            so-far
            (let [own (length scope (.get all index) calls (inc depth))]
              (cond
                (== never own) (if choice? (recur (inc index) so-far) never)
                (not choice?) (recur (inc index) (+ so-far own))
                :else (recur (inc index) (if (== never so-far) own (min so-far own))))))))
      never)))

(defn- add-reached!
  "Adds the calls that a run of the part can get to, given the actions `before` the part."
  [scope part ^ArrayList found before depth]
  (let [item (as-node part)
        op (when (< (long depth) max-depth) (.-op item))]
    (case op
      :call (when-not (.-history? item) (.add found (Reached. item before)))
      (:alt :bind :cat :par :plus :star)
      (let [all (parts item)
            in-order? (or (identical? :cat op) (identical? :bind op))]
        (loop [index 0, before (long before)]
          (when (< index (.size all))
            (add-reached! scope (.get all index) found before (inc (long depth)))
            (let [own (if (and in-order? (< (inc index) (.size all)))
                        (length scope (.get all index) max-nested-calls depth)
                        0)]
              (when-not (== never own)
                (recur (inc index) (+ before own)))))))
      nil)))

(defn- widen!
  "Adds a call's counters to the ranges, and says if the call is new. A counter is a whole number or
  the size of a collection, among the arguments or else among the values that the body closes over."
  [^HashMap ranges ^Node call]
  (let [build (.-build call)
        ^List values (if (zero? (count (.-args call))) (StructuralKey/parts build) (.-args call))
        ^longs known (.get ranges (class build))
        ^longs bounds (or known (long-array (take (* 2 (.size values))
                                                  (cycle [Long/MAX_VALUE Long/MIN_VALUE]))))]
    (when-not known
      (.put ranges (class build) bounds))
    (loop [index 0, widened 0]
      (if (< index (min (.size values) (quot (alength bounds) 2)))
        (let [value (.get values index)
              low (* 2 index)
              high (inc low)]
          (if (or (instance? Long value) (instance? Counted value))
            (let [n (long (if (instance? Long value) value (count value)))
                  inside? (and (<= (aget bounds low) n) (<= n (aget bounds high)))]
              (aset bounds low (min n (aget bounds low)))
              (aset bounds high (max n (aget bounds high)))
              (recur (inc index) (if inside? widened (inc widened))))
            (recur (inc index) widened)))
        (or (nil? known) (pos? widened))))))

(defn- new-calls
  "The new calls that a body leads to. If one of them is a recursion, it gives only that."
  ^List [scope ^Node call ranges]
  (let [found (ArrayList.)]
    (scope/begin-body! scope)
    (add-reached! scope (body scope call) found 0 0)
    (loop [index (dec (.size found)), recursion nil]
      (if (neg? index)
        (if recursion [recursion] found)
        (let [^Node next-call (.-call ^Reached (.get found index))]
          (cond
            (not (widen! ranges next-call)) (do (.remove found (int index))
                                                (recur (dec index) recursion))
            (identical? (class (.-build call)) (class (.-build next-call)))
            (recur (dec index) (.get found index))
            :else (recur (dec index) recursion)))))))

(defn- push!
  "Several calls of one body may share the states before them, so only a lone call counts those."
  [^ArrayDeque pending ^List calls]
  (if (== 1 (.size calls))
    (.push pending (.get calls 0))
    (doseq [^Reached reached calls
            :while (< (.size pending) max-pending)]
      (.push pending (Reached. (.-call reached) 0)))))

(defn- processor-nanos
  "The time that this thread has run, which a busy machine does not stretch. A virtual thread has no
  such clock, and gets the usual one."
  ^long []
  (let [nanos (try
                (.getCurrentThreadCpuTime (ManagementFactory/getThreadMXBean))
                (catch UnsupportedOperationException _ -1))]
    (if (neg? (long nanos)) (System/nanoTime) nanos)))

(defn- count-states ^long [scope protocol ^long enough]
  (let [ranges (HashMap.)
        pending (doto (ArrayDeque.) (.push (Reached. (tree/call-of protocol) 0)))
        deadline (+ (processor-nanos) nanos-to-warm-up)]
    ;; The thread's clock is slow to read, so the usual one says when to look at it.
    (loop [states 0, look-at (System/nanoTime)]
      (cond
        (or (<= enough states) (.isEmpty pending) (.isInterrupted (Thread/currentThread))) states

        (<= look-at (System/nanoTime))
        (let [left (- (+ deadline (* states nanos-per-state)) (processor-nanos))]
          (if (pos? left) (recur states (+ (System/nanoTime) left)) states))

        ;; A state shows the body of the call that it starts with, and not the call. So the actions
        ;; before a call count only once its body has proved to be new too.
        :else (let [^Reached reached (.pop pending)
                    calls (new-calls scope (.-call reached) ranges)]
                (push! pending calls)
                (recur (if (.isEmpty calls) states (+ states (.-actions reached))) look-at))))))

(defn more-states-than?
  "True only if the automaton's machine has more than `limit` states."
  [automaton limit]
  (let [tables (automaton/tables automaton)
        scope (.-scope tables)]
    (and (nil? (scope/outline scope))
         (locking tables
           (try
             (< (long limit) (count-states scope (automaton/protocol automaton) (inc (long limit))))
             (catch InterruptedException interrupted (throw interrupted))
             ;; Building reports a body that throws, if it gets there within the limit.
             (catch Exception _ false)
             (catch AssertionError _ false)
             (catch StackOverflowError _ false))))))
