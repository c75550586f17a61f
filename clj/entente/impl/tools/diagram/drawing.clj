(ns entente.impl.tools.diagram.drawing
  "Turns a protocol or a running monitor into a drawing: the states and arrows to show.

  entente.impl.tools.diagram.states describes a drawing, and writes it as DOT or Mermaid."
  (:require
   [entente.impl.runtime.linking :as linking]
   [entente.impl.tools.lts.machine :as machine])
  (:import
   (java.io Closeable)))

(set! *warn-on-reflection* true)

(def ^:private max-transitions 100000)

(defn- of-minimal [least current]
  (let [{:keys [actions states transitions]} (machine/summary least)]
    (when (> transitions max-transitions)
      (throw (ex-info (str "The least state machine has " transitions " transitions, "
                           "and a picture may have " max-transitions ". "
                           "Use smaller parameters, or draw one role's view.")
                      {:reason :entente/limit})))
    (assoc (machine/whole least) :actions actions :current current :states states)))

(defn- least-of ^Closeable [machine options]
  (machine/minimal machine nil options))

(defn- of-monitor [monitor options]
  (let [automaton (linking/automaton monitor)
        ;; The monitor is locked only while its state is copied, so the session can run on.
        builder (or (linking/with-monitor monitor #(machine/remainder-builder % options))
                    (throw (IllegalArgumentException.
                             (str "No monitor is running: the session has ended, "
                                  "or it is proved and needs none. "
                                  "For a proved one, set {:elide false}."))))]
    (with-open [remainder (machine/from-builder automaton builder)
                whole (machine/of-automaton automaton options)
                least-remainder (least-of remainder options)
                least (least-of whole options)]
      (if-let [current (machine/equivalent-state least least-remainder)]
        (of-minimal least current)
        (of-minimal least-remainder 0)))))

(defn drawing [x options]
  (if (linking/monitor? x)
    (of-monitor x options)
    (with-open [^Closeable least (machine/using x options #(least-of % options))]
      (of-minimal least nil))))
