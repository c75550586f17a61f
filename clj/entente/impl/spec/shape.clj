(ns entente.impl.spec.shape
  "Writes a sort as a shape: JSON by which a host without Clojure can test JSON payloads.

  For example, (s/like {:id Long}) becomes {\"like\": {\"id\": \"Long\"}}. docs/json.md has the
  format."
  (:require
   [entente.impl.spec.sort :as sort]))

(set! *warn-on-reflection* true)

(def ^:private max-depth
  "Each s/like nests two levels of JSON, and the core reads at most 127 levels."
  60)

(def ^:private class-names
  {Object "Object" Boolean "Boolean" Long "Long" Double "Double" Number "Number" String "String"})

(defn- text? [x]
  (or (string? x) (keyword? x)))

(defn- scalar? [x]
  (or (text? x) (nil? x) (boolean? x) (int? x) (and (double? x) (Double/isFinite x))))

(defn- written
  "A keyword as text with its namespace, which JSON encoding would drop. Other scalars stay."
  [scalar]
  (if (keyword? scalar) (str (symbol scalar)) scalar))

(defn- shape-at [depth sort]
  (let [shapes-of (fn [parts]
                    (when (< depth max-depth)
                      (let [shapes (mapv #(shape-at (inc depth) %) parts)]
                        (when (every? some? shapes) shapes))))]
    (sort/decide
      sort
      {:instance-of class-names
       :equal-to #(when (scalar? %) {:const (written %)})
       :member-of #(when (every? scalar? %) {:set (mapv written (sort-by str %))})
       :vector-of #(when-let [shapes (shapes-of %)] {:like shapes})
       :map-with (fn [parts]
                   (let [names (map written (keys parts))]
                     (when (and (every? string? names) (= (count parts) (count (set names))))
                       (when-let [shapes (shapes-of (vals parts))]
                         {:like (zipmap names shapes)}))))})))

(defn of
  "The shape of a sort, or nil if any part of it has no counterpart in JSON."
  [sort]
  (shape-at 0 sort))
