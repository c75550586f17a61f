(ns entente.guarantees.detours
  "Ways to make one put or take through the modelled functions of entente.async.

  In each, `port` stands for the program's channel and `message` for its payload. A schedule has no
  gate at a tap or a subscription, so these change only while no message is on its way. A mix is
  polled first, so that it has seen the earlier changes."
  (:require
   [clojure.walk :as walk]))

(set! *warn-on-reflection* true)

(def ^:private carriers
  "Each of these gives `message` back, after it has gone through channels of its own."
  '[(a/<!! (a/to-chan! [message]))
    (a/<!! (a/to-chan!! [message]))
    (a/<!! (a/to-chan [message]))
    (a/<!! (a/io-thread message))
    (a/<!! (a/thread-call (constantly message)))
    (let [sent message] (a/<!! (a/go (first (a/alts! [(a/to-chan! [sent])])))))
    (let [sent message c (a/chan)] (a/go (a/>! c sent)) (a/<!! (a/go (a/<! c))))
    (let [c (a/chan (a/buffer 1))] (a/offer! c message) (a/offer! c \x) (a/poll! c))
    (let [c (a/chan (a/dropping-buffer 1))] (a/>!! c message) (a/put! c \x) (a/<!! c))
    (let [c (a/chan (a/sliding-buffer 1))] (a/onto-chan!! c [\x message]) (a/<!! c))
    (let [c (a/promise-chan)] (a/onto-chan c [message \x]) (a/<!! c) (a/<!! c))
    (let [c (a/chan 1 (map first))] (a/>!! c [message]) (a/<!! c))
    (let [c (a/chan 1 (remove char?))] (a/onto-chan! c [\x message]) (a/<!! c))
    (let [c (a/chan 1 (take 1))] (a/>!! c message) (a/>!! c \x) (a/<!! c))
    (let [c (a/chan 1 (map inc) (constantly message))] (a/>!! c \x) (a/<!! c))
    (let [c (a/chan 1 cat)] (a/>!! c [\x message]) (a/<!! c) (a/<!! c))
    (let [c (a/chan 1 (partition-all 3))] (a/onto-chan! c [\x message]) (peek (a/<!! c)))
    (let [c (a/chan 1 (comp (drop 1) (dedupe)))] (a/onto-chan! c [\x message]) (a/<!! c))
    (a/<!! (a/map< first (a/to-chan! [[message]])))
    (a/<!! (a/filter< (complement char?) (a/to-chan! [\x message])))
    (a/<!! (a/remove< char? (a/to-chan! [\x message])))
    (a/<!! (a/mapcat< identity (a/to-chan! [[] [message]])))
    (a/<!! (a/unique (a/to-chan! [message])))
    (peek (a/<!! (a/partition 2 (a/to-chan! [\x message]))))
    (peek (a/<!! (a/partition-by (constantly 1) (a/to-chan! [\x message]))))
    (let [c (a/chan 1)] (a/>!! (a/map> first c) [message]) (a/<!! c))
    (let [c (a/chan 1)] (a/>!! (a/filter> char? c) 1) (a/>!! (a/remove> char? c) message) (a/<!! c))
    (let [c (a/chan)] (a/onto-chan! (a/mapcat> identity c) [[message]]) (a/<!! c))
    (let [c (a/chan 1) in (a/to-chan! [message]) mix (a/mix c)]
      (a/solo-mode mix :pause)
      (a/unmix-all mix)
      (a/unmix mix in)
      (a/toggle mix {in {:pause true}})
      (a/poll! c)
      (a/admix mix in)
      (a/<!! c))
    (let [place (atom nil) c (a/chan 1)] (reset! place c) (a/>!! @place message) (a/<!! c))
    (plain/relayed (plain/->Relay (a/chan 1)) message)
    (a/<!! (a/merge [(a/to-chan! [message]) (a/to-chan! [])]))
    (a/<!! (a/map (fn [x _] x) [(a/to-chan! [message]) (a/to-chan! [\x])]))
    (a/<!! (second (a/split char? (a/to-chan! [\x message]) 1 nil)))
    (peek (a/<!! (a/into [] (a/to-chan! [\x message]))))
    (let [in (a/chan) c (a/chan 1) other (a/chan) hub (a/mult in)]
      (a/tap hub other)
      (a/tap hub c)
      (a/untap hub other)
      (a/>!! in message)
      (a/close! in)
      (a/<!! c))
    (let [in (a/chan) c (a/chan 1) other (a/chan 1) hub (a/mult in)]
      (a/tap hub (a/chan))
      (a/untap-all hub)
      (a/tap hub c)
      (a/tap hub other)
      (a/onto-chan! in [message])
      (a/<!! c))
    (let [in (a/chan) c (a/chan 1) hub (a/pub in char?)]
      (a/sub hub true c)
      (a/sub hub false c)
      (a/unsub hub true c)
      (a/onto-chan! in [\x message])
      (a/<!! c))
    (let [in (a/chan) c (a/chan 1) hub (a/pub in char?)]
      (a/sub hub true c)
      (a/unsub-all hub true)
      (a/sub hub false c)
      (a/onto-chan! in [\x message])
      (a/<!! c))])

(def ^:private puts
  "Each of these has a plain function or a process of the library put `message` on `port`."
  '[(plain/put port message)
    (plain/put-by-kind {:kind :now :port port} message)
    ((plain/putter port) message)
    (plain/relayed (plain/->Outlet port) message)
    (a/<!! (a/onto-chan! port [message] false))
    (a/<!! (a/onto-chan!! port [message] false))
    (a/pipe (a/to-chan! [message]) port false)
    (a/<!! (a/pipeline 1 port (map first) (a/to-chan! [[message]]) false))
    (a/<!! (a/pipeline-blocking 1 port (map inc) (a/to-chan! [\x]) false (constantly message)))
    (a/<!! (a/pipeline-async 1 port (fn [x c] (a/onto-chan! c x)) (a/to-chan! [[message]]) false))
    (let [in (a/chan)] (a/tap (a/mult in) port false) (a/>!! in message) (a/close! in))
    (let [in (a/chan)] (a/sub (a/pub in some?) true port false) (a/onto-chan! in [message]))])

(def ^:private takes
  "Each of these has a plain function or a process of the library take from `port`."
  '[(plain/take-from port)
    (a/<!! (a/take 1 port))
    (a/<!! (a/reduce (fn [_ x] (reduced x)) nil port))
    (a/<!! (a/transduce (map vector) (fn ([x] (first x)) ([_ x] (reduced x))) nil port))
    (let [c (a/promise-chan)] (a/take! port (fn [x] (a/put! c [x]))) (first (a/<!! c)))])

(def detours
  "Pairs of an operation, and a form that may stand for it."
  (vec (concat (for [carrier carriers] ['a/>!! (list 'a/>!! 'port carrier)])
               (for [put puts] ['a/>!! put])
               (for [take takes] ['a/<!! take]))))

(defn instead-of
  "The form of a detour, for the given put or take."
  [[_ port payload] form]
  (walk/postwalk-replace {'port port 'message payload} form))
