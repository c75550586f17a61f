(ns entente.impl.frontend.dispatch
  "Tells the evaluator where a call of a loaded function, a multimethod or a protocol's method
  leads."
  (:require
   [entente.impl.frontend.globals :as globals]
   [entente.impl.frontend.loaded-code :as loaded-code])
  (:import
   (clojure.lang AFunction IMeta MultiFn Var)
   (entente.impl.frontend PureCall)))

(set! *warn-on-reflection* true)

(defn code
  "The description of a loaded function as a closure, or nil if its source is not to be had."
  [f]
  (when-let [{:keys [source fields]} (loaded-code/code-of (class f) nil)]
    (into [:code source] (map #(globals/describe (globals/field-value f %))) fields)))

(defn dispatch-function [^MultiFn multimethod]
  (globals/describe (.-dispatchFn multimethod)))

(defn hierarchy
  "Where a multimethod's hierarchy is: nil for the global one, the namespace and the name of a var,
  or true for any other reference, whose changes cannot be seen."
  [^MultiFn multimethod]
  (let [holder (.-hierarchy multimethod)]
    (cond
      (identical? #'clojure.core/global-hierarchy holder) nil
      (and (var? holder) (.-ns ^Var holder) (not (.isDynamic ^Var holder)))
      [(namespace (symbol holder)) (name (symbol holder))]

      :else true)))

(defn methods-for
  "The method for a described dispatch value, which `known` holds. If it is empty, all the methods."
  [^MultiFn multimethod known]
  (mapv #(globals/describe %)
        (if (seq known)
          (try
            (some-> (.getMethod multimethod (PureCall/real (first known))) vector)
            (catch IllegalArgumentException _ambiguous nil))
          (map val (sort-by (comp str key) (methods multimethod))))))

(defn own-method [c method]
  (when-let [{:keys [source]} (loaded-code/code-of c (munge method))]
    [:code source]))

(defn- extended-type
  "The type whose extension Clojure uses for a class: a superclass, an interface, or else Object.
  It is ::ambiguous for unrelated interfaces, since the choice among them differs between JVMs."
  [impls c]
  (let [extended (partial filter #(get impls %))
        superclasses (take-while #(and % (not= Object %)) (iterate #(.getSuperclass ^Class %) c))
        interfaces (extended (filter #(.isInterface ^Class %) (supers c)))]
    (or (first (extended superclasses))
        (first (filter (fn [narrowest] (every? #(isa? narrowest %) interfaces)) interfaces))
        (if (seq interfaces) ::ambiguous Object))))

(defn- extension [{:keys [impls]} c]
  (get impls (some->> c (extended-type impls))))

(defn implementation
  "The Java name of a protocol's method, the protocol's interface, and the description of the
  method's implementation for the class, if that is known. The class may be :nil or :false. `bare?`
  says that the object has no methods in its metadata."
  [^AFunction method c bare?]
  (let [cache (.-__methodImplCache method)
        protocol (.-protocol cache)
        simple (name (.-methodk cache))]
    [(munge simple)
     (:on-interface protocol)
     (when c
       (let [real-class (get {:nil nil :false Boolean} c c)]
         (cond
           ;; Metadata comes before `extend`. It may even come before the object's own method, if
           ;; the protocol's function is called as a value.
           (and (:extend-via-metadata protocol) (isa? real-class IMeta) (not bare?)) nil
           (isa? real-class (:on-interface protocol)) (own-method real-class simple)
           :else (some-> (get (extension protocol real-class) (keyword simple))
                         globals/describe))))]))
