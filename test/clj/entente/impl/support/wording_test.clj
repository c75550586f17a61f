(ns entente.impl.support.wording-test
  (:require
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.impl.support.wording :as wording]))

(deftest an-object-is-shown-by-its-class-and-a-channel-as-such
  (is (= "[#<java.lang.Object> #<channel>]" (wording/payload [(Object.) (a/chan)]))))
