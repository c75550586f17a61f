(ns entente.impl.tools.diagram.states
  "Writes the drawing of a state machine as DOT or as Mermaid. A drawing is a map:

      :states       how many there are; state 0 is the start
      :accepting    the states in which the protocol may stop
      :actions      the distinct actions
      :transitions  each as [from action to] in the order of `from`, with an action's position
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
  "The arrows to draw, each as [from to label]. All actions between two states share one arrow,
  whose label is what `write` makes of their lines."
  [{:keys [actions transitions]} write]
  (let [label (memoize #(write (mapcat text/lines (alternatives (map actions %)))))
        arrow (fn [[[from _ to] :as alike]] [from to (label (mapv second alike))])]
    (into []
          (comp (partition-by first) (mapcat #(sort-by peek %)) (partition-by #(assoc % 1 nil))
                (map arrow))
          transitions)))

(defn- stuck [{:keys [states accepting transitions]}]
  (into (sorted-set) (remove (into (set accepting) (map first) transitions)) (range states)))

(defn- document [header lines footer]
  (str header "\n  " (str/join "\n  " lines) "\n" footer))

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
      (for [[from to label] (arrows drawing (fn [lines] (text/dot (map #(str "  " % "  ") lines))))]
        (str from " -> " to " [label=" label "];")))
    "}\n"))

(defn mermaid [{:keys [states accepting current] :as drawing}]
  (let [stuck? (stuck drawing)]
    (document
      "stateDiagram-v2"
      (concat
        (for [state (range states)]
          (str "s" state ": " state (when (stuck? state) " (stuck)")))
        ["[*] --> s0"]
        (for [[from to label] (arrows drawing text/mermaid)]
          (str "s" from " --> s" to ": " label))
        (for [state accepting]
          (str "s" state " --> [*]"))
        (when current
          [(str "classDef current fill:" current-fill ",color:#000,stroke-width:2px")
           (str "class s" current " current")]))
      nil)))
