(ns entente.spec.lts
  "Builds, compares, reads and writes a protocol's whole state machine. See docs/lint.md.

  Such a machine is also called a labelled transition system (LTS). Every function that takes one,
  except lts?, also takes a protocol or its keyword."
  (:require
   [clojure.java.io :as io]
   [entente.impl.tools.lts.arguments :as arguments]
   [entente.impl.tools.lts.machine :as machine]))

(set! *warn-on-reflection* true)

(defn lts
  "The state machine of a protocol, which keeps its nondeterminism. str gives its
  transitions as Aldebaran text. Its memory is freed when it is collected, or at
  once by .close. Options:

  :on-the-fly  true to build it only when it is first needed
  :history     true to give the protocol &hist
  :in-flight   under s/causal, the most messages that a channel may hold
  :keys        how many runs an s/per-key may have (2)
  :max-states  past this many (2,000,000) it throws :entente/limit"
  [protocol & {:as options}]
  (arguments/check-options options (conj machine/options :on-the-fly))
  (cond
    (machine/machine? protocol) protocol
    (:on-the-fly options) (machine/deferred protocol options)
    :else (machine/built (machine/deferred protocol options))))

(defn lts?
  "Whether x is a state machine."
  [x]
  (machine/machine? x))

(defn size
  "How many :states and :transitions the machine has."
  [machine]
  (select-keys (machine/using machine nil machine/summary) [:states :transitions]))

(defn channels
  "The sorted set of [sender receiver] in the machine's actions."
  [machine]
  (into (sorted-set)
        (comp (filter :sender) (map (juxt :sender :receiver)))
        (:actions (machine/using machine nil machine/summary))))

(defn roles
  "The sorted set of the names of the roles in the machine's actions."
  [machine]
  (into (sorted-set) cat (channels machine)))

(defn bisimilar?
  "Whether two machines are strongly bisimilar. Labels are compared as text, and
  where the machines may stop does not count."
  [a b]
  (machine/using a nil (fn [a] (machine/using b nil #(machine/bisimilar? a %)))))

(defn not-bisimilar?
  "The opposite of bisimilar?."
  [a b]
  (not (bisimilar? a b)))

(defn minimal
  "The least deterministic machine with the same runs and the same places to
  stop. Labels are compared as text. Takes the options of lts but :on-the-fly."
  [machine & {:as options}]
  (arguments/check-options options machine/options)
  (machine/using machine options #(machine/minimal % nil options)))

(defn read-aut
  "The machine in an Aldebaran file, in UTF-8. source is anything that
  clojure.java.io/input-stream opens; for text, pass its bytes. States that the
  start does not reach are dropped. A state accepts if it has a Terminate
  transition or, in a file without those, if it has no transitions. A bad file
  throws :entente/invalid-protocol, with the line and the cause."
  [source]
  (with-open [in (io/input-stream source)]
    (machine/read-aldebaran (.readAllBytes in))))

(defn write-aut
  "Writes a machine as an Aldebaran file, to anything that spit takes. read-aut
  gives back the same machine."
  [machine destination]
  (spit destination (machine/using machine nil #(machine/aldebaran % true))))
