(ns entente.impl.spec.error
  "The errors of the protocol language. A place is the text \"file:line\", or nil."
  (:require
   [clojure.string :as str]))

(set! *warn-on-reflection* true)

(defn in-full
  "A value as text, whatever the printer's settings."
  [value]
  (binding [*print-length* nil *print-level* nil *print-meta* false *print-dup* false
            *print-readably* true *print-namespace-maps* false]
    (pr-str value)))

(defn brief
  "A value as text of bounded length. It may be an infinite seq."
  [value]
  (let [text (binding [*print-length* 8 *print-level* 4 *print-meta* false *print-dup* false]
               (pr-str value))]
    (if (< 120 (count text))
      (str (subs text 0 117) "...")
      text)))

(defn- failure [reason message place data cause]
  (let [[_ file line] (some->> place (re-matches #"(.*):(\d+)"))]
    (ex-info (cond-> message place (str "  " place))
             (cond-> (assoc data :reason reason)
               file (assoc :file file :line (parse-long line)))
             cause)))

(defn invalid
  ([message place] (invalid message place {} nil))
  ([message place data cause] (failure :entente/invalid-protocol message place data cause)))

(defn limit [message place]
  (failure :entente/limit message place {} nil))

(defn placed
  "What to throw for an exception from a protocol's own expressions."
  [^Throwable thrown place]
  (let [{:keys [reason line] :as data} (ex-data thrown)]
    (cond
      (not (#{:entente/invalid-protocol :entente/limit} reason))
      (invalid (str "An expression in the protocol threw " thrown ".") place {} thrown)

      (or line (nil? place)) thrown
      :else (failure reason (ex-message thrown) place data (ex-cause thrown)))))

(defn- edit-distance [a b]
  (let [next-row (fn [row x]
                   (reduce (fn [new-row [diagonal above y]]
                             (conj new-row (min (inc (peek new-row))
                                                (inc above)
                                                (if (= x y) diagonal (inc diagonal)))))
                           [(inc (first row))]
                           (map vector row (rest row) b)))]
    (peek (reduce next-row (vec (range (inc (count b)))) a))))

(defn unknown
  "The error for a name that is not among the known ones, with the nearest of them."
  [what wrong known remedy place]
  (let [distance (fn [candidate]
                   [(edit-distance (name wrong) (name candidate))
                    (if (= (namespace wrong) (namespace candidate)) 0 1)
                    (str candidate)])
        nearest (some->> (seq known) (map (juxt distance identity)) (sort-by first) first second)]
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
  (invalid (str bound-name " is bound by s/bind, so only a sort can read it. "
                "Test it in an action's predicate; to pass one on, wrap it in s/predicate.")
           place))
