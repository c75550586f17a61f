(ns entente.impl.tools.diagram.sequence
  "Writes a run as a Mermaid sequence diagram, with a lifeline for each role.

  Its input is a scenario from entente.impl.tools.diagram.events."
  (:require
   [clojure.string :as str]
   [entente.impl.tools.diagram.text :as text]
   [entente.impl.tools.lts.action :as action]))

(set! *warn-on-reflection* true)

(defn- label [& texts]
  (text/mermaid (mapcat text/lines (remove nil? texts))))

(defn- lifelines
  "The lifelines that an event touches. An unlinked channel has no roles, and gets one of its own."
  [{:keys [sender receiver channel]}]
  (cond
    sender [[:role sender] [:role receiver]]
    channel [[:channel channel]]))

(defn- what [{:keys [sender] :as event}]
  (let [payload (action/payload-text event)
        with-payload #(cond-> % payload (str " " payload))]
    (case (:type event)
      :sync (if (and sender payload) payload (with-payload "handshake"))
      :send (with-payload "put")
      :receive (str (with-payload "take") (some->> sender (str " from ")))
      :close "close"
      :closed-take (str "take nil" (some->> sender (str " from ")) ", closed")
      :closed-put (str "put" (some->> (:receiver event) (str " to ")) " fails, closed")
      :nil-put "put nil"
      :wait "a timeout or an outside channel is ready"
      :default "nothing is ready"
      (action/words event))))

(def ^:private arrows {:sync "->>" :send "-)" :close "-->>"})

(defn- statements [id everyone {:keys [refused? at] :as event}]
  (let [[from to] (map id (lifelines event))
        kind (:type event)
        text (label (str (what event) (when refused? " (refused)"))
                    (some->> (seq at) (str/join ", ")))
        statement (if-let [arrow (and to (arrows kind))]
                    (str from (if refused? "-x" arrow) to ": " text)
                    (str "Note over " (or (when (#{:receive :closed-take} kind) to) from everyone)
                         ": " text))]
    (if refused?
      ["rect rgba(255, 0, 0, 0.12)" (str "  " statement) "end"]
      [statement])))

(defn mermaid [{:keys [events loop-from preface verdict]}]
  (let [lanes (or (seq (distinct (mapcat lifelines events))) [[:role "start"]])
        ids (map #(str "p" %) (range (count lanes)))
        id (zipmap lanes ids)
        everyone (str/join "," (distinct [(first ids) (last ids)]))
        note #(str "Note over " everyone ": " (apply label %))
        draw (partial mapcat #(statements id everyone %))
        [once repeated] (split-at (or loop-from (count events)) events)]
    (->> (concat (for [[_ lane-name :as lane] lanes]
                   (str "participant " (id lane) " as " (label lane-name)))
                 (when preface [(note [preface])])
                 (draw once)
                 (when (seq repeated)
                   (concat ["loop for ever"] (map #(str "  " %) (draw repeated)) ["end"]))
                 (when (seq verdict) [(note verdict)]))
         (map #(str "  " % "\n"))
         (apply str "sequenceDiagram\n"))))
