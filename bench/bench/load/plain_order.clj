(ns bench.load.plain-order
  "The body of bench.load.order, in plain core.async."
  (:require
   [clojure.core.async :as a]))

(defn run []
  (let [titles (a/chan)
        prices (a/chan)]
    (a/go (a/>! prices (long (count (a/<! titles)))))
    (a/>!! titles "book")
    (a/<!! prices)))
