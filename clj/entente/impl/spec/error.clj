(ns entente.impl.spec.error
  "Makes the exceptions for mistakes in a protocol, and prints the values that they mention.

  A `place` is the text \"file:line\", or nil if that is not known."
  (:require
   [clojure.string :as str]
   [entente.impl.support.lazy :as lazy]
   [entente.impl.support.wording :as wording]))

(set! *warn-on-reflection* true)

(defn in-full
  "A value as text, whatever the printer's settings."
  [value]
  (binding [*print-length* nil *print-level* nil *print-meta* false *print-dup* false
            *print-readably* true *print-namespace-maps* false]
    (pr-str value)))

(defn brief
  "A value as text of bounded length. The value may be an infinite seq."
  [value]
  (let [text (binding [*print-length* 8 *print-level* 4 *print-meta* false *print-dup* false]
               (pr-str value))]
    (if (< 120 (count text))
      (str (subs text 0 117) "...")
      text)))

(defn- failure [reason message place data cause]
  (ex-info (cond-> message place (str "  " place))
           (merge data {:reason reason} (wording/parse-place place))
           cause))

(defn invalid
  ([message place] (invalid message place {} nil))
  ([message place data cause] (failure :entente/invalid-protocol message place data cause)))

(defn limit [message place]
  (failure :entente/limit message place {} nil))

(defn placed
  "The exception to throw when one of a protocol's own expressions has thrown. It names the place."
  [^Throwable thrown place]
  (let [{:keys [reason line] :as data} (ex-data thrown)]
    (cond
      (not (#{:entente/invalid-protocol :entente/limit} reason))
      (invalid (str "An expression in the protocol threw " thrown ".") place {} thrown)

      (or line (nil? place)) thrown
      :else (failure reason (ex-message thrown) place data (ex-cause thrown)))))

(def ^:private nearest-name (lazy/resolved 'entente.impl.support.spelling/nearest))

(defn unknown
  "The error for a name that is not among the known ones. It suggests the nearest of them."
  [what wrong known remedy place]
  (let [nearest (@nearest-name wrong known)]
    (invalid (str "There is no " what " " wrong ". "
                  (when nearest (str "Did you mean " nearest "? "))
                  remedy)
             place
             {:name wrong :nearest nearest}
             nil)))

(defn wrong-arity [what given allowed place]
  (invalid (str what " takes " (str/join " or " (sort allowed))
                (if (= [1] (vec allowed)) " argument" " arguments") ", not " given ".")
           place))

(defn bound-outside-predicate [bound-name place]
  (invalid (str bound-name " is bound by s/bind, and has no value yet where it is used here. "
                "Read it in a sort, or name its value first with s/let.")
           place))
