(ns entente.diagram-test
  (:require
   [clojure.java.io :as io]
   [clojure.string :as str]
   [clojure.test :refer [are deftest is]]
   [entente.async :as a]
   [entente.diagram :as d]
   [entente.explore :as e]
   [entente.gradual :as g]
   [entente.lint :as l]
   [entente.spec :as s])
  (:import
   (clojure.lang ExceptionInfo)
   (java.io File IOException StringWriter)
   (javax.xml.parsers DocumentBuilderFactory)))

(s/defsession ::ask []
  (s/alt [(s/--> Long "a" "b") (s/close "a" "b")]
         [(s/--> Long "a" "b") (s/-->> String "b" "a")]))

(defn- body [diagram]
  (mapv str/trim (rest (str/split-lines diagram))))

(def ^:private awkward "a\"]; x -> y [\\N &amp; <b>#35;%%\n`c` $$d$$")

(deftest the-least-machine-is-drawn
  (is (= ["s0: 0" "s1: 1" "s2: 2" "s3: 3"
          "[*] --> s0"
          "s0 --> s1: a → b (Long)"
          "s1 --> s2: put b → a (String)"
          "s1 --> s3: close a → b"
          "s2 --> s3: take b → a"
          "s3 --> [*]"]
         (body (d/mermaid ::ask))))
  (is (str/includes? (d/dot ::ask) "3 [shape=doublecircle]"))
  (is (str/includes? (d/dot (s/alt-every [_ []] (s/end))) "xlabel=\"stuck\""))
  (is (str/includes? (d/mermaid (s/causal (s/* (s/-->> "a" "b"))) :in-flight 2)
                     "s2 --> s1: take a → b")))

(defn- marked [monitor]
  (some #(second (re-matches #"class s(\d+) current" %)) (body (d/mermaid monitor))))

(deftest a-monitors-state-is-marked
  (let [width 6
        monitor (a/monitor (s/cat (s/par-every [i (range width)] (s/close ("p" i) "q"))
                                  (s/close "q" "r")))
        close! #(a/close! (a/chan %1 %2 monitor {}))]
    (is (= "0" (marked monitor)))
    (is (apply < 0 (mapv (fn [i] (close! (s/role "p" [i]) "q") (parse-long (marked monitor)))
                         (range width))))
    (is (= "63" (marked monitor)))
    (is (str/includes? (d/dot monitor) "63 [style=filled"))))

(deftest a-monitor-in-no-one-state-shows-what-it-still-allows
  (let [monitor (a/monitor (s/alt [(s/-->> Long "a" "b") (s/close "a" "b")]
                                  [(s/-->> Number "a" "b") (s/close "b" "a")]))]
    (a/>!! (a/chan 1 "a" "b" monitor {}) 1)
    (is (= "0" (marked monitor)))
    (is (some #{"s1 --> s2: close a → b<br/>or close b → a"} (body (d/mermaid monitor))))))

(deftest a-lint-witness-shows-its-loop
  (is (= ["participant p0 as a" "participant p1 as b"
          "p0->>p1: Long" "loop for ever" "p1-)p0: put Object" "Note over p0: take from b" "end"]
         (body (d/sequence-diagram (l/check-one (s/cat (s/--> Long "a" "b")
                                                       (s/omega (s/-->> "b" "a")))
                                                (l/must-terminate)))))))

(deftest a-failure-and-a-refused-trace-are-drawn-alike
  (let [protocol (s/-->> Long "a" "b")
        channel (a/chan 2 "a" "b" (a/monitor protocol) {})
        failure (try (a/>!! channel 1) (a/>!! channel 2) (catch ExceptionInfo thrown thrown))]
    (are [x] (= ["participant p0 as a" "participant p1 as b" "p0-)p1: put 1"
                 "rect rgba(255, 0, 0, 0.12)" "p0-xp1: put 2 (refused)" "end"
                 "Note over p0,p1: expected take a → b"]
                (body (d/sequence-diagram x)))
      failure
      (Exception. "wrapped" failure)
      (e/follow protocol [[:send "a" "b" 1] [:send "a" "b" 2]]))))

(deftest a-finding-is-drawn-with-its-lines
  (let [report (g/check [] (let [c (a/chan 1)] (a/>!! c 1) (a/>!! c 2)))]
    (are [x]
      (re-matches
        #"(?s).*participant p0 as .*Note over p0: put 1<br/>\S+#58;\d+\n.*deadlock<br/>put at .*"
        (d/sequence-diagram x))
      report
      (first (:findings report))))
  (let [rejection (try
                    (binding [*ns* (the-ns 'entente.diagram-test)]
                      (eval '(g/session [k ::ask] (a/close! (k "a" "b")))))
                    (catch Exception thrown thrown))]
    (is (str/includes? (d/sequence-diagram rejection) "p0-xp1: close (refused)"))))

(deftest what-has-no-run-is-refused
  (are [x] (thrown-with-msg? IllegalArgumentException #"no run to draw" (d/sequence-diagram x))
    nil (Exception.) (l/lint ::ask) (l/check-one ::ask (l/may-terminate))))

(deftest mermaid-is-given-no-markup
  (doseq [diagram [(d/mermaid (s/close awkward "b")) (d/sequence-diagram [[:close awkward "b"]])]
          :let [label (first (keep #(second (re-find #"(?:: close| as) (a.*?)(?: → b)?$" %))
                                   (body diagram)))]]
    (is (not (re-find #"[\"\[\]<>&%`$;#\\]" (str/replace label #"#\d+;|<br/>" ""))))
    (is (= awkward (-> (str/replace label "<br/>" "\n")
                       (str/replace #"#(\d+);" #(str (char (parse-long (second %))))))))))

(defn- svg-texts [^File file]
  (let [factory (doto (DocumentBuilderFactory/newInstance)
                  (.setFeature "http://apache.org/xml/features/nonvalidating/load-external-dtd"
                               false))
        nodes (-> factory .newDocumentBuilder (.parse file) (.getElementsByTagName "text"))]
    (for [index (range (.getLength nodes))]
      (-> nodes (.item index) .getTextContent (str/replace "\u00a0" " ") str/trim))))

(def ^:private graphviz?
  (some #(.canExecute (io/file % "dot"))
        (str/split (System/getenv "PATH") (re-pattern File/pathSeparator))))

(when graphviz?
  (deftest graphviz-draws-awkward-text-as-it-is
    (let [file (File/createTempFile "entente" ".svg")]
      (try
        (is (= (str/split-lines (str "close " awkward " → b"))
               (remove #{"0" "1"} (svg-texts (d/render (s/close awkward "b") file)))))
        (finally (.delete file))))))

(deftest rendering-says-what-is-wrong
  (is (thrown-with-msg? IOException
                        #"Install Graphviz"
                        (d/render ::ask "unwritten.svg" :program "no-such-graphviz")))
  (is (not (.exists (io/file "unwritten.svg"))))
  (is (thrown-with-msg? IllegalArgumentException
                        #"must end in .svg"
                        (d/render ::ask "picture.txt"))))

(defn- fenced [language path]
  (->> (str/replace (slurp path) "\r\n" "\n")
       (re-seq (re-pattern (str "(?ms)^```" language "\n(.*?)^```")))
       (map second)))

(defn- run-page
  "What the examples of a page print, and the value of some more code after them."
  [path more]
  (binding [*ns* (create-ns (gensym "page"))]
    (refer-clojure)
    (try
      (binding [*out* (StringWriter.)]
        (let [value (load-string (str (str/join (fenced "clojure" path)) more))]
          [(str *out*) value]))
      (finally (remove-ns (ns-name *ns*))))))

(deftest the-docs-show-what-their-examples-give
  (let [[diagrams dot] (run-page "docs/diagrams.md" "(d/dot ::order)")
        [tutorial] (run-page "docs/tutorial.md" "")
        shown #(str/join (fenced "(?:mermaid|text)" %))]
    (is (= (str/split-lines diagrams) (str/split-lines (shown "docs/diagrams.md"))))
    (is (= (str/split-lines tutorial) (str/split-lines (shown "docs/tutorial.md"))))
    (is (= (sort (map (comp str/trim second) (re-seq #"(?:\"|\\n)  (.+?)  " dot)))
           (sort (remove parse-long (svg-texts (io/file "docs/pictures/order.svg"))))))
    (when (.exists (io/file "README.md"))
      (is (every? #(str/includes? (str diagrams tutorial) %) (fenced "mermaid" "README.md"))
          "The README's pictures are copies of the docs'."))))
