(ns entente.impl.spec.shape
  "Sorts as the shapes by which other hosts judge JSON payloads.")

(set! *warn-on-reflection* true)

(def ^:private max-depth
  "Each like nests two levels of JSON, of which the core reads 127."
  60)

(def ^:private class-names
  {Object "Object" Boolean "Boolean" Long "Long" Double "Double" Number "Number" String "String"})

(defn- text? [x]
  (or (string? x) (keyword? x)))

(defn- scalar? [x]
  (or (text? x) (nil? x) (boolean? x) (int? x) (and (double? x) (Double/isFinite x))))

(defn- written
  "A keyword keeps its namespace, which JSON encoding would drop."
  [scalar]
  (if (keyword? scalar) (str (symbol scalar)) scalar))

(defn- shape-at [depth {:keys [kind value]}]
  (case kind
    :class (class-names value)
    :constant (when (scalar? value) {:const (written value)})
    :set (when (every? scalar? value) {:set (mapv written (sort-by str value))})
    :like (when (< depth max-depth)
            (let [parts (mapv #(shape-at (inc depth) %) (if (map? value) (vals value) value))
                  names (when (map? value) (map written (keys value)))]
              (cond
                (some nil? parts) nil
                (vector? value) {:like parts}
                (and (every? string? names) (= (count value) (count (set names)))) {:like (zipmap names parts)})))
    nil))

(defn of
  "The shape of a sort, or nil if any part of it has no counterpart in JSON."
  [sort]
  (shape-at 0 sort))
