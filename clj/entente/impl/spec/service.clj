(ns entente.impl.spec.service
  "The nodes of s/per-key, s/via, s/within and s/lossy, and of a body that depends on a payload.

  s/via and s/lossy are no terms of the core. They only change the actions inside them, so they are
  kept as a *context* while a tree is visited. A context is nil, or a map of:

      :via     the expression that gives the channel
      :lossy?  whether a dequeue is no action
      :keyed?  whether an s/per-key is around
      :after   in an outline, the stand-in of a payload that no action may go ahead of"
  (:require
   [entente.impl.spec.error :as error]
   [entente.impl.spec.node :as node]
   [entente.impl.spec.sort :as sort])
  (:import
   (entente.impl.spec.node Node)))

(set! *warn-on-reflection* true)

(defn- form [op expression body build args place]
  (Node. op nil nil expression (when body [body]) build args nil place))

(defn per-key
  "`build` takes the key's stand-in, and gives the body."
  [key-function build place]
  (when-not (or (:reads key-function) (ifn? (sort/value-of key-function nil)))
    (throw (error/invalid (str "s/per-key needs a function that gives a message's key, not "
                               (error/brief (sort/value-of key-function nil)) ".")
                          place)))
  (form :per-key key-function nil build nil place))

(defn within [milliseconds body place]
  (when-not (and (number? milliseconds) (pos? milliseconds))
    (throw (error/invalid (str "s/within needs a positive number of milliseconds, not "
                               (error/brief milliseconds) ".")
                          place)))
  (form :within nil body nil milliseconds place))

(defn with-context [context body]
  (form :context nil body nil context nil))

(defn via [channel body]
  (with-context {:via channel} body))

(defn lossy [body]
  (with-context {:lossy? true} body))

(defn decided
  "A body that is (build scope value...), for the vector of values that an expression gives."
  [values build place]
  (form :decide values nil build nil place))

(defn- build-in-context [scope context build args]
  (with-context context (apply build scope args)))

(defn call-in-context
  "A call whose body will have this context. It shares no body with the same call elsewhere."
  [^Node call context]
  (if context
    (node/call build-in-context [context (.-build call) (.-args call)] (.-place call))
    call))

(defn check-action!
  "Throws if an action makes no sense in its context."
  [^Node action {:keys [keyed? via]}]
  (cond
    (and via (identical? :any (.-op action)))
    (throw (error/invalid "Inside s/via, s/any needs its roles, as in (s/any [::p ::q])." nil))

    (and keyed? (not via) (identical? :close (.-op action)) (not (node/of-any? action)))
    (throw (error/invalid (str "A close has no key, so inside s/per-key it must be under s/via. "
                               "Close a shared channel after the s/per-key.")
                          (.-place action)))))

(defn check-not-nested! [^Node per-key context]
  (when (:keyed? context)
    (throw (error/invalid (str "An s/per-key cannot be inside another. Use one whose key has both "
                               "parts, such as (juxt :room :user).")
                          (.-place per-key)))))
