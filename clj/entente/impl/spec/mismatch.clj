(ns entente.impl.spec.mismatch
  "Words why a payload was refused, such as \"at :ok?: String, expected Boolean\".

  The sorts find the cause, in sort/explain. This namespace only turns that into text, and so is
  not loaded until a payload is refused."
  (:require
   [clojure.string :as str]
   [entente.impl.spec.clojure-spec :as clojure-spec]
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
    (str "at " (error/brief (if (next path) (vec path) (first path))) ": " text)
    text))

(defn- expected [found wanted]
  (str found ", expected " wanted))

(defn- wrong-class [found {:keys [^Class value label]}]
  (expected (type-name found)
            (if (= (.getName value) (some-> found class .getName))
              (str "another class of that name. After redefining " label
                   ", define the protocol again")
              label)))

(defn- wrong-form [found parts]
  (if (map? parts)
    (expected (type-name found) "a map")
    (expected (if (vector? found) (str "a vector of " (count found)) (type-name found))
              (str "a vector of " (count parts)))))

(defn- problem-text [{:keys [found path wanted]}]
  (let [[cause detail] (if (map? wanted) (first wanted) [:label wanted])]
    (case cause
      :label (at path (expected (error/brief found) detail))
      :instance-of (at path (wrong-class found detail))
      :form-of (at path (wrong-form found detail))
      :key (at path (str "the key " (error/brief detail) " is missing"))
      :value-of (at path (expected (error/brief found)
                                   (str (error/brief (:value detail))
                                        ", which is " (:label detail))))
      :spec (let [problem (clojure-spec/first-problem detail found)]
              (at (concat path (:path problem)) (:text problem))))))

(defn text
  "Words a refusal. Each of `misses` is a pair of a sort that did not match and the bound payloads
  that it read. If several are s/like sorts, the one that comes nearest to matching is explained."
  [payload misses]
  (let [labels (str/join " or " (take 5 (distinct (map (comp :label first) misses))))
        explain (fn [[sort payloads]]
                  (try
                    (let [problem (sort/explain sort payload payloads)]
                      [(:progress problem 0) (problem-text problem)])
                    (catch Throwable _ nil)))
        [progress best] (first (sort-by (comp - first) (keep explain misses)))
        all-of-kind? (fn [kind] (every? #(= kind (:kind (first %))) misses))]
    (cond
      (and best (or (pos? progress) (not (next misses)))) best
      (all-of-kind? :class) (expected (type-name payload) labels)
      (and best (all-of-kind? :valid)) (str best "; expected " labels)
      :else (expected (error/brief payload) labels))))
