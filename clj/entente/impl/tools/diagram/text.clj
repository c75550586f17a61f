(ns entente.impl.tools.diagram.text
  "Wraps and escapes role names and payloads, so that DOT and Mermaid show them as plain text."
  (:require
   [clojure.string :as str]))

(set! *warn-on-reflection* true)

(def ^:private line-width 44)
(def ^:private max-lines 6)

(defn- visible
  "Replaces control characters, which neither format can hold, by visible signs such as ␀."
  [line]
  (str/replace line #"[\x00-\x1f\x7f-\x9f\ufffe\uffff\p{Cs}]"
               (fn [^String found]
                 (let [code (int (.charAt found 0))]
                   (cond
                     (= code 9) " "
                     (< code 32) (str (char (+ 0x2400 code)))
                     :else "\ufffd")))))

(def ^:private piece
  (re-pattern (format "(?s).{1,%d}(?: |$)|.{1,%d}" line-width line-width)))

(defn lines
  "Splits a text into the lines to draw. Long lines are wrapped, and a long text is cut off."
  [text]
  (let [[shown more] (->> (str/split-lines (str text))
                          (mapcat #(re-seq piece (visible %)))
                          (map str/trimr)
                          (split-at max-lines))]
    (cond-> (vec shown) (seq more) (conj "…"))))

(defn dot
  "Lines as a quoted DOT string."
  [text-lines]
  (let [escape #(str/escape % {\\ "\\\\" \" "\\\"" \& "&amp;"})]
    (str \" (str/join "\\n" (map escape text-lines)) \")))

(defn- entity [^String found]
  (str "#" (.codePointAt found 0) ";"))

(def ^:private mermaid-special
  "Matches each character that Mermaid might not read as text."
  (re-pattern
    (str "(?i)"
         ;; Any character outside a harmless set, except for the brackets of a role's indices.
         "(?!\\[[\\d ]+\\](?!\\()|(?<=\\d)\\])[^\\p{L}\\p{N} ,.()!?'/=→★…]"
         ;; What would make a `direction` statement, a link, a numbered list or an indent.
         "|(?<=direction) |(?<=www|^\\d{1,9})[.)]|^ ")))

(defn mermaid
  "Lines as the text of a Mermaid label. Mermaid looks for markup, Markdown and
  its own statements inside labels, so all but harmless characters are written
  as entities."
  [text-lines]
  (let [text (str/join "<br/>" (map #(str/replace % mermaid-special entity) text-lines))]
    (if (str/blank? text) "#160;" text)))
