(ns entente.impl.gradual.describe
  "Words source locations and abstract values briefly, for reports.

  For example, a place becomes \"relay.clj:43\", and an unknown number \"some Long\"."
  (:require
   [clojure.string :as str]
   [entente.impl.frontend.analysis.value :as v]))

(set! *warn-on-reflection* true)

(defn place [{:keys [file line]}]
  (if file
    (str (str/replace file #".*[/\\]" "") (when line (str ":" line)))
    (str "line " (or line "?"))))

(defn channel [made-at]
  (str "the channel of " (place made-at)))

(defn- unknown [{:keys [types]}]
  (let [classes (into (sorted-set) (keep #(when (class? %) (.getSimpleName ^Class %))) types)]
    (if (classes "Object") "unknown" (str "some " (str/join " or " classes)))))

(defn- items [open texts close]
  (str open (str/join " " (take 6 texts)) (when (seq (drop 6 texts)) " …") close))

(defn value
  ([x] (value x 3))
  ([x depth]
   (let [inner #(value % (dec (long depth)))]
     (case (v/kind x)
       :unknown (if (:entries x) (str/replace (inner (:entries x)) #"}$" " …}") (unknown x))
       :chan "channel"
       :session "k"
       (:closure :fn) "fn"
       (:lazy :box) "object"
       (cond
         (not (coll? x))
         (let [text (pr-str x)] (if (< 40 (count text)) (str (subs text 0 40) "…") text))
         (zero? (long depth)) "…"
         (map? x) (items (str (when (record? x) (str "#" (.getSimpleName (class x)))) "{")
                         (map (fn [[k part]] (str (inner k) " " (inner part))) x)
                         "}")
         (set? x) (items "#{" (map inner x) "}")
         (vector? x) (items "[" (map inner x) "]")
         :else (items "(" (map inner x) ")"))))))
