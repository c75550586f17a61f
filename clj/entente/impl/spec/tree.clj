(ns entente.impl.spec.tree
  "Builds the body of a call, and visits its nodes in postfix order.

  It keeps a stack of its own and does not recurse, since a protocol that was made with reduce may
  be nested a hundred thousand deep."
  (:require
   [entente.impl.spec.error :as error]
   [entente.impl.spec.node :as node]
   [entente.impl.spec.scope :as scope]
   [entente.impl.spec.sort :as sort])
  (:import
   (entente.impl.bridge StructuralKey)
   (entente.impl.spec.node Node Protocol)
   (entente.impl.spec.sort Bound)
   (java.util ArrayDeque ArrayList Collections IdentityHashMap List)))

(set! *warn-on-reflection* true)

(defn each-within
  "Calls f once on each value inside `root`, looking into collections and closures. The values that
  f returns are searched too. An unrealised lazy seq is searched only if `realize?`."
  [root realize? f]
  (let [seen (Collections/newSetFromMap (IdentityHashMap.))
        todo (doto (ArrayList.) (.add root))]
    (while (and (not (.isEmpty todo)) (< (.size seen) (* 4 (long scope/max-parts))))
      (let [value (.remove todo (unchecked-dec-int (.size todo)))]
        (when (and (not (or (nil? value) (number? value) (string? value))) (.add seen value))
          (when (or realize? (not (instance? clojure.lang.IPending value)) (realized? value))
            (.addAll todo (StructuralKey/parts value)))
          (some->> ^java.util.Collection (f value) (.addAll todo)))))))

(defn- variables-read
  "The s/bind variables, out of those in scope, that a call's closure or arguments hold."
  [^Node call variables]
  (when (seq variables)
    (let [found (volatile! #{})]
         (each-within [(.-build call) (.-args call)]
           true
           #(when (sort/bound? %)
              (vswap! found conj (.-variable ^Bound %))
              nil))
         (not-empty (filterv @found (sort variables))))))

(defn call-of
  "A protocol value as a call."
  [^Protocol protocol]
  (node/call (.-body protocol) [] (:place (.-site protocol))))

(defn call-key
  "A key that is equal for two calls that would build the same body."
  [^Node call]
  (StructuralKey. (.-build call) (.-args call)))

;; With a negative `height`, a task is to enter `node`. `parent` is then the op of the group around
;; it, `first?` says that no action comes before it, and `variables` are those of s/bind in scope.
;; Otherwise the task is to visit `node`, whose parts are done. `height` is then the number of
;; results that were on the postfix stack before them, and a bind keeps its variable in `parent`.
(deftype Task [node parent first? variables ^long height])

(defn- push-parts! [^ArrayDeque tasks ^List parts op first? variables]
  (loop [index (dec (.size parts))]
    (when (<= 0 index)
      (let [first? (and first? (or (zero? index) (not (identical? op :cat))))]
        (.push tasks (Task. (.get parts index) op first? variables -1)))
      (recur (dec index)))))

(defn- visit-tree [scope root variables visit]
  (let [tasks (doto (ArrayDeque.) (.push (Task. root nil true variables -1)))]
    (loop [height 0]
      (when-let [^Task task (.poll tasks)]
        (let [item (.-node task)
              variables (.-variables task)]
          (cond
            (<= 0 (.-height task))
            (do (visit item (or (.-parent task) (- height (.-height task))))
                (recur (inc (.-height task))))

            ;; A protocol value may be infinite, so one that follows an action becomes a call.
            (node/protocol? item)
            (let [inner (if (.-first? task) ((.-body ^Protocol item) scope) (call-of item))]
              (scope/count-parts! scope 1)
              (.push tasks (Task. inner (.-parent task) (.-first? task) variables -1))
              (recur height))

            :else
            (let [^Node item item
                  op (.-op item)]
              (case op
                (:sync :send :receive :close :any) (do (visit item nil) (recur (inc height)))
                :call (do (visit item (variables-read item variables)) (recur (inc height)))
                :bind (let [variable (first (remove (set variables) (range)))
                            body ((.-build item) (Bound. variable nil nil))]
                        (.push tasks (Task. item variable false nil height))
                        (.push tasks (Task. body nil false (conj (vec variables) variable) -1))
                        (.push tasks (Task. (first (.-parts item)) nil false variables -1))
                        (recur height))
                ;; A cat directly in a cat is merged into it, and likewise an alt or a par.
                (do (when-not (and (identical? op (.-parent task))
                                   (case op (:cat :alt :par) true false))
                      (.push tasks (Task. item nil false nil height)))
                    (push-parts! tasks (.-parts item) op (.-first? task) variables)
                    (recur height))))))))))

(defn visit-body
  "Builds a call's body, and calls (visit node detail) on each node after its parts. `variables` are
  the s/bind variables that the call reads.

  The detail of a group is its number of parts. That of a call is the variables that it reads, and
  that of a bind is its variable."
  [scope ^Node call variables history visit]
  (scope/begin-body! scope)
  (try
    (let [f (.-build call)
          args (.-args call)
          root (cond
                 (.-history? call) (f scope history)
                 (zero? (count args)) (f scope)
                 (== 1 (count args)) (f scope (nth args 0))
                 :else (apply f scope args))]
      (visit-tree scope root variables visit))
    (catch InterruptedException interrupted (throw interrupted))
    (catch Exception thrown (throw (error/placed thrown (.-place call))))
    (catch AssertionError thrown (throw (error/placed thrown (.-place call))))
    (catch StackOverflowError _
      (throw (error/limit
               "Building the protocol overflowed the stack. Recur with s/loop or s/defsession."
               (.-place call))))))
