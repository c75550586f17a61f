(ns entente.impl.tools.project.text
  "Writes the result of a project's check for people, in lines that an editor can jump to."
  (:require
   [clojure.string :as str]
   [entente.impl.tools.project.messages :as messages]))

(set! *warn-on-reflection* true)

(def ^:private shown-steps 8)

(defn plain
  "Source text may hold characters that a terminal would take for commands."
  [text]
  (str/replace (str text) #"[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]" " "))

(defn- heading [place level text colour?]
  (let [word (name level)]
    (str (plain (messages/place place)) ": "
         (if colour? (str "\u001b[1;" (if (= :error level) 31 33) "m" word "\u001b[0m") word)
         ": " (plain text))))

(defn- excerpt [{:keys [line column source]}]
  (let [margin (format "%5d" line)
        ;; Of a very long line, only the part at the column is shown.
        start (min (count source) (max 0 (- (long column) 100)))]
    [(str margin " | " (subs source start (min (count source) (+ start 160))))
     (str (apply str (repeat (count margin) " ")) " | "
          (apply str (repeat (- (long column) start 1) " ")) "^")]))

(defn- run-lines [{:keys [trace entry entries]}]
  (let [hidden (max 0 (- (count trace) (long shown-steps)))
        others (dec (count entries))]
    (concat [(str "  Found from " entry (when (pos? others) (str " and " others " more"))
                  (if (seq trace) ", in this run:" "."))]
            (when (pos? hidden) [(str "    ... " hidden " earlier steps")])
            (for [[index {:keys [text file line]}] (drop hidden (map-indexed vector trace))]
              (str "    " (inc index) ". " text (when file (str ", at " file ":" line)))))))

(defn- finding-lines [{:keys [level kind message notes advice] :as finding} colour?]
  (cons (heading finding level (str (name kind) ": " message) colour?)
        (map plain (concat (excerpt finding) (map #(str "  " %) notes) (run-lines finding)
                           [(str "  " advice) ""]))))

(defn failure-text [{:keys [file cause] home :namespace}]
  (str (or home file) " did not load. " (first (str/split-lines cause))))

(defn- counted [n noun]
  (str n " " noun (when (not= 1 n) "s")))

(defn- summary [{:keys [entries namespaces failures known]}]
  (let [by-status (frequencies (map :status entries))]
    (str (counted (count entries) "entry point") " in " (counted namespaces "namespace") ": "
         (:clean by-status 0) " clean, " (:findings by-status 0) " with findings, "
         (:partial by-status 0) " not fully checked"
         (when known (str "; " (counted known "finding") " in the baseline"))
         (when (seq failures) (str "; " (counted (count failures) "file") " did not load")))))

(defn lines [{:keys [findings entries failures] :as result} {:keys [colour? verbose]}]
  (concat (mapcat #(finding-lines % colour?) findings)
          (for [{:keys [gaps] :as entry} (when verbose entries)
                :when (seq gaps)
                line (cons (str (messages/place entry) ": note: " (:name entry)
                                " is not fully checked")
                           (map #(str "  " %) gaps))]
            (plain line))
          (for [failure failures]
            (heading (assoc failure :column 1) :error (failure-text failure) colour?))
          [(summary result)]))
