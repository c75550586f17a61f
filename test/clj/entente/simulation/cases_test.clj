(ns entente.simulation.cases-test
  "The recorded programs with a bug, and with it fixed. Their kinds are model-labelled."
  (:require
   [clojure.core.async]
   [clojure.java.io :as io]
   [clojure.test :refer [deftest is testing]]
   [entente.gradual :as g]
   [entente.recorded-cases :as recorded-cases]
   [entente.simulate :as sim]
   [entente.test :refer [no-findings?]])
  (:import
   (clojure.lang LineNumberingPushbackReader)
   (java.io File)))

(set! *warn-on-reflection* true)

(defn- load-setup
  "Loads a case's :setup from a file of its own, since the checker follows only code that has one."
  [text]
  (when-let [[_ setup] (re-find #"(?s):setup\s*\[(.*)\]\s*:buggy" text)]
    (let [file (doto (File/createTempFile "setup" ".clj") .deleteOnExit)]
      (spit file (str "(ns " *ns* ")\n" setup))
      (load-file (str file)))))

(defn load-case
  "A case, with its forms as functions, and with the checker's :report and :fixed-report."
  [library ^File file]
  (let [{:keys [buggy fixed] :as recorded}
        (with-open [in (LineNumberingPushbackReader. (io/reader file))] (read in))]
    (binding [*ns* (create-ns (gensym "recorded")) *file* (str file) *source-path* (.getName file)]
      (refer-clojure)
      (alias 'a library)
      (load-setup (slurp file))
      (assoc recorded
             :buggy (eval (list 'fn [] buggy))
             :fixed (eval (list 'fn [] fixed))
             :report (eval (list `g/check [] buggy))
             :fixed-report (eval (list `g/check [] fixed))))))

(def ^:private quick {:patience 0 :max-steps 30000})

(deftest recorded-cases
  (doseq [folder (keep recorded-cases/file ["bugs" "reports"])
          file (sort (.listFiles ^File folder))
          :let [{:keys [kind buggy fixed report]} (load-case 'clojure.core.async file)
                options (cond-> quick (= :spin kind) (assoc :max-steps 2000))
                [found] (filter (comp #{kind} :kind) (:findings (sim/explore options buggy)))]]
    (testing (str file)
      (is (some? found))
      (is (some (comp #{kind} :kind) (:findings (sim/replay (:schedule found) buggy))))
      (is (no-findings? (sim/explore (assoc quick :runs (if (= :overflow kind) 1 20)) fixed)))
      (doseq [finding (:findings report)]
        (is (:reproduced? (sim/confirm options finding buggy)))))))
