(ns entente.check-test
  "Checks small projects, each written into a folder of its own."
  (:require
   [clojure.data.json :as json]
   [clojure.edn :as edn]
   [clojure.java.io :as io]
   [clojure.java.shell :as shell]
   [clojure.string :as str]
   [clojure.test :refer [are deftest is testing]]
   [entente.check :as check]
   [entente.impl.tools.project.command :as command])
  (:import
   (java.io StringWriter)
   (java.nio.file Files)
   (java.nio.file.attribute FileAttribute)))

(defn- new-project []
  (let [folder (.toFile (Files/createTempDirectory "project" (make-array FileAttribute 0)))]
    (.deleteOnExit folder)
    {:folder (str folder) :prefix (str (gensym "project"))}))

(defn- write!
  "Writes a namespace whose ns form is line 1. In `lines`, PREFIX stands for the project's."
  [{:keys [folder prefix] :as project} file & lines]
  (let [[simple] (str/split file #"\.")
        target (io/file folder prefix file)]
    (io/make-parents target)
    (run! #(.deleteOnExit %) [(.getParentFile target) target])
    (spit target (-> (str/join "\n" (cons (str "(ns PREFIX." simple " (:require [clojure.core.async"
                                               " :as a] [clojure.test :refer [deftest]]))")
                                          lines))
                     (str/replace "PREFIX" prefix)))
    project))

(defn- project [& lines]
  (apply write! (new-project) "core.clj" lines))

(defn- run [{:keys [folder]} & {:as options}]
  (check/run (assoc options :paths [folder])))

(defn- brief [{:keys [findings failures]}]
  (into (mapv (juxt :line :level :kind) findings) failures))

(defn- found [& lines]
  (brief (run (apply project lines))))

(defn- execute [& command-line]
  (let [[out err] (repeatedly #(StringWriter.))
        status (binding [*out* out *err* err] (command/execute command-line false))]
    {:status status :out (str out) :err (str err)}))

(deftest an-argument-is-a-well-behaved-peer
  (is (= [] (found "(defn f [in out]"
                   "  (a/go-loop [] (when-some [x (a/<! in)] (a/>! out x) (recur))))")))
  (is (= [[2 :error :spin]] (found "(defn f [in] (a/go-loop [] (println (a/<! in)) (recur)))")))
  (is (= [[2 :error :nil-put]] (found "(defn f [{:keys [in out]}] (a/go (a/>! out (a/<! in))))")))
  (testing "which may close a channel that it is sent"
    (is (= [[3 :error :spin]]
           (found "(defn f [hub] (let [c (a/chan)] (a/put! hub {:reply c})"
                  "  (a/go-loop [] (a/<! c) (recur))))"))))
  (testing "but a private function is judged by what its callers give it"
    (is (= [] (found "(defn- relay [in out] (a/go (a/>! out (a/<! in))))"
                     "(defn f [out] (relay (a/to-chan! [1]) out))")))))

(deftest a-returned-channel-is-read-to-its-end
  (let [code #(str "(defn f [in] (let [out (a/chan)] (a/go " % ") out))")]
    (is (= [] (found (code "(a/>! out 1)"))))
    (is (= [] (found (code "(when-some [x (a/<! in)] (a/>! out x)) (a/close! out)"))))
    (is (= [[2 :error :leak]]
           (found (code "(when-some [x (a/<! in)] (a/>! out x) (a/close! out))")))))
  (testing "and one that the code reads is written to"
    (is (= [[2 :error :leak]]
           (found "(defn f [] (let [in (a/chan)] (a/go (a/<! in) (a/close! in)) in))")))))

(deftest a-count-from-the-caller-is-taken-to-be-small
  (let [code #(str "(defn f [{:keys [n]}] (let [c (a/chan)] (dotimes [_ n] (a/go (a/>! c 1)))"
                   " (dotimes [_ " % "] (a/<!! c))))")]
    (is (= [] (found (code "n"))))
    (is (= [[2 :error :deadlock]] (found (code "(inc n)"))))))

(deftest a-component-is-started-and-stopped
  (let [{[finding & more] :findings :keys [entries]} (check/run {:paths ["examples/mailer"]})]
    (is (= {:file "examples/mailer/src/mailer/outbox.clj" :line 25 :column 7 :level :error
            :message "Outbox's stop waits for ever at this take"}
           (select-keys finding [:file :line :column :level :message])))
    (is (nil? more))
    (is (= [:findings :clean] (map :status entries))))
  (testing "and so is a map that a function fills in"
    (is (= [:clean]
          (map :status (:entries (run (project "(defn f [m] (assoc m :c (a/chan)))"))))))))

(deftest a-peer-may-stay-silent-while-a-loop-spins
  (let [looping #(found (str "(defn f [in stop] (a/go-loop [] (a/alt! stop nil in ([x] " % "))))"))]
    (is (= [[2 :error :spin]] (looping "(println x) (recur)")))
    (is (= [] (looping "(when x (recur))"))))
  (testing "but a closed channel may be a signal to go on"
    (is (= [] (found "(defn f [in] (let [ready (doto (a/chan) a/close!)]"
                     "  (a/go-loop [] (a/<! ready) (when (a/<! in) (recur)))))")))))

(deftest a-collection-has-one-length-for-all-its-uses
  (let [gather #(found "(defn f [xs] (let [c (a/chan)] (doseq [x xs] (a/go (a/>! c [x])))"
                       (str "  (dotimes [_ " % "] (a/<!! c))))"))]
    (is (= [] (gather "(count xs)")))
    (is (= [[3 :error :deadlock]] (gather "(inc (count xs))"))))
  (testing "unless a vector could not stand for it"
    (is (= [] (found "(defn f [s] (let [c (a/chan)]"
                     "  (a/go (a/>! c [(count s) (vec s) (subs s 1)])) (a/<!! c)))")))))

(deftest a-finding-that-rests-on-a-small-count-is-a-warning
  (is (= [[2 :warning :deadlock]]
         (found "(defn f [n] (let [c (a/chan n)] (dotimes [i 3] (a/>!! c i)) c))"))))

(deftest a-server-may-wait-for-ever
  (is (= [] (found "(defn -main [] (a/go 1) @(promise))")))
  (is (= [[2 :error :deadlock]] (found "(defn -main [] (let [p (promise)] (a/go 1) @p))"))))

(deftest a-stop-function-that-is-given-back-is-called
  (let [stopping #(found "(defn f [] (let [in (a/chan) done (a/go (while (a/<! in)))]"
                         (str "  {:in in :stop (fn [] " % ")}))"))]
    (is (= [] (stopping "(a/close! in) (a/<!! done)")))
    (is (= [[3 :error :deadlock]] (stopping "(a/<!! done) (a/close! in)")))))

(deftest a-caller-may-use-a-channel-that-it-is-sent
  (is (= [] (found "(defn f [] (let [out (a/chan) ack (a/chan)]"
                   "  (a/go (a/>! out {:ack ack}) (a/<! ack)) out))"))))

(deftest a-reply-that-no-one-waits-for-needs-a-buffer
  (let [asking #(found (str "(defn ask [server stop] (let [reply (a/chan " %1 ")]")
                       (str "  (" %2 " server {:reply reply}) " %3 "))"))
        impatient "(a/alts!! [reply (a/timeout 100)])"]
    (is (= [[2 :warning :leak]] (asking "" "a/>!!" impatient)))
    (is (= [[2 :warning :leak]] (asking "" "a/put!" impatient)))
    (is (= [[2 :warning :leak]] (asking "" "a/>!!" "(a/alts!! [reply stop])")))
    (is (= [] (asking 1 "a/>!!" impatient)))
    (is (= [] (asking "" "a/>!!" "(a/<!! reply)")))
    (is (= [] (asking "" "a/>!!" "(a/<!! (a/into [] reply))")))
    (is (= [] (asking "" "a/>!!" "reply")))))

(deftest a-throw-that-the-code-expects-is-no-finding
  (let [caught #(found (str "(defn f [c] (try (a/>! c 1) (catch " % " _ :no)))"))]
    (is (= [] (caught "AssertionError")))
    (is (= [[2 :error :parking-outside-go]] (caught "Exception"))))
  (is (= [] (found "(deftest t (clojure.test/is (thrown? Exception (a/>!! (a/chan 1) nil))))")))
  (testing "and nor is a put that an earlier throw prevents"
    (is (= [] (found "(defn f [in out k]"
                     "  (a/go (let [x (a/<! in)] (when (< x (k)) (a/>! out x)))))")))))

(deftest a-top-level-channel-is-judged-with-all-its-users
  (let [definition "(def jobs (a/chan))"
        reader "(defn read-all [] (a/go-loop [] (println (a/<! jobs)) (recur)))"
        writer "(defn submit [job] (a/>!! jobs (or job 1)))"]
    (is (= [] (found definition reader writer)))
    (is (= [[3 :error :deadlock]] (found definition reader)))
    (is (= [[3 :error :deadlock]] (found definition writer)))
    (is (= [[3 :warning :leak]] (found definition "(a/go (a/>! jobs 1))")))
    (is (= [[3 :error :spin]] (found definition reader writer "(defn stop [] (a/close! jobs))")))
    (testing "unless one of them is out of sight"
      (is (= [] (found definition reader "(defn on [bus] (.listen bus #(a/put! jobs %)))")))
      (is (= [] (found definition reader "(defn on [bus] (.connect bus jobs))"))))))

(deftest levels
  (let [leak "(a/go (a/<! (a/chan))) nil"]
    (is (= [[2 :error :leak]] (found (str "(defn f [] " leak ")"))))
    (is (= [[2 :warning :leak]] (found (str "(defn -main [& _] " leak ")"))))
    (is (= [[2 :warning :leak]] (found (str "(deftest t " leak ")"))))
    (is (= [[2 :warning :leak]] (found (str "(defn f [x] (when x " leak "))"))))
    (testing "an unknown value that makes no difference is no excuse"
      (is (= [[2 :error :leak]]
             (found (str "(defn f [xs out] (doseq [x xs] (a/put! out 1) (a/<!! (a/timeout 1))) "
                         leak ")")))))))

(deftest one-cause-is-one-finding
  (let [{:keys [findings]} (run (project "(defn stuck [] (a/<!! (a/chan)))"
                                         "(defn f [] (stuck))"
                                         "(deftest t (f))"))]
    (is (= [[2 3]] (map (juxt :line (comp count :entries)) findings))))
  (testing "and so is a warning about what a defining macro adds, but not an error"
    (let [uses (fn [test]
                 (->> (project (str "(defmacro defwait [name] `(deftest ~name (when " test
                                    " (a/<!! (a/chan)))))")
                               "(defwait one)"
                               "(defwait two)")
                      run
                      :findings
                      (map (juxt :level (comp count :entries)))))]
      (is (= [[:warning 2]] (uses "(System/getenv \"WAIT\")")))
      (is (= [[:error 1] [:error 1]] (uses "true"))))))

(deftest findings-can-be-waived
  (are [expected code] (= expected (count (found code)))
    0 "(defn ^:entente/ignore f [] (a/<!! (a/chan)))"
    0 "(defn f [] ^:entente/ignore (do (a/<!! (a/chan))))"
    0 "(defn f {:entente/ignore #{:deadlock}} [] (a/<!! (a/chan)))"
    1 "(defn f [] ^{:entente/ignore #{:leak}} (a/<!! (a/chan)))"
    1 "(defn f [] ^{:entente/ignore :leak} (a/<!! (a/chan)))"
    1 "(defn f [] ^:entente/ignore (a/poll! (a/chan)) (a/<!! (a/chan)))")
  (testing "and a misspelt kind is pointed out"
    (let [{[{:keys [notes]}] :findings}
          (run (project "(defn f [] ^{:entente/ignore #{:dedlock}} (a/<!! (a/chan)))"))]
      (is (re-find #":dedlock .* no kind .* :deadlock" (peek notes))))))

(deftest loaded-code-cannot-end-the-command
  (let [{:keys [folder]} (-> (project "(defn f [] (a/<!! (a/chan)))")
                             (write! "a.clj" "(System/exit 0)"))
        {:keys [exit out]} (shell/sh (str (io/file (System/getProperty "java.home") "bin" "java"))
                                     "-XX:TieredStopAtLevel=1"
                                     "-cp" (System/getProperty "java.class.path")
                                     "clojure.main" "-m" "entente.check" "--format" "edn" folder)
        {:keys [failures findings]} (edn/read-string out)]
    (is (= [2 ["This form calls System/exit."] [:deadlock]]
           [exit (map :cause failures) (map :kind findings)]))))

(deftest no-function-is-called-and-each-namespace-is-loaded-once
  (let [calls (str (gensym "calls"))
        note! #(pr-str `(System/setProperty ~calls (str (System/getProperty ~calls) ~%)))]
    (-> (new-project)
        (write! "a.clj" "(require 'PREFIX.b)" (note! 1))
        (write! "b.cljc" (str "#?(:clj " (note! 2) ")")
          (str "(defn -main [] (a/go " (note! 3) "))"))
        run)
    (is (= "21" (System/clearProperty calls)))))

(deftest a-namespace-that-does-not-load-is-named-and-the-others-are-checked
  (let [broken (-> (project "(defn f [] (a/<!! (a/chan)))")
                   (write! "a.clj" "(require 'PREFIX.b)")
                   (write! "b.clj" "" "(defn g [] (missing))")
                   (write! "c.clj" "(defn h [] (a/go")
                   (write! "d.clj" "" "" "@(promise)"))
        {:keys [failures findings]} (run broken :load-timeout 2)]
    (is (= [2 3 2 4] (map :line failures)))
    (doseq [[{:keys [cause]} text] (map vector failures
                                     [#"needs .*\.b" #"missing" #"EOF" #"over 2 s"])]
      (is (re-find text cause)))
    (is (= [:deadlock] (map :kind findings)))
    (is (= 2 (:status (execute (str (:folder broken) "/" (:prefix broken) "/b.clj")))))))

(def ^:private session-start
  (str "(require '[entente.async :as e] '[entente.gradual :as g] '[entente.spec :as s])"
       " (defn s [x] (g/session [k (s/--> Long \"p\" \"q\")] (e/thread (e/<!! (k \"p\" \"q\")))"))

(defn- session [payload]
  (str session-start "\n(e/>!! (k \"p\" \"q\") " payload ")))"))

(deftest a-session-is-an-entry-point
  (is (= [[:session :clean]] (map (juxt :kind :status) (:entries (run (project (session 1)))))))
  (is (= [:partial] (map :status (:entries (run (project (session "x")))))))
  (is (= [[3 :error :violation]] (found (session ":text")))))

(defn- baseline-of [{:keys [folder]}]
  (str (doto (io/file folder "baseline.edn") .deleteOnExit)))

(deftest a-baseline-leaves-only-what-is-new
  (let [stuck "(defn f [] (a/<!! (a/chan)))"
        sample (project stuck "(defn h [c] (a/put! c 1))" (session 1))
        file (baseline-of sample)
        since #(brief (run (apply write! sample "core.clj" %&) :baseline file))]
    (is (= 0 (:status (execute "--write-baseline" file (:folder sample)))))
    (is (= [] (since "" ";; Moved.\r" (str "  " stuck "\r") (session 1))))
    (is (= [[3 :error :deadlock]] (since stuck "(defn g [] (a/<!! (a/chan)))")))
    (is (= [[2 :error :lost-proof]] (since (session "x"))))
    (is (= [[2 :error :lost-proof]] (since "(defn h [c] (a/put! c 1) (.add c (a/chan)))")))))

(deftest a-baseline-of-version-1-stays-readable
  (let [sample (project "(defn f [] (a/<!! (a/chan)))")
        file (str (:folder sample) "/" (:prefix sample) "/core.clj")]
    (spit (baseline-of sample)
          (str "{:version 1\r\n :findings [{:file " (pr-str file) " :kind :deadlock :level :error"
               " :definition \"f\" :source \"(defn f [] (a/<!! (a/chan)))\"}]\r\n"
               " :proofs [{:entry \"gone/g\" :casts 0}]} ; A comment."))
    (is (= [[] 1] ((juxt :findings :known) (run sample :baseline (baseline-of sample)))))))

(deftest a-damaged-baseline-is-named-and-kept
  (let [sample (project)
        file (baseline-of sample)]
    (doseq [[text cause] {"" #"one map" "{:version 1 :findings [" #"not EDN"
                          "{:version 1 :findings [] :proofs []}] more" #"not EDN"
                          (apply str (repeat 100000 "[")) #"nested too deeply"
                          "(+ 1 2)" #"one map"
                          "{:version 2}" #"has version 2" "{:paths []}" #"no :version"
                          "{:version 1 :findings [{}] :proofs []}" #"lacks a key"}
            flag ["--baseline" "--write-baseline"]]
      (spit file text)
      (let [{:keys [status err]} (execute flag file (:folder sample))]
        (is (= [2 text] [status (slurp file)]))
        (is (re-find cause err))))))

(deftest the-command-line
  (let [{:keys [folder]} (project "(println \"noise\")" "(deftest t (a/go (a/<! (a/chan))) nil)")]
    (is (= [0 1] (map :status [(execute folder) (execute "--strict" folder)])))
    (is (re-find #"(?s)^\S+core.clj:3:18: warning: leak: .*\n1 entry point in 1 namespace: 0 clean"
                 (:out (execute folder))))
    (is (= (:out (execute folder)) (:out (execute folder))))
    (is (= "leak" (-> (execute "--format" "json" folder) :out json/read-str
                      (get-in ["findings" 0 "kind"]))))
    (is (= :leak (-> (execute "--format=edn" folder) :out edn/read-string :findings first :kind))))
  (is (re-find #"^Usage" (:out (execute "--help"))))
  (are [cause command-line] (let [{:keys [status err]} (apply execute command-line)]
                              (and (= 2 status) (re-find cause err)))
    #"Unknown option" ["--nonsense"]
    #"text, edn, json or sarif" ["--format" "xml"]
    #"no file or folder missing" ["missing"]
    #"no .clj or .cljc file" ["docs"]
    #"budget must be" ["--budget" "0"]))

(deftest source-text-stays-text
  (let [{:keys [folder]} (project "(defn f [] (let [c (a/chan 1)] (a/>!! c \"[x](y)\u001b[2J\")"
                                  "  (a/>!! c \"\u001b[2J\")))")
        result (-> (execute "--format" "sarif" folder) :out (json/read-str :key-fn keyword)
                   (get-in [:runs 0 :results 0]))]
    (is (not (str/includes? (:out (execute folder)) "\u001b")))
    (is (= {:startLine 3 :startColumn 3} (get-in result [:locations 0 :physicalLocation :region])))
    (is (str/includes? (get-in result [:codeFlows 0 :threadFlows 0 :locations 0 :location :message
                                       :text])
                       "\\[x\\](y)"))))
