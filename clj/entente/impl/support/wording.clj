(ns entente.impl.support.wording
  "Words payloads, actions and source locations briefly, for error messages and reports."
  (:require
   [clojure.string :as str])
  (:import
   (clojure.lang IPending ISeq)))

(set! *warn-on-reflection* true)

(def ^:private max-items 5)
(def ^:private max-depth 3)
(def ^:private max-characters 80)

(defn clip
  "The text on one line, cut to at most n characters."
  [^String text n]
  (let [long? (> (count text) n)
        end (if long? (dec n) (count text))
        end (if (and long? (Character/isHighSurrogate (.charAt text (dec end)))) (dec end) end)]
    (str (str/replace (subs text 0 end) #"\s*\R\s*" " ") (when long? "…"))))

(defn- known-items
  "A collection's first items, and whether more may follow. It realises nothing:
  a lazy seq may be endless, may block, or may have effects."
  [coll]
  (loop [items []
         more (if (seq? coll) coll (seq coll))]
    (cond
      (and (instance? IPending more) (not (realized? more))) [items true]
      (empty? more) [items false]
      (= (count items) max-items) [items true]
      :else (recur (conj items (first more)) (.more ^ISeq more)))))

(def ^:private opaque-names (atom {}))

(defn name-opaque!
  "Has the instances of a class shown as #<short-name>, in place of the name of the class."
  [type short-name]
  (swap! opaque-names assoc type short-name))

(defn- opaque [value]
  (str "#<" (get @opaque-names (class value) (.getTypeName (class value))) ">"))

(defn- show [value depth]
  (let [inside (fn [open close separator show-item]
                 (let [[items more?] (if (< depth max-depth) (known-items value) [[] true])]
                   (str open (str/join separator (cond-> (mapv show-item items) more? (conj "…")))
                        close)))
        part #(show % (inc depth))]
    (cond
      (string? value) (pr-str (subs value 0 (min (count value) max-characters)))
      (map? value) (inside (str (when (record? value) (.getSimpleName (class value))) "{") "}" ", "
                           #(str (part (key %)) " " (part (val %))))
      (vector? value) (inside "[" "]" " " part)
      (set? value) (inside "#{" "}" " " part)
      (coll? value) (inside "(" ")" " " part)
      (or (nil? value) (number? value) (ident? value) (boolean? value)
          (char? value) (uuid? value) (class? value))
      (pr-str value)
      ;; Printing any other object could run its code, or walk all that it holds.
      :else (opaque value))))

(defn payload
  "Any value as one short line. It runs none of the value's code, and realises no lazy seq."
  [value]
  (binding [*print-dup* false
            *print-meta* false
            *print-readably* true]
    (clip (try (show value 0) (catch Exception _ (opaque value))) max-characters)))

(defn pair [from to]
  (str from " → " to))

(defn action
  "An action in words, such as \"put a → b (7)\". An action that happened has a :message, and one
  that is expected has a :sort."
  [{:keys [type sender receiver message ^Class collected sort]}]
  (let [detail (cond
                 (some? message) (payload message)
                 collected (str "a " (.getSimpleName collected))
                 sort (clip sort max-characters))]
    (if (nil? sender)
      "any action"
      (str (case (name type) "sync" "" "send" "put " "receive" "take " "close" "close ")
           (pair sender receiver)
           (when detail (str " (" detail ")"))))))

(defn debt
  "An expected action, worded as what a role has yet to do, such as \"b to take from a\"."
  [{:keys [type sender receiver sort]}]
  (if (nil? sender)
    "any action"
    (case (name type)
      "sync" (str sender " to send " (clip sort max-characters) " and " receiver " to take it")
      "send" (str sender " to send " (clip sort max-characters) " to " receiver)
      "receive" (str receiver " to take from " sender)
      "close" (str sender " to close " (pair sender receiver)))))

(defn file-name [path]
  (re-find #"[^/\\]*$" (str path)))

(defn parse-place
  "The :file and :line of the text \"file:line\". Line 0 stands for one that is not known."
  [text]
  (when-let [[_ file line] (some->> text (re-matches #"(?s)(.*):(\d+)"))]
    (cond-> {:file file} (not= line "0") (assoc :line (parse-long line)))))

(defn at
  "The text \"  file:line\" to end a line with, or nil if the file is not known."
  [{:keys [file line]}]
  (when file
    (str "  " (file-name file) (when line (str ":" line)))))

(defn section
  "A heading with at most `limit` lines, aligned under one another. It is nil if there are no
  lines."
  [heading limit lines]
  (when (seq lines)
    (let [hidden (- (count lines) limit)]
      (str (format "\n  %-10s" (str heading ":"))
           (str/join "\n            "
                     (cond-> (vec (take limit lines))
                       (pos? hidden) (conj (str "… and " hidden " more"))))))))
