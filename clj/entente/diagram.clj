(ns entente.diagram
  "Draws protocols and runs. See docs/diagrams.md.

  dot, mermaid and render draw the smallest deterministic state machine of a protocol, its keyword,
  a machine or a monitor. They take the options :in-flight, :keys, :max-states and :history of
  entente.spec.lts/lts.

  A monitor's current state is marked. After a payload that matched several sorts, no single state
  may fit. The picture then shows what the monitor still allows."
  (:require
   [clojure.java.io :as io]
   [entente.impl.tools.diagram.drawing :as drawing]
   [entente.impl.tools.diagram.events :as events]
   [entente.impl.tools.diagram.graphviz :as graphviz]
   [entente.impl.tools.diagram.sequence :as sequence]
   [entente.impl.tools.diagram.states :as states]
   [entente.impl.tools.lts.arguments :as arguments]
   [entente.impl.tools.lts.machine :as machine]))

(set! *warn-on-reflection* true)

(defn dot
  "The state machine as Graphviz's DOT text."
  [protocol & {:as options}]
  (arguments/check-options options machine/options)
  (states/dot (drawing/drawing protocol options)))

(defn mermaid
  "The state machine as the text of a Mermaid state diagram."
  [protocol & {:as options}]
  (arguments/check-options options machine/options)
  (states/mermaid (drawing/drawing protocol options)))

(defn render
  "Draws the state machine into a file whose name ends in .svg, .png or .pdf, and
  returns the file. It needs Graphviz, and throws an IOException if that is
  missing or fails. More options: :program (\"dot\"), and :timeout (60,000 ms),
  past which it throws :entente/limit."
  [protocol file & {:as options}]
  (arguments/check-options options (conj machine/options :program :timeout))
  (graphviz/render (dot protocol (select-keys options machine/options)) (io/file file) options))

(defn sequence-diagram
  "A run as the text of a Mermaid sequence diagram. x is one of:

  - a trace, as entente.explore takes them, or a result of its follow, samples or difference
  - one failed check of entente.lint
  - a finding or a cast of entente.gradual/check, or its report, whose gravest finding is drawn
  - an exception that Entente threw"
  [x]
  (sequence/mermaid (events/scenario x)))
