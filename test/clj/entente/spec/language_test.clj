(ns entente.spec.language-test
  (:require
   [clojure.data.json :as json]
   [clojure.test :refer [are deftest is testing]]
   [entente.impl.runtime.monitor :as monitor]
   [entente.impl.spec.automaton :as automaton]
   [entente.impl.spec.role :as role]
   [entente.spec :as s]
   [entente.spec.support :as support :refer [ab ba outcome]]))

(set! *warn-on-reflection* true)

(s/defroles ::a ::b ::w)
(s/defrole ::boss "the boss")

(s/defsession ::ping [n] (s/if (pos? n) [(s/--> ::a ::b) (::pong (dec n))]))
(s/defsession ::pong [n] (s/--> ::b ::a) (s/session ::ping [n]))
(s/defsession ::ping [] (::ping 1))
(s/defsession ::tell [sort from to] (s/--> sort from to))

(deftest roles-are-written-in-many-ways
  (is (= (s/role ::w [2]) (w 2) (s/role "w" [2])))
  (is (= "w[0 1]" (str (w 0 1)) (role/role-name (w 0) [1])))
  (let [text "w" value (s/role ::w) i 1 players {:host (w 2)} all [(w 2)]]
    (are [protocol] (= :complete (outcome protocol [:sync "the boss" "w[2]"]))
      (s/--> ::boss (::w 2))
      (s/--> boss ("w" (inc i)))
      (s/--> (boss) (w 2))
      (s/--> ::boss (text 2))
      (s/--> ::boss (value 2))
      (s/--> ::boss (:host players))
      (s/--> ::boss (first all))
      (s/--> ::boss ((:base {:base ::w}) 2))
      (s/--> ::boss (if (pos? i) "w[2]" ::a))
      (s/let [r w] (s/--> ::boss (r 2)))
      (s/cat (::tell Long ::boss (::w 2)))
      (tell 'Long "the boss" (w 2)))))

(deftest definitions-recur-mutually-and-by-arity
  (is (= :complete (outcome (ping 2) (ab) (ba) (ab) (ba))))
  (is (= 2 (outcome ::ping (ab) (ba) (ab))))
  (is (= :unfinished (outcome ping (ab)))))

(defn- chain [n]
  (s/? (s/--> n ::a ::b) (chain (inc n))))

(deftest protocols-are-values
  (let [once (s/--> ::a ::b)]
    (is (= :complete (outcome (s/do once [once ::ping]) (ab) (ab) (ab) (ba))))
    (is (= :complete (outcome (s/cat (repeat 2 once)) (ab) (ab))))
    (is (= 2 (outcome (chain 0) (ab 0) (ab 1) (ab 1)))))
  (is (= "(s/* (s/--> #(< 0 %) :entente.spec.language-test/a \"b\"))"
         (pr-str (s/* (s/--> #(< 0 %) ::a "b")))))
  (is (= "(:entente.spec.language-test/ping 3)" (pr-str (ping 3)))))

(deftest loops-recur-from-anywhere
  (let [nested (s/loop outer [[i] [0]]
                 (s/? (s/--> i ::a ::b)
                      (s/loop inner [j 0]
                        (if (< j 1) (s/recur inner (inc j)) (s/recur outer [(inc i)])))
                      (s/--> i ::b ::a)))]
    (is (= :complete (outcome nested (ab 0) (ab 1) (ba 1) (ba 0))))
    (is (= 2 (outcome nested (ab 0) (ab 1) (ba 0)))))
  (testing "with no action before it"
    (is (= :unfinished (outcome (s/loop l [] (s/recur l)))))
    (is (= 1 (outcome (s/loop l [] (s/alt (s/recur l) (s/--> ::a ::b))) (ab) (ab))))))

(deftest empty-forms
  (are [protocol result] (= result (outcome protocol))
    (s/alt) :complete
    (s/par) :complete
    (s/alt-every [_ []] (s/end)) :unfinished
    (s/ω (s/end)) :unfinished))

(deftest every-filters-as-for-does
  (is (= :complete
         (outcome (s/cat-every [i (range 4) :when (odd? i) :let [j (* 2 i)]] (s/--> j ::a ::b))
                  (ab 2) (ab 6)))))

(deftest set-helpers
  (is (= #{#{} #{1} #{2} #{1 2}} (s/power-set #{1 2})))
  (let [each-once (s/loop l [left #{1 2} done (s/empty-set)]
                    (s/if (s/empty? left)
                      (s/--> (s/count done) ::b ::a)
                      (s/alt-every [i left]
                        (s/--> i ::a ::b)
                        (s/recur l (s/disj left i) (s/union done s/empty-set #{i})))))]
    (is (= :complete (outcome each-once (ab 2) (ab 1) (ba 2))))
    (is (= 1 (outcome each-once (ab 2) (ab 2))))))

(deftest built-in-protocols
  (let [hop (fn [from to payload] [[:send from to payload] [:receive from to]])]
    (is (= :complete (apply outcome
                            (s/cat (::s/pipe Long ::w 3))
                            (concat (hop "w[0]" "w[1]" 1) (hop "w[1]" "w[2]" 1)))))
    (is (= :complete
           (apply outcome (s/cat (::s/pipe (s/predicate odd?) "w" 4 6)) (hop "w[4]" "w[5]" 1))))
    (is (= :complete (outcome (s/cat (::s/pipe Long ::w 1)))))
    (is (= :complete (apply outcome (s/cat (::s/-->>not Number ::a ::b)) (hop "a" "b" 1))))
    (is (= 0 (apply outcome (s/cat (::s/-->>not Long ::a ::b)) (hop "a" "b" 1))))))

(deftest wildcards
  (is (= :complete (outcome (s/cat (s/* (s/any)) (s/--> ::a ::b)) [:close "x" "y"] (ba) (ab))))
  (is (= 1 (outcome (s/* (s/any #{::a ::b})) (ba) [:close "a" "c"])))
  (is (= [:any] (map :type (monitor/expected (support/start (s/any)))))))

(deftest graphs
  (let [machine (s/graph des (1, 4, 4)
                         (1, "‽((fn [x] (contains? {1 :a, 2 :b} x)),a,w[0][1])", 0)
                         (1, " ‽( Long, a , w[0 1] ) ", 2)
                         (0, "C(a,b)", 1)
                         (2, "!(Object,a,b)", 3))]
    (is (= :complete (outcome machine [:sync "a" "w[0 1]" 1] [:close "a" "b"] [:sync "a" "w[0 1]" 1]
                              [:send "a" "b"])))
    (is (= 1 (outcome machine [:sync "a" "w[0 1]" 7] [:close "a" "b"])))
    (is (= :unfinished (outcome machine)))))

(deftest history
  (let [limited (s/loop l []
                  (s/if (< (count &hist) 2) [(s/--> ::a ::b) (s/recur l)] (s/-->> ::b ::a)))
        echo (s/cat (s/alt (s/--> Long (::w 0) ::a) (s/--> String (::w 1) ::a))
                    (s/let [{:keys [sender predicate type]} (peek &hist)]
                      (s/--> [type (:expr predicate)]
                             ::a
                             (s/role (:name-expr sender) (:index-exprs sender)))))]
    (is (= :complete (outcome limited (ab) (ab) [:send "b" "a"] [:receive "b" "a"])))
    (is (= 2 (outcome limited (ab) (ab) (ab))))
    (is (automaton/buffered? (automaton/automaton limited) "b" "a"))
    (is (= :complete (outcome echo [:sync "w[1]" "a" "x"] [:sync "a" "w[1]" [:sync 'String]])))
    (is (= 1 (outcome echo [:sync "w[1]" "a" "x"] [:sync "a" "w[0]" [:sync 'String]])))))

(deftest a-pair-is-buffered-if-it-only-enqueues
  (let [shared (automaton/automaton (s/loop l [i 0]
                                      (s/-->> ::a ::b)
                                      (s/alt (s/-->> ::b ::a) (s/--> ::b ::a))
                                      (s/if (= i 500) (s/-->> ::a ::w))
                                      (s/recur l (inc i))))]
    (is (= [true false true false]
           (map #(apply automaton/buffered? shared %) [["a" "b"] ["b" "a"] ["a" "w"] ["w" "a"]])))))

(deftest export-names-calls-and-tells-sorts-apart
  (let [text (s/to-json (s/cat (::ping 1) (s/cat-every [i [1 2]] (s/--> #(= i %) ::a ::b))))
        {:strs [version protocol definitions]} (json/read-str text)]
    (is (= 1 version))
    (is (= [nil "#(= i %)" "#(= i %) #2"] (map #(get % "sort") (get protocol "parts"))))
    (is (= 3 (count definitions)))))
