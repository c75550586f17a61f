(ns entente.impl.tools.calculus.types
  "The calculus's channel types, their transitions, and what casts do to them.

  A type is a regular expression over communications. After a communication, a channel has the type
  that is left: ab?Nat · ba?Nat becomes ba?Nat."
  (:refer-clojure :exclude [cat]))

(set! *warn-on-reflection* true)

(defn term
  "Plain data that prints in the calculus's notation."
  [op fields]
  (with-meta (assoc fields :op op) {:type :entente.calculus/term}))

(def epsilon (term :epsilon {}))
(def wildcard (term :wildcard {}))

(defn- parts-of [op type]
  (if (= op (:op type)) (:parts type) [type]))

(defn- group [op parts]
  (case (count parts)
    0 epsilon
    1 (first parts)
    (term op {:parts parts})))

(defn cat [types]
  (group :cat (into [] (comp (mapcat #(parts-of :cat %)) (remove #{epsilon})) types)))

(defn alt
  "A choice of types. The parts are kept as a set, so that a type reduces to only finitely many
  others."
  [types]
  (group :alt (into #{} (mapcat #(parts-of :alt %)) types)))

(defn star [type]
  (term :star {:body type}))

(defn- may-stop? [{:keys [op parts]}]
  (case op
    (:epsilon :star) true
    (:message :wildcard) false
    :alt (boolean (some may-stop? parts))
    :cat (every? may-stop? parts)))

(defn- continuations [{:keys [body op parts] :as type} action]
  (case op
    :epsilon nil
    :wildcard [epsilon]
    :message (when (= action [(:from type) (:to type) (:sort type)]) [epsilon])
    :alt (mapcat #(continuations % action) parts)
    :star (map #(cat [% type]) (continuations body action))
    :cat (let [reached (inc (count (take-while may-stop? parts)))]
           (for [[at part] (map-indexed vector (take reached parts))
                 left (continuations part action)]
             (cat (cons left (subvec parts (inc at))))))))

(defn step
  "The type after the action [from to sort], or nil if it has no such transition.
  Every branch that allows the action stays alive."
  [type action]
  (some-> (seq (continuations type action)) alt))

(defn channel-name [channel]
  (if (map? channel) (recur (:channel channel)) channel))

(defn- through-casts [channel type cast]
  (if (map? channel)
    (let [inner (through-casts (:channel channel) type cast)]
      (cast inner (get (:mapping channel) inner inner)))
    type))

(defn static-type
  "The type by which an action on a channel term is judged statically: the channel's own type,
  mapped through the term's casts. In the paper it is the B of Δ ⊢ C : B."
  [channel type]
  (through-casts channel type (fn [_ image] image)))

(defn monitored-type
  "The type that a channel term has at run time. A cast that would change the type fails, and gives
  ε. In the paper it is the B of Δ, C ⇓ B."
  [channel type]
  (through-casts channel type (fn [inner image] (if (= inner image) inner epsilon))))

(defn cast-fails? [channel type]
  (nil? (through-casts channel type (fn [inner image] (when (= inner image) inner)))))
