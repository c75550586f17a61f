(ns entente.impl.spec.tree
  "Builds the body of a call and visits it in postfix order, without recursion:
  a protocol made by reduce may be nested a hundred thousand deep."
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
  "Calls f once on each value inside a root. What f returns is searched too,
  and a lazy seq only if `realize?`."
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
  "Those of the variables in scope that a call can reach."
  [^Node call variables]
  (when (seq variables)
    (let [found (volatile! #{})]
         (each-within [(.-a call) (.-b call)]
           true
           #(when (sort/bound? %)
              (vswap! found conj (.-variable ^Bound %))
              nil))
         (not-empty (filterv @found (sort variables))))))

(defn call-of
  "A protocol value as a call."
  [^Protocol protocol]
  (node/call (.-body protocol) [] (:place (.-site protocol))))

(defn call-key [^Node call]
  (StructuralKey. (.-a call) (.-b call)))

;; A node to visit, or with a height, one whose parts have been visited. `first?` says that no
;; action comes before it, and `variables` are those that s/bind has in scope.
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

            ;; A protocol value behind an action waits until it is needed: it may never end.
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
                            body ((.-b item) (Bound. variable nil nil))]
                        (.push tasks (Task. item variable false nil height))
                        (.push tasks (Task. body nil false (conj (vec variables) variable) -1))
                        (.push tasks (Task. (.-a item) nil false variables -1))
                        (recur height))
                (do (when-not (and (identical? op (.-parent task)) (case op (:cat :alt :par) true false))
                      (.push tasks (Task. item nil false nil height)))
                    (push-parts! tasks (.-a item) op (.-first? task) variables)
                    (recur height))))))))))

(defn visit-body
  "Builds a call's body and calls (visit node detail) on each node after its
  parts. The detail is a group's number of parts, the variables that a call
  reads, or the variable of a bind. `variables` are those that this call reads."
  [scope ^Node call variables history visit]
  (scope/begin-body! scope)
  (try
    (let [f (.-a call)
          args (.-b call)
          root (cond
                 (.-c call) (f scope history)
                 (zero? (count args)) (f scope)
                 (== 1 (count args)) (f scope (nth args 0))
                 :else (apply f scope args))]
      (visit-tree scope root variables visit))
    (catch InterruptedException interrupted (throw interrupted))
    (catch Exception thrown (throw (error/placed thrown (.-place call))))
    (catch AssertionError thrown (throw (error/placed thrown (.-place call))))
    (catch StackOverflowError _
      (throw (error/limit "Building the protocol overflowed the stack. Recur with s/loop or s/defsession." (.-place call))))))
