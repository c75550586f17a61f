(ns entente.impl.frontend.analysis.calls
  "Calling an abstract value: a closure, a collection, a `k`, or a function with
  a rule or a model. A rule is a part of this interpreter, and a model is
  Clojure code that it interprets. Anything else is unknown code."
  (:require
   [entente.impl.frontend.analysis.channels :as channels]
   [entente.impl.frontend.analysis.code :as code]
   [entente.impl.frontend.analysis.flow :as flow]
   [entente.impl.frontend.analysis.globals :as globals]
   [entente.impl.frontend.analysis.host :as host]
   [entente.impl.frontend.analysis.intrinsics :as intrinsics]
   [entente.impl.frontend.analysis.models :as models]
   [entente.impl.frontend.analysis.notes :as notes]
   [entente.impl.frontend.analysis.pure :as pure]
   [entente.impl.frontend.analysis.types :as t]
   [entente.impl.frontend.analysis.value :as v]
   [entente.impl.frontend.analysis.widen :as widen]))

(set! *warn-on-reflection* true)

(defn- unknown-code [run state f args]
  (flow/unknown-call run state (cons f args) v/anything :unknown-code))

(defn- waits-again?
  "Recursion through a model, or by a tail call, shows only as a caller that is there twice."
  [callers caller]
  (let [same? #(and (identical? (:arity caller) (:arity %)) (= (:key caller) (:key %)))]
    (some #(some same? (:repeats % [%])) callers)))

(defn- may-be-bounded?
  "Recursion is unrolled only while a known number or collection may bound it."
  [f args]
  (some #(or (number? %) (coll? %)) (concat args (:captured f))))

(defn- unbounded-on-data?
  "True for a call that touches no channel, and that would recurse for as long as it is followed."
  [run f args]
  (and (:named? (:group f))
       (not (:model? (:unit (:group f))))
       (not (may-be-bounded? f args))
       (t/plain? (cons (:captured f) args))
       (not-any? code/uses-channels? (globals/reachable run (:group f)))))

(defn- push-frame [run state f arity args deep?]
  (let [context (cond-> (flow/context state f)
                  (unbounded-on-data? run f args) (update :within (fnil conj #{}) arity))
        callee (flow/frame f arity args context)
        caller (when-not (:tail? (flow/current state)) (flow/suspend (:top state)))
        folding (cond deep? arity
                      (and caller (waits-again? (:callers state) caller)) (:arity caller))
        state (cond-> state caller (update :callers conj caller))]
    (cond
      (and folding (:speculative? run)) (do (notes/note! (:notes run) :widened?)
                                            (flow/effect! run state {:op :abort}))
      folding (flow/later! run (assoc (flow/fold-recursion run state folding) :top callee))
      caller (assoc state :top callee)
      :else (flow/later! run (assoc state :top callee)))))

(defn- depth-limit [run f args]
  (if (may-be-bounded? f args) (:depth (:precision run)) 2))

(defn- too-deep? [state arity limit]
  (let [same? #(identical? arity (:arity %))]
    (or (some same? (mapcat :repeats (:callers state)))
        (<= (long limit) (count (filter same? (:callers state)))))))

(defn- worth-following?
  "A plain `defn` that cannot touch a channel stays unknown under a protocol,
  as it is to `g/session`."
  [run f args]
  (or (not (:plain (:unit (:group f))))
      (= :all (:follow-plain? run))
      (not (t/plain? (cons (:captured f) args)))
      (not (:top? (:group f)))
      (some code/uses-channels? (globals/reachable run (:group f)))))

(defn- call-closure [run state f args]
  (let [arity (flow/arity-for f (count args))
        {:keys [model? plain]} (:unit (:group f))]
    (cond
      (nil? arity) (if model?
                     (unknown-code run state nil args)
                     (flow/throws run state clojure.lang.ArityException))
      (and (:rest? arity) (flow/too-heavy? run (vec args))) (unknown-code run state f args)
      model? (push-frame run state f arity args
                         (and (< 64 (count (:callers state))) (too-deep? state arity 64)))
      (not (worth-following? run f args)) (unknown-code run state f args)

      (and (contains? (:within (:context (:top state))) arity) (unbounded-on-data? run f args))
      (do (notes/note! (:notes run) :widened?)
          (unknown-code run state f args))

      :else
      (let [deep? (too-deep? state arity (depth-limit run f args))]
        (notes/assigns! (:notes run) f)
        (some->> plain (notes/add! (:notes run) :followed))
        (cond
          (and deep? (not (:speculative? run)) (t/plain? (cons (:captured f) args)))
          (do (notes/note! (:notes run) :widened?)
            (unknown-code run state f args))
          :else (flow/forgetting run
                                 state
                                 (fn [forget!]
                                   (if (and (:named? (:group f))
                                            (or deep? (notes/varied? (:notes run) arity (vec args)
                                                                     (:calls (:precision run)))))
                                     (mapv #(widen/clip % 0 forget!) args)
                                     args))
                                 #(push-frame run %1 f arity %2 deep?)))))))

(defn- call-model [run state sym args]
  (call-closure run state (globals/closure (models/group sym) []) args))

(defn- lazy? [x]
  (= :lazy (v/kind x)))

(defn- look-ahead
  "A loop whose test is more turns from ending it than will be unrolled is widened at once."
  [run state n [a b :as args]]
  (let [turns (when (and (:exit (flow/current state))
                         ('#{< > <= >= = == not=} n)
                         (= 2 (count args))
                         (every? int? args))
                (abs (-' a b)))
        {:keys [choice-free control]} (:precision run)]
    (cond
      (or (nil? turns) (<= turns control)) state
      (< choice-free turns) (flow/unsettle (assoc state :choice-free #{}))
      :else (do (notes/note! (:notes run) :cut-short?)
                (flow/unsettle state)))))

(defn- call-pure [run state n args direct?]
  (let [result (pure/call n args (:escaped? run))
        state (look-ahead run state n args)
        {:keys [test?] operands :args} (flow/current state)
        register (when (and test? direct? (:subject result))
                   (get operands (inc (long (:subject result)))))]
    (if (and (int? register) (next (:cases result)))
      (do (flow/note-risks! run state result)
          (flow/fork run state (:cases result)
                     (fn [state [answer known]]
                       (flow/give run (flow/set-register state register known) answer))))
      (flow/apply-result run
                         (if (or (:ran? result) (and (:cases result) (not ('#{= not=} n))))
                           state
                           (flow/lose run state (filter #(v/holds? lazy? %) args) :lazy))
                         result
                         :lost-in-data))))

(def ^:private whole-consumers
  "They walk all of their last argument at once."
  '#{count vec set into last reverse sort frequencies})

(defn- takes-all?
  "True if `apply` walks all of the arguments that it gives `f`, at once."
  [f]
  (case (v/kind f)
    :fn (and (= "clojure.core" (namespace (:name f)))
             ('#{+ +' * *' - / max min str pr-str print println prn list vector hash-map hash-set
                 merge}
               (:simple-name f)))
    :closure (not-any? :rest? (nth (:fns (:group f)) (:index f)))
    false))

(defn- followed-atom?
  "Counters and flags multiply states, so they are followed only to settle a doubt."
  [run [x & more]]
  (when (and (not more) (or (int? x) (boolean? x) (keyword? x)) (not (:speculative? run)))
    (notes/note! (:notes run) :atoms?)
    (:atoms? (:precision run))))

(declare invoke)

(defn- call-core [run state {sym :name n :simple-name} args direct?]
  (let [x (first args)
        tail (if (vector? args) (peek args) (last args))]
    (cond
      (and ('#{deref reduced} n) (not= 1 (count args))) (unknown-code run state nil args)

      (and (lazy? tail)
           (or (and (= n 'apply) (takes-all? x)) (and (whole-consumers n) (<= (count args) 2))))
      (call-model run state 'entente.model/forcing (list* (v/known-fn sym) tail (butlast args)))

      (and (= n 'cons) (lazy? tail)) (call-model run state 'entente.model/lazy-cons args)
      (= n 'apply) (if (and (next args) (or (nil? tail) (sequential? tail)))
                     (invoke run state x (concat (butlast (rest args)) tail) false)
                     (if (and (= :fn (v/kind x)) (= `str (:name x)))
                       (flow/unknown-call run state args v/some-string :unknown-code)
                       (unknown-code run state nil args)))
      (or (and (= n 'atom) (followed-atom? run args))
          (and ('#{deref reset! swap! compare-and-set!} n) (= :box (v/kind x)) (= :atom (:tag x))))
      (call-model run state (symbol "entente.model" (name n)) args)

      (= n 'reduced) (flow/give run state (v/box :reduced clojure.lang.Reduced x))
      (= n 'deref) (cond
                     (and (= :box (v/kind x)) (= :reduced (:tag x)))
                     (flow/give run state (:content x))
                     (t/all-of? x [clojure.lang.Atom clojure.lang.Volatile])
                     (flow/give run state v/anything)
                     :else (unknown-code run state nil args))
      (and (models/has? sym)
           (or (not (pure/names n))
               (flow/arity-for (globals/closure (models/group sym) []) (count args))))
      (call-model run state sym args)

      (pure/names n) (call-pure run state n args direct?)
      :else (unknown-code run state nil args))))

(defn- call-async
  "In a session, what core.async's own functions start is an outsider."
  [run state sym args]
  (let [n (code/async-name sym)
        ours? (= "entente.async" (namespace sym))
        model (symbol "entente.async" (name n))]
    (cond
      (channels/rules n) ((channels/rules n) run state args)
      (and (= n 'chan) (< (count args) 4))
      ((channels/model-rules 'chan) run state (cons ours? args))
      (and (:session? run) (not ours?) (not ('#{tap untap untap-all sub unsub unsub-all} n)))
      (flow/unknown-call run state args v/anything :outsider)

      ('#{go thread io-thread thread-call} n) (if (seq args)
                                                (intrinsics/start-process run state (first args))
                                                (flow/throws run state clojure.lang.ArityException))
      (models/has? model) (call-model run state model args)
      :else (flow/unknown-call run state args v/anything :unmodelled))))

(defn- indexed-role [run state [role & indices :as args] lookup?]
  (cond
    (and (every? int? indices) (not (v/unknown? role)))
    (flow/give run state (or (intrinsics/indexed-role role indices lookup?) v/something))

    (and lookup? (keyword? role) (not (t/may-be? (first indices) Number)))
    (invoke run state role indices false)
    :else (flow/apply-result run state {:values [v/anything] :risky? true :lost args}
                             :lost-in-data)))

(defn- call-known [run state f args direct?]
  (let [{sym :name n :simple-name} f]
    (case (namespace sym)
      "clojure.core" (call-core run state f args direct?)
      ("clojure.core.async" "entente.async") (call-async run state sym args)
      "clojure.string" (flow/apply-result run
                                          state
                                          {:values [(pure/string-results n)]
                                           :risky? true
                                           :lost args
                                           :unknown-code? (t/may-run-code? args)}
                                          :unknown-code)
      "entente.model" (case n
                        record (flow/apply-result run state (host/record (:class f) args)
                                                  :lost-in-data)
                        map->record (flow/apply-result run state (host/map->record (:class f) args)
                                                       :lost-in-data)
                        role (indexed-role run state (cons (:f f) args) false)
                        (if-let [rule (or (channels/model-rules n) (intrinsics/rules n))]
                          (rule run state args)
                          (call-model run state sym args)))
      (case sym
        entente.impl.frontend.expanded/indexed-role (indexed-role run state args true)
        entente.gradual/status (flow/give run state v/something)
        (unknown-code run state nil args)))))

(defn- call-vector
  "Unlike `nth`, a vector refuses an index that is not an integer."
  [run state items index]
  (if (and (v/constant? index) (not (clojure.lang.Util/isInteger index)))
    (flow/throws run state IllegalArgumentException)
    (call-pure run state 'nth [items index] false)))

(defn invoke
  "Calls `f` on `args` for the current instruction. If `direct?`, these are the
  instruction's own operands, which a test may refine."
  [run state f args direct?]
  (case (v/kind f)
    :closure (call-closure run state f args)
    :fn (call-known run state f args direct?)
    :session (channels/session-channel run state f args)
    nil (cond
          (and (or (keyword? f) (symbol? f)) (<= 1 (count args) 2))
          (call-pure run state 'get (list* (first args) f (rest args)) false)

          (or (and (set? f) (= 1 (count args)))
              (and (map? f) (not (record? f)) (<= 1 (count args) 2)))
          (call-pure run state 'get (cons f args) false)

          (and (vector? f) (= 1 (count args))) (call-vector run state f (first args))
          (ifn? f) (unknown-code run state f args)
          :else (flow/throws run state (if (nil? f) NullPointerException ClassCastException)))
    (unknown-code run state f args)))
