(ns entente.impl.tools.calculus.notation
  "Prints the calculus's terms in the paper's notation, such as k[ab!1].k[ba?x:Nat]."
  (:require
   [clojure.string :as str]))

(set! *warn-on-reflection* true)

(defn pair
  "Two process names side by side, with an arrow between long ones."
  [from to]
  (let [names [(name from) (name to)]]
    (str/join (when (some #(not= 1 (count %)) names) "→") names)))

(defn- data-type [sort]
  (str/capitalize (name sort)))

(defn- expression [e]
  (cond
    (not (seq? e)) (str e)
    (= 'not (first e)) (str "¬" (expression (second e)))
    :else (let [[operator a b] e]
            (str "(" (expression a) " " ('{and ∧ or ∨} operator operator) " " (expression b) ")"))))

(declare text)

(defn- operand [term looser]
  (cond->> (text term) (looser (:op term)) (format "(%s)")))

(defn- channel-text [channel]
  (if (map? channel) (text channel) (name channel)))

(defn- action [{:keys [channel from mark op sort to value variable]}]
  (str (channel-text channel) "[" (pair from to)
       (if (= :send op) (str "!" (expression value)) (str "?" variable ":" (data-type sort)))
       "]" ({:static "ˢ" :dynamic "ᵈ"} mark)))

(defn- actions [process]
  (let [[prefixes [after]] (split-with (comp #{:send :receive} :op) (iterate :then process))]
    (str/join "." (concat (map action prefixes)
                          (when (not= :end (:op after)) [(operand after #{:if :loop})])))))

(defn- arguments [texts]
  (when (seq texts) (str "(" (str/join ", " texts) ")")))

(defn- program [{:keys [delta processes]}]
  (str/join "\n" (concat (for [[channel type] (sort-by (comp name key) delta)]
                           (str (name channel) " : " (text type)))
                         (map-indexed #(str "P" (inc (long %1)) " = " (text %2)) processes))))

(defn text [{:keys [body label op parts] :as term}]
  (case op
    :epsilon "ε"
    :wildcard "★"
    :message (str (pair (:from term) (:to term)) "?" (data-type (:sort term)))
    :alt (str/join " + " (sort (map text parts)))
    :cat (str/join " · " (map #(operand % #{:alt}) parts))
    :star (str (operand body #{:alt :cat :message :star}) "*")
    :cast (let [entries (for [[from to] (:mapping term)] (str (text from) " ↦ " (text to)))]
            (str (channel-text (:channel term)) "⟨" (str/join ", " (sort entries)) "⟩"))
    (:send :receive) (actions term)
    :if (str "if " (expression (:test term)) " (" (text (:then term)) ") (" (text (:else term)) ")")
    :loop (str "μ" (name label)
               (arguments (map #(str %1 " = " (expression %2)) (:variables term) (:values term)))
               "." (text body))
    :recur (str (name label) (arguments (map expression (:values term))))
    :end "0"
    :err "err"
    :program (program term)))

(defmethod print-method :entente.calculus/term [term ^java.io.Writer writer]
  (.write writer ^String (text term)))
