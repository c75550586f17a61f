(ns entente.impl.bridge.surrogates
  "Escapes for lone surrogates, so that every Java string survives a trip through UTF-8.

  A Java string may hold half of a surrogate pair. UTF-8 cannot, and Java writes every such half
  as \"?\", which would make two names one. So a half is written as U+FDD0, which Unicode keeps for
  internal use, and then four hex digits. A U+FDD0 that only looks like an escape is escaped too."
  (:require
   [clojure.string :as str]))

(set! *warn-on-reflection* true)

(def ^:private digits "(d[89a-f][0-9a-f]{2}|fdd0)")

;; A whole pair is matched too, or else some JDKs would find its second half.
(def ^:private special (re-pattern (str "([\\x{10000}-\\x{10ffff}])|\\p{Cs}|\ufdd0(?=" digits ")")))

(def ^:private escaped (re-pattern (str "\ufdd0" digits)))

(defn escape [text]
  (str/replace text special (fn [[[unit] pair]] (or pair (format "\ufdd0%04x" (int unit))))))

(defn unescape [text]
  (str/replace text escaped (fn [[_ hex]] (str (char (Long/parseLong hex 16))))))
