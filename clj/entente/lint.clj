(ns entente.lint
  "Checks properties of a whole protocol, such as that every run ends. See docs/lint.md.

  A property is a formula of the temporal logic CTL, with operators for the past. It is true or
  false of a position, which is a state together with the action that entered it. A run is infinite,
  or ends where the protocol may stop or is stuck."
  (:refer-clojure :exclude [and not or send])
  (:require
   [entente.impl.tools.lint.check :as check]
   [entente.impl.tools.lint.formula :as formula]))

(set! *warn-on-reflection* true)

(def ^:dynamic *engine*
  "The default :engine. Only :dcj, the built-in one, exists."
  :dcj)

(def ^:dynamic *witness*
  "The default :witness."
  true)

(def ^:dynamic *include*
  "The default :include: every built-in check."
  check/built-in)

(def ^:dynamic *exclude*
  "The default :exclude."
  #{})

(defn check-all
  "Checks each formula in a map, and returns a sorted map from its keys to the
  results. protocol is a protocol, its keyword, or a state machine.

  A result has :verdict and :time (ms). A failure adds :witness, the labels of a
  shortest run that shows it; :then, which is :may-stop, :stuck, :goes-on or
  :loops; and for :loops, :loop-from, the index from which the run repeats.

  Options: :witness false to leave those out; :in-flight, a bound on the
  messages in each channel under s/causal; :max-states (2,000,000), past which
  it throws :entente/limit; :history; :keys (2), how many runs an s/per-key has."
  [protocol formulas & {:as options}]
  (check/run protocol formulas (merge {:engine *engine* :witness *witness*} options)))

(defn check-one
  "The result for one formula. See check-all."
  [protocol formula & {:as options}]
  (-> (check-all protocol {nil formula} options) (get nil)))

(defn lint
  "Runs the built-in checks that are in :include and not in :exclude. The result
  and the other options are those of check-all.

  :cant-terminate is the opposite of :may-terminate and :must-terminate, so no
  protocol passes all: include the ones that yours should."
  [protocol & {:keys [include exclude] :as options}]
  (check-all protocol
             (check/chosen (clojure.core/or include *include*) (clojure.core/or exclude *exclude*))
             (dissoc options :include :exclude)))

;;; The built-in checks as formulas. channels are [sender receiver] pairs, by
;;; default all of the protocol's.

(defn must-terminate "Every run is finite, and none is stuck." [] [:must-terminate])
(defn may-terminate "A state that may stop always stays reachable." [] [:may-terminate])
(defn cant-terminate "No state may stop." [] [:cant-terminate])
(defn never-stuck "Every state without actions may stop." [] [:never-stuck])

(defn close-after-send
  "In every run, a put is followed by a close of its channel."
  ([] [:close-after-send])
  ([channels] (formula/on-channels :close-after-send channels)))

(defn send-before-close
  "Every route to a close includes a put on its channel."
  ([] [:send-before-close])
  ([channels] (formula/on-channels :send-before-close channels)))

(defn no-act-after-close
  "Only takes follow the close of a channel."
  ([] [:no-act-after-close])
  ([channels] (formula/on-channels :no-act-after-close channels)))

(defn causality
  "Each put and close comes first, shares an acting role with the action before
  it, or could have come before that one."
  ([] [:causality])
  ([channels] (formula/on-channels :causality channels)))

;;; Atoms. Roles are written as in protocols, and nil is any role.

(def init "Nothing has happened yet." [:init])
(def fin "The protocol may stop here." [:fin])
(def diamond "The last action can swap with one before it and reach the same state." [:diamond])

(defmacro handshake
  "The last action was an unbuffered exchange."
  [sender receiver]
  (formula/atom-form &env :handshake sender receiver))

(defmacro send
  "The last action was a buffered put."
  [sender receiver]
  (formula/atom-form &env :send sender receiver))

(defmacro receive
  "The last action was a buffered take."
  [sender receiver]
  (formula/atom-form &env :receive sender receiver))

(defmacro close
  "The last action was a close."
  [sender receiver]
  (formula/atom-form &env :close sender receiver))

(defmacro act
  "The role acted last. Both roles act in a handshake, the receiver in a take,
  the sender otherwise, and any role in a wildcard."
  [role]
  (formula/atom-form &env :act role))

;;; Operators

(defn and "All hold; true for none." [& fs] (formula/junction :and fs))
(defn or "One holds; false for none." [& fs] (formula/junction :or fs))
(defn not "f does not hold." [f] (formula/of :not f))
(defn implies "g holds if f does." [f g] (formula/of :implies f g))

(defn AX "An action is possible, and f holds after each." [f] (formula/of :AX f))
(defn EX "f holds after some action." [f] (formula/of :EX f))
(defn AF "In every run, f holds now or later." [f] (formula/of :AF f))
(defn EF "In some run, f holds now or later." [f] (formula/of :EF f))
(defn AG "In every run, f holds from now on." [f] (formula/of :AG f))
(defn EG "In some run, f holds from now on." [f] (formula/of :EG f))
(defn AU "In every run, g comes to hold, and f holds until then." [f g] (formula/of :AU f g))
(defn EU "In some run, g comes to hold, and f holds until then." [f g] (formula/of :EU f g))

(defn AY "Something has happened, and f held one step ago on every route." [f] (formula/of :AY f))
(defn EY "On some route here, f held one step ago." [f] (formula/of :EY f))
(defn AP "On every route here, f holds now or held before." [f] (formula/of :AP f))
(defn EP "On some route here, f holds now or held before." [f] (formula/of :EP f))
(defn AH "On every route here, f has held after each action." [f] (formula/of :AH f))
(defn EH "On some route here, f has held after each action." [f] (formula/of :EH f))
(defn AS "On every route here, g held once, and f has held since." [f g] (formula/of :AS f g))
(defn ES "On some route here, g held once, and f has held since." [f g] (formula/of :ES f g))
