(ns entente.opaque
  "Makes functions that the checker treats as it does Java: it does not look inside them, and takes
  them to return.")

(defn function [f]
  (proxy [clojure.lang.AFn] []
    (invoke
      ([] (f))
      ([a] (f a))
      ([a b] (f a b))
      ([a b c] (f a b c)))))
