(ns entente.impl.spec.mismatch
  "Says why a payload is not of a sort."
  (:require
   [clojure.spec.alpha :as spec]
   [clojure.string :as str]
   [entente.impl.spec.error :as error]
   [entente.impl.spec.sort :as sort]))

(set! *warn-on-reflection* true)

(defn- type-name [value]
  (cond
    (nil? value) "nil"
    (and (map? value) (not (record? value))) "a map"
    (vector? value) "a vector"
    :else (.getSimpleName (class value))))

(defn- at [path text]
  (if (seq path)
    (str "at " (error/brief (if (next path) path (first path))) ": " text)
    text))

(defn- spec-problem [spec-or-name payload path]
  (let [{:keys [in pred via] found :val} (first (::spec/problems (spec/explain-data spec-or-name payload)))
        names (distinct (filter ident? [(peek via) spec-or-name]))]
    (at (into path in)
        (str (error/brief found) " fails " (error/brief (spec/abbrev pred))
             (when (seq names) (str " in spec " (str/join " of " names)))))))

(defn- problem
  "The depth at which the payload stops matching, as a count of parts that matched, and the text."
  [{:keys [kind value label] :as sort} payload reads payloads path]
  (let [expected (fn [found wanted] [0 (at path (str found ", expected " wanted))])
        matches? (fn [[k part]]
                   (and (contains? payload k)
                        (try
                          (sort/matches-with? part (get payload k) reads payloads)
                          (catch Throwable _ false))))]
    (cond
      (and (= :class kind) (= (.getName ^Class value) (some-> payload class .getName)))
      (expected (type-name payload) (str "another class of that name. After redefining " label ", define the protocol again"))

      (= :class kind) (expected (type-name payload) label)
      (= :valid kind) [0 (spec-problem value payload path)]

      (and (= :predicate kind) (:reads sort))
      (let [now (sort/resolved sort reads payloads)]
        (if (= :constant (:kind now))
          (expected (error/brief payload) (str (error/brief (:value now)) ", which is " label))
          (recur now payload reads payloads path)))

      (not= :like kind) (expected (error/brief payload) label)
      (and (map? value) (not (map? payload))) (expected (type-name payload) "a map")

      (and (vector? value) (not (and (vector? payload) (= (count value) (count payload)))))
      (expected (if (vector? payload) (str "a vector of " (count payload)) (type-name payload))
                (str "a vector of " (count value)))

      :else
      (let [entries (if (map? value) value (map-indexed vector value))
            {good true [[k part]] false} (group-by matches? entries)]
        [(inc (count good))
         (if (contains? payload k)
           (second (problem part (get payload k) reads payloads (conj path k)))
           (at path (str "the key " (error/brief k) " is missing")))]))))

(defn text
  "Words a refusal. Each miss is a sort and the bound payloads that it read. Of
  several shapes, the one that fits best is explained."
  [payload misses]
  (let [labels (str/join " or " (take 5 (distinct (map (comp :label first) misses))))
        explain (fn [[sort payloads]]
                  (try
                    (problem sort payload (:reads sort) payloads [])
                    (catch Throwable _ nil)))
        [depth best] (first (sort-by (comp - first) (keep explain misses)))]
    (cond
      (and best (or (pos? depth) (not (next misses)))) best
      (every? #(= :class (:kind (first %))) misses) (str (type-name payload) ", expected " labels)
      (and best (every? #(= :valid (:kind (first %))) misses)) (str best "; expected " labels)
      :else (str (error/brief payload) ", expected " labels))))
