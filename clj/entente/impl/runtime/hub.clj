(ns entente.impl.runtime.hub
  "mult, mix and pub, as processes. A hub often serves many sessions, so it
  reads a channel that is plugged into it and has failed as closed."
  (:require
   [clojure.core.async :as async]
   [entente.impl.runtime.channel :as channel]
   [entente.impl.runtime.continuations :as continuations :refer [from from-any to]]
   [entente.impl.runtime.operation :as operation :refer [close!]]
   [entente.impl.runtime.process :as process])
  (:import
   (entente.impl.runtime Context Operation$Style)))

(set! *warn-on-reflection* true)

(defn mult
  "Returns a mult, which copies each value of in to every channel that taps it,
  and takes the next value when all have accepted. With no taps a value is
  dropped. A tap that is closed, or has failed, is removed."
  [in]
  (let [taps (atom {})
        to-close #(for [[tap close?] @taps :when close?] tap)
        copy (fn [value tap accepted]
               (when-not (process/put! tap value accepted true Operation$Style/TOLERANT)
                 (swap! taps dissoc tap)))]
    (continuations/start :mult {:closes to-close}
      (fn spread []
        (from in (fn [value]
                   (let [targets (keys @taps)]
                     (cond
                       (nil? value) (run! close! (to-close))
                       targets (from (continuations/gather targets #(copy value %1 %2)) (fn [_] (spread)))
                       :else (spread)))))))
    (reify
      async/Mux
      (muxch* [_] in)

      async/Mult
      (tap* [_ tap close?] (swap! taps assoc tap close?) nil)
      (untap* [_ tap] (swap! taps dissoc tap) nil)
      (untap-all* [_] (reset! taps {}) nil))))

(defn- mix-plan
  "The inputs to read, and those of them whose values are heard."
  [{:keys [inputs solo-mode]}]
  (let [all-with (fn [flag] (filter #(flag (inputs %)) (keys inputs)))
        solos (all-with :solo)]
    {:read (if (and (seq solos) (= solo-mode :pause))
             solos
             (remove (set (all-with :pause)) (keys inputs)))
     :heard (set (or (seq solos) (remove (set (all-with :mute)) (keys inputs))))}))

(defn mix
  "Returns a mix, which puts the values of its inputs on out, until out turns one
  down. Add inputs with admix. With toggle an input can be muted (read and
  dropped), paused (not read) or soloed (all others are muted or paused, by solo-mode)."
  [out]
  (let [state (atom {:inputs {} :solo-mode :mute})
        changes (channel/chan (async/sliding-buffer 1))
        change! (fn [f & args]
                  (apply swap! state f args)
                  (operation/submit-put changes true Operation$Style/TOLERANT nil))]
    (letfn [(replan []
              (let [{:keys [read heard]} (mix-plan @state)]
                (listen (conj (vec read) changes) heard)))
            (listen [ports heard]
              (continuations/tolerant
                (from-any ports (fn [[value in]]
                                  (cond
                                    (identical? in changes) (replan)
                                    (nil? value) (do (swap! state update :inputs dissoc in)
                                                     (replan))
                                    (heard in) (to out value #(when % (listen ports heard)))
                                    :else (listen ports heard))))))]
      (continuations/start :mix nil replan))
    (reify
      async/Mux
      (muxch* [_] out)

      async/Mix
      (admix* [_ in] (change! assoc-in [:inputs in] {}))
      (unmix* [_ in] (change! update :inputs dissoc in))
      (unmix-all* [_] (change! assoc :inputs {}))
      (toggle* [_ flags] (change! update :inputs #(merge-with merge % flags)))
      (solo-mode* [_ mode]
        (assert (#{:mute :pause} mode) "The solo mode must be :mute or :pause.")
        (change! assoc :solo-mode mode)))))

(defn- on-behalf-of
  "Calls f in the session, or as an outsider if the caller belongs to another.
  A subscriber's session must not own, or wait for, a part of the publication."
  [session f]
  (if (identical? session (.session (Context/current)))
    (f)
    (channel/as-outsider (f))))

(defn pub
  "Returns a publication, which sends each value of in to the channels that
  subscribe to (topic-fn value), as a mult does. A value with no subscriber is
  dropped. (buffer-fn topic) gives the buffer in front of each topic, by default none."
  ([in topic-fn] (pub in topic-fn (constantly nil)))
  ([in topic-fn buffer-fn]
   (let [session (.session (Context/current))
         mults (atom {})
         sources #(map async/muxch* (vals @mults))
         mult-for (fn [topic]
                    (locking mults
                      (or (get @mults topic)
                          (let [made (on-behalf-of session #(mult (channel/hide! (channel/chan (buffer-fn topic)))))]
                            (swap! mults assoc topic made)
                            made))))]
     (continuations/start :pub {:closes sources}
       (fn route []
         (from in (fn [value]
                    (if (nil? value)
                      (run! close! (sources))
                      (if-let [topic-mult (get @mults (topic-fn value))]
                        (to (async/muxch* topic-mult) value (fn [_] (route)))
                        (route)))))))
     (reify
       async/Mux
       (muxch* [_] in)

       async/Pub
       (sub* [_ topic out close?] (async/tap (mult-for topic) out close?))
       (unsub* [_ topic out] (some-> (get @mults topic) (async/untap out)))
       (unsub-all* [_] (reset! mults {}))
       (unsub-all* [_ topic] (swap! mults dissoc topic))))))
