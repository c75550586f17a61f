(ns entente.spec.lts-test
  (:require
   [clojure.java.io :as io]
   [clojure.string :as str]
   [clojure.test :refer [are deftest is]]
   [entente.explore :as explore]
   [entente.recorded-cases :as recorded-cases]
   [entente.spec :as s]
   [entente.spec.lts :as lts])
  (:import
   (clojure.lang ExceptionInfo)
   (java.io File)))

(s/defsession ::looping [i]
  (s/loop again [] (s/-->> ("p" i) ("q" i)) (s/recur again)))

(defn- recorded-machine [{:keys [transitions accepting]}]
  (let [lines (concat transitions (for [state (conj accepting 99999)] [state "Terminate" state]))]
    (lts/read-aut (.getBytes (apply str "des (0," (count lines) ",100000)"
                                    (for [[from label to] lines]
                                      (str "\n(" from ",\"" label "\"," to ")")))
                             "UTF-8"))))

(deftest the-recorded-machines-are-the-minimal-ones
  (doseq [line (some-> (recorded-cases/file "protocols.edn") slurp str/split-lines)
          :let [recorded (read-string line)
                protocol (binding [*ns* (the-ns 'entente.spec.lts-test)] (eval (:spec recorded)))
                least (lts/minimal protocol)]]
    (is (= (str (lts/minimal (recorded-machine recorded))) (str least)) line)
    (is (= (count (:transitions recorded)) (:transitions (lts/size least))) line)
    (is (nil? (explore/difference least (recorded-machine recorded))) line)
    (is (nil? (explore/difference (recorded-machine recorded) least)) line)))

(deftest a-machine-describes-itself
  (let [machine (lts/lts (s/cat (s/--> Long "b" ("w" 0 1)) (s/close "a" "b")))]
    (is (= [true false] (map lts/lts? [machine (s/end)])))
    (is (= "des (0,2,3)\n(0,\"‽(Long,b,w[0 1])\",1)\n(1,\"C(a,b)\",2)" (str machine)))
    (is (= [["a" "b"] ["b" "w[0 1]"]] (seq (lts/channels machine))))
    (is (= ["a" "b" "w[0 1]"] (seq (lts/roles machine))))))

(deftest bisimilarity-sees-when-a-choice-is-made
  (let [[a b c] (map #(s/--> "p" %) ["a" "b" "c"])
        early (lts/lts (s/alt [a b] [a c]))
        late (lts/lts (s/cat a (s/alt b c)))]
    (is (lts/not-bisimilar? early late))
    (is (lts/bisimilar? (lts/minimal early) late))
    (is (lts/bisimilar? (s/* a) (s/omega a a)))
    (is (lts/bisimilar? (s/par a b) (s/alt [a b] [b a])))
    (is (lts/bisimilar? (s/-->> "p" "q")
                        (s/graph des (0, 2, 3) (0, "!(Object,p,q)", 1) (1, "?(p,q)", 2))))))

(deftest a-par-of-loops-has-no-spare-states
  (are [protocol] (= {:states 64 :transitions 384} (lts/size protocol))
    (s/par-every [i (range 6)] (s/* (s/-->> ("p" i) ("q" i))))
    (s/par-every [i (range 6)] (s/omega (s/-->> ("p" i) ("q" i))))
    (s/par-every [i (range 6)] (::looping i))))

(deftest history-is-part-of-the-state
  (is (lts/bisimilar? (lts/lts (s/loop again []
                                 (s/if (< (count &hist) 2) [(s/--> "a" "b") (s/recur again)]))
                               :history true)
                      (s/cat (s/--> "a" "b") (s/--> "a" "b")))))

(deftest on-the-fly-builds-nothing-until-asked
  (let [endless (s/loop again [i 0] (s/--> "a" "b") (s/recur again (inc i)))
        machine (lts/lts endless :on-the-fly true :max-states 50)]
    (is (= "#<lts, not built yet>" (pr-str machine)))
    (is (thrown-with-msg? ExceptionInfo #"50 states" (lts/size machine)))))

(deftest a-file-reads-back-the-same
  (let [file (File/createTempFile "entente" ".aut")
        protocol (s/* (s/--> (fn [x] (= x {:a "(,)", :b \"})) ("w" 0 1) "one, \"two\"\nthree")
                      (s/? (s/-->> "é\\u" "a" "b") (s/any)))]
    (try
      (lts/write-aut protocol file)
      (let [back (lts/read-aut file)]
        (is (= (str (lts/lts protocol)) (str back)))
        (is (= (lts/roles protocol) (lts/roles back)))
        (is (= [nil nil] [(explore/difference protocol back) (explore/difference back protocol)])))
      (finally (.delete file)))))

(deftest a-bad-file-names-its-fault
  (let [error (is (thrown-with-msg? ExceptionInfo #"says 2 transitions, and there are 1"
                                    (lts/read-aut (.getBytes "des (0, 2, 2)\r\n(0, a, 1)\r\n"))))]
    (is (= :entente/invalid-protocol (:reason (ex-data error))))))
