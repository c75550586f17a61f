(ns entente.impl.frontend.analysis.hints
  "A type hint proves nothing, but the compiler may convert a value to fit it."
  (:require
   [entente.impl.frontend.analysis.types :as t]
   [entente.impl.frontend.analysis.value :as v]))

(set! *warn-on-reflection* true)

(def ^:private conversions
  (into {}
        (for [[conversion names] {:long ["long" "Long"]
                                  :double ["double" "Double"]
                                  :float ["float" "Float"]
                                  :int ["int" "Integer" "short" "Short" "byte" "Byte"]
                                  :char ["char" "Character"]}
              simple names
              full [simple (str "java.lang." simple)]]
          [full conversion])))

(defn conversion
  "The conversion that the hint on a form or var may cause, if any."
  [hinted]
  (when-let [tag (:tag (meta hinted))]
    (conversions (if (class? tag) (.getName ^Class tag) (str tag)))))

(defn adapts?
  "True if a function that is bound to a local of class `c` is wrapped in another object."
  [^Class c]
  (and c
       (.isAnnotationPresent c java.lang.FunctionalInterface)
       (not (.isAssignableFrom c clojure.lang.AFunction))))

(defn fits?
  "True if converting `x` cannot throw."
  [conversion x]
  (t/all-of? x (case conversion
                 :long [Long Integer Short Byte]
                 :double [Number]
                 :char [Character]
                 [Byte])))

(defn convert
  "A value that covers `x` both as it is and converted."
  [conversion x]
  (let [target (case conversion
                 :long v/some-long
                 :double (v/instance Double)
                 :float (v/unknown #{Float Double})
                 :int (v/unknown #{Byte Short Integer Long})
                 :char (v/instance Character))]
    (cond
      (not (and (t/plain? x) (or (t/may-be? x Number) (t/may-be? x Character)))) x
      (and (= :long conversion) (int? x)) x
      (and (#{:long :double :char} conversion) (t/all-of? x (:types target))) x
      :else (t/join x target))))
