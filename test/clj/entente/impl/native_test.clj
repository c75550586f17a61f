(ns entente.impl.native-test
  (:require
   [clojure.test :refer [deftest is]]
   [entente.impl.bridge.native :as native])
  (:import
   (entente.impl.bridge Native)))

(deftest json-keeps-any-text
  (let [data {:label "w[0 1] → \"é\"\n\u0000 😀 a/b" :ids [1 nil true]}]
    (is (= data (native/decode (native/encode data))))
    (is (nil? (native/decode nil)))))

(deftest the-library-is-the-projects-version
  (let [version (doto (.getDeclaredMethod Native "version" (make-array Class 0))
                  (.setAccessible true))]
    (is (= (nth (read-string (slurp "project.clj")) 2)
           (native/text (.invoke version nil (object-array 0)))))))
