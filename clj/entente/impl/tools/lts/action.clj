(ns entente.impl.tools.lts.action
  "Reads and words the actions that label a state machine's transitions.

  An action is a map, such as {:type :sync :sender \"a\" :receiver \"b\" :sort \"Long\"}. A put has
  the label of its :sort, or a :message. The wildcard has :type :any. A label that another tool
  wrote, and that is no action, has :type :other and a :label."
  (:require
   [entente.impl.bridge.native :as native]
   [entente.impl.spec.role :as role]
   [entente.impl.support.wording :as wording]
   [entente.impl.tools.lts.arguments :as arguments])
  (:import
   (entente.impl.bridge Native)))

(set! *warn-on-reflection* true)

(defn put? [action]
  (contains? #{:sync :send} (:type action)))

(defn from-core [label]
  (let [kind (keyword (:type label))]
    (into {:type kind}
          (select-keys label (if (= :other kind) [:label] [:sender :receiver :sort])))))

(defn parse [label]
  (from-core (native/decode (Native/labelParse (native/utf8 label)))))

(defn- not-an-action [x]
  (arguments/invalid x (str "is not an action. Write [:sync p q], [:send p q], [:receive p q] or"
                            " [:close p q]; the first two may add a payload.")))

(defn- from-map [{:keys [sender receiver] :as action}]
  (case (:type action)
    (:any :other) (select-keys action [:type :label])
    (:sync :send :receive :close)
    (into {:type (:type action) :sender (role/role-name sender) :receiver (role/role-name receiver)}
          (when (put? action) (select-keys action [:sort :message])))
    (throw (not-an-action action))))

(defn coerce
  "An action from a map, a label, or [type sender receiver payload?]."
  [x]
  (cond
    (string? x) (parse x)
    (map? x) (from-map x)
    (and (vector? x) (<= 3 (count x) (if (#{:sync :send} (first x)) 4 3)))
    (from-map (zipmap [:type :sender :receiver :message] x))
    :else (throw (not-an-action x))))

(defn payload-text [action]
  (if (some? (:message action))
    (wording/payload (:message action))
    (or (:sort action) (:payload action) (some-> ^Class (:collected action) .getSimpleName))))

(defn words [{:keys [sender receiver] :as action}]
  (let [channel (str sender " → " receiver)
        payload (when-let [text (payload-text action)]
                  (if (re-matches #"(?s)\(.*\)" text) (str " " text) (str " (" text ")")))]
    (case (:type action)
      :sync (str channel payload)
      :send (str "put " channel payload)
      :receive (str "take " channel)
      :close (str "close " channel)
      :any "★ any action"
      :other (:label action))))
