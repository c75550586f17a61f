(ns entente.impl.gradual.runtime
  "The functions that the macros of `entente.gradual` expand to, and the proofs that they keep.

  On entry, a session looks for a proof that still holds. Only if it finds none is the analysis
  loaded and run. entente.impl.gradual.proof describes a proof."
  (:require
   [entente.impl.frontend.expanded :as expanded]
   [entente.impl.runtime.session :as session]
   [entente.impl.support.lazy :as lazy])
  (:import
   (clojure.lang Var)
   (entente.impl.runtime.sessions StandIns)
   (java.util.concurrent ConcurrentHashMap)))

(set! *warn-on-reflection* true)

(def ^:private max-forms 4096)

(def ^:private max-proofs
  "The most proofs that one session form keeps."
  32)

(def ^:private ^ConcurrentHashMap proofs
  "For the id of each session form, its proofs, newest first. An id is a vector of the :chunks and
  :classes of the form's Source, and of whether it was proved as it was compiled."
  (ConcurrentHashMap.))

(defn- remember! [id proof others]
  (when (<= (long max-forms) (.size proofs))
    (.clear proofs))
  (.put proofs id (into [proof] (take (dec (long max-proofs))) others))
  proof)

(defn compiled!
  "Forgets the old proofs of the form `id`, and keeps the one from compile time, if there is one."
  [id proof]
  (if proof (remember! id proof nil) (.remove proofs id)))

(defn- same-items? [xs ys]
  (reduce-kv (fn [_ index x] (or (identical? x (nth ys index)) (reduced false))) true xs))

(defn- holds? [proof automata opts captured]
  (and (same-items? (:automata proof) automata)
       (reduce (fn [_ [^Var read root]] (or (StandIns/areSame root (.deref read)) (reduced false)))
               true
               (:vars proof))
       ((:fits? proof) opts captured)))

(defn- holding [id automata opts captured]
  (reduce #(when (holds? %2 automata opts captured) (reduced %2)) nil (.get proofs id)))

(def ^:private prove (lazy/resolved 'entente.impl.gradual.proof/on-entry))

(defn load-checker! []
  @prove)

(defn options
  "Memoizes a `:buffer` function in `opts`, so that the check and the run get the same answers."
  [opts]
  (if (and (map? opts) (let [buffer (:buffer opts)]
                         (and (ifn? buffer) (not (or (coll? buffer) (ident? buffer))))))
    (update opts :buffer memoize)
    opts))

(defn- proof-for
  "The proof for this run of the session form `id`, made now if none holds."
  [id automata opts captured]
  (or (holding id automata opts captured)
      (let [prove @prove
            [chunks classes] id]
        ;; Many requests may reach a form at once, and one check serves them all.
        (locking id
          (or (holding id automata opts captured)
              (let [known (.get proofs id)]
                (remember! id
                           (prove chunks classes automata opts captured (count known))
                           known)))))))

(defn- unproved-config [automata place]
  {:place place :protocols (mapv (fn [automaton] {:automaton automaton}) automata)})

(defn- unchecked-config
  "With monitoring off nothing is checked. A proof that is at hand still tells of deadlocks."
  [id automata opts captured place]
  (or (:config (holding id automata opts captured))
      (unproved-config automata place)))

(defn enter
  "The config for this run of the session form `id`. Throws if the session is enforced, and the
  checker rejects it. `vars` are the user's vars that the body names."
  [id automata opts captured vars place]
  (let [opts (options opts)
        mode (session/draw-mode opts)
        config (cond
                 (some expanded/replaced? vars) (unproved-config automata place)
                 (identical? :off mode) (unchecked-config id automata opts captured place)
                 :else
                 (let [{:keys [config rejection]} (proof-for id automata opts captured)]
                   (when (and rejection (identical? :enforce mode))
                     (throw (rejection)))
                   config))]
    (assoc config :mode mode :opts opts)))

(def ^:private report (lazy/resolved 'entente.impl.gradual.proof/check))

(defn check [chunks classes automata opts captured]
  (@report chunks classes automata opts captured))
