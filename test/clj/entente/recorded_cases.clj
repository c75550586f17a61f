(ns entente.recorded-cases
  "Test cases that were made independently of Entente, and are kept outside the repository.

  They are looked for in the folder that ENTENTE_CASES names, by default ../shared/cases. A test
  whose cases are missing counts as skipped."
  (:require
   [clojure.java.io :as io]
   [clojure.test :as t]))

(defmethod t/report :skip [{:keys [message]}]
  (t/with-test-out
    (println "Skipped:" (str (first t/*testing-vars*)) message)))

(defn file
  "The file or folder of this name. If it is missing, gives nil and reports the test as skipped."
  ^java.io.File [file-name]
  (let [found (io/file (or (System/getenv "ENTENTE_CASES") "../shared/cases") file-name)]
    (if (.exists found)
      found
      (do (t/do-report {:type :skip :message (str "needs " found)})
          nil))))
