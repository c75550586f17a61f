(ns bench.rows.services
  "A job service whose protocol has a key, a reply channel and a deadline for each request."
  (:require
   [bench.harness :as harness]
   [bench.variants :refer [expect]]
   [clojure.core.async :as async]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s])
  (:import
   (java.lang ProcessHandle)
   (java.lang.management ManagementFactory)
   (java.time Duration)
   (java.util.concurrent CountDownLatch TimeUnit)))

(set! *warn-on-reflection* true)

(s/defroles ::client ::worker)

(s/defsession ::jobs [milliseconds]
  (s/causal
    (s/per-key [id :id]
      (s/bind [job (s/-->> (s/like {:type keyword?}) ::client ::worker)]
        (s/within milliseconds
          (s/via (:reply job)
            (s/lossy (s/-->> (s/like {:id id}) ::worker ::client))))))
    (s/close ::client ::worker)))

(s/defsession ::calls []
  (s/per-key [_ :id]
    (s/-->> map? ::client ::worker)
    (s/-->> map? ::worker ::client)))

(s/defsession ::talk []
  (s/per-key [_ :user]
    (s/-->> (s/like {:type :join}) ::client ::worker)
    (s/* (s/-->> (s/like {:type :say}) ::client ::worker))
    (s/-->> (s/like {:type :leave}) ::client ::worker)))

(def ^:private an-hour 3600000)
(def ^:private requests 20000)

(defmacro ^:private in-library
  "The body, with chan, >!! and <!! from a library."
  [library & body]
  `(let [~@(mapcat (fn [local] [local (symbol (name library) (name local))]) '[chan >!! <!!])]
     ~@body))

(defmacro ^:private serve-jobs [library queue n]
  `(in-library ~library
     (dotimes [id# ~n]
       (let [reply# (~'chan 1)]
         (~'>!! ~queue {:id id# :type :add :reply reply#})
         (let [job# (~'<!! ~queue)]
           (~'>!! (:reply job#) {:id (:id job#)}))
         (expect id# (:id (~'<!! reply#)))))))

(defmacro ^:private serve-calls [library calls replies]
  `(in-library ~library
     (dotimes [id# requests]
       (~'>!! ~calls {:id id#})
       (~'>!! ~replies {:id (:id (~'<!! ~calls))})
       (expect id# (:id (~'<!! ~replies))))))

(defn- job-queue [milliseconds options]
  (let [monitor (a/monitor (jobs milliseconds) options)]
    [monitor (a/chan 1 ::client ::worker monitor {})]))

(defn- open-job!
  "Has a job taken, and gives its reply channel."
  [queue id]
  (a/>!! queue {:id id :type :add :reply (a/chan 1)})
  (:reply (a/<!! queue)))

(defn- talking
  "A round in which n users have joined, and each message is from the one that `pick` chooses."
  [n pick]
  (let [inbox ((a/monitor ::talk) ::client ::worker)
        pass! (fn [user type] (a/>!! inbox {:user user :type type}) (a/<!! inbox))
        turn (long-array 1)]
    (dotimes [user n] (pass! user :join))
    #(dotimes [_ requests] (pass! (pick (aset turn 0 (inc (aget turn 0))) n) :say))))

(defn- replacing
  "A round that keeps n jobs open. Each request answers one that `pick` chooses, and replaces it."
  [n pick]
  (let [[_ queue] (job-queue an-hour {})
        ids (long-array (range n))
        replies (object-array (map #(open-job! queue %) (range n)))
        next-id (long-array [n])]
    #(dotimes [_ requests]
       (let [id (aset next-id 0 (inc (aget next-id 0)))
             at (int (pick id n))
             reply (aget replies at)]
         (a/>!! reply {:id (aget ids at)})
         (a/<!! reply)
         (aset ids at id)
         (aset replies at (open-job! queue id))))))

(defn nanos-with-open-keys
  "The processor time of one request with n open keys: on the calling thread, and in the whole JVM,
  which includes the collector."
  [work order n]
  (let [round (({:talking talking :replacing replacing} work)
               n
               ({:in-turn #(rem (long %1) (long %2)) :scattered #(mod (hash %1) (long %2))} order))
        clocks (fn []
                 [(.getCurrentThreadCpuTime (ManagementFactory/getThreadMXBean))
                  (.toNanos ^Duration (.get (.totalCpuDuration (.info (ProcessHandle/current)))))])
        _ (dotimes [_ 50] (round))
        before (clocks)]
    (dotimes [_ 50] (round))
    (mapv #(/ (- (double %1) (double %2)) (* 50 (long requests))) (clocks) before)))

(defn- open-keys-row
  "Each size has its own JVM, so that the small one does not pay for collecting the large one. The
  heap is touched at the start, since the small one would otherwise pay more for fresh pages."
  [work order]
  {:name (str "million-keys/" (name work) "-" (name order)) :target 3 :slow true
   :measure (fn []
              (let [[few many] (for [n [10 1000000]]
                                 (harness/in-fresh-jvm
                                   ["-Xms2g" "-Xmx2g" "-XX:+AlwaysPreTouch"]
                                   `(prn ((requiring-resolve `nanos-with-open-keys)
                                          ~work ~order ~n))))
                    time-of #(harness/duration (%1 %2))
                    against #(str (time-of % many) " against " (time-of % few))]
                {:value (/ (double (first many)) (double (first few)))
                 :unit "×"
                 :note (str (against first) "; with the collector, " (against second))}))})

(defn resident-after-each-million []
  (let [[_ queue] (job-queue an-hour {})]
    (vec (for [_ (range 10)]
           (do (serve-jobs entente.async queue 1000000)
               (harness/resident-megabytes))))))

(defn- soak
  "The heap has a fixed size and is touched at the start, so growth is native memory,
  and a leak on it is fatal."
  []
  (let [resident (harness/in-fresh-jvm ["-Xms64m" "-Xmx64m" "-XX:+AlwaysPreTouch"]
                                       `(prn ((requiring-resolve `resident-after-each-million))))]
    {:value (/ (double (peek resident)) (double (resident 1)))
     :unit "×"
     :note (format "resident: %.0f MB after 2,000,000 and %.0f MB after 10,000,000" (resident 1)
                   (peek resident))}))

(defn- timer-threads []
  (count (filter #(= "entente-timer" (.getName ^Thread %)) (keys (Thread/getAllStackTraces)))))

(defn- deadlines
  "Counts the timer's threads while 100,000 deadlines are pending, and then lets them all pass."
  []
  (let [missed (CountDownLatch. 100000)
        [monitor queue] (job-queue 5000 {:on-violation (fn [_] (.countDown missed))})
        _ (dotimes [id 100000] (open-job! queue id))
        threads (timer-threads)]
    (expect 100000 (.getCount missed))
    (expect true (.await missed 60 TimeUnit/SECONDS))
    (expect 100000 (count (:keys (first (:protocols (g/status monitor))))))
    {:value threads :unit "" :note "timer threads for 100,000 deadlines, each later reported"}))

(def rows
  [{:name "request/shared-channels" :per requests :unit "request" :target 2
    :setup (fn []
             (let [monitor (a/monitor ::calls)
                   [calls replies] [(async/chan 1) (async/chan 1)]]
               {:baseline #(serve-calls clojure.core.async calls replies)
                :subject (let [calls (monitor ::client ::worker)
                               replies (monitor ::worker ::client)]
                           #(serve-calls entente.async calls replies))}))}
   {:name "request/reply-channel-and-deadline" :per requests :unit "request" :target 2
    :setup (fn []
             (let [plain (async/chan 1)
                   [_ queue] (job-queue 5000 {})]
               {:baseline #(serve-jobs clojure.core.async plain requests)
                :subject #(serve-jobs entente.async queue requests)}))}
   (open-keys-row :talking :in-turn)
   (open-keys-row :talking :scattered)
   (open-keys-row :replacing :in-turn)
   {:name "soak" :measure soak :target 1.05 :slow true}
   {:name "deadlines" :measure deadlines :target 1 :slow true}])
