(ns entente.frontend.analysis.robustness-test
  "The analysis ends, and throws nothing, on every function in two real libraries."
  (:require
   [clojure.core.async]
   [clojure.java.io :as io]
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s])
  (:import
   (clojure.lang LineNumberingPushbackReader)))

(defn definitions [file]
  (with-open [reader (LineNumberingPushbackReader. (io/reader (io/resource file)))]
    (into []
          (comp (take-while #(not= ::end %))
                (filter #(and (seq? %) ('#{defn defn- defmacro} (first %)))))
          (repeatedly #(read {:eof ::end} reader)))))

(defn calls
  "Forms that call each arity of `definition`: on unknown values, and on channels."
  [[_ fn-name & tail]]
  (let [arities (remove map? (drop-while (some-fn string? map?) tail))
        arities (if (vector? (first arities)) [(drop-while (some-fn string? map?) tail)] arities)]
    (for [[params & body] arities
          argument [`(read) `(a/chan 1)]]
      `(let [~'&form (read) ~'&env (read)]
         ((fn ~fn-name ~params ~@body) ~@(repeat (count (remove #{'&} params)) argument))))))

(defn check [form]
  (let [[run & args] (macroexpand-1 (list `g/check [] {:budget 20000} form))]
    (apply (resolve run) (map #(if (seq? %) (second %) %) args))))

(deftest every-function-body
  (doseq [[library file least] [['clojure.core "clojure/core.clj" 1200]
                                ['clojure.core.async "clojure/core/async.clj" 120]]]
    (binding [*ns* (the-ns library)]
      (let [forms (mapcat calls (definitions file))]
        (is (< least (count forms)))
        (is (= [] (vec (for [form forms
                             :let [outcome (try ((some-fn :error :verdict) (check form))
                                                (catch Throwable e e))]
                             :when (not (keyword? outcome))]
                         [(second (first (last form)))
                          (str outcome)]))))))))

(defmacro ends [& body]
  `(is (#{:proved :cast} ((some-fn :error :verdict)
                          (g/check [~'k (s/* (s/any))] {:budget 20000} ~@body)))))

(deftest programs-without-end
  (ends (loop [] (recur)))
  (ends ((fn deeper [c] (inc (deeper [c]))) (a/chan)))
  (ends (((fn [f] (f f)) (fn [f] (fn [] (inc ((f f))))))))
  (ends (loop [] (a/go (a/<! (a/timeout 1))) (recur)))
  (ends (loop [cs []] (recur (conj cs (a/chan)))))
  (ends (loop [f identity] (recur (comp f f))))
  (ends (loop [s "a" n 2N] (recur (str s s) (*' n n))))
  (ends (loop [v [1]] (recur [v v v v])))
  (ends (first ((fn from [n] (lazy-seq (cons n (from (inc n))))) 0)))
  (ends (count (range)))
  (ends (dotimes [i 1000] (dotimes [j 1000] (dotimes [l 1000] (+ i j l))))))

(deftype Wide [a b c d e f])

(deftest a-widened-object-keeps-its-shape
  (ends (loop [w (Wide. 0 0 0 0 0 0)]
          (a/>!! (a/chan 1) 1)
          (when (read) (recur (Wide. (inc (.-a w)) 0 0 0 0 (.-f w))))))
  (ends (loop [xs (cycle [1 2 3 4 5 6 7 8])]
          (a/>!! (a/chan 1) (first xs))
          (when (read) (recur (rest xs))))))
