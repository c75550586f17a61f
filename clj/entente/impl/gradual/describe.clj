(ns entente.impl.gradual.describe
  "Words source locations and abstract values briefly, for reports.

  For example, a place becomes \"relay.clj:43\", and an unknown number \"some Long\"."
  (:require
   [clojure.string :as str]))

(set! *warn-on-reflection* true)

(defn place [{:keys [file line]}]
  (if file
    (str (str/replace file #".*[/\\]" "") (when line (str ":" line)))
    (str "line " (or line "?"))))

(defn channel [made-at]
  (if (or (:file made-at) (:line made-at))
    (str "the channel of " (place made-at))
    "a channel from outside"))

(defn- simple-name [^Class c]
  (.getSimpleName c))

(defn- unknown [types]
  (let [classes (into (sorted-set) (comp (filter class?) (map simple-name)) types)]
    (if (classes "Object") "unknown" (str "some " (str/join " or " classes)))))

(defn- scalar [x]
  (let [text (pr-str x)]
    (if (< 40 (count text)) (str (subs text 0 40) "…") text)))

(defn- items [open texts close]
  (str open (str/join " " (take 6 texts)) (when (seq (drop 6 texts)) " …") close))

(defn value
  "Words a value from its description. Descriptions.java has the format."
  ([description] (value description 3))
  ([description depth]
   (let [[tag & content] (if (vector? description) description [:constant description])
         inner #(value % (dec (long depth)))
         entries #(for [[k part] (partition 2 %)] (str (inner k) " " (inner part)))]
     (case tag
       (:constant :integer) (scalar (first content))
       :unknown (let [[types _ _ known] content]
                  (if (and (seq known) (pos? (long depth)))
                    (items "{" (entries known) " …}")
                    (unknown types)))
       :channel "channel"
       :session "k"
       :function "fn"
       :object "object"
       (case (when (pos? (long depth)) tag)
         nil "…"
         (:array-map :hash-map) (items "{" (entries content) "}")
         :record (items (str "#" (simple-name (first content)) "{") (entries (drop 2 content)) "}")
         :set (items "#{" (map inner content) "}")
         (:entry :subvector :vector) (items "[" (map inner content) "]")
         (items "(" (map inner content) ")"))))))
