(ns entente.explore-test
  (:require
   [clojure.test :refer [are deftest is]]
   [entente.explore :as e]
   [entente.impl.tools.lint.explain :as explain]
   [entente.spec :as s]
   [entente.spec.lts :as lts]))

(s/defroles ::a ::b ::c)

(s/defsession ::offer []
  (s/alt [(s/--> Long ::a ::b) (s/--> :yes ::b ::c)]
         [(s/--> Number ::a ::b) (s/-->> String ::b ::a)]))

(s/defsession ::counter [i]
  (s/? (s/--> #(= i %) ::a ::b) (::counter (inc i))))

(s/defsession ::below [n]
  (s/--> #(< % n) ::a ::b))

(def ^:private yes {:type :sync :sender "b" :receiver "c" :sort ":yes"})
(def ^:private reply {:type :send :sender "b" :receiver "a" :sort "String"})

(deftest every-branch-that-fits-stays-alive
  (are [expected step] (= expected (e/next-actions ::offer [step]))
    [reply yes] [:sync ::a ::b 1]
    [reply] [:sync "a" "b" 1.5]
    [reply yes] [:sync ::a ::b]
    [reply yes] "‽(Long,a,b)"
    [reply] (second (e/next-actions ::offer))
    nil [:sync ::a ::b "one"]
    nil [:send ::a ::b 1]))

(deftest follow-says-where-a-trace-stops-being-allowed
  (let [result (e/follow ::offer [[:sync ::a ::b 1.5] [:sync ::b ::c :yes] [:close ::a ::b]])]
    (is (= {:allowed? false
            :trace [{:type :sync :sender "a" :receiver "b" :message 1.5}]
            :refused {:type :sync :sender "b" :receiver "c" :message :yes}
            :accepting? false
            :expected [reply]}
           result))
    (is (= (str "The protocol does not allow step 2, b → c (:yes).\n"
                "    1. a → b (1.5)\n  Expected:\n    put b → a (String)")
           (explain/text result))))
  (is (thrown-with-msg? IllegalArgumentException
                        #"is not an action"
                        (e/follow ::offer [[::a ::b 1]]))))

(deftest payloads-are-judged-as-a-monitor-would
  (let [echo (s/bind [id (s/--> Long ::a ::b)] (s/--> #(= id %) ::b ::a))]
    (is (= [true false true] (map #(e/allows? echo [[:sync ::a ::b 1] %])
                                  [[:sync ::b ::a 1] [:sync ::b ::a 2] [:sync ::b ::a]]))))
  (is (not (e/allows? (s/cat (s/--> ::a ::b) (s/--> even? ::a ::b))
                      [[:sync ::a ::b] [:sync ::a ::b "x"]])))
  (is (e/allows? (s/cat (s/any) (s/any)) [[:sync ::c ::a] [:close ::a ::b]])))

(deftest an-unbounded-protocol-can-be-stepped
  (let [protocol (s/session ::counter [0])]
    (is (e/allows? protocol (map #(vector :sync ::a ::b %) (range 300))))
    (is (e/allows? protocol (repeat 300 [:sync ::a ::b]))))
  (let [queue (s/causal (s/* (s/-->> ::a ::b)))]
    (is (= [true false]
           (map #(e/allows? queue (repeat 3 [:send ::a ::b 1]) %) [{} {:in-flight 2}])))))

(deftest samples-are-runs-and-repeat-with-their-seed
  (let [protocol (s/cat (s/* ::offer) (s/close ::a ::b))
        runs (e/samples protocol :seed 1 :count 40 :max-length 6)]
    (is (= runs (e/samples protocol :seed 1 :count 40 :max-length 6)))
    (is (not= runs (e/samples protocol :seed 2 :count 40 :max-length 6)))
    (is (= #{true false} (set (map :finished? runs))))
    (doseq [{:keys [trace finished?]} runs]
      (is (<= (count trace) 6))
      (is (= [true finished?] ((juxt :allowed? :accepting?) (e/follow protocol trace)))))))

(deftest a-view-hides-what-others-do
  (let [view (e/view ::offer ::c)]
    (is (lts/bisimilar? view (s/--> :yes ::b ::c)))
    (is (= {:accepting? true :expected [yes]}
           (select-keys (e/follow view []) [:accepting? :expected]))))
  (is (thrown-with-msg? IllegalArgumentException #"Its roles are a, b, c" (e/view ::offer "d"))))

(deftest wider-sorts-allow-the-old-runs
  (let [one #(s/--> % ::a ::b)]
    (are [old new] (and (nil? (e/difference old new)) (some? (e/difference new old)))
      (one Long) (one Number)
      (one Long) (one number?)
      (one Long) (one int?)
      (one int?) (one number?)
      (one Boolean) (s/alt (one true) (one false) (one 1))
      (one 2) (one even?)
      (one #{1 2}) (s/alt (one 1) (one 2) (one 3))
      (one (s/like {:id Long :ok? true})) (one (s/like {:id Number}))
      (one (s/like {:id Long})) (one map?)
      (one even?) (s/* (s/any)))
    (is (some? (e/difference (one even?) (one odd?))))
    (is (nil? (e/difference (s/--> #(= % 1) ::a ::b) (s/--> #(= % 1) ::a ::b))))
    (is (nil? (e/difference (s/session ::below [1]) (let [n 1] (s/--> #(< % n) ::a ::b)))))
    (is (some? (e/difference (s/session ::below [2]) (s/session ::below [1]))))))

(deftest a-difference-says-when-it-is-a-guess
  (let [ping (s/--> Long ::a ::b)
        echo-first (s/bind [x (s/--> Long ::a ::b)] ping (s/--> x ::b ::a))
        echo-second (s/cat ping (s/bind [x (s/--> Long ::a ::b)] (s/--> x ::b ::a)))
        guess? #(false? (:certain? (e/difference %1 %2)))]
    (is (guess? echo-first echo-second))
    (is (nil? (e/difference echo-first echo-first)))
    (is (guess? (s/--> even? ::a ::b) (s/--> #(zero? (mod % 2)) ::a ::b)))
    (is (re-find #"may not allow" (explain/text (e/difference echo-first echo-second))))
    (is (= {:new :goes-on :trace [(first (e/next-actions (s/--> even? ::a ::b)))]}
           (e/difference (s/--> even? ::a ::b) (s/cat (s/--> odd? ::a ::b) ping))))))

(deftest a-label-that-names-a-class-or-a-constant-is-a-sort
  (let [machine (lts/minimal (s/cat (s/--> Number ::a ::b) (s/--> :ok ::b ::a)))]
    (are [allowed? trace] (= allowed? (e/allows? machine trace))
      true [[:sync ::a ::b 1] [:sync ::b ::a :ok]]
      true ["‽(Long,a,b)"]
      false [[:sync ::a ::b :nope]]
      false [[:sync ::a ::b 1] [:sync ::b ::a :nope]])))

(deftest shapes-with-one-source-have-their-own-labels
  (is (= ["(s/like {:at [1 Long]})" "(s/like {:at [2 Long]})"]
         (map :sort
              (e/next-actions (s/alt-every [n [1 2]] (s/--> (s/like {:at [n Long]}) ::a ::b)))))))

(deftest a-part-of-a-bound-payload-is-data
  (let [echo (s/bind [r (s/--> ::a ::b)] (s/--> (s/like {:tags (:tags r)}) ::b ::a))
        allows? #(e/allows? echo [[:sync ::a ::b {:tags %1}] [:sync ::b ::a {:tags %2}]])]
    (is (= [true false true false] [(allows? #{:x} #{:x})
                                    (allows? #{:x} :x)
                                    (allows? String String)
                                    (allows? String "text")]))))

(deftest a-difference-is-a-shortest-run
  (let [ping (s/--> ::a ::b)
        step {:type :sync :sender "a" :receiver "b" :sort "Object"}]
    (is (= {:new :refuses :trace [step step] :refused step}
           (e/difference (s/* ping) (s/? ping (s/? ping)))))
    (is (= {:new :goes-on :trace [step]} (e/difference (s/* ping) (s/* ping ping))))
    (is (= 2 (-> (e/difference (s/--> #{1 2} ::a ::b) (s/--> 1 ::a ::b)) :refused :message)))))
