(ns entente.impl.frontend.analysis.emit
  "The bookkeeping under `lower`: registers, labels, captured locals and
  constants. Everything that it writes is plain EDN, so that compiled code can
  carry it."
  (:require
   [clojure.edn :as edn]
   [entente.impl.frontend.analysis.value :as v])
  (:import
   (java.util ArrayList IdentityHashMap)))

(set! *warn-on-reflection* true)

(defn unit
  "The state shared by all functions of one top-level body."
  []
  {:classes (ArrayList.)
   :sites (IdentityHashMap.)
   :assigned (volatile! (sorted-set))
   :dynamic? (volatile! false)})

(defn scope
  "The state of one closure, or of the closures of one `letfn`. Register 0
  holds the closure itself."
  [parent]
  {:parent parent
   :last-register (volatile! 0)
   :captures (volatile! [])})

(defn register [env]
  (vswap! (:last-register (:scope env)) inc))

(defn- capture
  "The operand by which `scope` reads a local, capturing it if it must."
  [scope {:keys [operand] :as local}]
  (if (or (identical? scope (:scope local)) (contains? (when (map? operand) operand) :const))
    operand
    (let [outer (capture (:parent scope) local)
          captures (:captures scope)]
      (or (some (fn [[inner from]] (when (= from outer) inner)) @captures)
          (let [inner (vswap! (:last-register scope) inc)]
            (vswap! captures conj [inner outer])
            inner)))))

(defn local [env sym]
  (some->> (get (:locals env) sym) (capture (:scope env))))

(defn bind [env sym operand]
  (assoc-in env [:locals sym] {:scope (:scope env) :operand operand}))

(defn emit!
  "Appends an instruction, which inherits the handler and the loop that it may end."
  [env instruction]
  (.add ^ArrayList (:out env) (merge (select-keys env [:handler :exit]) instruction))
  nil)

(defn result!
  "Appends an instruction that gives a value, and returns its register."
  [env instruction]
  (let [dst (register env)]
    (emit! env (assoc instruction :dst dst))
    dst))

(defn label [env]
  (register env))

(defn place! [env label]
  (vswap! (:labels env) assoc label (.size ^ArrayList (:out env)))
  nil)

(defn open-body [env]
  (assoc (dissoc env :handler :exit :tail) :out (ArrayList.) :labels (volatile! {})))

(defn close-body
  "The instructions so far, with positions for labels."
  [env]
  (let [position @(:labels env)
        locate (fn [instruction field]
                 (cond-> instruction (field instruction) (update field position)))]
    (mapv (fn [instruction]
            (cond-> (reduce locate instruction [:to :else :handler :exit])
              (:clauses instruction) (update :clauses (partial mapv #(update % 1 position)))))
          (:out env))))

(defn class-id [env ^Class c]
  (let [^ArrayList classes (:classes (:unit env))]
    (when-not (.contains classes c)
      (.add classes c))
    (.indexOf classes c)))

(defn site-id
  "One number for a form, however many times it is lowered."
  [env form]
  (let [^IdentityHashMap sites (:sites (:unit env))]
    (when-not (.containsKey sites form)
      (.put sites form (.size sites)))
    (.get sites form)))

(defn edn-text ^String [data]
  (binding [*print-length* nil *print-level* nil *print-meta* false
            *print-readably* true *print-dup* false]
    (pr-str data)))

(defn- survives-edn? [x]
  (and (v/constant? x)
       (v/same? x (v/summary x))
       (try
         (v/same? x (edn/read-string (edn-text x)))
         (catch RuntimeException _ false))))

(defn constant
  "The operand for the constant `x`; of one that EDN cannot carry, only its class."
  [env x]
  (cond
    (class? x) {:class (class-id env x)}
    (survives-edn? x) {:const x}
    (or (decimal? x) (double? x)) {:instance (class-id env (class x))}
    (or (coll? x) (number? x) (fn? x)) {:instance (class-id env Object)}
    :else {:instance (class-id env (class x))}))
