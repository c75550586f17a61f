(ns entente.docs-test
  "Evaluates the ```clojure blocks of the README and the docs, a page at a time.

  A form followed by `;; => value` must give that value, which may run on over
  further comment lines. One followed by `;; throws :reason` must throw it."
  (:require
   [clojure.java.io :as io]
   [clojure.string :as str]
   [clojure.test :refer [deftest is]])
  (:import
   (clojure.lang LineNumberingPushbackReader)
   (java.io File StringReader StringWriter)))

(defn- newlines [text]
  (count (filter #{\newline} text)))

(defn- blocks
  "Each block's text and the number of its first line."
  [page]
  (let [matcher (re-matcher #"(?ms)^[ \t]*```clojure[ \t]*\n(.*?)^[ \t]*```" page)]
    (loop [found []]
      (if (.find matcher)
        (recur (conj found {:text (.group matcher 1)
                            :line (inc (newlines (subs page 0 (.start matcher 1))))}))
        found))))

(defn- read-form
  "The first form of a block, and the block that is left; nil if there is none."
  [{:keys [text line]}]
  (let [reader (doto (LineNumberingPushbackReader. (StringReader. text))
                 (.setLineNumber line))
        form (read reader false ::end)
        remaining (slurp reader)]
    (when-not (= ::end form)
      {:form form :line (+ line (- (newlines text) (newlines remaining))) :text remaining})))

(defn- promised
  "What the comments at the start of text promise about the form before them."
  [text]
  (let [comments (re-find #"^(?:\s*+;.*+)*+" text)
        [_ marker value] (re-find #"(?s);; (=>|throws(?= :))(.*)" comments)]
    (when marker
      {(if (= "=>" marker) :value :throws) (read-string (str/replace value #"(?m)^\s*;+" ""))})))

(defn- fault
  "Evaluates a form, and says how it broke its promise, if it did."
  [form promise]
  (try
    (let [value (eval form)]
      (cond
        (:throws promise) (str "did not throw " (:throws promise))
        (and promise (not= (:value promise) value)) (str "gave " (pr-str value))))
    (catch Throwable e
      (let [chain (take-while some? (iterate ex-cause e))]
        (when-not (some #{(:throws promise ::nothing)} (map (comp :reason ex-data) chain))
          (str "threw " (str/join ", caused by " chain)))))))

(defn- forget-namespace! [ns-name]
  (remove-ns ns-name)
  (dosync (alter @#'clojure.core/*loaded-libs* disj ns-name)))

(defn- run-page
  "One {:line :fault} for each form of a page."
  [file-name page]
  (let [own-namespaces (atom [(gensym "page")])
        results (atom [])]
    (binding [*ns* (create-ns (first @own-namespaces))
              *file* file-name
              *source-path* file-name
              *out* (StringWriter.)]
      (refer-clojure)
      (try
        (doseq [block (blocks page)]
          (loop [block block]
            (when-let [{:keys [form line text] :as remaining} (read-form block)]
              ;; A page's (ns ...) may share its name with an example or another page.
              (when (and (seq? form) (= 'ns (first form)))
                (forget-namespace! (second form))
                (swap! own-namespaces conj (second form)))
              (swap! results conj {:line line :fault (fault form (promised text))})
              (recur remaining))))
        (finally (run! forget-namespace! @own-namespaces))))
    @results))

(deftest broken-promises-are-found
  (let [refuse "(throw (Exception. \"outer\" (ex-info \"inner\" {:reason :entente/limit})))"
        page (str/join "\n" ["```clj" "(not run)" "```" "```clojure"
                             "(def x 1)"
                             "[x 2] ;; => [1" ";;         2]"
                             "x" ";; => nil"
                             refuse ";; throws :entente/limit"
                             refuse ";; throws :entente/violation"
                             "x ;; throws :entente/limit"
                             refuse "```"])]
    (is (= {5 false 6 false 8 true 10 false 12 true 14 true 15 true}
           (into {} (map (juxt :line (comp some? :fault))) (run-page "page.md" page))))))

(deftest the-examples-in-the-docs-hold
  (doseq [^File file (cons (io/file "README.md") (sort (.listFiles (io/file "docs"))))
          :when (and (.isFile file) (str/ends-with? (.getName file) ".md"))
          {:keys [line fault]} (run-page (.getName file) (str/replace (slurp file) "\r\n" "\n"))]
    (is (nil? fault) (str file ":" line))))
