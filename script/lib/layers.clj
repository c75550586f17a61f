(ns layers
  "Checks that the source folders depend one way. script/check-layers runs it.

  There are two rules. A folder in `order` may use only those before it. And no other folder may be
  part of a cycle with the folders and files that lie beside it. Files alone may form a cycle.

  It reads names, not types: a Rust method call on a type that is never named goes unseen."
  (:require
   [clojure.java.io :as io]
   [clojure.string :as str]))

(def order
  "The parts of each tree, lowest first. The JVM's are in both clj/ and java/, under entente/impl,
  and \"public\" stands for the namespaces outside impl."
  {"jvm" ["support" "bridge" "spec" "runtime" "frontend" "gradual" "tools" "public"]
   "src" ["error" "json" "bytecode" "protocol" "monitor" "lts" "lint" "check" "evaluate"
          "schedule" "ffi" "."]})

;; Each language gives its uses. A use has the :file and :line where it is, and the modules that it
;; goes :from and :to. A module is a path, such as ["jvm" "tools" "lint" "check"] or ["src" "lts"].

(defn- sources
  "Each file under a folder with this ending, as its :path below the folder, :file and :text."
  [root folder ending]
  (let [base (.toPath (io/file root folder))]
    (for [file (sort (file-seq (io/file root folder)))
          :when (str/ends-with? (.getName file) ending)
          :let [path (mapv str (.relativize base (.toPath file)))]]
      {:path path :file (str/join "/" (cons folder path)) :text (slurp file :encoding "UTF-8")})))

(defn- blank-out
  "Removes what the pattern matches, but keeps its line breaks."
  [text pattern]
  (str/replace text pattern #(str " " (str/replace % #"[^\n]" ""))))

(defn- matches
  "The :line and the first :group of each match."
  [pattern text]
  (let [matcher (re-matcher pattern text)]
    (loop [found []]
      (if (.find matcher)
        (recur (conj found {:line (inc (count (re-seq #"\n" (subs text 0 (.start matcher 1)))))
                            :group (.group matcher 1)}))
        found))))

;;; Clojure and Java

(def ^:private internal-name #"\b(entente\.impl\.[\w.-]+)")

(def ^:private loaded-public-name
  "Only loading counts: the analysis also names public vars, to recognise them in users' code."
  #"(?m)(?:^\s*\[|\((?::require|require|[\w/-]*resolved?)\s+'?\[?)(entente\.(?!impl\.)[\w.-]+)")

(defn- jvm-module
  "The module of a namespace, a class or a package, given the parts of its name after entente."
  [[top & more]]
  (if (= "impl" top)
    (into ["jvm"] (map munge) more)
    ["jvm" "public"]))

(defn- jvm-uses [root]
  (let [clojure (for [source (sources root "clj/entente" ".clj")]
                  (update source :text blank-out #"\\.|;.*|\"(?:[^\"\\]++|\\[\s\S])*+\""))
        java (for [source (sources root "java/entente" ".java")]
               (update source :text blank-out #"//.*|/\*[\s\S]*?\*/"))]
    (for [{:keys [file path text]} (concat clojure java)
          {:keys [group line]} (mapcat #(matches % text) [internal-name loaded-public-name])]
      {:file file
       :line line
       :from (jvm-module (map #(str/replace % #"\.\w+$" "") path))
       :to (jvm-module (rest (str/split group #"\.")))})))

;;; Rust

(def ^:private rust-noise
  "Comments, literals, and a file's own tests, which come last."
  (re-pattern (str "//.*|r#\"[\\s\\S]*?\"#|'\\\\?.'|\"(?:[^\"\\\\]++|\\\\[\\s\\S])*+\""
                   "|#\\[cfg\\(test\\)\\]\\s*mod \\w+ \\{[\\s\\S]*")))

(defn- use-paths
  "The paths in a use tree: a::{b, c::D} gives [a b] and [a c D]. A new name after `as` is kept."
  [tree]
  (:paths (reduce (fn [{:keys [prefixes path] :as state} token]
                    (case token
                      "{" (update state :prefixes conj path)
                      ("," "}") (cond-> (assoc state :path (peek prefixes))
                                  (not= path (peek prefixes)) (update :paths conj path)
                                  (= "}" token) (assoc :prefixes (pop prefixes)
                                                       :path (peek (pop prefixes))))
                      (update state :path conj token)))
                  {:prefixes [[]] :path [] :paths []}
                  (re-seq #"\w+|[{},]" (str tree ",")))))

(defn- rust-module [{:keys [path text] :as source}]
  (let [text (blank-out text rust-noise)
        stem (str/replace (peek path) #"\.rs$" "")
        paths (fn [pattern]
                (for [{:keys [group line]} (matches pattern text), path (use-paths group)]
                  {:line line :path path}))]
    (assoc source
           :module (cond-> (pop path) (not (#{"lib" "mod"} stem)) (conj stem))
           :imports (into {} (for [{:keys [path]} (paths #"\buse ([^;]+);")] [(peek path) path]))
           ;; A re-export only passes a name on, so it is no use of its own.
           :named (concat (paths #"(?m)^\s*use ([^;]+);")
                          (paths #"(?<![\w:]|use |\(in )((?:crate|super)(?:::\w+)+)")))))

(defn- defining-module
  "The module that defines what a path names, through any re-exports. It is nil for other crates."
  [modules here [head & more] first?]
  (let [imported (get-in modules [here :imports head])]
    (cond
      (= "crate" head) (recur modules [] more false)
      (= "super" head) (recur modules (pop here) more false)
      (= "self" head) (recur modules here more false)
      (modules (conj here head)) (recur modules (conj here head) more false)
      first? nil
      imported (recur modules here (concat imported more) true)
      :else here)))

(defn- rust-uses [root]
  (let [files (map rust-module (sources root "src" ".rs"))
        modules (zipmap (map :module files) files)]
    (for [{:keys [file module named]} files
          {:keys [line path]} named
          :let [target (defining-module modules module path true)]
          :when target]
      {:file file :line line :from (into ["src"] module) :to (into ["src"] target)})))

;;; The rules

(defn- edge
  "A use as an edge between two folders or files that lie side by side in :parent. The parent's own
  module, such as its mod.rs, is called \".\"."
  [{:keys [from to] :as use}]
  (let [depth (count (take-while true? (map = from to)))]
    (assoc use
           :parent (str/join "/" (take depth from))
           :from (get from depth ".")
           :to (get to depth ".")
           :from-folder? (str/includes? (:file use) (str "/" (get from depth) "/")))))

(defn- reaches? [edges from to]
  (let [step (fn [seen] (into seen (comp (filter (comp seen :from)) (map :to)) edges))]
    (contains? (nth (iterate step #{from}) (count (set (map :from edges)))) to)))

(defn- fault
  "What is wrong with an edge, if anything. `siblings` are all the edges in its parent."
  [siblings {:keys [from parent to]}]
  (let [rank (some-> (order parent) (zipmap (range)))
        folders (set (map :from (filter :from-folder? siblings)))]
    (cond
      (nil? rank)
      (when (and (some folders [from to]) (reaches? siblings to from))
        (str "in " parent ", " from " uses " to ", which leads back to " from))

      (not (and (rank from) (rank to)))
      (str "add " (if (rank from) to from) " to the order in script/lib/layers.clj")

      (< (rank from) (rank to))
      (str from " may not use " to ", which comes after it"))))

(defn violations
  "A line of text for each pair of folders, in the project at `root`, that breaks a rule. It names
  the first use. Pairs with few uses come first, since in a cycle those are the likely mistake."
  [root]
  (let [edges (->> (concat (jvm-uses root) (rust-uses root))
                   (remove #(= (:from %) (:to %)))
                   (map edge)
                   (group-by (juxt :parent :from :to))
                   (map (fn [[_ uses]] (assoc (first uses)
                                         :uses (count uses)
                                         :from-folder? (some :from-folder? uses)))))
        siblings (group-by :parent edges)]
    (for [{:keys [file line parent] :as edge} (sort-by (juxt :uses :file :line) edges)
          :let [text (fault (siblings parent) edge)]
          :when text]
      (str file ":" line ": " text))))

(defn -main [root]
  (let [found (violations root)]
    (run! println found)
    (flush)
    (System/exit (if (seq found) 1 0))))
