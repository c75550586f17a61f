(ns entente.impl.spec.tree
  "Builds the body of a call, and visits its nodes in postfix order.

  It keeps a stack of its own and does not recurse, since a protocol that was made with reduce may
  be nested a hundred thousand deep."
  (:require
   [entente.impl.spec.error :as error]
   [entente.impl.spec.node :as node]
   [entente.impl.spec.outline :as outline]
   [entente.impl.spec.scope :as scope]
   [entente.impl.spec.service :as service]
   [entente.impl.spec.sort :as sort])
  (:import
   (clojure.lang PersistentVector)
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
;; it, `first?` says that no action comes before it, `variables` are those of s/bind in scope, and
;; `context` is as in entente.impl.spec.service.
;; Otherwise the task is to visit `node`, whose parts are done. `height` is then the number of
;; results that were on the postfix stack before them, and a bind keeps its variable in `parent`.
(deftype Task [node parent first? variables context ^long height])

(defn- push-parts! [^ArrayDeque tasks ^List parts op ^Task task]
  (loop [index (dec (.size parts))]
    (when (<= 0 index)
      (let [first? (and (.-first? task) (or (zero? index) (not (identical? op :cat))))]
        (.push tasks (Task. (.get parts index) op first? (.-variables task) (.-context task) -1)))
      (recur (dec index)))))

(defn- push-binder!
  "Pushes the tasks of a bind or a per-key, whose body reads a new variable."
  [^ArrayDeque tasks ^Task task ^Node item context height]
  (let [variables (.-variables task)
        variable (first (remove (set variables) (range)))
        body ((.-build item) (Bound. variable nil nil))]
    (.push tasks (Task. item variable false nil nil height))
    (.push tasks (Task. body nil false (conj (vec variables) variable) context -1))))

(defn- decision
  "The expression of a :decide node. It gives the call of the body, and reads all that this does."
  [^Node item ^Task task]
  (let [values (.-sort item)
        held (variables-read (node/call (.-build item) [values (.-context task)] nil)
                             (.-variables task))]
    (assoc values
           :kind :decision
           :value [values (.-build item) (.-context task) (.-place item)]
           :reads held)))

(defn decided-call
  "The call that a decision stands for, given an array of the payloads that it reads."
  [{[values build context place] :value :keys [reads]} payloads]
  (let [own (object-array (map (zipmap reads payloads) (:reads values)))
        args (try
               (sort/value-of values own)
               (catch Exception thrown (throw (error/placed thrown place))))]
    (service/call-in-context (node/call build args place) context)))

(defn- visit-action [^Node action context visit]
  (when context
    (service/check-action! action context))
  (if (and (:lossy? context) (identical? :receive (.-op action)))
    (visit (if (node/of-any? action) node/stuck node/end) 0)
    (visit action context)))

(defn- visit-tree [scope root variables visit]
  (let [tasks (doto (ArrayDeque.) (.push (Task. root nil true variables nil -1)))
        outline (scope/outline scope)]
    (loop [height 0]
      (when-let [^Task task (.poll tasks)]
        (let [item (.-node task)
              variables (.-variables task)
              context (.-context task)]
          (cond
            (<= 0 (.-height task))
            (do (visit item (or (.-parent task) (- height (.-height task))))
                (recur (inc (.-height task))))

            ;; A protocol value may be infinite, so one that follows an action becomes a call.
            (node/protocol? item)
            (let [inner (if (.-first? task) ((.-body ^Protocol item) scope) (call-of item))]
              (scope/count-parts! scope 1)
              (.push tasks (Task. inner (.-parent task) (.-first? task) variables context -1))
              (recur height))

            :else
            (let [^Node item (if outline (outline/node scope item context) item)
                  op (.-op item)]
              (case op
                (:sync :send :receive :close :any) (do (visit-action item context visit)
                                                       (recur (inc height)))
                :call (let [call (service/call-in-context item context)]
                        (visit call (variables-read call variables))
                        (recur (inc height)))
                :bind (let [message (first (.-parts item))]
                        (push-binder! tasks task item context height)
                        (.push tasks (Task. message nil false variables context -1))
                        (recur height))
                :context (do (.push tasks (Task. (first (.-parts item)) (.-parent task)
                                                 (.-first? task) variables
                                                 (merge context (.-args item)) -1))
                             (recur height))
                :per-key (do (service/check-not-nested! item context)
                             (push-binder! tasks task item (assoc context :keyed? true) height)
                             (recur height))
                :decide (do (visit item (decision item task)) (recur (inc height)))
                ;; A cat directly in a cat is merged into it, and likewise an alt or a par.
                (do (when-not (and (identical? op (.-parent task))
                                   (case op (:cat :alt :par) true false))
                      (.push tasks (Task. item nil false nil nil height)))
                    (push-parts! tasks (.-parts item) op task)
                    (recur height))))))))))

(defn with-body
  "Builds the tree of a call's body, and gives (then tree). An exception gets the call's place."
  [scope ^Node call history then]
  (scope/begin-body! scope)
  (try
    (let [f (.-build call)
          ^PersistentVector args (.-args call)]
      (then (cond
              (.-history? call) (f scope history)
              (zero? (.count args)) (f scope)
              (== 1 (.count args)) (f scope (.nth args 0))
              (== 2 (.count args)) (f scope (.nth args 0) (.nth args 1))
              :else (apply f scope args))))
    (catch InterruptedException interrupted (throw interrupted))
    (catch Exception thrown (throw (error/placed thrown (.-place call))))
    (catch AssertionError thrown (throw (error/placed thrown (.-place call))))
    (catch StackOverflowError _
      (throw (error/limit
               "Building the protocol overflowed the stack. Recur with s/loop or s/defsession."
               (.-place call))))))

(defn visit-body
  "Builds a call's body, and calls (visit node detail) on each node after its parts. `variables` are
  the s/bind variables that the call reads.

  The detail of a group is its number of parts. That of a call is the variables that it reads,
  that of a bind or a per-key is its variable, that of an action is its context, and that of a
  :decide is its expression."
  [scope call variables history visit]
  (with-body scope call history #(visit-tree scope % variables visit)))
