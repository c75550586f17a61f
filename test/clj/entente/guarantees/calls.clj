(ns entente.guarantees.calls
  "Calls of the modelled functions of clojure.core and clojure.string, and tests of what they give."
  (:require
   [clojure.walk :as walk]
   [entente.frontend.analysis.modelled :as modelled]
   [entente.guarantees.arguments :as arguments]
   [entente.guarantees.chance :refer [one-of percent? pick]]
   [entente.guarantees.preview :refer [preview]]
   [entente.guarantees.signatures :as signatures]))

(set! *warn-on-reflection* true)

(defn- first-of
  "The first of some tries of `draw` that is `wanted?`, or nil."
  [tries wanted? draw]
  (when (pos? tries)
    (let [drawn (draw)]
      (if (wanted? drawn) drawn (recur (dec tries) wanted? draw)))))

(declare any-call)

(defn- nested-call [fits? depth]
  (first-of 8
            #(let [{:keys [value walks?]} (preview %)]
               (and walks? (fits? value) (arguments/data? value)))
            #(any-call (pick modelled/core-functions) depth)))

(defn- argument [draw kind depth]
  (let [fits? (arguments/fits kind)]
    (or (when (and fits? (pos? depth) (percent? 25)) (nested-call fits? (dec depth)))
        (draw (if (and fits? (percent? 6)) :any kind)))))

(defn- any-call
  "Some calls go through `apply`, since the compiler inlines many calls by name."
  [function depth]
  (let [written (signatures/written function)
        ;; Many models say exactly what they give only if all their arguments are known.
        draw (if (percent? 35) arguments/constant arguments/argument)]
    (walk/postwalk #(cond
                      (arguments/kind? %) (argument draw % depth)
                      (not (and (seq? %) (= '_ (first %)))) %
                      (percent? 8) (list 'apply written (vec (rest %)))
                      :else (apply list written (rest %)))
                   (pick (signatures/signatures function)))))

(defn call
  "An expression that calls `function`, or any modelled one. Most of them return."
  ([] (call (pick modelled/core-functions)))
  ([function]
   (let [draw #(any-call function (one-of 0 1 2))]
     (or (when (percent? 85) (first-of 10 (comp :walks? preview) draw))
         (draw)))))

(def ^:private class-tests
  '[boolean? coll? double? int? integer? keyword? list? map? number? record? seq? sequential? set?
    some? string? vector?])

(defn- literal
  "A form that equals `value`, which is data."
  [value]
  (cond
    (sequential? value) (mapv literal value)
    (map? value) (list 'zipmap (mapv literal (keys value)) (mapv literal (vals value)))
    (set? value) (list 'set (mapv literal value))
    (symbol? value) (list 'symbol (namespace value) (name value))
    (keyword? value) (list 'keyword (namespace value) (name value))
    (char? value) (list 'char (int value))
    :else value))

(defn- question
  "A test of the value of `form`. It is of the sort that a model may answer wrongly."
  [form]
  (let [{:keys [value walks?]} (preview form)
        true-of-value? #((resolve (symbol "clojure.core" (name %))) value)]
    (cond
      (and walks? (coll? value) (percent? 20))
      (question (list (pick (if (map? value) '[:n count] '[count first last seq])) form))

      (and walks? (arguments/data? value) (percent? 55)) (list '= form (literal value))
      (and (number? value) (percent? 30)) (list 'instance? (pick '[Long Integer Double]) form)
      :else (one-of form
                    (list 'nil? form)
                    (list (pick class-tests) form)
                    (list (pick (cons 'nil? (filter true-of-value? class-tests))) form)))))

(defn- returns
  "A test of whether `form` returns, which walks a lazy seq at times."
  [form]
  (let [walked (if (and (seq? (:value (preview form))) (percent? 60)) (list 'vec form) form)]
    (list 'try walked (some? (preview walked))
          (list 'catch (pick '[Exception RuntimeException Throwable]) '_
                (nil? (preview walked))))))

(defn condition
  "A test that depends on a call of `function`, and that is true on most runs."
  [function]
  (let [form (call function)]
    (if (percent? (if (preview form) 15 80))
      (returns form)
      (let [asked (question form)
            test (if (= (percent? 94) (boolean (:value (preview asked)))) asked (list 'not asked))]
        (if (percent? 20)
          (list 'try test (list 'catch 'Exception '_ (percent? 50)))
          test)))))

(defn sort-of
  "A sort that the value of `form` is likely to be in."
  [form]
  (let [{:keys [value]} (preview form)]
    (cond
      (int? value) (pick '[Long Long int? number?])
      (number? value) (pick '[Double number? number?])
      (string? value) 'String
      (boolean? value) 'Boolean
      (keyword? value) 'keyword?
      (vector? value) 'vector?
      (seq? value) 'seq?
      (set? value) 'set?
      (map? value) (pick '[map? (s/like {:n Long})])
      :else 'Object)))
