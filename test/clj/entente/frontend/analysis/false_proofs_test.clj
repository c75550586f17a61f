(ns entente.frontend.analysis.false-proofs-test
  "Programs that really send a wrong payload, in ways that a model could overlook. Each must be left
  to run time, and must fail there."
  (:require
   [clojure.string :as str]
   [clojure.test :refer [deftest is testing]]
   [entente.async :as a]
   [entente.frontend.analysis.sending :refer [caught caught-at-times sending unknown]]
   [entente.gradual :as g]
   [entente.impl.frontend.analysis :as analysis]
   [entente.opaque :as opaque]
   [entente.runtime.support :as support :refer [reason thrown]]
   [entente.spec :as s]
   [entente.test :as et])
  (:import
   (java.util.function DoubleFunction DoubleSupplier)))

(defrecord Price [^double amount])

(defrecord Tally [^long n])

(deftest lookups-in-what-may-be-nil
  (caught (or (:id (first (drop (unknown 2) [{:id 1} {:id 2}]))) "none"))
  (caught (let [[_ & words] (str/split (unknown "quit") #" ")] (if (nth words 0) 1 "none"))))

(deftest answers-that-depend-on-a-class-or-on-identity
  (caught (get [1 2] (byte 1) "none"))
  (caught (try (nth (ex-info "" {}) -1 "none") (catch Exception _ 1)))
  (caught (let [xs (list 1)] (try (str (compare xs xs)) (catch ClassCastException _ 1)))))

(deftest a-lazy-seq-that-has-no-end-on-some-paths
  (caught (or (first (for [host (unknown ["alpha"]) _ (repeat :again)] host)) 1))
  (caught (first (lazy-seq (if (unknown true) (map str (cycle [1 2])) [100]))))
  (is (= 80 (sending g/session (first (for [_ (unknown [1]) port (cycle [80 443])] port))))))

(deftest answers-that-look-as-if-they-were-known
  (testing "some-fn gives nil for false once it has four functions"
    (caught-at-times (if (nil? ((some-fn neg? zero? even? string?) 1)) "none" 1))
    (is (et/proved? (sending g/check (if (false? ((some-fn neg? zero? even?) 1)) 1 "none")))))
  (testing "case compares hash codes"
    (caught (case (compare 1 2) -1 0 nil 1 "other"))
    (caught (case [(Integer/valueOf -1)] [-1] 0 "other"))
    (is (et/proved? (sending g/check (case 1.5 1.5 1 "other"))))
    (is (et/proved? (sending g/check (case (compare 1 2) -1 0 1 1 "other")))))
  (testing "into hands its transducer a transient"
    (caught (let [twice (fn [rf] (fn ([acc] (rf acc)) ([acc x] (rf acc x) (rf acc x))))]
              (if (next (into [] twice [1])) "two" 1)))
    (caught (if (vector? (into [] (fn [rf] (fn ([acc] acc) ([acc x] (rf acc x)))) [1])) 1 "open")))
  (testing "an array map that grows becomes a hash map"
    (caught (let [m (unknown (apply array-map (range 128)))
                  is-small? #(instance? clojure.lang.PersistentArrayMap %)]
              (if (and (is-small? m) (not (is-small? (assoc m :one :more)))) "grown" 1))))
  (testing "iterate casts its function at once"
    (caught (try (take 2 (iterate 5 1)) 1 (catch ClassCastException _ "no function"))))
  (testing "reduce-kv need not call its function on a value that is reduced already"
    (caught (reduce-kv (fn [_ _ _] 1) (reduced "early") (hash-map 1 2))))
  (testing "objects of two classes may be equal"
    (caught (if (= (java.sql.Date. 0) (java.sql.Timestamp. 0)) "same" 1)))
  (testing "a number can change between two comparisons"
    (caught (let [left (java.util.concurrent.atomic.AtomicLong. 1)]
              (if (pos? left) (do (.decrementAndGet left) (if (pos? left) 1 "done")) 0))))
  (testing "only doseq does not care whether a seq is chunked"
    (caught (if (clojure.core/chunked-seq? (seq [1 2])) "chunked" 1))))

(deftest a-payload-that-is-like-a-vector-may-be-a-map-entry
  (is (= :entente/violation
         (reason (thrown (g/session [k (s/cat (s/--> (s/like [Long Long]) "a" "b")
                                              (s/--> Long "b" "a"))]
                           (a/thread (a/>!! (k "a" "b") (unknown (first {1 2})))
                                     (a/<!! (k "b" "a")))
                           (let [pair (a/<!! (k "a" "b"))]
                             (a/>!! (k "b" "a") (if (empty pair) 1 "entry")))))))))

(deftest a-primitive-field-converts-what-it-is-given
  (caught (:amount (assoc (unknown (->Price 2.5)) :amount 10)))
  (is (= 2 (sending g/session
                    (:n (reduce (fn [t _] (update t :n inc)) (->Tally 0) (unknown [1 2]))))))
  (is (et/proved? (sending g/check (:n (->Tally (unknown 1)))))))

(g/defn area [_ _] 1)

(g/defn half [^long _] 1)

(g/defn parse-all [texts]
  (map #(Long/parseLong %) texts))

(deftest calls-that-throw-inside-try
  (caught (let [xs (parse-all ["1" "x"])] (try (apply area xs) (catch Exception _ "bad"))))
  (caught (let [xs (parse-all ["1" "x"])] (try (if (= xs [1 2]) 1 2) (catch Exception _ "bad"))))
  (caught (let [x (unknown nil)] (try (half x) (catch Exception _ "bad"))))
  (caught (let [ms (unknown nil)] (try (a/timeout ms) 1 (catch Exception _ "bad"))))
  (caught (let [size (unknown :many)] (try (a/chan size) 1 (catch Exception _ "bad")))))

(g/defn nesting [n]
  (if (pos? n) (inc (nesting (dec n))) 0))

(deftest throws-that-no-call-shows
  (testing "the stack overflows"
    (caught (try (nesting (long (unknown 1e9))) (catch StackOverflowError _ "deep"))))
  (testing "a lazy seq of unknown length throws where it is compared"
    (caught (let [xs (parse-all (unknown ["1" "x"]))]
              (try (if (= xs [1 2]) 1 2) (catch Exception _ "bad")))))
  (testing "a sorted map refuses the keys of a map that it is compared with"
    (caught (let [m (unknown (sorted-map :a 1))] (try (= {1 1} m 1) 1 (catch Exception _ "bad")))))
  (testing "nil cannot be locked"
    (caught (let [lock (unknown nil)] (try (locking lock 1) (catch Exception _ "bad")))))
  (testing "boxed numbers overflow where primitives do not"
    (caught (try (apply - [-1 -9223372036854775808]) (catch Exception _ "bad"))))
  (testing "an interrupt passes a finally on its way to a catch"
    (is (not (et/proved? (sending g/check (try (try (a/<!! (a/go 1)) (finally nil))
                                               (catch InterruptedException _ "stopped"))))))))

(g/defn until [done?]
  (fn [rf] (fn ([r] (rf r)) ([r x] (cond-> (rf r x) (done? x) reduced)))))

(g/defn with-footer [rf]
  (fn ([r] (rf (rf r "end"))) ([r x] (rf r x))))

(deftest transducers-that-stop-flush-or-throw
  (caught (let [c (a/chan 1 with-footer)]
            (a/close! c)
            (if (unknown true) (or (a/<!! c) 0) 1)))
  (caught (let [c (a/chan 2 (until #{:end}))] (a/>!! c (unknown :end)) (if (a/>!! c 1) 1 "closed")))
  (caught (let [out (a/chan 2)
                xf (comp (mapcat (fn [x] [x 0])) (map #(/ 1 %)))]
            (a/pipeline 1 out xf (a/to-chan! [2]) true (fn [_] nil))
            (or (a/<!! out) 0)))
  (testing "a nil output goes to the handler"
    (is (= 7 (sending g/session (let [c (a/chan 1 (map :id) (fn [_] 7))] (a/>!! c {}) (a/<!! c)))))
    (is (= 7 (sending g/session (let [c (a/chan 1)]
                                  (a/pipeline 1 c (map :id) (a/to-chan! [{}]) true (fn [_] 7))
                                  (a/<!! c)))))))

(defn- answer-later [reply]
  (future (a/>!! reply "late")))

(deftest a-timeout-is-an-ordinary-channel
  (caught (let [reply (a/timeout 60000)] (a/go (a/>! reply "text")) (or (a/<!! reply) 0)))
  (caught (let [reply (a/timeout 70000)] (answer-later reply) (or (a/<!! reply) 0)))
  (is (et/proved? (sending g/check (or (a/<!! (a/timeout 1)) 0)))))

(deftest a-character-is-no-size-for-a-partition
  (caught (try (partition-all (if (unknown true) \c 2)) 1 (catch ClassCastException _ "text"))))

(deftest an-alts-may-not-get-as-far-as-a-bad-port
  (caught (let [c (doto (a/chan 1) (a/>!! "text"))] (first (a/alts!! [c nil] :priority true)))))

(deftest channels-on-one-buffer-object
  (caught (let [shared (a/buffer 2)
                [one other] [(a/chan shared) (a/chan shared)]]
            (a/>!! one "text")
            (a/>!! other 1)
            (a/<!! other)))
  (is (et/proved? (sending g/check (a/<!! (doto (a/chan (a/buffer 2)) (a/>!! 1))))))
  (testing "each (k p q) gets one of its own"
    (is (= [1 "text"]
           (g/session [k (s/par (s/-->> String "a" "b") (s/-->> Long "a" "c"))]
             {:buffer (constantly (a/buffer 2))}
             (a/>!! (k "a" "b") "text")
             (a/>!! (k "a" "c") 1)
             [(a/<!! (k "a" "c")) (a/<!! (k "a" "b"))])))))

(def limit 1)

(g/defn reload! []
  (alter-var-root #'limit (constantly "many")))

(defn- reload-plainly! []
  (alter-var-root #'limit (constantly "many")))

(defn- start-up! []
  (reload-plainly!))

(defn- redefine! []
  #_{:clj-kondo/ignore [:inline-def]}
  (def limit "many"))

(deftest a-var-that-changes-during-the-session
  (with-redefs [limit 1]
    (caught (do (reload!) limit)))
  (with-redefs [limit 1]
    (caught (do (start-up!) limit)))
  (with-redefs [limit 1]
    (caught (do (redefine!) limit)))
  (testing "code that is not followed draws a warning"
    (with-redefs [limit 1]
      (let [change (fn [] (alter-var-root #'limit inc))]
        (is (re-find #"limit changed while a session ran"
                     (first (support/logged (fn [_] (sending g/session (do (change) limit)))))))))))

(defmulti ^:private price identity)

(defmethod price :default [_] 1)

(deftest a-method-that-is-added-during-the-session
  (is (empty? (support/logged
                (fn [_] (caught (do (defmethod price :new [_] "unknown") (price :new)))))))
  (remove-method price :new)
  (testing "code that is not followed draws a warning"
    (let [add (opaque/function #(defmethod price :late [_] 2))]
      (is (re-find #"A multimethod changed while a session ran"
                   (first (support/logged
                            (fn [_] (sending g/session (do (add) (price :late)))))))))
    (remove-method price :late)))

(defmulti ^:private fee identity)

(defmethod fee :default [_] "unknown")

(defmethod fee ::waived [_] 0)

(defmethod price ::quoted [_] "on request")

(defprotocol Weighed
  (weight [this]))

(extend-protocol Weighed
  Object
  (weight [_] 1))

(deftest other-changes-of-dispatch-during-the-session
  (support/logged
    (fn [_]
      (caught (do (remove-method fee ::waived) (fee ::waived)))
      (caught (do (derive ::bulky ::quoted) (price ::bulky)))
      (caught (do (extend-type Tally Weighed (weight [_] "light")) (weight (->Tally 1))))))
  (defmethod fee ::waived [_] 0))

(deftest a-multimethod-is-no-fn
  (caught (if (fn? price) 1 "not a fn")))

(defprotocol Rendered
  (render [this]))

(extend-protocol Rendered
  Object
  (render [_] 1)
  clojure.lang.IPersistentCollection
  (render [_] "collection")
  clojure.lang.APersistentSet
  (render [_] 3)
  java.io.Serializable
  (render [_] 5))

(defprotocol Shown
  (show [this]))

(extend-protocol Shown
  Object
  (show [_] 1)
  clojure.lang.IPersistentCollection
  (show [_] "collection")
  clojure.lang.IPersistentVector
  (show [_] 2))

(deftest a-protocol-that-is-extended-to-interfaces
  (testing "an interface comes before Object"
    (caught-at-times (show {:id 1}))
    (caught-at-times (show (->Tally 1)))
    (is (et/proved? (sending g/check (show "text")))))
  (testing "the narrowest interface is used"
    (is (et/proved? (sending g/check (show [1]))))
    (is (= 2 (sending g/session (show [1])))))
  (testing "a superclass comes before any interface"
    (is (et/proved? (sending g/check (render #{1}))))
    (is (= 3 (sending g/session (render #{1})))))
  (testing "Clojure may choose either of two unrelated interfaces"
    (is (not (et/proved? (sending g/check (render {:id 1})))))))

(deftype Gauge [level]
  clojure.lang.Counted
  (count [_] (reset! level "read") 0))

(deftype Header [text]
  Object
  (equals [_ other] (.equalsIgnoreCase ^String text (str other))))

(deftest a-type-may-equal-a-value-of-another-class
  (caught (if (= (->Header "Accept") "accept") "same" 1)))

(definterface Meter
  (^double scaled [^double n])
  (^Object read [^int n])
  (^Object read [^String text]))

(deftype Dial []
  Meter
  (scaled [_ n] n)
  (^Object read [_ ^int _n] 1)
  (^Object read [_ ^String _text] "text"))

(deftype Label [text])

(deftest a-java-method-has-its-declared-types
  (testing "a primitive type converts the result or an argument"
    (caught-at-times (.scaled (Dial.) 1))
    (caught-at-times (.getAsDouble (reify DoubleSupplier (getAsDouble [_] (identity 1)))))
    (caught-at-times (or (.run (reify Runnable (run [_] 1))) "void"))
    (caught-at-times (.apply (reify DoubleFunction (apply [_ n] n)) 1)))
  (testing "the compiler chooses among overloads"
    (caught (.read (Dial.) "a")))
  (testing "a wrong hint throws"
    (caught (let [box (identity (->Header 1))]
              (try (.-text ^Label box) (catch ClassCastException _ "bad")))))
  (testing "other methods are still followed"
    (is (et/proved? (sending g/check (.call (reify Callable (call [_] 1))))))
    (is (et/proved? (sending g/check (let [c (a/chan 1)]
                                       (.run (reify Runnable (run [_] (a/>!! c 1))))
                                       (a/<!! c)))))))

(defprotocol Stoppable
  (close [this] [this force?]))

(extend-protocol Stoppable
  Object
  (close ([_] "stopped") ([_ _] "stopped")))

(defrecord Batch [size])

(deftest members-that-only-share-a-name
  (testing "a protocol's method is not that of another interface"
    (caught (close (reify java.io.Closeable (close [_] 1))))
    (is (et/proved? (sending g/check (close (reify Stoppable (close [_] 1)))))))
  (testing "a record's method comes before its field"
    (caught (if (= 5 (.size (->Batch 5))) 1 "the number of keys"))
    (is (et/proved? (sending g/check (.-size (->Batch 5)))))
    (is (et/proved? (sending g/check (.text (Label. 5)))))))

(defprotocol Ready
  (ready? [this] [this x]))

(definterface Flag
  (ready_QMARK_ []))

(definterface Probe
  (ready_QMARK_ [^String x]))

(deftype Sensor []
  Probe
  (^Object ready_QMARK_ [_ ^String _x] 1)
  Ready
  (^Object ready? [_ ^Object _x] "the protocol's"))

(deftest methods-that-share-a-name-in-java
  (testing "one method serves both names"
    (caught-at-times (try (ready? (reify Ready (ready? [_ _] 1) Flag (ready_QMARK_ [_] "text")))
                          (catch Throwable _ 1))))
  (testing "a protocol's method is not another interface's overload"
    (caught (ready? (Sensor.) "a"))
    (caught (ready? (reify
                      Probe
                      (^Object ready_QMARK_ [_ ^String _x] 1)
                      Ready
                      (^Object ready? [_ ^Object _x] "the protocol's"))
                    "a")))
  (is (et/proved? (sending g/check (ready? (reify Ready (ready? [_] 1)))))))

(defprotocol Started
  :extend-via-metadata true
  (start [this]))

(defrecord Server []
  Started
  (start [_] 1))

(defrecord Client []
  Started
  (start [_] 1))

(def ^:private stubbed (with-meta (->Client) {`start (constantly "stub")}))

(deftest metadata-may-come-before-an-own-method
  ;; That is so only until the protocol's function has cached the class.
  (-reset-methods Started)
  (caught (apply start [(with-meta (->Server) {`start (constantly "stub")})]))
  (caught (apply start [(with-meta (reify Started (start [_] 1)) {`start (constantly "stub")})]))
  (caught (apply start [stubbed]))
  (is (et/proved? (sending g/check (apply start [(with-meta (->Server) {:doc "a server"})])))))

(deftest objects-that-throw-as-they-are-made-or-called
  (caught (try (close (reify Stoppable (close [_] 1)) true)
               (catch AbstractMethodError _ "missing")
               (catch Exception _ 1)))
  (caught (try (java.io.UncheckedIOException. "no cause" nil) 1 (catch Exception _ "bad"))))

(deftest a-place-that-a-reify-hands-out
  (caught (let [level (atom 1)]
            (reset! (:level (meta ^{:level level} (reify Object))) "set")
            @level))
  (caught (let [level (atom 1)
                failure (reify clojure.lang.IExceptionInfo (getData [_] {:level level}))]
            (reset! (:level (ex-data failure)) "set")
            @level)))

(deftest an-object-that-runs-its-own-code-when-it-is-inspected
  (caught (let [level (atom 1)]
            (str [(reify Object (toString [_] (reset! level "shown")))])
            @level))
  (caught (let [level (atom 1)]
            (= (reify Object (equals [_ _] (reset! level "compared") true)) "text")
            @level))
  (caught (let [level (atom 1)]
            (count (->Gauge level))
            @level)))

(g/defn size [node]
  (reduce + 1 (map size (:children node))))

(deftest wide-and-recursive-code-is-within-the-budget
  (let [verdict #(binding [*ns* (the-ns 'entente.frontend.analysis.false-proofs-test)]
                   (:verdict (eval `(sending g/check (let [~'m (unknown {})] (long ~%))))))
        keywords (map #(keyword (str "k" %)) (range 700))]
    (is (= :proved (verdict '(size m))))
    (is (et/proved? (sending g/check (size (unknown {})))))
    (is (= :proved (verdict `(count ~(zipmap keywords (repeat {:id 1}))))))
    (is
      (= :proved (verdict `(count ~(into {} (for [k (take 30 keywords)] [k `(or (~k ~'m) 1)]))))))))

(deftest a-fault-in-the-checker-leaves-the-session-to-run-time
  (with-redefs [analysis/analyse (fn [_] (throw (ClassCastException. "planted")))]
    (let [report (sending g/check 1)
          outcome (atom nil)
          run #(binding [*ns* (the-ns 'entente.frontend.analysis.false-proofs-test)]
                 (reset! outcome (thrown ((eval '(fn [] (sending g/session "text")))))))]
      (is (not (et/no-findings? report)))
      (is (re-find #"checker failed.*planted" (with-out-str (g/explain report))))
      (is (re-find #"checker failed.*planted" (first (support/logged (fn [_] (run))))))
      (is (= :entente/violation (reason @outcome))))))
