(ns entente.impl.spec.unfold
  "Writes the body of a loop that counts, with a hole in the place of each sort and each call.

  Every round of such a loop then has the same code, so the core builds no new state for it.
  src/monitor/unfold.rs has the other half. Only sequences, choices and repetitions of actions are
  written this way, with calls at their ends. The core tells the parts of a par or a causal apart by
  their sorts and calls, which holes would hide."
  (:require
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.encode :as encode]
   [entente.impl.spec.scope :as scope]
   [entente.impl.spec.sort :as sort]
   [entente.impl.spec.tree :as tree])
  (:import
   (entente.impl.bridge IntList Unfolding Unfolding$Bodies)
   (entente.impl.spec.node Node)
   (entente.impl.spec.sort Sort)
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
    ;; It has no entry in a history, and reads no variable.
    (-> code (.add 0) (.add 0))))

(defn- write-call! [^Unfolding out call]
  ;; It reads neither a history nor a variable.
  (-> (.-code out) (.add (encode/opcode :call)) (.add (.addHole out call)) (.add 0) (.add 0)))

(declare write-node!)

(defn- write-parts!
  "Whether all parts of a group could be written."
  [tables out ^Node group last? depth]
  (let [^List parts (.-parts group)
        size (.size parts)
        choice? (identical? :alt (.-op group))]
    (loop [index 0]
      (or (== index size)
          (and (write-node! tables out (.get parts index)
                            (and last? (or choice? (== (inc index) size)))
                            (inc (long depth)))
               (recur (inc index)))))))

(defn- write-node!
  "Writes a node, or gives nil or false if it cannot. `last?` says that nothing follows it."
  [tables ^Unfolding out item last? depth]
  (when (and (instance? Node item) (.hasRoom out) (< (long depth) max-depth))
    (let [^Node node item
          ^IntList code (.-code out)]
      (case (.-op node)
        :sync (write-action! tables out node 0)
        :send (write-action! tables out node 1)
        :receive (write-action! tables out node 2)
        :close (write-action! tables out node 3)
        :call (and last? (not (.-history? node)) (write-call! out node))
        :cat (and (write-parts! tables out node last? depth)
                  (-> code (.add (encode/opcode :cat)) (.add (.size ^List (.-parts node)))))
        :alt (and (write-parts! tables out node last? depth)
                  (-> code (.add (encode/opcode :alt)) (.add (.size ^List (.-parts node)))))
        :star (and (write-parts! tables out node false depth) (.add code (encode/opcode :star)))
        :plus (and (write-parts! tables out node false depth) (.add code (encode/opcode :plus)))
        nil))))

(def bodies
  (reify Unfolding$Bodies
    (call [_ automaton id] (encode/call-node (automaton/tables automaton) id))
    (write [_ automaton call out]
      (let [tables (automaton/tables automaton)
            scope (.-scope tables)]
        (boolean (and (not (scope/outline scope))
                      (tree/with-body scope call nil #(write-node! tables out % true 0))))))
    (withId [_ automaton sort-or-call f]
      (encode/with-id! (automaton/tables automaton) sort-or-call f))))
