(ns entente.calculus-test
  (:require
   [clojure.test :refer [are deftest is testing]]
   [entente.calculus :as c]))

(def ^:private B''' (c/message :d :c :nat))
(def ^:private B'' (c/cat (c/message :b :d :nat) B'''))
(def ^:private B' (c/cat (c/message :a :c :nat) B''))
(def ^:private B (c/cat (c/message :b :a :nat) B'))

(defn- relay
  "The running example, with the channel terms and the mark of its bd actions."
  ([] (relay :k :k identity))
  ([bob's dave's mark]
   (c/program {:k B}
              [(c/process (c/receive :k :b :a 'x :nat) (c/send :k :a :c 'x))
               (c/process (c/send :k :b :a 1) (mark (c/send bob's :b :d 2)))
               (c/process (c/receive :k :a :c '_ :nat) (c/receive :k :d :c '_ :nat))
               (c/process (c/receive dave's :b :d 'y :nat) (c/send :k :d :c 'y))])))

(def ^:private guarded (c/cast :k {B' c/wildcard B'' B''}))

(deftest example-2-1-a-type-and-its-transitions
  (is (= "ba?Nat · ac?Nat · bd?Nat · dc?Nat" (pr-str B)))
  (is (= [B B' B'' B''' c/epsilon]
         (reductions (fn [type [p q]] (c/after type p q :nat))
                     B
                     [[:b :a] [:a :c] [:b :d] [:d :c]])))
  (is (nil? (c/after B' :b :d :nat)))
  (is (nil? (c/after B :b :a :bool))))

(deftest example-2-2-the-processes
  (is (= ["k[ba?x:Nat].k[ac!x]" "k[ba!1].k[bd!2]" "k[ac?_:Nat].k[dc?_:Nat]" "k[bd?y:Nat].k[dc!y]"]
         (map c/show (:processes (relay))))))

(deftest example-2-3-safe-only-with-casts
  (is (c/one-step-safe? (relay)))
  (is (not (c/any-step-safe? (relay))))
  (is (= [[2 "k[bd!2]" B' [[:k :b :a]]] [4 "k[bd?y:Nat]" B' [[:k :b :a]]]]
         (map (juxt :process (comp str :action) :type :trace) (c/unsafe-actions (relay)))))
  (is (not (c/one-step-safe? (:program (first (c/steps (relay)))))))
  (is (not (c/any-step-safe? (relay :k guarded identity))))
  (is (c/any-step-safe? (relay guarded guarded identity))))

(deftest example-2-4-passes-only-if-bob-is-slow
  (let [program (relay guarded guarded identity)
        ending (juxt :outcome :error)]
    (is (= [:done nil] (ending (c/run program {:schedule [[:b :a] [:a :c] [:b :d] [:d :c]]}))))
    (is (= [:err :cast] (ending (c/run program {:schedule [[:b :a] [2 4]]}))))
    (is (= #{[:done nil] [:err :cast]} (set (map ending (c/run-all program)))))
    (is (= #{[:done nil] [:err :type]} (set (map ending (c/run-all (relay))))))
    (is (= #{:done :err} (set (map #(:outcome (c/run program {:seed %})) (range 20)))))))

(deftest casts-go-where-they-are-needed-or-asked-for
  (let [needed (c/cast :k {B' c/wildcard})]
    (is (= (relay needed needed identity)
           (c/insert-casts (relay))
           (c/insert-casts (relay :k :k c/dynamic)))))
  (is (= "k⟨⟩[ab!1]"
         (-> (c/program {:k c/wildcard} [(c/dynamic (c/send :k :a :b 1))])
             c/insert-casts
             :processes
             first
             str)))
  (let [thrown (try (c/insert-casts (relay :k :k c/static)) (catch Exception e e))]
    (is (= {:reason :entente/rejected :process 2 :type B'}
           (select-keys (ex-data thrown) [:reason :process :type])))
    (is (re-find #"after ba its channel has the type ac\?Nat" (ex-message thrown)))))

(deftest nested-casts-compose-statically-and-each-can-fail
  (let [one (c/message :a :b :nat)
        there-and-back (c/cast (c/cast :k {one c/epsilon}) {c/epsilon one})
        program (c/program {:k one} [(c/send there-and-back :a :b 1) (c/receive :k :a :b 'x :nat)])]
    (is (c/any-step-safe? program))
    (is (= :cast (:error (c/run program))))))

(deftest loops-count-and-channels-keep-their-own-types
  (let [program (c/program {:k (c/star (c/message :a :b :nat)) :j (c/message :a :b :bool)}
                           [(c/loop :X '[i 0]
                                    (c/if '(< i 3)
                                      (c/process (c/send :k :a :b '(* i i)) (c/recur :X '(+ i 1)))
                                      (c/send :j :a :b true)))
                            (c/loop :Y [] (c/process (c/receive :k :a :b 'i :nat) (c/recur :Y)))
                            (c/receive :j :a :b 'done :bool)])
        run (c/run program)]
    (is (= "μX(i = 0).if (i < 3) (k[ab!(i * i)].X((i + 1))) (j[ab!true])"
           (str (first (:processes program)))))
    (is (c/any-step-safe? program))
    (is (= [:stuck [0 1 4 true]] [(:outcome run) (map :value (:trace run))]))))

(deftest endless-runs-are-bounded
  (let [counter (c/program {} [(c/loop :X '[i 0] (c/recur :X '(+ i 1)))])]
    (is (c/any-step-safe? counter))
    (is (= :unfinished (:outcome (c/run counter {:max-steps 50}))))
    (is (thrown-with-msg? Exception #"more than 50 states" (c/run-all counter {:max-states 50})))))

(deftest mistakes-are-named
  (testing "in a program"
    (are [words process] (thrown-with-msg? IllegalArgumentException
                                           words
                                           (c/program {:k B} [process]))
      #"x is not bound" (c/send :k :a :b 'x)
      #"\+ takes" (c/send :k :a :b '(+ 1 true))
      #"-1 is not a natural" (c/send :k :a :b -1)
      #":j has no type" (c/send :j :a :b 1)
      #"not a boolean" (c/if 1 c/end c/end)
      #"no such loop" (c/recur :X)
      #"needs values of \[:nat\]" (c/loop :X '[i 0] (c/recur :X true))
      #":nat or :bool" (c/receive :k :a :b 'x Long)
      #"a send or a receive" (c/process c/end c/end)
      #"not a process" B))
  (is (thrown-with-msg? IllegalArgumentException #"only \[\[:b :a\]\] can happen"
                        (c/run (relay) {:schedule [[:b :d]]}))))

(deftest a-long-conversation-is-checked
  (let [n 200]
    (is (c/any-step-safe? (c/program {:k (apply c/cat (repeat n (c/message :a :b :nat)))}
                                     [(apply c/process (repeat n (c/send :k :a :b 1)))
                                      (apply c/process
                                             (repeat n (c/receive :k :a :b 'x :nat)))])))))
