(ns entente.async-test
  "entente.async with no protocol in sight."
  (:require
   [clojure.core.async :as async]
   [clojure.datafy :as datafy]
   [clojure.test :refer [are deftest is testing]]
   [entente.async :as a]))

(set! *warn-on-reflection* true)

(def ^:dynamic *level* :root)

(defn- drain [ch]
  (a/<!! (a/into [] ch)))

(deftest every-name-of-core-async-is-here
  (is (= [] (remove (ns-publics 'entente.async) (keys (ns-publics 'clojure.core.async))))))

(deftest operations-are-values
  (let [channels (repeatedly 3 #(a/chan 1))]
    (is (= [true true true] (mapv a/>!! channels [1 false 3])))
    (is (= [1 false 3] (mapv a/<!! channels)))
    (run! a/close! channels)
    (is (= [false nil] [(a/>!! (first channels) 1) (a/<!! (first channels))]))))

(deftest bad-arguments-are-named
  (is (thrown-with-msg? IllegalArgumentException #"nil" (a/>!! (a/chan 1) nil)))
  (is (thrown-with-msg? AssertionError #"nil" (a/alts!! [[(a/chan 1) nil]])))
  (is (thrown-with-msg? AssertionError #"at least one" (a/alts!! [])))
  (is (thrown-with-msg? AssertionError #"positive" (a/chan 0)))
  (is (thrown-with-msg? AssertionError #"needs a buffer" (a/chan nil (map inc))))
  (is (thrown-with-msg? IllegalArgumentException #"buffer must be" (a/chan :big)))
  (is (thrown-with-msg? AssertionError #">! used not in" (a/>! (a/chan) 1))))

(deftest a-channel-holds-1024-waiters
  (let [ch (a/chan)]
    (dotimes [_ 5000]
      (a/alts!! [ch] :default nil))
    (dotimes [i 1024]
      (a/put! ch i))
    (is (thrown-with-msg? AssertionError #"1024 pending puts" (a/put! ch :more)))
    (is (= (range 1024) (repeatedly 1024 #(a/poll! ch))))))

(deftest go-blocks-park-on-any-channel
  (doseq [make [a/chan async/chan]]
    (let [in (make)
          out (make)]
      (a/go-loop []
        (when-some [n (a/<! in)]
          (async/>! out (inc n))
          (recur)))
      (testing "Entente's operations in core.async's go"
        (is (= [2 out] (a/<!! (async/go (a/>! in 1) (a/alts! [out (a/chan)]))))))
      (testing "core.async's operations in Entente's go"
        (is (= [3 4] (async/<!! (a/go (async/>! in 2)
                                      [(async/<! out)
                                       (do (a/>! in 3)
                                           (first (async/alts! [out] :priority true)))])))))
      (a/close! in))))

(deftest go-blocks-are-ordinary-code
  (let [text "abc"
        n (long 2)]
    (are [expected block] (= expected (a/<!! block))
      nil (a/go)
      false (a/go false)
      :recur (a/go :recur)
      5 (a/go (+ n (.length text)))
      3 (a/go (let [m (a/<! (a/go 1))] (a/<! (a/go (+ m n)))))
      :caught (a/go (try (a/>! (a/chan) nil) (catch IllegalArgumentException _ :caught)))
      :none (a/go (a/alt! (a/chan) :taken :default :none))
      [:got 7] (a/go (a/alt! (a/go 7) ([v] [:got v]) [[(a/chan) 1]] :sent))
      :late (a/thread (a/alt!! (a/chan) :taken (a/timeout 1) :late))
      :io (a/io-thread :io)
      :called (a/thread-call (constantly :called)))))

(deftest bindings-are-conveyed
  (binding [*level* :bound]
    (is (= :bound (a/<!! (a/thread *level*))))
    (is (= :bound (a/<!! (a/go (a/<! (a/timeout 1)) *level*))))
    (is (= :bound (a/<!! (a/reduce (fn [_ _] *level*) nil (a/to-chan! [1])))))))

(deftest an-uncaught-exception-reaches-the-handler-and-closes-the-result
  (let [before (Thread/getDefaultUncaughtExceptionHandler)
        seen (a/chan 2)]
    (Thread/setDefaultUncaughtExceptionHandler
      (reify Thread$UncaughtExceptionHandler
        (uncaughtException [_ _ thrown] (a/put! seen (ex-message thrown)))))
    (try
      (is (= [nil "go"] [(a/<!! (a/go (throw (ex-info "go" {})))) (a/<!! seen)]))
      (is (= [nil "thread"] [(a/<!! (a/thread (throw (ex-info "thread" {})))) (a/<!! seen)]))
      (finally (Thread/setDefaultUncaughtExceptionHandler before)))))

(deftest an-interrupted-operation-is-withdrawn
  (doseq [make [a/chan async/chan]
          operation [a/<!! #(a/>!! % 1) #(a/alts!! [% (a/chan)])]]
    (let [ch (make)
          outcome (promise)
          thread (Thread. ^Runnable #(deliver outcome
                                              (try (operation ch)
                                                   (catch InterruptedException _ :interrupted))))]
      (.start thread)
      (.interrupt thread)
      (is (= :interrupted @outcome))
      (is (= [nil nil] [(a/poll! ch) (a/offer! ch 2)]))
      (a/put! ch 3)
      (is (= 3 (a/<!! ch))))))

(deftest channels-can-be-inspected
  (let [ch (a/chan 2)]
    (a/put! ch 1)
    (is (= {:put-count 0 :take-count 0 :closed? false
            :buffer {:type 'FixedBuffer :count 1 :capacity 2}}
           (dissoc (datafy/datafy ch) :obj)))))

(defn- taken-before-stalling
  "How many values (start source) takes while no one reads its output."
  [start]
  (let [source (a/chan)]
    (start source)
    (count (take-while #(a/alt!! [[source %]] true (a/timeout 150) false) (range 50)))))

(deftest combinators-give-what-core-async's-give
  (doseq [[name use] {'pipe #(% (a/to-chan! (range 5)) (a/chan))
                      'pipeline #(let [out (a/chan)]
                                      (% 3 out (mapcat range) (a/to-chan! (range 5))) out)
                      'pipeline-blocking #(let [out (a/chan)]
                                            (% 2 out (map (partial / 6)) (a/to-chan! [1 0 2]) true
                                               (constantly :oops))
                                            out)
                      'pipeline-async #(let [out (a/chan)]
                                         (% 2 out (fn [n ch] (a/onto-chan! ch [n n]))
                                            (a/to-chan! (range 4)))
                                         out)
                      'split #(second (% odd? (a/to-chan! (range 7)) 9 nil))
                      'reduce #(% (fn [sum n] (if (> n 3) (reduced sum) (+ sum n))) 0
                                  (a/to-chan! (range)))
                      'transduce #(% (partition-all 2) conj [] (a/to-chan! (range 5)))
                      'into #(% #{} (a/to-chan! [1 false 1]))
                      'to-chan! #(% (range 250))
                      'to-chan!! #(% [])
                      'to-chan #(% "ab")
                      'onto-chan!! #(doto (a/chan) (% [1 2]))
                      'map #(% + [(a/to-chan! [1 2 3]) (a/to-chan! [10 20])])
                      'merge #(a/into #{} (% [(a/to-chan! [1 2]) (async/to-chan! [3])]))
                      'take #(% 3 (a/to-chan! (range 9)))
                      'filter< #(% odd? (a/to-chan! (range 6)))
                      'remove< #(% odd? (a/to-chan! (range 6)))
                      'map< #(% inc (a/to-chan! (range 3)))
                      'mapcat< #(% range (a/to-chan! (range 4)))
                      'mapcat> #(let [out (a/chan)] (a/onto-chan! (% range out) (range 4)) out)
                      'unique #(% (a/to-chan! [1 1 2 1]))
                      'partition #(% 2 (a/to-chan! (range 5)))
                      'partition-by #(% odd? (a/to-chan! [1 3 2 5]))}]
    (is (= (drain (use (ns-resolve 'clojure.core.async name)))
           (drain (use (ns-resolve 'entente.async name))))
        name)))

(deftest combinators-read-as-far-ahead-as-core-async's
  (let [uses {'pipe #(%1 %2 (a/chan))
              'pipeline #(%1 2 (a/chan) (map inc) %2)
              'merge #(%1 [%2] 2)
              'map #(%1 inc [%2])}
        ahead (fn [library]
                (into {} (for [[name use] uses]
                           [name
                            (future (taken-before-stalling #(use (ns-resolve library name) %)))])))
        [theirs ours] (mapv ahead '[clojure.core.async entente.async])]
    (is (= (update-vals theirs deref) (update-vals ours deref)
           '{pipe 1 pipeline 4 merge 3 map 1}))))

(deftest a-mult-copies-to-every-tap
  (let [source (a/chan)
        hub (a/mult source)
        [one two gone closed] (repeatedly 4 #(a/tap hub (a/chan)))
        results (mapv #(a/into [] %) [one two])]
    (a/untap hub gone)
    (a/close! closed)
    (a/onto-chan! source [1 2 3])
    (is (= [[1 2 3] [1 2 3]] (mapv a/<!! results)))
    (is (identical? source (a/muxch* hub)))))

(deftest a-pub-routes-by-topic
  (let [source (a/chan)
        hub (a/pub source odd?)
        results (mapv #(a/into [] (a/sub hub % (a/chan))) [true false])]
    (a/onto-chan! source (range 5))
    (is (= [[1 3] [0 2 4]] (mapv a/<!! results)))))

(deftest a-mix-mutes-pauses-and-solos
  (let [out (a/chan)
        hub (a/mix out)
        [heard muted paused] (repeatedly 3 a/chan)]
    (a/toggle hub {heard {} muted {:mute true} paused {:pause true}})
    (a/put! paused :paused)
    (a/>!! muted :muted)
    (a/>!! heard :heard)
    (is (= :heard (a/<!! out)))
    (a/solo-mode hub :pause)
    (a/toggle hub {paused {:solo true}})
    (is (= :paused (a/<!! out)))
    (is (nil? (a/offer! heard :unread)))))

(defmacro ^:private using-hidden-local []
  'hidden)

(deftest go-blocks-of-both-libraries-nest
  (let [hidden 1]
    (is (= 1 (-> (using-hidden-local)
                 a/go async/<! a/go a/<! a/go a/<! async/go async/<! a/go a/<!!))))
  (let [names (mapv #(symbol (str "x" %)) (range 20))
        nested (nth (iterate #(list `a/go (list `a/<! %)) `(a/go (+ ~@names))) 8)]
    (is (= 190 (a/<!! (eval `(let [~@(interleave names (range))] ~nested)))))))

(deftest a-buffers-own-exception-goes-to-the-handler
  (doseq [chan [async/chan a/chan]]
    (let [handled (atom 0)]
      (is (true? (a/>!! (chan (a/sliding-buffer 0) nil (fn [_] (swap! handled inc) nil)) 1)))
      (is (= 1 @handled)))))
