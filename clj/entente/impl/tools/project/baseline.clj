(ns entente.impl.tools.project.baseline
  "The file in which a team records the findings that it knows of, and what is proved.

  A finding counts by its file, its kind, its definition and the text of its line, so it is still
  known after lines have moved. docs/project.md has the format."
  (:require
   [clojure.edn :as edn]
   [clojure.java.io :as io]
   [clojure.string :as str]
   [entente.impl.tools.project.files :as files])
  (:import
   (java.io IOException PushbackReader StringReader)
   (java.nio.file CopyOption Files StandardCopyOption)))

(set! *warn-on-reflection* true)

(def ^:private version 1)

(defn- identity-of [{:keys [file kind level definition source]}]
  {:file file :kind kind :level level :definition definition
   :source (str/replace (str/trim source) #"\s+" " ")})

(defn- known-finding? [x]
  (and (map? x)
       (every? string? ((juxt :file :definition :source) x))
       (every? keyword? ((juxt :kind :level) x))))

(defn- proof? [x]
  (and (map? x) (string? (:entry x)) (nat-int? (:casts x))))

(defn- fault [forms]
  (let [baseline (first forms)
        [findings proofs] ((juxt :findings :proofs) baseline)
        bad (fn [valid? items] (first (remove (comp valid? first) (map vector items))))]
    (cond
      (not (and (map? baseline) (not (next forms)))) "it must hold one map"
      (not (int? (:version baseline))) "it has no :version"
      (not= version (:version baseline)) (str "it has version " (:version baseline)
                                              ", and this Entente reads version " version)
      (not (and (vector? findings) (vector? proofs))) "its :findings and :proofs must be vectors"
      :else (when-let [[item] (or (bad known-finding? findings) (bad proof? proofs))]
              (str "this entry lacks a key: " (pr-str item))))))

(defn- first-two-forms [path]
  (with-open [in (PushbackReader. (StringReader. (slurp path :encoding "UTF-8")))]
    (into [] (remove #{::end}) (repeatedly 2 #(edn/read {:eof ::end} in)))))

(defn read-from [path]
  (let [refuse #(files/refuse "The baseline " path " cannot be used: " % ". Mend it, or delete it "
                              "and write it again.")
        forms (try (first-two-forms path)
                   (catch IOException e
                     (files/refuse "The baseline cannot be read: " (ex-message e) "."))
                   (catch RuntimeException e
                     (refuse (str "it is not EDN (" (ex-message e) ")")))
                   (catch StackOverflowError _
                     (refuse "it is nested too deeply")))]
    (if-let [text (fault forms)]
      (refuse text)
      (first forms))))

(defn- proofs
  "For each name, how many casts its entry points have. One that is not a session must be fully
  checked to be listed. Two sessions in one definition have one name."
  [entries]
  (into (sorted-map)
        (for [[entry alike] (group-by :name entries)
              :when (every? #(or (empty? (:gaps %)) (pos? (:proved % 0))) alike)]
          [entry (reduce + (keep :casts alike))])))

(defn write-to!
  "Replaces the file in one step. It has a line for each entry, so that it merges well."
  [path {:keys [findings entries]}]
  (let [lines #(str "[" (str/join "\n  " (binding [*print-length* nil *print-level* nil]
                                           (mapv pr-str %))) "]")
        target (.getAbsoluteFile (io/file path))
        draft (io/file (str target ".part"))]
    (try
      (spit draft
            (str "{:version " version
                 "\n :findings\n " (lines (sort-by (comp vec vals) (map identity-of findings)))
                 "\n :proofs\n " (lines (for [[entry casts] (proofs entries)]
                                          {:entry entry :casts casts})) "}\n")
            :encoding "UTF-8")
      (Files/move (.toPath draft) (.toPath target)
                  (into-array CopyOption [StandardCopyOption/ATOMIC_MOVE]))
      (catch IOException e
        (files/refuse "The baseline cannot be written: " (ex-message e) ".")))))

(defn- new-findings [findings known]
  (:new (reduce (fn [{:keys [left] :as result} finding]
                  (let [own (identity-of finding)
                        ;; An error that has become a warning is nothing new.
                        match (first (filter #(pos? (left % 0)) [own (assoc own :level :error)]))]
                    (if match
                      (update-in result [:left match] dec)
                      (update result :new conj finding))))
                {:new [] :left (frequencies (map identity-of known))}
                findings)))

(defn- lost-proofs [entries known]
  (let [now (proofs entries)
        by-name (group-by :name entries)]
    (for [{:keys [entry casts]} known
          :let [{:keys [gaps] :as culprit} (first (filter (comp seq :gaps) (by-name entry)))]
          :when (and culprit (< casts (now entry Long/MAX_VALUE)))]
      (merge (select-keys culprit [:file :line :column :source])
             {:level :error :kind :lost-proof :needs [] :definition entry :entry entry
              :entries [entry] :notes gaps :trace []
              :message (str "less is proved of " entry " than when the baseline was written")
              :advice "Undo the change that did this, or write the baseline again."}))))

(defn apply-to
  "The result with only the findings that are new, and with one more for each lost proof."
  [{:keys [findings entries] :as result} baseline]
  (let [added (new-findings findings (:findings baseline))]
    (assoc result
           :findings (vec (sort-by (juxt :file :line :column :kind)
                                   (concat added (lost-proofs entries (:proofs baseline)))))
           :known (- (count findings) (count added)))))
