(ns entente.impl.frontend.analysis.flow
  "A process's local state, and the ways that it moves: on, apart, up by a
  return or a throw, and out to an effect that the checker must perform.

  A `run` is one stretch of silent steps. It holds the whole analysis's `:notes`
  and `:precision`, the states still `:todo`, and the `:effects` reached. Each
  function here gives the next state, or nil once it has put its states there."
  (:require
   [entente.impl.frontend.analysis.notes :as notes]
   [entente.impl.frontend.analysis.types :as t]
   [entente.impl.frontend.analysis.value :as v]
   [entente.impl.frontend.analysis.widen :as widen])
  (:import
   (java.util ArrayDeque HashMap HashSet LinkedHashMap)
   (java.util.concurrent.atomic AtomicLong)))

(set! *warn-on-reflection* true)

;; `undecided` has, for each loop, the registers that fed a test of its end which could not be
;; decided.
(defrecord Frame [arity ^long pc regs context undecided key])

;; A caller is a frame, or {:repeats frames} for those frames in any order and
;; number. `choice-free` holds the loops whose current turn has had no choice in it.
(defrecord State [top callers result main? escaping choice-free effect])

(defn arity-for
  "The arity of the closure `f` that takes `n` arguments."
  [f n]
  (let [arities (nth (:fns (:group f)) (:index f))]
    (or (some #(when (and (not (:rest? %)) (= n (count (:params %)))) %) arities)
        (some #(when (and (:rest? %) (<= (dec (count (:params %))) (long n))) %) arities))))

(defn frame [f arity args context]
  (let [params (:params arity)
        fixed (dec (count params))
        args (if (:rest? arity) (conj (into [] (take fixed) args) (seq (drop fixed args))) args)]
    (Frame. arity
            0
            (into {0 f} (concat (map vector (:captures (:group f)) (:captured f))
                                (map vector params args)))
            context
            {}
            nil)))

(defn state [top]
  (State. top [] nil false #{} #{} nil))

(defn instruction [^Frame frame]
  (nth (:code (.-arity frame)) (.-pc frame)))

(defn current [^State state]
  (instruction (.-top state)))

(defn move
  "`state` at `pc` with the registers `regs`."
  [^State state pc regs]
  (let [^Frame top (.-top state)]
    (State. (Frame. (.-arity top) (long pc) regs (.-context top) (.-undecided top) nil)
            (.-callers state) (.-result state) (.-main? state) (.-escaping state)
            (.-choice-free state) (.-effect state))))

(defn set-register [state register value]
  (move state (:pc (:top state)) (assoc (:regs (:top state)) register value)))

(defn goto [state pc]
  (move state pc (:regs (:top state))))

(defn- trim
  "`frame` with only the `live` registers, and its `:key`."
  [^Frame frame live]
  (let [values (mapv #(get (.-regs frame) %) live)]
    (assoc frame
           :regs (zipmap live values)
           :key (conj values (.-arity frame) (.-pc frame) (.-context frame) (.-undecided frame)))))

(defn suspend
  "`frame` as it waits for its call to return."
  [frame]
  (trim frame (:waiting (instruction frame))))

(defn state-key [^State state]
  (v/key-of [(:key (.-top state)) (mapv :key (.-callers state)) (.-result state) (.-main? state)
             (.-escaping state) (.-choice-free state) (.-effect state)]))

(defn later!
  "Queues `state`, unless the run has been there."
  [run ^State state]
  (let [^Frame top (.-top state)
        state (assoc state :top (trim top (nth (:live (.-arity top)) (.-pc top))))]
    (when (.add ^HashSet (:seen run) (state-key state))
      (.push ^ArrayDeque (:todo run) state))
    nil))

(defn unsettle
  "Notes that the test at `state` tells nothing about when its loop will end."
  [state]
  (let [{:keys [exit tested]} (current state)]
    (cond-> state exit (update-in [:top :undecided exit] (fnil into (sorted-set)) tested))))

(defn- join-branches
  "The registers, with each that branches have set made to cover what it held on `earlier` paths."
  [regs earlier merged]
  (reduce (fn [regs register]
            (let [[mine theirs] [(get regs register) (get earlier register)]]
              (if (and (contains? regs register)
                       (contains? earlier register)
                       (t/plain? [mine theirs]))
                (assoc regs register (t/join theirs mine))
                regs)))
          regs
          merged))

(defn- thin-out
  "Where very many paths meet, what tells them apart is mostly data that was
  built or chosen along the way. Forgetting it lets them merge."
  [run state]
  (let [^HashMap crowds (:crowds run)
        here (current state)
        {:keys [regs arity]} (:top state)
        [paths earlier] (.getOrDefault crowds here [0 nil])
        crowded? (<= (long (:paths (:precision run))) (long paths))
        forget #(if (and (coll? %) (t/plain? %)) (v/unknown (t/types %)) %)
        joined (join-branches (cond-> regs crowded? (update-vals forget)) earlier (:merged arity))]
    (.put crowds here [(inc (long paths)) joined])
    (if crowded?
      (do (notes/note! (:notes run) :widened?)
          (notes/note! (:notes run) :crowded?)
          (assoc-in state [:top :regs] joined))
      state)))

(defn fork
  "Goes on from `(f state choice)` for each of `choices`."
  [run state choices f]
  (if (next choices)
    (let [state (thin-out run (unsettle (assoc state :choice-free #{})))]
      (doseq [choice choices]
        (some->> (f state choice) (later! run))))
    (when (seq choices)
      (f state (first choices)))))

(defn effect!
  "Stops at `effect`. `give` resumes the state, unless the effect is its last."
  [run ^State state effect]
  (let [state (if (#{:end :abort} (:op effect))
                (State. nil [] nil (.-main? state) (.-escaping state) #{} effect)
                (cond-> (assoc state :top (suspend (.-top state)) :effect effect)
                  (#{:select :close} (:op effect)) (assoc :choice-free #{})))]
    (when (and (:speculative? run) (not= :end (:op effect)))
      (.clear ^ArrayDeque (:todo run)))
    (.putIfAbsent ^LinkedHashMap (:effects run) (state-key state) state)
    nil))

(defn give
  "Finishes the current instruction with `value`. An unknown boolean is tried
  both ways if it is read twice, so that the readers agree, or may end a loop."
  [run ^State state value]
  (let [here (current state)
        finish (fn [^State state value]
                 (let [^Frame top (.-top state)]
                   (move state (inc (.-pc top)) (assoc (.-regs top) (:dst here) value))))]
    (if (and (:shared? here) (= v/some-boolean value))
      (fork run state [true false] finish)
      (finish state value))))

(defn site
  "The user's instruction that is being run, and the mark that it is under."
  [state]
  (let [here (current state)
        {:keys [origin mark]} (:context (:top state))]
    {:origin (if (and (:site here) (not (:model? here))) here origin)
     :mark (or (:mark here) mark)}))

(defn inherited
  "What all calls from here inherit: the site, and the functions on data alone that they are
  `:within`. Tail calls and lazy seqs leave no frame that would show those."
  [state]
  (assoc (site state) :within (:within (:context (:top state)))))

(defn context
  "What a call of `f` inherits. A model's operations are charged to the user's call."
  [state f]
  (cond-> (inherited state) (not (:model? (:unit (:group f)))) (assoc :origin nil)))

(defn lose
  "`state` after `value` has gone where the analysis cannot see, for the reason `why`."
  [run state value why]
  (notes/buffers-shared! (:notes run) value)
  (if (or (nil? value) (t/plain? value))
    state
    (update state :escaping into
            (notes/lost! (:notes run) value (when (:top state) (site state)) why))))

(defn forgetting
  "Calls `f` with a `forget!` for `widen`, and `then` with the state and its result."
  [run state f then]
  (let [forgotten (volatile! [])
        result (f #(vswap! forgotten conj %))]
    (when (seq @forgotten)
      (notes/note! (:notes run) :widened?))
    (then (lose run state @forgotten :widened) result)))

(defn frames [^State state]
  (cons (.-top state) (mapcat #(:repeats % [%]) (rseq (.-callers state)))))

(defn held-elsewhere?
  "True if the process can still reach this leaf once the current call is over."
  [state leaf]
  (some (fn [frame] (v/holds? #{leaf} (vals (:regs frame))))
        (cons (suspend (:top state)) (rest (frames state)))))

(defn handlers
  "The `:catch` instructions that a throw at `state` could reach."
  [state]
  (keep #(some->> (:handler (instruction %)) (nth (:code (:arity %)))) (frames state)))

(defn pop-frame
  "Calls `(resume state)` with each caller that the top frame may return to on
  top, and `(finish state)` if there may be none."
  [run ^State state resume finish]
  (let [callers (.-callers state)
        caller (peek callers)]
    (cond
      (nil? caller) (finish state)
      (:repeats caller) (let [state (assoc state :choice-free #{})]
                          (doseq [frame (:repeats caller)]
                            (some->> (resume (assoc state :top frame)) (later! run)))
                          (recur run (assoc state :callers (pop callers)) resume finish))
      :else (resume (assoc state :top caller :callers (pop callers))))))

(defn fold-recursion
  "`state` with its callers, from the first one in `arity` on, as one that repeats.
  That has every frame ever folded at this place: each subset would be a state of its own."
  [run state arity]
  (let [[outer inner] (split-with (fn [caller] (not-any? #(identical? arity (:arity %))
                                                         (:repeats caller [caller])))
                                  (:callers state))
        place (v/key-of [arity (mapv :key outer) (:result state)])]
    (forgetting run
                state
                (fn [forget!]
                  (forget! nil)
                  (reduce (fn [repeats frame]
                            (let [frame (suspend (update frame :regs update-vals
                                                         #(widen/clip % 0 forget!)))]
                              (cond-> repeats
                                (not-any? #(v/same? (:key frame) (:key %)) repeats) (conj frame))))
                          (get (:folded @(:notes run)) place [])
                          (mapcat #(:repeats % [%]) inner)))
                (fn [state repeats]
                  (notes/add! (:notes run) :folded [place repeats])
                  (assoc state :callers (conj (vec outer)
                                              {:repeats repeats :key (mapv :key repeats)}))))))

(defn- uncaught
  "An exception that was only assumed makes no finding: the run just stops."
  [run state thrown]
  (case (when (v/unknown? thrown) (:assumed thrown))
    :thrown nil
    :cleaned (effect! run state {:op :abort})
    (if (or (:session? run) (:speculative? run))
      (effect! run state {:op :abort})
      ((:finish run) run state nil))))

(defn raise
  "Throws `thrown` at `state`."
  [run state thrown]
  (let [passed (HashSet.)]
    ((fn unwind [state]
       (if-let [{:keys [dst clauses else]} (some->> (:handler (current state))
                                                    (nth (:code (:arity (:top state)))))]
         (let [choices (loop [[[c pc] & more] clauses, thrown thrown, found []]
                         (if c
                           (let [{[yes] true [no] false} (group-by first
                                                                   (t/instance-cases thrown [c]))
                                 found (cond-> found yes (conj [pc (second yes)]))]
                             (if no (recur more (second no) found) found))
                           (conj found [else thrown])))]
           (doseq [[pc caught] choices]
             (later! run (goto (set-register state dst caught) pc))))
         (when (.add passed [(count (:callers state)) (:top state)])
           (pop-frame run state unwind #(uncaught run % thrown)))))
     state)))

(defn throws
  "The current instruction surely throws an instance of `c`."
  [run state c]
  (when-not (or (:speculative? run) (some (comp seq :clauses) (handlers state)))
    (notes/add! (:notes run) :throws (assoc (site state) :class c)))
  (raise run state (v/instance c)))

(defn may-throw!
  "Within a `try`, the current instruction may throw an instance of `c`."
  [run state c]
  (when (seq (handlers state))
    (some->> (raise run (assoc state :choice-free #{}) (v/amend (v/instance c) :assumed :thrown))
             (later! run))))

(defn unknown-call
  "Hands `values` to code that is not followed, which gives `result`."
  [run state values result why]
  (notes/note! (:notes run) :unknown-code?)
  (notes/unfollowed-maker! (:notes run) (site state))
  (let [state (lose run state values why)]
    (may-throw! run state Throwable)
    (give run state result)))

(defn too-heavy?
  "Work on a value grows with its weight, so that is charged to the budget."
  [run value]
  (let [weight (v/weight value)]
    (.addAndGet ^AtomicLong (:fuel run) (- (quot weight 8)))
    (< (long v/max-weight) weight)))

(defn give-built
  "`give` for a value that was just put together from others."
  [run state value]
  (if (too-heavy? run value)
    (give run (lose run state value :widened) (v/unknown (t/types value)))
    (give run state value)))

(defn note-risks!
  "Notes what a result, as `pure` gives them, may do besides giving its values."
  [run state {:keys [risky? unknown-code?]}]
  (when unknown-code?
    (notes/note! (:notes run) :unknown-code?))
  (when risky?
    (may-throw! run state Throwable)))

(defn apply-result
  "Goes on from a result as `pure` gives them."
  [run state {:keys [values lost] thrown :throws :as result} why]
  (let [state (lose run state lost why)]
    (note-risks! run state result)
    (if thrown
      (throws run state thrown)
      (fork run state values #(give-built run %1 %2)))))
