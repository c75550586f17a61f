(ns entente.impl.tools.diagram.drawing
  "What there is to draw of a protocol or a monitor. See entente.impl.tools.diagram.states."
  (:require
   [entente.impl.runtime.linking :as linking]
   [entente.impl.tools.lts.machine :as machine])
  (:import
   (java.io Closeable)))

(set! *warn-on-reflection* true)

(def ^:private max-transitions 100000)

(defn- of-minimal [least current]
  (let [{:keys [states transitions]} (machine/summary least)]
    (when (> transitions max-transitions)
      (throw (ex-info (str "The least state machine has " transitions " transitions, and a picture may have "
                           max-transitions ". Use smaller parameters, or draw one role's view.")
                      {:reason :entente/limit})))
    (let [all (mapv #(machine/state least %) (range states))]
      {:states states
       :current current
       :accepting (filterv (comp :accepting all) (range states))
       :transitions (vec (for [from (range states)
                               [action to] (:moves (all from))]
                           [from action to]))})))

(defn- least-of ^Closeable [machine options]
  (machine/minimal machine nil options))

(defn- of-monitor [monitor options]
  (let [automaton (linking/automaton monitor)
        ;; Only the monitor's place is read under its lock. The session runs on meanwhile.
        builder (or (linking/with-monitor monitor #(machine/remainder-builder % options))
                    (throw (IllegalArgumentException.
                             (str "No monitor is running: the session has ended, or it is proved and"
                                  " needs none. For a proved one, set {:elide false}."))))]
    (with-open [remainder (machine/from-builder automaton builder)
                whole (machine/of-automaton automaton options)
                least-remainder (least-of remainder options)
                least (least-of whole options)]
      (if-let [current (machine/twin least least-remainder)]
        (of-minimal least current)
        (of-minimal least-remainder 0)))))

(defn drawing [x options]
  (if (linking/monitor? x)
    (of-monitor x options)
    (with-open [^Closeable least (machine/using x options #(least-of % options))]
      (of-minimal least nil))))
