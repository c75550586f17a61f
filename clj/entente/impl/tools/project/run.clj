(ns entente.impl.tools.project.run
  "Checks a project from start to end, and gives the result as data."
  (:require
   [clojure.java.io :as io]
   [clojure.string :as str]
   [entente.impl.tools.project.baseline :as baseline]
   [entente.impl.tools.project.checking :as checking]
   [entente.impl.tools.project.entries :as entries]
   [entente.impl.tools.project.files :as files]
   [entente.impl.tools.project.findings :as findings]
   [entente.impl.tools.project.forms :as forms]
   [entente.impl.tools.project.loading :as loading]
   [entente.impl.tools.project.top-level :as top-level]))

(set! *warn-on-reflection* true)

(def defaults
  {:budget 50000 :load-timeout 60 :progress (constantly nil)})

(defn- check-options! [{:keys [paths budget load-timeout] :as options}]
  (when-let [unknown (first (remove (conj (set (keys defaults)) :paths :baseline :write-baseline)
                                    (keys options)))]
    (files/refuse "There is no option " (pr-str unknown) "."))
  (when-not (or (nil? paths) (sequential? paths))
    (files/refuse ":paths must be a vector of folders and files, not " (pr-str paths) "."))
  (when-not (and (pos-int? budget) (<= budget 100000000))
    (files/refuse "The budget must be from 1 to 100,000,000, not " (pr-str budget) "."))
  (when-not (and (number? load-timeout) (pos? load-timeout))
    (files/refuse "The load timeout must be a positive number, not " (pr-str load-timeout) ".")))

(defn- entry-result [sources with-findings {:keys [file line column gaps kind] :as entry}]
  (merge (select-keys entry (cond-> [:name :kind :gaps] (= :session kind) (conj :proved :casts)))
         {:file (:path (sources file))
          :line line
          :column (or column 1)
          :source (findings/source-line (sources file) line)
          :status (cond (with-findings (:name entry)) :findings (seq gaps) :partial :else :clean)}))

(defn- check-sources [all options]
  (let [sources (into {} (for [{:keys [file text] :as source} (reverse all)]
                           [file (assoc source :lines (str/split-lines (str text)))]))
        started (System/nanoTime)
        {:keys [failures sessions loader] :as loaded} (loading/load-all! all options)
        loaded-at (System/nanoTime)
        forms (forms/related (remove (comp failures :file) (:forms loaded)))
        checked (checking/check-all (entries/entry-points forms (remove (comp failures ffirst)
                                                                        sessions))
                                    (assoc options :loader loader))
        found (findings/gather (concat (for [entry checked finding (:findings entry)]
                                         {:finding finding :entry entry})
                                       ;; A file that did not load may have the missing user.
                                       (when (empty? failures) (top-level/findings forms checked)))
                               sources forms)
        with-findings (set (mapcat :entries found))]
    (with-meta {:findings found
                :entries (mapv #(entry-result sources with-findings %) checked)
                :namespaces (count (distinct (keep :home (remove (comp failures :file) all))))
                :failures (vec (for [[file {:keys [line cause]}] (sort-by key failures)
                                     :let [{:keys [home path]} (sources file)]]
                                 {:namespace (some-> home str) :file path :line line
                                  :cause cause}))}
      {:load-seconds (/ (- loaded-at started) 1e9)
       :check-seconds (/ (- (System/nanoTime) loaded-at) 1e9)})))

(defn run [given]
  (let [{:keys [paths baseline write-baseline] :as options} (merge defaults given)
        _ (check-options! options)
        known (some-> baseline baseline/read-from)
        ;; Only a baseline may be replaced, and it is better to learn so before the long part.
        _ (when (some-> write-baseline io/file .exists) (baseline/read-from write-baseline))
        result (check-sources (files/source-files (or (seq paths) (files/default-paths))) options)]
    (cond
      (not write-baseline) (cond-> result known (baseline/apply-to known))
      ;; It would lose the entries of the namespaces that did not load.
      (seq (:failures result)) result
      :else (do (baseline/write-to! write-baseline result)
                (assoc result :findings [] :known (count (:findings result)))))))
