(ns entente.impl.tools.project.top-level
  "Judges each top-level channel by all its users in the project. It is a finding if some wait to
  take and none puts or closes, or if some wait to put and none takes."
  (:require
   [entente.impl.tools.project.entries :as entries]
   [entente.impl.tools.project.forms :as forms])
  (:import
   (clojure.lang Var)))

(set! *warn-on-reflection* true)

(defn- named-in?
  [found home form]
  (some #(= found (forms/var-of home %)) (forms/parts form)))

(defn- all-seen?
  "True if the checker has seen all that a form does with the channel in this var. A function that
  is written inside the form may have been handed to code that was not followed."
  [found {:keys [id form home line end-line file]} uses entries]
  (let [seen-in? (fn [from to] (some #(and (= file (:file %)) (<= from (:line % 0) to)) uses))
        callbacks (filter #(and (#{"fn" "fn*" "reify" "proxy"} (forms/head %))
                                (named-in? found home %))
                          (forms/parts form))]
    (and (if (seq entries)
           (and (every? :finished? entries) (some #(= id (:id (:entry %))) uses))
           (seen-in? line end-line))
         (every? (fn [callback]
                   (let [lines (keep (comp :line meta) (forms/parts callback))]
                     (and (seq lines) (seen-in? (apply min lines) (apply max lines)))))
                 callbacks))))

(defn- never-waits?
  "True if the def gives the channel a buffer that is never full."
  [{:keys [form home]}]
  (some #(#{"dropping-buffer" "promise-chan" "sliding-buffer"}
          (some-> (forms/var-of home %) symbol name))
        (forms/parts form)))

(defn- findings-of [^Var found definition uses]
  (let [done? (set (map :op uses))
        [kind op] (cond
                    (done? :escape) nil
                    (not (or (done? :put) (done? :close))) [:no-writer :take]
                    (not (or (done? :take) (never-waits? definition))) [:no-reader :put])]
    (for [{:keys [entry waits?] :as use} uses
          :when (and waits? (= op (:op use)))]
      {:entry entry
       ;; A top-level form has returned as it was loaded, so only a process that it started waits.
       :finding {:kind (if (= :top-level (:kind entry)) :leak :deadlock)
                 :needs #{}
                 :top-level {:channel (str (symbol found)) :lacks kind}
                 :sites [(select-keys use [:file :line :column :op])]
                 :trace []}})))

(defn findings
  "Each is a map of the :finding and of the :entry point that has it."
  [forms checked]
  (let [entries-of (group-by :id checked)
        uses-of (group-by :channel (for [entry checked use (:top-level entry)]
                                     (assoc use :entry entry)))
        users-of (group-by first (for [form forms
                                       found (:uses form)
                                       :when (forms/channel-var? found)]
                                   [found form]))]
    (for [definition (filter entries/makes-channel? forms)
          found (:defines definition)
          :let [uses (uses-of (str (symbol found)))]
          :when (every? (fn [[_ {:keys [id] :as user}]]
                          (or (= id (:id definition)) (all-seen? found user uses (entries-of id))))
                        (users-of found))
          finding (findings-of found definition uses)]
      finding)))
