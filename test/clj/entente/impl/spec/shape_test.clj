(ns entente.impl.spec.shape-test
  (:require
   [clojure.data.json :as json]
   [clojure.test :refer [are deftest]]
   [entente.spec :as s]))

(defmacro ^:private exported-shapes [sort]
  `(vals (get (json/read-str (s/to-json (s/--> ~sort "a" "b"))) "sorts")))

(deftest export-gives-the-shapes-that-json-can-hold
  (are [sort shape] (= [shape] (exported-shapes sort))
    :order/new {"const" "order/new"}
    #{2 1} {"set" [1 2]}
    (s/like {:type :vote "at" [Long Double]})
    {"like" {"type" {"const" "vote"} "at" {"like" ["Long" "Double"]}}}))

(deftest other-sorts-are-left-to-the-host
  (are [sort] (empty? (exported-shapes sort))
    Long
    even?
    ##Inf
    (s/like {:id pos-int?})
    (s/like {1 Long})
    (s/like {:id Long "id" String})))
