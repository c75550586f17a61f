(ns bench.races
  "Programs with a race. Each gives true, unless the race has gone the wrong way."
  (:require
   [clojure.core.async :as a]))

(set! *warn-on-reflection* true)

(defn- reply-before-record
  "A worker replies before it records the job."
  []
  (let [reply (a/chan 1) recorded (atom false)]
    (a/go (a/>! reply :done) (reset! recorded true))
    (a/<!! reply)
    @recorded))

(defn- close-overtakes-put
  "The channel is closed after twenty steps of other work, by when a put should have been made."
  []
  (let [out (a/chan 32)
        early (a/go (a/>! out :early))]
    (a/go (dotimes [_ 20] (a/<! (a/go :work))) (a/close! out))
    (a/<!! early)))

(defn- lost-update
  "Four workers each read a counter, write to a log, and write the counter back."
  []
  (let [counter (atom 0)
        log (a/chan (a/sliding-buffer 1))
        worker (fn [warm-up]
                 (a/go (dotimes [n warm-up] (a/>! log n))
                       (let [seen @counter]
                         (a/>! log seen)
                         (reset! counter (inc seen)))))]
    (run! a/<!! (mapv worker [0 5 10 15]))
    (= 4 @counter)))

(defn- subscriber-joins-late
  "A subscriber taps a mult in a process of its own, ten messages before the one that it needs."
  []
  (let [source (a/chan) hub (a/mult source) seen (a/chan 16)
        tapped (a/go (a/tap hub seen))]
    (dotimes [n 11] (a/>!! source n))
    (a/<!! tapped)
    (a/>!! source :end)
    (a/close! source)
    (boolean (some #{10} (a/<!! (a/into [] seen))))))

(def programs
  {:reply-before-record reply-before-record
   :close-overtakes-put close-overtakes-put
   :lost-update lost-update
   :subscriber-joins-late subscriber-joins-late})
