(ns entente.frontend.analysis.against-clojure-test
  "Tests every modelled function against the real one. It draws real arguments with abstract values
  that cover them, and demands that the real result or exception is among the abstract outcomes.

  The functions are those that the analysis knows, so a new model is tested without a word here.
  ENTENTE_MODEL_CASES raises the number of cases for each."
  (:require
   [clojure.string]
   [clojure.test :refer [deftest is]]
   [entente.frontend.analysis.modelled :as modelled]
   [entente.frontend.analysis.real.values :as values :refer [chance? pick]]
   [entente.impl.frontend.analysis :as analysis])
  (:import
   (java.io Writer)
   (java.util SplittableRandom)))

(def ^:private case-count
  (parse-long (or (System/getenv "ENTENTE_MODEL_CASES") "150")))

(defn- cases-of
  "What these give depends on how their arguments fit together, which takes more draws."
  [sym]
  (cond-> case-count (#{`= `assoc `conj `first `get `nth} sym) (* 20)))

;;; Drawing calls

(def ^:private kinds-by-parameter
  '{c1 :collection c2 :collection c3 :collection coll :collection colls :collection
    from :collection to :collection set :collection v :collection vals :collection keys :path
    keyseq :path ks :path args :collection map :map m :map maps :map e :entry k :key key :key
    n :number num :number div :number index :number start :number end :number step :number
    f :function g :function fs :function pred :function keyfn :function comp :function
    xform :function s :string substr :string fmt :string msg :string name :string ns :string
    re :pattern match :string replacement :string separator :string
    atom :reference vol :reference ref :reference c :class})

(defn- draw-kinds
  "The kinds of the arguments of one call. Most calls follow the function's own parameter names."
  [random function]
  (let [[fixed [_ more]] (split-with #(not= '& %) (pick random (vec (:arglists (meta function)))))
        parameters (concat fixed (when more (repeat (pick random [0 1 2]) more)))]
    (if (chance? random 0.05)
      (repeat (pick random [0 1 2 3]) :any)
      (for [parameter parameters]
        (if (chance? random 0.15)
          :any
          (or (kinds-by-parameter parameter) (pick random [:any :any :number :number :key])))))))

(def ^:private settings
  "The places in which a call stands. Each gives [value], or {:thrown exception}."
  (let [caught (fn [form] `(try [~form] (catch Throwable e# {:thrown e#})))]
    {:bare (fn [call] [call])
     :caught caught
     :walked (fn [call] `(let [made# ~call] ~(caught `(vec made#))))
     :called (fn [call] (caught `(~call ~'extra)))
     :transducing (fn [call] (caught `(into [] ~call ~'extra)))}))

(defn- function-form [sym setting arity]
  (let [parameters (mapv #(symbol (str "x" %)) (range arity))]
    `(fn [~@parameters ~'extra] ~((settings setting) (cons sym parameters)))))

(def ^:private prepared
  (memoize (fn [sym setting arity]
             (let [form (function-form sym setting arity)]
               ;; An inlined function does not compile with the wrong number of arguments.
               (when-let [real (try (values/compiled form) (catch Exception _ nil))]
                 {:real real :abstract (values/lowered form)})))))

;;; Running them

(defn- real-outcome [f args]
  (try (apply f args) (catch Throwable _ nil)))

(defn- draw-arguments
  "Sometimes the arguments are copies of one collection. Only then does a comparison go deep."
  [seed function]
  (let [random (SplittableRandom. seed)
        kinds (draw-kinds random function)]
    (conj (if (and (next kinds) (chance? random 0.1))
            (mapv (fn [_] (values/draw (SplittableRandom. (inc seed)) :collection)) kinds)
            (mapv #(values/draw random %) kinds))
          (values/draw random :collection))))

(defn- settings-for [outcome]
  (let [[value] (when (vector? outcome) outcome)
        finite? #(or (values/throws-when-walked? %) (< (count (take 64 %)) 64))]
    (cond-> [:bare :caught]
      (fn? value) (conj :called :transducing)
      (and (seq? value) (finite? value)) (conj :walked))))

(defn- endless?
  "A huge count makes some functions, such as repeatedly, take for ever."
  [sym args]
  (and
    (#{`repeatedly} sym)
    (some #(and (number? (:real %)) (< 1000 (:real %))) args)))

(defn- try-case
  "One {:returned? :fault} for each setting. Arguments are drawn anew, since calls change some."
  [sym seed]
  (let [draw #(draw-arguments seed (resolve sym))
        run (fn [setting]
              (let [args (draw)]
                (when-let [{:keys [real abstract]} (and (not (endless? sym args))
                                                        (prepared sym setting (dec (count args))))]
                  {:args args :f abstract :outcome (real-outcome real (map :real args))})))]
    (for [setting (settings-for (:outcome (run :caught)))
          :let [{:keys [args f outcome]} (run setting)
                allowed (when outcome (analysis/returns f (mapv :abstract args)))]
          :when allowed]
      {:returned? (vector? outcome)
       :fault (when (not-any? #(values/covers? % outcome) allowed)
                {:call sym :seed seed :setting setting
                 :args (mapv (juxt :form :abstract)
                             (cond-> args (#{:bare :caught :walked} setting) pop))
                 :real outcome :allowed allowed})})))

(defn- shown [x]
  (cond
    (values/throws-when-walked? x) :throwing-seq
    (instance? Throwable x) (class x)
    (map? x) (cond->> (update-vals (into {} x) shown) (record? x) (list (class x)))
    (seq? x) (map shown (take 12 x))
    (vector? x) (mapv shown x)
    :else x))

(deftest every-modelled-function-covers-the-real-one
  (doseq [sym modelled/core-functions
          :let [results (binding [*out* (Writer/nullWriter)]
                          (into [] (mapcat #(try-case sym (hash [sym %])))
                                (range (cases-of sym))))]]
    (is (some :returned? results) (str "No drawn call of " sym " returned."))
    (is (nil? (shown (some :fault results))))))
