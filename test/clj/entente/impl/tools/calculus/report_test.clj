(ns entente.impl.tools.calculus.report-test
  (:require
   [clojure.string :as str]
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.calculus :as c]
   [entente.gradual :as g]
   [entente.spec :as s]))

(defn- lines [report]
  (str/split-lines (c/show report)))

(deftest a-report-shows-its-casts-and-the-type-that-needs-them
  (is (= ["k : ab?Long · cd?Long"
          "P1 = go(P2).go(P3).go(P4).k⟨B1 ↦ ★⟩[cd?2]"
          "P2 = k[ab!1]"
          "P3 = k[ab?1]"
          "P4 = k⟨B1 ↦ ★⟩[cd!2]"
          "B1 is the type of k at the start. It allows ab?Long."]
         (lines (g/check [k (s/cat (s/--> Long "a" "b") (s/--> Long "c" "d"))]
                         (a/thread (a/>!! (k "a" "b") 1))
                         (a/thread (a/<!! (k "a" "b")))
                         (a/thread (a/>!! (k "c" "d") 2))
                         (a/<!! (k "c" "d")))))))

(deftest loops-buffers-closes-and-marks-are-shown
  (is (= ["k : enq(ab?Long) · deq(ab) · close(ab)"
          "P1 = k[ab!1].k[ab?1].k⟨⋯ ↦ ★⟩[ab close].X1"
          "X1 = k[ab?nil].X1"]
         (lines (g/check [k (s/cat (s/-->> Long "a" "b") (s/close "a" "b"))]
                         (a/>!! (k "a" "b") 1)
                         (a/<!! (k "a" "b"))
                         (g/dynamic (a/close! (k "a" "b")))
                         (while true (a/<!! (k "a" "b"))))))))

(deftest an-operation-that-never-commits-ends-its-process
  (is (= ["P1 = c0[?_].⊥"] (lines (g/check [] (a/<!! (a/chan)))))))
