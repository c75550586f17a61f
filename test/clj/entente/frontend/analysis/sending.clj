(ns entente.frontend.analysis.sending
  "Sessions that send one payload where the protocol says Long, and assertions about them."
  (:require
   [clojure.test :refer [is]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.opaque :as opaque]
   [entente.runtime.support :refer [reason thrown]]
   [entente.spec :as s]
   [entente.test :as et]))

(s/defsession ::number []
  (s/--> Long "a" "b"))

(def unknown
  "Gives its argument, which the checker then does not know."
  (opaque/function identity))

(defmacro sending
  "`form` is g/session or g/check."
  [form payload]
  `(~form [k# ::number]
     (let [payload# ~payload]
       (a/thread (a/>!! (k# "a" "b") payload#))
       (a/<!! (k# "a" "b")))))

(defmacro caught
  "The session that sends this payload compiles, and is stopped by its monitor."
  [payload]
  `(is (= :entente/violation (reason (thrown (sending g/session ~payload))))))

(defmacro caught-at-times
  "For a payload that is surely wrong, whose session would be rejected if it were always sent."
  [payload]
  `(caught (if (unknown true) ~payload 1)))

(defmacro proved [payload]
  `(is (et/proved? (sending g/check ~payload))))
