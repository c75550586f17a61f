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

(defn- urgent? [m]
  (:urgent (meta m)))

(s/defsession ::flagged []
  (s/* (s/bind [m (s/-->> map? "a" "b")]
         (s/if (urgent? m) (s/-->> :now "a" "b") (s/-->> :later "a" "b")))))

(deftest equal-payloads-may-decide-different-bodies
  (are [one two verdict]
       (= verdict (:verdict (g/check [k ::rows]
                              (send-all k {:fields {:x 1 :y 2}} :x :y)
                              (send-all k {:fields {:y 2 :x 1}} one two))))
       :y :x :proved
       :x :y :rejected))

(def ^:private held {:first ^:urgent {}})

(deftest metadata-may-decide-a-body
  (are [message verdict] (= verdict (:verdict (g/check [k ::flagged] (send-all k message :later))))
    {} :proved
    ^:urgent {} :cast
    '^:urgent {} :cast
    (first '[^:urgent {}]) :cast
    (with-meta {} {:urgent 1}) :cast
    (vary-meta {} assoc :urgent 1) :cast
    (assoc (:first held) :id 1) :cast)
  (let [protocol (s/bind [{:keys [n]} (s/-->> map? "a" "b")]
                   (s/cat-every [_ (range n)] (s/-->> Long "a" "b")))]
    (is (= :proved (:verdict (g/check [k protocol] (send-all k ^:urgent {:n 1} 7))))
        "a number has none"))
  (is (nil? (g/session [k ::flagged] (send-all k {} :later (with-meta {} {:urgent 1}) :now)))))
