(ns entente.frontend.analysis.decided-bodies-test
  "Protocols in which a payload decides what comes next."
  (:require
   [clojure.test :refer [are deftest is]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(g/defn send-all [k & messages]
  (doseq [message messages]
    (a/>!! (k "a" "b") message)
    (a/<!! (k "a" "b"))))

(s/defsession ::rows []
  (s/* (s/bind [m (s/-->> map? "a" "b")]
         (s/cat-every [field (keys (:fields m))] (s/-->> field "a" "b")))))

(s/defsession ::flagged []
  (s/* (s/bind [m (s/-->> map? "a" "b")]
         (s/if (:urgent (meta m)) (s/-->> :now "a" "b") (s/-->> :later "a" "b")))))

(deftest equal-payloads-may-decide-different-bodies
  (are [one two verdict]
       (= verdict (:verdict (g/check [k ::rows]
                              (send-all k {:fields {:x 1 :y 2}} :x :y)
                              (send-all k {:fields {:y 2 :x 1}} one two))))
       :y :x :proved
       :x :y :rejected)
  (is (= :cast (:verdict (g/check [k ::flagged] (send-all k (with-meta {} {:urgent 1}) :later)))))
  (is (nil? (g/session [k ::flagged] (send-all k {} :later (with-meta {} {:urgent 1}) :now)))))
