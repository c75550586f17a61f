(ns entente.frontend.analysis.loaded-code-test
  "A plain function is followed only while its file says what was loaded, and no proof outlives the
  code that it read."
  (:require
   [clojure.string :as str]
   [clojure.test :refer [are deftest is testing]]
   [entente.async :as a]
   [entente.frontend.analysis.sample-files :refer [follows? load-buffer! new-file save!]]
   [entente.gradual :as g]
   [entente.impl.frontend.loaded-code :as loaded-code]
   [entente.runtime.support :refer [reason thrown]]
   [entente.spec :as s]))

(def ^:private edits
  "Each has a function with a mark, and two texts for the mark that make it do different things."
  [["(defn f [c] (a/>!! c ?))" "1" "2"]
   ["(defn f [c] (a/>!! c ?))" "\"x__1\"" "\"x__2\""]
   ["(defn f [c d] (a/>!! ? 1))" "c" "d"]
   ["(defn f [c d] #(vector ?))" "c d" "d c"]
   ["(defn f [c d] (let [x c y d] (fn [] (a/>!! ?))))" "x y" "y x"]
   ["(defn f [c d] (loop [x c y d] (when (a/<!! x) (recur ?))))" "x y" "y x"]
   ["(defn f [c d] (loop [x c] (when (a/<!! ?) (recur d))))" "x" "c"]
   ["(defn f [c] (try (a/<!! c) (catch ? _ (throw (Error.)))))" "Exception" "Throwable"]
   ["(defn f [c] ?(a/<!! c) (catch Exception _ nil)))" "(a/poll! c) (try " "(try (a/poll! c) "]
   ["(defn f [c d] (letfn [(g [] (h c)) (h [x] (a/>!! x d) (?))] g))" "g" "f"]
   ["(defn f [c d] (reify Runnable (run [_] (a/>!! ?))))" "c d" "d c"]
   ["(defn f [c] (case (a/<!! c) ? 1 2))" ":x" ":y"]
   ["(defn f [c] (for [[x y] (a/<!! c)] ?))" "x" "y"]
   ["(defn f [c] (assert (every? #(? %) c)))" "odd?" "even?"]
   ["(defn f [state-200 state-404] (a/<!! ?))" "state-200" "state-404"]
   ["(defn f [c] (let [inst-100 (vector c 1) x inst-100 inst-100 (vector c 2)] [x inst-100 ?]))"
    "x" "inst-100"]
   ["(defn f [state-200 state-404] (GO/go (GO/<! ?)))" "state-200" "state-404"]
   ["(defn f [{:keys [ ? n]} c] (GO/go (GO/<! c) n))" "^long" ""]
   ["(defn f [{:keys [ ? n]} c] (GO/go (GO/<! c) n))" "^long" "^double"]
   ["(defn f [c d] (a/thread (a/>!! ?)))" "c d" "d c"]
   ["(defn f [c d] (GO/go (GO/>! ? 1)))" "c" "d"]
   ["(defn f [c d] (GO/go (GO/alt! c 1 d (GO/>! c ?))))" "c" "d"]
   ["(defn f [c d] (GO/go (let [x (GO/<! c) y (GO/<! d)] (GO/>! c ?))))" "x" "y"]
   ["(defn f [c d] (GO/go-loop [x c y d n 0] (GO/<! x) (recur ? (inc n))))" "x y" "y x"]
   ["(defn f [c d] (let [x c] (GO/go-loop [y x] (GO/>! ?) (recur d))))" "x y" "y x"]
   ["(defn f [c d] (GO/go (GO/go-loop [x (GO/thread (GO/go (GO/<! ?)))] (GO/<! x) (recur x))))"
    "c" "d"]
   ["(defn f [c] (GO/go (try (GO/<! c) (catch ? _ nil))))" "Exception" "Error"]
   [(str "(defn f [{:keys [b c d e g h i]} [j k] ^long n]"
         " (GO/go (GO/<! b) (GO/go (GO/>! ? (map #(+ n % c d) [e g h i])))))")
    "j" "k"]])

(deftest only-the-text-that-was-loaded-is-followed
  (doseq [[code & choices] edits
          library (if (str/includes? code "GO") ["a" "plain"] [""])
          :let [[one other] (map #(-> code (str/replace "GO" library) (str/replace "(?" "( ?")
                                      (str/replace #"(?<=[ \]])\?" (str/re-quote-replacement %)))
                                 choices)]]
    (is (follows? one one) one)
    (is (not (follows? one other)) other)))

(deftest an-edit-shows-under-any-compiler-options
  (are [options code one other] (binding [*compiler-options* options]
                                  (and (follows? (format code one) (format code one))
                                       (not (follows? (format code one) (format code other)))))
    {:direct-linking true} "(defn f [cs] (%s cs))" "first" "last"
    {:direct-linking true} "(defn f [c d] (plain/go (plain/alt! c 1 d (plain/>! c %s))))" "c" "d"
    {:disable-locals-clearing true}
    "(defn f [x] (loop [a nil b x] (if a %s (recur b nil))))" "b" "x"))

(deftest an-edit-elsewhere-in-the-file-does-not-matter
  (let [code "(defn f [c] (a/<!! c))"]
    (is (follows? code (str ";; A comment.\r\n\r\n(defn g [])\r\n" code "\r\n(unfinished")))))

(deftest looking-at-a-file-defines-nothing
  (let [code #(str "(defrecord R [] Runnable (run [_] " % ")) (defn f [" % "] :" % ")")
        {:keys [home] :as sample} (doto (new-file) (load-buffer! (code "_")) (save! (code "f")))
        [record f] (map #(ns-resolve home %) '[R f])]
    (is (nil? (loaded-code/code-of (class @f) nil)))
    (is (nil? (loaded-code/code-of record "run")))
    (is (= '([_]) (:arglists (meta f))))
    (is (identical? record (clojure.lang.RT/classForName (.getName ^Class record))))
    (testing "and once it is saved, it is followed"
      (save! sample (code "_"))
      (is (some? (loaded-code/code-of record "run"))))))

(s/defsession ::one [] (s/--> Long "p" "q"))

(defn- sending
  "A function that runs a session, in which the sample's `f` is given the channel."
  [{:keys [home]}]
  (eval `(fn [] (g/session [k# ::one]
                  (a/thread (~(symbol (str home) "f") (k# "p" "q")))
                  (a/<!! (k# "p" "q"))))))

(defn- plan [{:keys [home]}]
  (:plan (eval `(g/check [k# ::one]
                  (a/thread (~(symbol (str home) "f") (k# "p" "q")))
                  (a/<!! (k# "p" "q"))))))

(def ^:private good "(defn f [c] (a/>!! c 1))")
(def ^:private bad "(defn f [c] (a/>!! c :bad))")

(deftest no-proof-rests-on-a-file-that-was-edited
  (let [sample (doto (new-file) (load-buffer! bad) (save! good))]
    (is (= {["p" "q"] :check} (plan sample)))
    (is (= :entente/violation (reason (thrown ((sending sample))))))))

(deftest a-proof-ends-when-an-unsaved-buffer-is-loaded
  (let [sample (doto (new-file) (save! good) (load-buffer! good))
        run (sending sample)]
    (is (= {["p" "q"] :off} (plan sample)))
    (is (= 1 (run)))
    (load-buffer! sample bad)
    (is (= :entente/violation (reason (thrown (run)))))))

(deftest a-plain-function-may-be-mended-after-its-session-is-compiled
  (let [sample (doto (new-file) (save! bad) (load-buffer! bad))
        run (sending sample)]
    (is (= :entente/rejected (reason (thrown (run)))))
    (doto sample (save! good) (load-buffer! good))
    (is (= 1 (run)))))

(deftest a-proof-ends-when-dispatch-changes
  (let [multimethod (str "(defmulti g (fn [kind _] kind)) (defn f [c] (g ::x c))\n"
                         "(defmethod g :default [_ c] (a/>!! c 1))\n"
                         "(defmethod g ::parent [_ c] (a/>!! c :bad))")]
    (doseq [[code change]
            [[multimethod "(defmethod g ::x [_ c] (a/>!! c :bad))"]
             [multimethod "(derive ::x ::parent)"]
             [(str "(defprotocol P (g [x c])) (defn f [c] (g \"text\" c))\n"
                   "(extend-type Object P (g [_ c] (a/>!! c 1)))")
              "(extend-type String P (g [_ c] (a/>!! c :bad)))"]]
            :let [sample (doto (new-file) (save! code) (load-buffer! code))
                  run (sending sample)]]
      (is (= {["p" "q"] :off} (plan sample)))
      (is (= 1 (run)))
      (load-buffer! sample change)
      (is (#{:entente/rejected :entente/violation} (reason (thrown (run)))) change))))

(defn- evaluate [{:keys [home]} form]
  (binding [*ns* (the-ns home)] (eval form)))

(defn- replace-v! [sample value]
  (ns-unmap (:home sample) 'v)
  (intern (:home sample) 'v value))

(deftest code-keeps-a-var-that-has-been-unmapped
  (doseq [definition ["(defn f [c] (a/>!! c v))"
                      "(defn f [c] (run! (fn [_] (a/>!! c v)) [0]))"
                      "(entente.gradual/defn f [c] (a/>!! c v))"]
          :let [code (str "(def v :bad) " definition)
                sample (doto (new-file) (save! code) (load-buffer! code))]]
    (evaluate sample '(f (a/chan 1)))
    (replace-v! sample 1)
    (is (= {["p" "q"] :check} (plan sample)) definition)
    (is (= :entente/violation (reason (thrown ((sending sample))))) definition)))

(deftest a-session-has-the-var-that-its-body-found-first
  (let [session `(fn [] (g/session [k# ::one]
                          (a/thread (a/>!! (k# "p" "q") ~'v))
                          (a/<!! (k# "p" "q"))))]
    (testing "the old one, once it has run"
      (let [sample (doto (new-file) (load-buffer! "(def v 1)"))
            old (ns-resolve (:home sample) 'v)
            run (evaluate sample session)]
        (is (= 1 (run)))
        (replace-v! sample 2)
        (alter-var-root old (constantly :bad))
        (is (= :entente/violation (reason (thrown (run)))))))
    (testing "the new one, if it has not"
      (let [sample (doto (new-file) (load-buffer! "(def v 1)"))
            make (evaluate sample `(fn [] ~session))]
        (replace-v! sample :bad)
        (is (= :entente/rejected (reason (thrown ((make))))))))))

(defn ^:dynamic *payload* [] 1)

(deftest a-proof-ends-while-a-dynamic-function-is-bound
  (let [run #(g/session [k ::one]
               (a/thread (a/>!! (k "p" "q") (*payload*)))
               (a/<!! (k "p" "q")))]
    (is (= 1 (run)))
    (is (= :entente/violation (reason (thrown (binding [*payload* (constantly :bad)] (run))))))))
