(ns entente.impl.spec.export
  "Writes a protocol in the JSON format that other hosts load, which docs/json.md describes.

  Those hosts cannot run Clojure. So every call is unfolded here, and becomes a named definition."
  (:require
   [entente.impl.bridge.native :as native]
   [entente.impl.spec.encode :as encode]
   [entente.impl.spec.error :as error]
   [entente.impl.spec.node :as node]
   [entente.impl.spec.scope :as scope]
   [entente.impl.spec.shape :as shape]
   [entente.impl.spec.survey :as survey]
   [entente.impl.spec.tree :as tree])
  (:import
   (entente.impl.spec.node Node)
   (java.util ArrayDeque ArrayList HashMap)))

(set! *warn-on-reflection* true)

(def ^:private max-definitions 100000)
(def ^:private max-forms 3000000)

(def ^:private max-depth
  "Each form nests two levels of JSON, and the core reads at most 127 levels. A form that is nested
  deeper than this becomes a definition of its own."
  40)

(defn- variable-name [variable]
  (str "x" variable))

(defn- with-reads [form variables]
  (cond-> form (seq variables) (assoc :reads (mapv variable-name variables))))

(defn- labeller
  "Gives a function from a sort to a label that no other sort has. That function also puts the
  sort's shape into `shapes`, under the label."
  [^java.util.Map shapes]
  (let [labels (HashMap.)
        counts (HashMap.)]
    (fn [{:keys [label] :as sort}]
      (let [k (encode/sort-key sort)]
        (or (.get labels k)
            (let [n (inc (.getOrDefault counts label 0))
                  unique (if (= 1 n) label (str label " #" n))]
              (.put counts label n)
              (.put labels k unique)
              (when-let [shape (shape/of sort)]
                (when (not= shape unique)
                  (.put shapes unique shape)))
              unique))))))

(defn- too-large! []
  (throw (error/limit (str "The protocol has more than " max-definitions " different calls or "
                           max-forms " parts, so it cannot be written out. Bound its parameters.")
                      nil)))

(defn- body-form
  "The JSON form of a call's body. (refer! call variables) gives the name of a call's definition,
  and (define! form) makes a new definition and gives its name. (tick!) counts a form."
  [scope call variables {:keys [label refer! define! tick!]}]
  (let [stack (ArrayList.)
        pop-parts! (fn [n]
                     (let [top (.subList stack (- (.size stack) (int n)) (.size stack))
                           parts (vec (.toArray top))]
                       (.clear top)
                       parts))
        push! (fn [form parts reads]
                (let [depth (inc (reduce max 0 (map (comp :depth meta) parts)))]
                  (.add stack (if (< depth max-depth)
                                (with-meta form {:depth depth :reads reads})
                                (with-meta (with-reads {:op :call :name (define! form)} reads)
                                           {:depth 1 :reads reads})))))
        reads-of (fn [parts] (into (sorted-set) (mapcat (comp :reads meta)) parts))
        expression #(with-reads {:label (label %)} (:reads %))
        push-action! (fn [^Node action {:keys [lossy? via]}]
                       (let [{:keys [reads] :as sort} (.-sort action)
                             op (.-op action)]
                         (push! (cond-> {:op op :from (.-from action) :to (.-to action)}
                                  sort (-> (assoc :sort (label sort)) (with-reads reads))
                                  via (assoc :via (expression via))
                                  (and lossy? (= :send op)) (assoc :lossy true))
                                nil
                                (concat reads (:reads via)))))]
    (tree/visit-body
      scope call variables nil
      (fn [^Node item detail]
        (tick!)
        (let [op (.-op item)]
          (case op
            :any (push! {:op :any} nil nil)
            (:sync :send :receive :close) (push-action! item detail)
            :within (let [parts (pop-parts! 1)]
                      (push! {:op op :ms (double (.-args item)) :parts parts} parts
                             (reads-of parts)))
            :per-key (let [parts (pop-parts! 1)]
                       (push! {:op op :name (variable-name detail) :key (expression (.-sort item))
                               :parts parts}
                              parts
                              (into (disj (reads-of parts) detail) (:reads (.-sort item)))))
            :decide (throw (error/invalid
                             "A part whose shape a payload decides cannot be written as JSON."
                             (.-place item)))
            :call (push! (with-reads {:op :call :name (refer! item detail)} detail) nil detail)
            :bind (let [[message body :as parts] (pop-parts! 2)
                        action (if (= :cat (:op message))
                                 (assoc (first (:parts message)) :op :async)
                                 message)]
                    (push! {:op :bind :name (variable-name detail) :action action :parts [body]}
                           parts
                           (disj (reads-of parts) detail)))
            (let [parts (pop-parts! detail)]
              (push! {:op op :parts parts} parts (reads-of parts)))))))
    (.get stack 0)))

(defn json-bytes
  "The protocol as JSON, encoded as for the core."
  [source]
  (let [value (node/coerce source)
        scope (scope/create)
        service? (survey/features scope value (survey/read-ahead! scope value))
        names (HashMap.)
        todo (ArrayDeque.)
        definitions (java.util.LinkedHashMap.)
        shapes (java.util.LinkedHashMap.)
        forms (volatile! 0)
        define! (fn [form]
                  (let [new-name (str "p" (.size definitions))]
                    (when (<= max-definitions (.size definitions)) (too-large!))
                    (.put definitions new-name form)
                    new-name))
        refer! (fn [^Node call variables]
                 (when (.-history? call)
                   (throw (error/invalid "A protocol that reads &hist cannot be written as JSON."
                                         (.-place call))))
                 (let [k (tree/call-key call)]
                   (or (.get names k)
                       (let [new-name (define! nil)]
                         (.put names k new-name)
                         (.add todo [new-name call variables])
                         new-name))))
        tools {:label (labeller shapes)
               :refer! refer!
               :define! define!
               :tick! #(when (< max-forms (vswap! forms inc)) (too-large!))}
        root (body-form scope (tree/call-of value) [] tools)]
    (loop []
      (when-let [[call-name call variables] (.poll todo)]
        (.put definitions call-name (body-form scope call variables tools))
        (recur)))
    (native/encode {:version (if service? 2 1)
                    :protocol root
                    :definitions definitions
                    :sorts shapes})))

(defn json [source]
  (native/file-text (json-bytes source)))
