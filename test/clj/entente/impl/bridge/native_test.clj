(ns entente.impl.bridge.native-test
  (:require
   [clojure.test :refer [deftest is testing]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.impl.bridge.native :as native]
   [entente.spec :as s]
   [entente.spec.lts :as lts]
   [entente.spec.support :as support])
  (:import
   (entente.impl.bridge Native)))

(deftest json-keeps-any-text
  (let [data {:label "w[0 1] → \"é\"\n\u0000 😀 a/b" :ids [1 nil true]}]
    (is (= data (native/decode (native/encode data))))
    (is (nil? (native/decode nil)))))

(deftest every-text-crosses-and-comes-back
  (let [pieces ["" "?" "\ud83d" "\ude00" "\ufdd0" "d83d" "fdd0"]]
    (doseq [a pieces, b pieces, c pieces, d pieces
            :let [text (str a b c d)]]
      (is (= text (native/text (native/utf8 text))))
      (is (= [text] (native/decode (native/encode [text])))))))

(deftest well-formed-text-crosses-as-it-is
  (doseq [text ["😀" "\ufdd0" "a\uffff😀😀"]]
    (is (= text (String. (native/utf8 text) "UTF-8")))))

(deftest names-that-differ-in-a-lone-surrogate-stay-apart
  (let [half "\ud83d"
        protocol (s/cat (s/-->> half half "z") (s/-->> "?" "?" "z"))
        senders #(set (map first (lts/channels %)))
        file (doto (java.io.File/createTempFile "entente" ".aut") .deleteOnExit)]
    (testing "in a monitor"
      (is (= 0 (support/outcome protocol [:send "?" "z" half])))
      (is (= :unfinished (support/outcome protocol [:send half "z" half]))))
    (testing "in the checker"
      (is (= :rejected (:verdict (g/check [k protocol] (a/>!! (k "?" "z") "\ud83d")))))
      (is (= [half] (->> (g/check [k protocol] (a/>!! (k "?" "z") 1))
                         :findings first :expected (map :sender)))))
    (testing "in a machine, and in its file"
      (is (= #{half "?"} (senders protocol)))
      (is (not (lts/bisimilar? (s/--> half "a" "b") (s/--> "?" "a" "b"))))
      (lts/write-aut protocol file)
      (is (= #{half "?"} (senders (lts/read-aut file))))
      (is (lts/bisimilar? protocol (lts/read-aut file))))
    (testing "in JSON that is saved as UTF-8"
      (is (apply not= (for [role [half "?"]]
                        (seq (.getBytes ^String (s/to-json (s/--> role "z")) "UTF-8"))))))))

(deftest the-library-is-the-projects-version
  (let [version (doto (.getDeclaredMethod Native "version" (make-array Class 0))
                  (.setAccessible true))]
    (is (= (nth (read-string (slurp "project.clj")) 2)
           (native/text (.invoke version nil (object-array 0)))))))
