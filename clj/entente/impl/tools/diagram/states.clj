(ns entente.impl.tools.diagram.states
  "Writes the drawing of a state machine as DOT or as Mermaid. A drawing is a map:

      :states       how many there are; state 0 is the start
      :accepting    the states in which the protocol may stop
      :transitions  each as [from action to]
      :current      the state to mark, if any"
  (:require
   [clojure.string :as str]
   [entente.impl.tools.diagram.text :as text]
   [entente.impl.tools.lts.action :as action]))

(set! *warn-on-reflection* true)

(def ^:private current-fill "#ffd966")
(def ^:private stuck-stroke "#cc0000")

(defn- caption
  "An action in words. A long sort goes on a line of its own."
  [action]
  (let [words (action/words action)]
    (if (and (:sort action) (> (count words) 32))
      (str (action/words (dissoc action :sort)) "\n" (:sort action))
      words)))

(defn- alternatives [[action & others]]
  (cons (caption action) (map #(str "or " (caption %)) others)))

(defn- arrows
  "The arrows to draw, each as [from to lines]. All actions between two states share one arrow."
  [{:keys [transitions]}]
  (for [[[from to] alike] (sort-by key (group-by (juxt first peek) transitions))]
    [from to (mapcat text/lines (alternatives (map second alike)))]))

(defn- stuck [{:keys [states accepting transitions]}]
  (into (sorted-set) (remove (into (set accepting) (map first) transitions)) (range states)))

(defn- document [header lines footer]
  (str header "\n" (str/join (map #(str "  " % "\n") lines)) footer))

(defn dot [{:keys [accepting current] :as drawing}]
  (document
    "digraph protocol {"
    (concat
      ["node [shape=circle, fontname=Helvetica, fontsize=11, width=0.35, margin=0.03];"
       "edge [fontname=Helvetica, fontsize=11, arrowsize=0.7];"
       "start [shape=point, width=0.1];"]
      (for [state accepting]
        (str state " [shape=doublecircle];"))
      (for [state (stuck drawing)]
        (str state " [color=\"" stuck-stroke "\", xlabel=\"stuck\"];"))
      (when current
        [(str current " [style=filled, fillcolor=\"" current-fill "\", penwidth=2];")])
      ["start -> 0;"]
      ;; The spaces keep a label off its arrow.
      (for [[from to lines] (arrows drawing)]
        (str from " -> " to " [label=" (text/dot (map #(str "  " % "  ") lines)) "];")))
    "}\n"))

(defn mermaid [{:keys [states accepting current] :as drawing}]
  (let [stuck? (stuck drawing)]
    (document
      "stateDiagram-v2"
      (concat
        (for [state (range states)]
          (str "s" state ": " state (when (stuck? state) " (stuck)")))
        ["[*] --> s0"]
        (for [[from to lines] (arrows drawing)]
          (str "s" from " --> s" to ": " (text/mermaid lines)))
        (for [state accepting]
          (str "s" state " --> [*]"))
        (when current
          [(str "classDef current fill:" current-fill ",color:#000,stroke-width:2px")
           (str "class s" current " current")]))
      nil)))
