(ns entente.impl.frontend.expanded
  "The functions that the expander writes into a session's body or a g/defn.

  They run with the user's code. They are apart from the rest of the front end so that a session
  that was compiled ahead of time need not load the analysis."
  (:require
   [entente.impl.runtime.session :as session]
   [entente.impl.spec.role :as role])
  (:import
   (clojure.lang Namespace Var)
   (entente.impl.frontend Source)
   (java.lang.ref WeakReference)
   (java.util Collections Map WeakHashMap)))

(set! *warn-on-reflection* true)

(defn indexed-role
  "What `(::worker i)` in a body means: a role if its arguments are numbers, and else a lookup."
  ([designator x]
   (if (number? x) (role/role-name designator [x]) (designator x)))
  ([designator x & more]
   (if (number? x) (role/role-name designator (into [x] more)) (apply designator x more))))

(defn vouched
  "Gives back the channel that the body's call number `maker` made. If that number is in the set
  `private`, it first tells the session that no outsider can touch the channel."
  [private maker channel]
  (if (contains? private maker) (session/vouch! channel) channel))

(defn replaced?
  "True if the var's name no longer leads to it, as after `ns-unmap` or `remove-ns`. Code that holds
  such a var cannot be followed, since the checker finds vars by name."
  [^Var held]
  (let [home (Namespace/find (.-name (.-ns held)))]
    (not (and home (identical? held (.getMapping home (.-sym held)))))))

(defonce ^:private ^Map sources
  (Collections/synchronizedMap (WeakHashMap.)))

(defn followable!
  "Keeps the code of the function that `g/defn` has just put in the var `defined`, and the
  `vars` that it names."
  [^Var defined chunks classes vars]
  ;; A var is kept weakly, since its value may be the function that is the key.
  (.put sources
        (.getRawRoot defined)
        [(delay (Source. chunks classes nil)) (mapv #(WeakReference. %) vars)])
  defined)

(defn source-of
  "The Source of a function that `g/defn` made, or nil."
  [f]
  (when-let [[source vars] (.get sources f)]
    (when (every? #(some-> (.get ^WeakReference %) replaced? not) vars)
      @source)))
