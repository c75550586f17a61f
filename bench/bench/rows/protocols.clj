(ns bench.rows.protocols
  "Measures what wide, unbounded, causal and binding protocols cost, through channels on one
  thread."
  (:require
   [bench.harness :as harness]
   [clojure.core.async :as plain]
   [entente.async :as a]
   [entente.spec :as s])
  (:import
   (java.util ArrayList Collections Random)))

(set! *warn-on-reflection* true)

(def ^:private messages 20000)

(defn- worker [index]
  (s/role "w" [index]))

(defn- shuffled ^longs [width random]
  (long-array (doto (ArrayList. ^java.util.Collection (range width))
                (Collections/shuffle ^Random random))))

(defn- fill-and-empty
  "A round in which all channels of a protocol are filled and then emptied, in random orders."
  [protocol width]
  (let [m (a/monitor (protocol width))
        channels (object-array (for [index (range width)] (a/chan 1 "hub" (worker index) m {})))
        random (Random. 1)
        orders (vec (repeatedly (quot messages width)
                                #(vector (shuffled width random) (shuffled width random))))]
    (fn []
      (doseq [[^longs puts ^longs takes] orders]
        (dotimes [at (alength puts)] (a/>!! (aget channels (aget puts at)) 1))
        (dotimes [at (alength takes)] (a/<!! (aget channels (aget takes at))))))))

(defn- loops [width]
  (s/par-every [i (range width)] (s/* (s/-->> Long "hub" (worker i)))))

(defn- one-round [width]
  (s/par-every [i (range width)] (s/-->> Long "hub" (worker i))))

(defn- wide-row [label protocol width]
  {:name (str "par-" width label)
   :target 1.5
   :setup (fn []
            {:baseline (fill-and-empty protocol 4)
             :subject (fill-and-empty protocol width)
             :per messages
             :unit "message"})})

(defn- plain-put-and-take [payload]
  (let [channel (plain/chan 1)]
    #(dotimes [i messages]
       (plain/>!! channel (payload i))
       (plain/<!! channel))))

(defn- counted-round
  "A round of messages on a channel that follows a loop. Each is the number of those before it."
  [protocol]
  (let [channel (a/chan 1 "a" "b" (a/monitor protocol) {})
        sent (long-array 1)]
    #(let [before (aget sent 0)]
       (aset sent 0 (+ before (long messages)))
       (dotimes [i messages]
         (a/>!! channel (+ before i))
         (a/<!! channel)))))

(defn- counter-round []
  (counted-round (s/loop again [i 0] (s/-->> Long "a" "b") (s/recur again (inc i)))))

(defn- numbered-round
  "The counter is also the sort of each message, and the sender may stop at any time."
  []
  (counted-round (s/loop again [i 0]
                   (s/alt [(s/-->> i "a" "b") (s/recur again (inc i))]
                          (s/close "a" "b")))))

(defn- counter-row [label round]
  {:name label
   :target 4
   :setup (fn [] {:baseline (plain-put-and-take identity)
                  :subject (round)
                  :per messages
                  :unit "message"})})

(defn- pipeline-round
  "Two stages whose buffers are filled, moved on and emptied."
  [size]
  (let [m (a/monitor (s/causal (s/* (s/-->> Long "a" "b") (s/-->> Long "b" "c"))
                               (s/close "a" "b")
                               (s/close "b" "c")))
        in (a/chan size "a" "b" m {})
        out (a/chan size "b" "c" m {})]
    #(dotimes [_ (quot messages size)]
       (dotimes [i size] (a/>!! in i))
       (dotimes [_ size] (a/>!! out (a/<!! in)))
       (dotimes [_ size] (a/<!! out)))))

(def ^:private workers 10)

(def ^:private worker-rounds
  "What each worker of a pool repeats. The monitor only counts the rounds of the first, which is a
  fixed line of actions. It follows the others job by job."
  {"" (s/cat (s/-->> Long "a" "w") (s/-->> Long "w" "b"))
   "-with-choice" (s/cat (s/-->> Long "a" "w")
                         (s/alt (s/-->> Long "w" "b") (s/-->> String "w" "log")))
   "-with-bind" (s/bind [job (s/-->> Long "a" "w")] (s/-->> job "w" "b"))})

(defn- pool-round
  "A queue is filled, worked off by ten workers at once, and the results collected."
  [round size]
  (let [m (a/monitor (s/causal (s/par-every [_ (range workers)] (s/* round))))
        jobs (a/chan size "a" "w" m {})
        results (a/chan size "w" "b" m {})
        taken (object-array workers)]
    #(dotimes [_ (quot messages size)]
       (dotimes [i size] (a/>!! jobs i))
       (dotimes [_ (quot size workers)]
         (dotimes [i workers] (aset taken i (a/<!! jobs)))
         (dotimes [i workers] (a/>!! results (aget taken i))))
       (dotimes [_ size] (a/<!! results)))))

(defn- pool-row [label size]
  {:name (str "pool-" size label "-against-10")
   :target 1.5
   :setup (fn []
            {:baseline (pool-round (worker-rounds label) 10)
             :subject (pool-round (worker-rounds label) size)
             :per messages
             :unit "job"})})

(defmacro ^:private requests
  "A round of requests, each with an id of its own, and their replies."
  [put take requests replies]
  `(let [requests# ~requests
         replies# ~replies
         ids# (java.util.concurrent.atomic.AtomicLong.)]
     #(dotimes [_# messages]
        (~put requests# {:id (.incrementAndGet ids#)})
        (~put replies# {:id (:id (~take requests#))})
        (~take replies#))))

(defn- bind-round []
  (let [m (a/monitor (s/* (s/bind [request (s/-->> map? "client" "server")]
                            (s/-->> #(= (:id %) (:id request)) "server" "client"))))]
    (requests a/>!! a/<!! (a/chan 1 "client" "server" m {}) (a/chan 1 "server" "client" m {}))))

(defn- dropped-monitors-round []
  (let [protocol (loops 4)]
    #(dotimes [_ messages]
       (a/>!! (a/chan 1 "hub" "w[0]" (a/monitor protocol) {}) 1))))

(def rounds
  {:counter counter-round :bind bind-round :monitors dropped-monitors-round})

(defn resident-after
  "Resident megabytes after a fifth of `total` units of a kind of work, and after all."
  [work total]
  (let [round ((rounds work))
        run (fn [units] (dotimes [_ (quot units messages)] (round)) (harness/resident-megabytes))]
    [(run (quot total 5)) (run (- total (quot total 5)))]))

(defn- memory-row [label work total]
  {:name label
   :target 1.1
   :slow true
   :measure (fn []
              (let [[early late] (harness/in-fresh-jvm ["-Xms128m" "-Xmx128m" "-XX:+AlwaysPreTouch"]
                                                       `(do (require 'bench.rows.protocols)
                                                            (prn ((resolve `resident-after)
                                                                  ~work
                                                                  ~total))))]
                {:value (/ late early)
                 :unit "×"
                 :note (format "resident %.0f MB after %,d, and %.0f MB after a fifth" late total
                               early)}))})

(defn- long-sequence-nanos
  "The time to build and run a cat of this many messages, a tenth as many roles among them."
  [length]
  (let [roles (quot length 10)
        fresh (Object.)]
    (harness/nanos
      #(let [m (a/monitor (s/cat-every [i (and fresh (range length))]
                            (s/-->> Long "hub" (worker (rem i roles)))))
             channels (mapv (fn [index] (a/chan 1 "hub" (worker index) m {})) (range roles))]
         (dotimes [i length]
           (a/>!! (channels (rem i roles)) i)
           (a/<!! (channels (rem i roles))))
         (a/finish! m)))))

(def rows
  [(wide-row "" loops 256)
   (wide-row "" loops 1000)
   (assoc (wide-row "-under-cat" #(s/cat (loops %) (s/close "hub" "x")) 1000) :slow true)
   (assoc (wide-row "-under-star" #(s/* (one-round %)) 1000) :slow true)
   (assoc (wide-row "-recursive" #(s/loop again [] (one-round %) (s/recur again)) 1000) :slow true)
   (counter-row "counter" counter-round)
   (counter-row "counter-as-sort" numbered-round)
   {:name "causal-1000-against-10"
    :target 2
    :setup (fn [] {:baseline (pipeline-round 10)
                   :subject (pipeline-round 1000)
                   :per messages
                   :unit "item"})}
   (pool-row "" 1000)
   (pool-row "" 20000)
   (pool-row "-with-choice" 20000)
   (pool-row "-with-bind" 20000)
   {:name "bind"
    :target 1.5
    :setup (fn []
             {:baseline (requests plain/>!! plain/<!! (plain/chan 1) (plain/chan 1))
              :subject (bind-round)
              :per messages
              :unit "request"})}
   {:name "cat-100000-against-10000"
    :target 15
    :measure (fn []
               (let [times (repeatedly 6 #(mapv long-sequence-nanos [10000 100000]))]
                 (harness/summarise (vec (rest times)) 1 "run")))}
   (memory-row "counter-memory" :counter 10000000)
   (memory-row "bind-memory" :bind 5000000)
   (memory-row "dropped-monitors-memory" :monitors 2000000)])
