(ns entente.impl.tools.project.sarif
  "The result of a project's check as a SARIF 2.1.0 log, which code-scanning services read."
  (:require
   [clojure.java.io :as io]
   [clojure.string :as str]
   [entente.impl.tools.project.text :as text])
  (:import
   (java.net URI)))

(set! *warn-on-reflection* true)

(defn- message
  "A viewer takes square brackets for a link, and braces for a placeholder."
  [words]
  {:text (str/escape (text/plain words) {\\ "\\\\" \[ "\\[" \] "\\]" \{ "{{" \} "}}"})})

(defn- location [{:keys [file line column]}]
  (when file
    (let [uri (if (.isAbsolute (io/file file))
                (.toURI (io/file file))
                ;; With a colon in its first part, the path would pass for a scheme.
                (URI. nil nil (cond->> file (re-find #"^[^/]*:" file) (str "./")) nil))]
      {:physicalLocation {:artifactLocation {:uri (.toASCIIString uri)}
                          :region {:startLine (max 1 line) :startColumn (max 1 (or column 1))}}})))

(defn- result [{:keys [kind level notes advice trace] :as finding}]
  (cond-> {:ruleId (name kind)
           :level (name level)
           :message (message (str/join " " (concat [(str (:message finding) ".")] notes [advice])))
           :locations [(location finding)]}
    (seq trace)
    (assoc :codeFlows
           [{:threadFlows [{:locations (for [step trace]
                                         {:location (assoc (location step)
                                                           :message (message (:text step)))})}]}])))

(defn log [{:keys [findings failures]}]
  {:version "2.1.0"
   :runs [{:tool {:driver {:name "Entente"
                           :rules (for [kind (sort (distinct (map :kind findings)))]
                                    {:id (name kind)})}}
           :columnKind "utf16CodeUnits"
           :invocations [{:executionSuccessful (empty? failures)
                          :toolExecutionNotifications
                          (for [failure failures]
                            {:level "error"
                             :message (message (text/failure-text failure))
                             :locations [(location failure)]})}]
           :results (map result findings)}]})
