(ns entente.impl.spec.unfold
  "Writes the body of a loop that counts, with a hole in the place of each sort and each call.

  Every round of such a loop then has the same code, so the core builds no new state for it.
  src/monitor/unfold.rs has the other half. Only sequences, choices, repetitions and binds are
  written this way, with calls at their ends. The core tells the parts of a par or a causal apart by
  their sorts and calls, which holes would hide."
  (:require
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.encode :as encode]
   [entente.impl.spec.scope :as scope]
   [entente.impl.spec.sort :as sort]
   [entente.impl.spec.tree :as tree])
  (:import
   (clojure.lang PersistentVector)
   (entente.impl.bridge IntList Unfolding Unfolding$Bodies)
   (entente.impl.spec.node Node)
   (entente.impl.spec.sort Bound Sort)
   (java.util List)))

(set! *warn-on-reflection* true)

(def ^:private ^:const max-depth 16)

(defn- write-action! [tables ^Unfolding out ^Node action ^long kind]
  (let [^IntList code (.-code out)
        ^Sort sort (.-sort action)]
    (-> code
        (.add (encode/opcode :action))
        (.add kind)
        (.add (encode/role-id tables (.-from action)))
        (.add (encode/role-id tables (.-to action))))
    (when sort
      (sort/check-specs! sort (.-place action))
      (.add code (.addHole out sort)))
    ;; It has no entry in a history.
    (encode/add-variables! (.add code 0) (when sort (.-reads sort)))))

(defn- plain-arguments?
  "Whether each argument of a call is a simple value, or is passed on from the unfolded call. Any
  other could hold a bound payload. It could also be the rest of an endless seq, whose head the
  earlier rounds would keep alive, since nothing evicts them while a loop builds no states."
  [^Node call ^Node unfolded]
  (let [^PersistentVector own (.-args call)
        ^PersistentVector earlier (.-args unfolded)]
    (loop [index 0]
      (or (== index (.count own))
          (let [x (.nth own index)]
            (and (or (number? x) (keyword? x) (string? x) (boolean? x) (nil? x)
                     (and (< index (.count earlier)) (identical? x (.nth earlier index))))
                 (recur (inc index))))))))

;; `unfolded` is the call whose body is being written, and `binds` counts the binds around a node.
(deftype Context [tables ^Unfolding out unfolded ^long binds])

(defn- write-call! [^Context context ^Node call]
  (when (and (not (.-history? call))
             (plain-arguments? call (.-unfolded context))
             ;; Inside a bind, the closure of any other call could hold the payload.
             (or (zero? (.-binds context))
                 (identical? (.-build call) (.-build ^Node (.-unfolded context)))))
    (let [^Unfolding out (.-out context)]
      ;; It reads neither a history nor a variable.
      (-> (.-code out) (.add (encode/opcode :call)) (.add (.addHole out call)) (.add 0) (.add 0)))))

(declare ^{:arglists '([context item last? ^long depth])} write-node!)

(defn- write-parts!
  "Whether all parts of a group could be written."
  [context ^Node group last? ^long depth]
  (let [^List parts (.-parts group)
        size (.size parts)
        choice? (identical? :alt (.-op group))]
    (loop [index 0]
      (or (== index size)
          (and (write-node! context
                            (.get parts index)
                            (and last? (or choice? (== (inc index) size)))
                            (inc depth))
               (recur (inc index)))))))

(defn- write-bind! [^Context context ^Node bind last? ^long depth]
  (let [variable (.-binds context)
        ^Unfolding out (.-out context)
        inner (Context. (.-tables context) out (.-unfolded context) (inc variable))]
    (and (write-parts! context bind false depth)
         (write-node! inner ((.-build bind) (Bound. variable nil nil)) last? (inc depth))
         (-> (.-code out) (.add (encode/opcode :bind)) (.add variable)))))

(defn- write-node!
  "Writes a node, or gives nil or false if it cannot. `last?` says that nothing follows it."
  [^Context context item last? ^long depth]
  (let [^Unfolding out (.-out context)
        ^IntList code (.-code out)
        ^Node node (when (instance? Node item) item)]
    (when (and node (.hasRoom out) (< depth max-depth))
      (case (.-op node)
        :sync (write-action! (.-tables context) out node 0)
        :send (write-action! (.-tables context) out node 1)
        :receive (write-action! (.-tables context) out node 2)
        :close (write-action! (.-tables context) out node 3)
        :call (and last? (write-call! context node))
        :bind (write-bind! context node last? depth)
        :cat (and (write-parts! context node last? depth)
                  (-> code (.add (encode/opcode :cat)) (.add (.size ^List (.-parts node)))))
        :alt (and (write-parts! context node last? depth)
                  (-> code (.add (encode/opcode :alt)) (.add (.size ^List (.-parts node)))))
        :star (and (write-parts! context node false depth) (.add code (encode/opcode :star)))
        :plus (and (write-parts! context node false depth) (.add code (encode/opcode :plus)))
        nil))))

(def bodies
  (reify Unfolding$Bodies
    (call [_ automaton id] (encode/call-node (automaton/tables automaton) id))
    (write [_ automaton call out]
      (let [tables (automaton/tables automaton)
            scope (.-scope tables)
            context (Context. tables out call 0)]
        (boolean (and (not (scope/outline scope))
                      (tree/with-body scope call nil #(write-node! context % true 0))))))
    (withId [_ automaton sort-or-call f]
      (encode/with-id! (automaton/tables automaton) sort-or-call f))))
