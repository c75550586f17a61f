(ns entente.impl.runtime.hub
  "mult, mix and pub, as processes. A hub often serves many sessions, so none of their failures may
  stop it or hold it up."
  (:require
   [clojure.core.async :as async]
   [entente.impl.runtime.channel :as channel]
   [entente.impl.runtime.continuations :as continuations :refer [from from-any to]]
   [entente.impl.runtime.operation :as operation :refer [close!]]
   [entente.impl.runtime.process :as process])
  (:import
   (entente.impl.runtime.channels Port)
   (entente.impl.runtime.sessions Context Operation Operation$Style Proc Scope)))

(set! *warn-on-reflection* true)

(defn- own-session
  "The session to which a hub that is made now belongs, or nil."
  []
  (let [context (Context/current)]
    (when (some-> (.process context) .worksForSession)
      (.session context))))

(defn- subscriber
  "The calling session, if it made this tap for itself and the hub is not its own."
  [hub-session tap]
  (let [context (Context/current)
        session (.session context)]
    (when (and session
               (not (identical? session hub-session))
               (instance? Port tap)
               (identical? session (.home (.channel ^Port tap)))
               (.worksForSession (.process context)))
      session)))

(defn- put-for
  "Puts without waiting, and calls back with the result. The session's failure withdraws the put."
  [session tap value callback]
  (process/call-back (operation/submit-put tap value Operation$Style/TOLERANT nil)
                     callback
                     true
                     #(Proc/startIn session :callback nil)))

(def ^:private abandoned-tap-milliseconds 50)

(defn- put-briefly
  "Like put-for, but gives up on a tap whose reader may have failed with its session."
  [tap value callback]
  (channel/as-outsider
    (let [ports [[tap value] (async/timeout abandoned-tap-milliseconds)]
          submitted (operation/submit-alts ports {:priority true} Operation$Style/TOLERANT nil)]
      (process/call-back (if (instance? Operation submitted) submitted (first submitted))
                         callback
                         true
                         #(Proc/startIn nil :callback nil)))))

(defn- copy-to [tap ^Scope subscriber value callback]
  (cond
    (or (nil? subscriber) (.hasEnded subscriber))
    (put-for (.session (Context/current)) tap value callback)

    (.isStopped subscriber) (put-briefly tap value callback)
    :else (put-for subscriber tap value #(if (and (not %) (.isStopped subscriber))
                                           (put-briefly tap value callback)
                                           (callback %)))))

(defn- mult-in [session in]
  (let [taps (atom {})
        to-close #(for [[tap {:keys [close?]}] @taps :when close?] tap)
        copy (fn [value [tap {:keys [subscriber]}] accepted]
               (copy-to tap subscriber value (fn [open?]
                                               (when-not open?
                                                 (swap! taps dissoc tap))
                                               (accepted open?))))
        copy-to-all (fn [targets value]
                      (continuations/gather targets
                                            (not-any? :subscriber (vals targets))
                                            #(copy value %1 %2)))]
    (continuations/start :mult
                         {:closes to-close}
                         (fn spread []
                           (from in (fn [value]
                                      (let [targets @taps]
                                        (cond
                                          (nil? value) (run! close! (to-close))
                                          (empty? targets) (spread)
                                          :else (from (copy-to-all targets value)
                                                      (fn [_] (spread)))))))))
    (reify
      async/Mux
      (muxch* [_] in)

      async/Mult
      (tap* [_ tap close?]
        (swap! taps assoc tap {:close? close? :subscriber (subscriber session tap)})
        nil)
      (untap* [_ tap] (swap! taps dissoc tap) nil)
      (untap-all* [_] (reset! taps {}) nil))))

(defn mult
  "Returns a mult, which copies each value of in to every channel that taps it,
  and takes the next value when all have accepted. With no taps a value is
  dropped. A tap is removed once it is closed, or holds the mult up after the
  session that made it has failed."
  [in]
  (mult-in (own-session) in))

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
   (let [session (own-session)
         mults (atom {})
         sources #(map async/muxch* (vals @mults))
         source-for #(channel/make-private! (channel/chan (buffer-fn %)))
         mult-for (fn [topic]
                    (locking mults
                      (or (get @mults topic)
                          (let [made (on-behalf-of session #(mult (source-for topic)))]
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
