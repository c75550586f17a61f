(ns entente.impl.tools.diagram.text
  "Users' text, made safe to write into DOT and Mermaid."
  (:require
   [clojure.string :as str]))

(set! *warn-on-reflection* true)

(def ^:private line-width 44)
(def ^:private max-lines 6)

(defn- visible
  "Control characters, which neither format can hold, as their picture signs."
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
  "The lines in which to draw a text: its own, wrapped, and cut off if many."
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

(defn mermaid
  "Lines as the text of a Mermaid label. Mermaid looks for markup, Markdown and
  its own statements inside labels, so all but harmless characters are written
  as entities."
  [text-lines]
  (let [special #"(?i)(?!\[[\d ]+\](?!\()|(?<=\d)\])[^\p{L}\p{N} ,.()!?'/=→★…]|(?<=direction) |(?<=www|^\d{1,9})[.)]|^ "
        text (str/join "<br/>" (map #(str/replace % special entity) text-lines))]
    (if (str/blank? text) "#160;" text)))
