(ns entente.frontend.analysis.ordinary-code-test
  "g/check follows Clojure as it is written, and says so when it has not seen something."
  (:require
   [clojure.core.async :as a]
   [clojure.set :as set]
   [clojure.test :refer [deftest is testing]]
   [clojure.tools.logging :as log]
   [entente.async :as ours]
   [entente.gradual :as g]
   [entente.opaque :as opaque]
   [entente.spec :as s]
   [entente.test :as et]
   [entente.util :as util]))

(defn- kinds [report]
  (mapv (juxt :kind :certainty) (:findings report)))

(defmacro ^:private passes-on
  "The call hands on the channel `c` in such a way that both a proof and a deadlock can be seen."
  [call]
  `(do (is (et/proved? (g/check [] (let [~'c (a/chan 1)] ~call (a/<!! ~'c)))))
       (is (= [[:deadlock :always]] (kinds (g/check [] (let [~'c (a/chan)] ~call (a/<!! ~'c))))))))

(defn- send-one [c] (a/>!! c 1))

(def ^:private by-def (fn [c] (send-one c)))

(defn- sender [message] (fn [c] (a/>!! c message)))

(def ^:private by-factory (sender 1))

(def ^:private by-partial (partial (fn [message c] (a/>!! c message)) 1))

(def ^:private by-comp (comp send-one first vector))

(def ^:private in-a-map {:send (with-meta (sender 2) {:wrapped true})})

(defmacro ^:private defsender [simple] `(defn ~simple [c#] (send-one c#)))

(defsender by-macro)

(defn ^:dynamic *by-dynamic* [c] (send-one c))

(deftest functions-however-they-were-made
  (passes-on (by-def c))
  (passes-on (by-factory c))
  (passes-on (by-partial c))
  (passes-on (by-comp c))
  (passes-on ((:send in-a-map) c))
  (passes-on (by-macro c))
  (passes-on (#'send-one c))
  (passes-on (*by-dynamic* c))
  (testing "a closure keeps what it captured"
    (is (et/proved? (g/check [] (let [c (a/chan 1)]
                                  ((:send in-a-map) c)
                                  (when-not (= 2 (a/<!! c)) (a/<!! c))))))))

(defprotocol Lifecycle
  :extend-via-metadata true
  (begin [this c]))

(defrecord Component []
  Lifecycle
  (begin [_ c] (send-one c)))

(extend-type Object
  Lifecycle
  (begin [_ _] nil))

(deftest a-protocol-that-metadata-can-extend
  (passes-on (begin (->Component) c))
  (testing "may have a method there for an object with none of its own"
    (let [stuck (with-meta {} {`begin (fn [_ _] @(promise))})]
      (is (not (:complete? (g/check [] (begin stuck nil))))))))

(deftest logging-is-taken-to-return
  (passes-on (do (log/info "Sending on" c) (send-one c))))

(deftest channels-in-sets
  (passes-on (run! send-one (set/difference #{c 1} #{1})))
  (is (et/proved? (g/check [] (loop [running (set (map #(a/go %) (range 8)))]
                                (when (seq running)
                                  (recur (disj running (second (a/alts!! (vec running))))))))))
  (testing "and a set that tasks join and leave"
    (is (et/proved? (g/check [] (let [in (a/to-chan! (range 20))]
                                  (loop [ports #{in}]
                                    (when (seq ports)
                                      (let [[x port] (a/alts!! (seq ports))]
                                        (recur (cond
                                                 (not= port in) (conj (disj ports port) in)
                                                 (nil? x) (disj ports in)
                                                 (< (count ports) 3) (conj ports (a/go x))
                                                 :else (conj (disj ports in) (a/go x)))))))))))))

(defn- taken-from [c]
  (lazy-seq (when-some [x (a/<!! c)] (cons x (taken-from c)))))

(deftest lazy-seqs-that-use-channels
  (passes-on (first (map (fn [_] (send-one c)) (list 1 2))))
  (is (et/proved? (g/check [] (doseq [x (taken-from (a/to-chan! [1 2 3]))] (println x)))))
  (is (et/proved? (g/check [] (run! a/<!! (for [i (range 3)] (a/thread i))))))
  (is (et/proved? (g/check [] (let [[c d] (repeatedly a/chan)]
                                (a/go (a/>! c 1) (a/>! d 2))
                                (is (= [1 2] (map a/<!! [c d])))))))
  (is (= [[:deadlock :always]]
         (kinds (g/check [] (let [c (a/chan 1)]
                              (a/>!! c 1)
                              (run! println (take-while some? (repeatedly #(a/<!! c)))))))))
  (testing "code that relies on chunks has a finding unless the source is sure to have them"
    (is (et/proved? (g/check [] (let [c (a/chan)]
                                  (first (map #(a/go (a/>! c %)) [1 2]))
                                  [(a/<!! c) (a/<!! c)]))))
    (is (= [[:deadlock :always]]
           (kinds (g/check [] (let [c (a/chan)]
                                (first (map #(a/go (a/>! c %)) (list 1 2)))
                                [(a/<!! c) (a/<!! c)])))))))

(def ^:private abort (a/promise-chan))

(deftest a-finding-that-an-outside-channel-must-bring-about-says-so
  (is (= [[:leak #{:unknown-value}]]
         (map (juxt :kind :needs)
              (:findings (g/check [] (let [c (a/chan)]
                                       (a/go (a/>! c 1))
                                       (a/alts!! [abort c])
                                       nil)))))))

(defprotocol Sender
  (send-to [this c]))

(defrecord Courier [message]
  Sender
  (send-to [_ c] (a/>!! c message)))

(deftype Repeater [times]
  Sender
  (send-to [this c] (dotimes [_ times] (a/>!! c this))))

(extend-protocol Sender
  String
  (send-to [text c] (a/>!! c text))
  nil
  (send-to [_ c] (send-one c)))

(def ^:private reified (reify Sender (send-to [_ c] (send-one c))))

(defmulti route (fn [message _] (:type message)))
(defmethod route ::parcel [_ c] (send-one c))
(defmethod route :default [_ _] nil)
(derive ::box ::parcel)

(deftest protocols-and-multimethods
  (passes-on (send-to (->Courier 1) c))
  (passes-on (.send-to (->Courier 1) c))
  (passes-on (send-to (->Repeater 1) c))
  (passes-on (send-to "text" c))
  (passes-on (send-to nil c))
  (passes-on (send-to reified c))
  (passes-on (send-to (reify Sender (send-to [_ _] (send-one c))) nil))
  (passes-on (route {:type ::box} c))
  (testing "an unknown dispatch value may lead to any method"
    (is (= [[:deadlock :possible]]
           (kinds (g/check [] (let [c (a/chan 1)] (route (read) c) (a/<!! c)))))))
  (testing "checking defines no class anew"
    (is (true? (send-to (->Courier 1) (a/chan 1))))))

(defmulti late :type)
(defmethod late :default [_] nil)

(deftest a-method-that-is-added-is-seen-by-the-next-check
  (let [check #(kinds (g/check [] (late {:type :new})))]
    (is (= [] (check)))
    (defmethod late :new [_] (a/<!! (a/chan)))
    (is (= [[:deadlock :always]] (check)))
    (remove-method late :new)))

(deftest channels-in-atoms-and-exceptions
  (passes-on (let [place (atom {})] (swap! place assoc :reply c) (send-one (:reply @place))))
  (passes-on (let [place (volatile! nil)] (vreset! place c) (send-one @place)))
  (passes-on (try (throw (ex-info "failed" {:reply c}))
                  (catch Exception e (send-one (:reply (ex-data e)))))))

(s/defrole ::node)

(deftest networks
  (is (= [[:deadlock :always]] (kinds (g/check [] (a/<!! ((util/mesh a/chan [0 1]) 0 1))))))
  (is (et/proved? (g/check [k (s/--> Long (::node 0) (::node 1))]
                    (let [ring (util/ring ours/chan [0 1 2])]
                      (util/link-ring ring node k)
                      (ours/thread (ours/>!! (ring 0 1) 1))
                      (let [[_ c] (ours/alts!! (vec (util/takes ring [0 2] 1)))]
                        (when-not (= [0 1] [(util/putter-id ring c) (util/taker-id ring c)])
                          (ours/<!! c)))))))
  (is (et/proved? (g/check [k (s/--> Long "hub" (::node 1))]
                    (let [star (util/star ours/chan nil [0 1])]
                      (util/link-star star (constantly "hub") ::node k)
                      (ours/thread (ours/alts!! (vec (util/puts star [nil 1] [0 1]))))
                      (ours/<!! (star nil 1)))))))

(def ^:private sourceless (eval `(fn [] (a/<!! (a/chan)))))

(def ^:private jobs (a/chan))

(def ^:private ready (promise))

(defn- stuck [] (a/<!! (a/chan)))

(def ^:private java (opaque/function (constantly nil)))

(defmacro ^:private assumed [& body]
  `(let [report# (g/check [] ~@body)]
     (is (= [:cast false] ((juxt :verdict :complete?) report#)))
     (mapv :kind (:assumptions report#))))

(deftest what-may-wait-unseen-is-an-assumption
  (is (= [:unfollowed-code] (assumed (sourceless))))
  (is (= [:unfollowed-code] (assumed ((identity #'stuck)))))
  (is (= [:unfollowed-code] (assumed (pmap (fn [_] (stuck)) [1]))))
  (is (= [:outside-channel] (assumed (a/>!! jobs 1))))
  (is (= [:outside-wait] (assumed @ready)))
  (is (= [:outside-wait] (assumed (java.util.Objects/hashCode (fn [] (stuck))))))
  (is (not (et/no-findings? (g/check [] (sourceless)))))
  (is (not (et/no-findings? (g/check [] (java (a/chan))))))
  (is (et/no-findings? (g/check [] (a/>!! jobs 1))))
  (testing "but not a wait with an end, or Java"
    (is (et/proved? (g/check [] (a/alts!! [jobs (a/timeout 1)]) (a/put! jobs 1) (java)))))
  (testing "the operations of a session stay proved"
    (let [report (g/check [k (s/--> Long "a" "b")]
                   (ours/thread (ours/>!! (k "a" "b") 1))
                   @ready
                   (ours/<!! (k "a" "b")))]
      (is (= [:cast {["a" "b"] :off}] ((juxt :verdict :plan) report)))
      (is (= [:proved :proved] (map :status (:actions report)))))))

(defmacro ^:private pass-gate [latch]
  `(. ~latch await))

(deftest a-member-that-a-syntax-quote-has-qualified-is-known
  (let [report (g/check [] (let [gate (java.util.concurrent.CountDownLatch. 1)]
                             (pass-gate gate)))]
    (is (= [:deadlock] (map :kind (:findings report))))))

(deftest a-promise-that-java-completes-is-an-outside-wait
  (let [report (g/check [] (let [answer (promise)]
                             (java #(deliver answer 1))
                             (deref answer)))]
    (is (= [:outside-wait] (map :kind (:assumptions report))))
    (is (= (+ 2 (:line (:place report))) (:line (first (:assumptions report)))))
    (is (et/no-findings? report)))
  (is (= [:outside-wait] (assumed (let [done (java.util.concurrent.CountDownLatch. 1)]
                                    (java #(.countDown done))
                                    (.await done)))))
  (testing "also if only the callback may wait"
    (is (= [:outside-wait] (assumed (let [never (promise)] (java #(deref never)))))))
  (testing "but a channel that is delivered to it escapes"
    (is (:escapes (g/check [] (let [answer (promise), c (a/chan)]
                                (java answer)
                                (deliver answer c)
                                (a/<!! c)))))))

(defmacro ^:private needs [& body]
  `(mapv :needs (:findings (g/check [] ~@body))))

(deftest a-finding-says-what-it-rests-on
  (is (= [#{}] (needs (let [c (a/chan)] (a/go (a/offer! c 1)) (a/<!! c)))))
  (is (= [#{:timeout}]
         (needs (let [c (a/chan)] (a/go (a/>! c 1)) (a/alts!! [c (a/timeout 100000)]) nil))))
  (is (= [#{:throw}]
         (needs (let [c (a/chan)] (a/go (try (java) (a/>! c 1) (catch Exception _))) (a/<!! c)))))
  (is (= [#{:unknown-value}] (needs (let [c (a/chan)] (a/go (when (java) (a/>! c 1))) (a/<!! c)))))
  (testing "a call that throws only in theory, or inside an assertion, gives none"
    (is (= [] (needs (let [c (a/chan)]
                       (a/go (try (println) (a/>! c 1) (catch Exception _)))
                       (a/<!! c)))))
    (is (= [] (needs (let [c (a/chan)] (a/go (a/<! c)) (is (do (java) (a/>!! c 1)))))))))

(deftest a-mult-that-the-body-gives-away-puts-no-nil
  (is (= [] (kinds (g/check [] (let [source (a/chan), all (a/mult source)]
                                 (a/tap all (a/chan 1))
                                 (a/>!! source 1)
                                 all))))))

(deftest leaks-are-not-listed-in-every-combination
  (let [report (g/check [] (let [[c d e] [(a/chan) (a/chan) (a/chan)]]
                             (when (java) (a/go (a/<! c)))
                             (when (java) (a/go (a/<! d)))
                             (when (java) (a/go (a/<! e)))))]
    (is (<= 1 (count (:findings report)) 3))
    (is (= 3 (count (set (mapcat :sites (:findings report))))))))

(defn- parks [c] (a/<! c))

(defmacro ^:private with-late-message [port]
  `(kinds (g/check [] (let [~'c (a/chan 1)]
                        (a/alts!! [~port (a/timeout 1)])
                        (a/>!! ~'c :late)
                        (a/close! ~'c)))))

(deftest mistakes-with-go-blocks-and-timeouts
  (is (= [[:parking-outside-go :possible]] (kinds (g/check [] (a/go (parks (a/go 1))) nil))))
  (is (= [[:parking-outside-go :possible]] (kinds (g/check [] (a/go (mapv a/<! [(a/go 1)])) nil))))
  (is (= [[:blocking-in-go :possible]] (kinds (g/check [] (a/go (send-one (a/chan 1))) nil))))
  (is (= [[:blocking-in-go :possible]] (kinds (g/check [] (a/go @(future 1)) nil))))
  (is (et/proved? (g/check [] (a/go (a/thread (send-one (a/chan 1))) nil) nil)))
  (is (= [[:closed-timeout :possible]] (kinds (g/check [] (a/close! (a/timeout 1))))))
  (is (= [[:lost-message :possible]] (with-late-message (a/go (a/<! c)))))
  (is (= [] (with-late-message c)))
  (testing "the reader may give up after the take"
    (is (= [[:lost-message :possible]]
           (kinds (g/check [] (let [c (a/chan)]
                                (a/go (a/>! c 1))
                                (let [reader (a/go (a/<! c))]
                                  (when (java) (a/<!! reader))
                                  nil)))))))
  (testing "many readers that are all waited for do not multiply the states"
    (let [report (g/check [] (let [reader #(let [c (a/chan 1)] (a/>!! c %) (a/go (a/<! c)))]
                               (run! a/<!! (mapv reader (range 20)))))]
      (is (et/proved? report))
      (is (< (:states report) 500)))))

(deftest a-sure-throw-ends-its-process
  (is (= [[:deadlock :always]]
         (kinds (g/check [] (let [c (a/chan)]
                              (a/go (let [[x] (ex-info "as a value" {})] (a/>! c x)))
                              (a/<!! c)))))))

(defn- drain [c]
  (lazy-seq (when-some [x (a/<!! c)] (cons x (drain c)))))

(deftest a-lazy-recursion-is-followed-when-it-is-walked-whole
  (is (et/proved? (g/check [] (doall (drain (a/to-chan! [1 2]))))))
  (is (= [[:deadlock :always]]
         (kinds (g/check [] (doall (drain (doto (a/chan 1) (a/>!! 1)))))))))

(deftest two-locks-taken-in-either-order-may-deadlock
  (is (= [[:deadlock :possible]]
         (kinds (g/check [] (let [p (Object.) q (Object.)
                                  other (future (locking p (locking q 1)))]
                              (locking q (locking p 2))
                              @other))))))

(defmacro ^:private overflows? [& body]
  `(some #{[:overflow :possible]} (kinds (g/check [] (let [~'c (a/chan 2)] ~@body nil)))))

(deftest too-many-waiting-operations
  (is (overflows? (dotimes [i 2000] (a/put! c i))))
  (is (overflows? (dotimes [_ 2000] (a/go (a/<! c)))))
  (is (overflows? (a/thread (while (a/<!! c))) (while (java) (a/put! c 1))))
  (is (overflows? (dotimes [_ 600] (a/go (a/<! c))) (dotimes [_ 600] (a/go (a/<! c)))))
  (is (overflows? (while true (a/take! c identity))))
  (testing "but not below the limit, nor in a loop that is slowed"
    (is (not (overflows? (dotimes [_ 1000] (a/put! c 1)))))
    (is (not (overflows? (while true (a/put! c 1) (Thread/sleep 10)))))
    (is (not (overflows? (while true (a/put! c 1) (a/<!! (a/timeout 10))))))))

(defn- with-total [rf]
  (let [total (volatile! 0)]
    (fn
      ([result] (rf (rf result @total)))
      ([result x] (vswap! total + x) result))))

(deftest a-transducer-is-completed-on-every-take-after-the-close
  (is (some #{[:spin :always]}
            (kinds (g/check [] (let [c (a/chan 1 with-total)]
                                 (a/onto-chan! c [1 2])
                                 (while (a/<!! c))))))))

(defn- reporting-to [errors]
  (a/chan 1 (map #(quot 1 %)) (fn [_] (a/put! errors :failed) nil)))

(deftest a-transducer-may-hold-a-channel
  (is (et/proved? (g/check [] (let [errors (a/chan)]
                                (a/>!! (reporting-to errors) 0)
                                (a/<!! errors)))))
  (is (= [[:deadlock :always]]
         (kinds (g/check [] (let [errors (a/chan)]
                              (a/>!! (reporting-to errors) 1)
                              (a/<!! errors))))))
  (testing "which escapes with the transducer's own channel"
    (is (= [] (kinds (g/check [] (let [errors (a/chan)]
                                   (java.util.Objects/hashCode (reporting-to errors))
                                   (a/<!! errors)))))))
  (testing "and may use its own"
    (is (= [] (kinds (g/check [] (let [own (promise)
                                       c (a/chan 2 (map #(/ 1 %)) (fn [_] (a/put! @own 1) nil))]
                                   (deliver own c)
                                   (a/>!! c 0)
                                   (a/<!! c)))))))
  (testing "a handler that throws leaves the channel locked"
    (is (= [:outside-wait] (assumed (let [c (a/chan 1 (map #(/ 1 %)) #(throw %))]
                                      (try (a/>!! c 0) (catch Exception _))
                                      (a/<!! (a/thread (a/close! c))))))))
  (testing "but a wait on it holds a lock that is not followed"
    (let [report (g/check [] (let [log (a/chan 1)]
                               (a/>!! (a/chan 1 (map #(a/>!! log %))) 1)))]
      (is (= [:outside-wait] (map :kind (:assumptions report)))))))

(s/defsession ::exchange-protocol [n]
  (s/cat-every [_ (range n)] (s/--> Long (::node 0) (::node 1))))

(defn- exchange [protocol message]
  (let [m (ours/monitor protocol :n 2)
        c (ours/chan (node 0) (node 1) m {})]
    (ours/thread (dotimes [_ 2] (ours/>!! c message)))
    (dotimes [_ 2] (ours/<!! c))))

(def ^:private twice (exchange-protocol 2))

(deftest a-bare-monitor-is-checked-as-a-session-is
  (is (et/proved? (g/check [] (exchange (exchange-protocol 2) 1))))
  (is (et/proved? (g/check [] (exchange (s/session ::exchange-protocol [2]) 1))))
  (is (et/proved? (g/check [] (exchange twice 1))))
  (is (= [[:violation :always]] (kinds (g/check [] (exchange twice "text")))))
  (is (= [[:violation :always]] (kinds (g/check [] (exchange (exchange-protocol 1) 1)))))
  (testing "one call that makes two monitors is not followed"
    (is (not (:complete? (g/check [] (dotimes [_ 2] (exchange twice 1))))))))

(defmacro ^:private growth [& body]
  `(select-keys (:growth (g/check [] {:budget 2000 :count false} ~@body)) [:kind :slowing?]))

(deftest a-check-that-gives-up-names-what-grew
  (is (= {:kind :processes :slowing? false}
         (growth (let [c (a/chan)]
                   (while true (a/go (a/>! c 1)) (a/<!! (a/timeout 1)))))))
  (is (= {:kind :buffer :slowing? false}
         (growth (let [c (a/chan 100)]
                   (while (java) (a/>!! c (if (java) :x :y)))
                   (a/thread (while (a/<!! c))))))))
