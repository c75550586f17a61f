(ns entente.guarantees.arguments
  "Expressions for each kind of argument, which the checker knows fully, partly or not at all.

  Nothing that prints or hashes by its address is of the kind :any, so every run repeats."
  (:require
   [entente.guarantees.chance :refer [one-of percent? pick]]))

(set! *warn-on-reflection* true)

(def ^:private constants
  '{:number [0 1 1 2 3 -1 (int 1) (short 2) (byte 0) 1.5 0.0 2.0 (float 1) 1/2 1N 1.5M
             (biginteger 2) ##NaN Long/MAX_VALUE Long/MIN_VALUE]
    :integer [0 1 1 2 3 -1 (int 1) (short 2) (byte 0) 1N Long/MAX_VALUE]
    :index [0 0 0 1 1 2 -1 (int 1) 1N 1.5]
    :size [1 2 2 3 (int 2)]
    :key [:n :n :n :m 0 1 "n" nil]
    :string ["" "s" "12" "a b" " A\nb "]
    :name [:n :a/n (quote n) (quote a/n) "n"]
    :scalar [nil nil true false \c :x "s" (quote n)]
    :format ["%s" "<%s>" "%d" "s"]
    :pattern [#" " #"\d" #""]
    :class [Long Integer Number String clojure.lang.ISeq clojure.lang.IPersistentMap
            java.util.List clojure.lang.IFn]
    :path [[] [:n] [:n] [0] [:n :n] [:m 0] nil]
    :vector [[] [1] [1 2] [3 1 2] [nil] [1 "s"] [[1 2] [3]] [{:n 1}] (subvec [0 1 2] 1)
             (vector-of :double 1 2) (first {:n 1})]
    :seq [nil () (list 1) (list 2 1 2) (range 0) (range 3) (map inc [1 2]) (filter neg? [1])
          (cons 1 nil) (seq "ab") (map inc [1 "s"]) (list [:n 1])]
    :set [nil #{} #{1} #{:n 0} (sorted-set) (sorted-set 2 1) (sorted-set-by > 1 2)]
    :map [nil {} {:n 1} {:n 1 :m "s"} {:n nil} {:n {:n 1}} {0 1 1 2} (hash-map :n 1 :m 2)
          (sorted-map) (sorted-map :n 1 :m 2) (known/->Plain 1) (known/->Primitive 1 2.0)
          (known/map->Plain {:m 1}) (with-meta {:n 1} {:m 2})]
    :entry [(first {:n 1}) (first {nil nil}) (first (sorted-map 1 "s"))
            (first (known/->Primitive 1 2.0))]
    :function [identity inc str vector list first count even? nil? some? number? :n #{1 :n} {1 "s"}
               u/hide u/small? (fn [x] [x x]) (fn [_] nil) (fn [x] (when (= 1 x) "s"))
               (fn [x] (if (= 2 x) (u/fail) x)) known/halve]
    :binary [+ max conj vector list = str (fn [x _] x) (fn [_ y] y) (fn [_ _] nil)
             (fn [_ y] (if (= 2 y) (u/fail) y))]
    :reducer [+ conj str vector (fn [_ x] (reduced x)) (fn ([] 0) ([r] [r]) ([_ x] x))
              (fn ([] nil) ([r] r) ([r x] (if (= 2 x) (reduced r) x)))]
    :ternary [assoc vector (fn [_ k _] k) (fn [_ _ v] (reduced v))]
    :comparator [compare > (fn [_ _] 0)]
    :thunk [vector + str u/fail (fn [] nil) (fn [] 1)]
    :transducer [identity (map inc) (map vector) (filter even?) (remove nil?) (keep :n) cat
                 (mapcat (fn [x] [x x])) (take 1) (drop 1) (partition-all 2) (distinct)
                 (take-while number?) (comp (map str) (take 2)) (halt-when even?)]
    :atom [(atom 0) (atom 1) (atom true) (atom :n) (atom nil) (atom [1])
           (atom 1 :validator odd?)]
    :volatile [(volatile! 1) (volatile! nil)]
    :exception [(ex-info "s" {:n 1}) (ex-info "s" {} (ex-info "t" {})) nil 1]
    :opaque [inc (fn [] 1) (reduced 1) (atom 1) (parse-uuid "0-0-0-0-0") (ex-info "s" {})]})

(def ^:private partly-known
  "The checker knows the class of each of these, and perhaps the class of its parts."
  '{:number [(long (u/either 1 0)) (int (u/either 2 0)) (double (u/either 1 0))
             (count (u/either [1] [])) (inc (u/either 1 0.5))]
    :integer [(long (u/either 1 0)) (int (u/either 2 0))
              (loop [n 0] (if (u/coin) (recur (inc n)) n))]
    :index [(long (u/either 0 2)) (int (u/either 1 0))]
    :size [(long (u/either 1 2))]
    :string [(str (u/either "a b" nil))]
    :name [(keyword (u/either "n" nil))]
    :scalar [(u/coin)]
    :vector [(vec (u/either [1 2] nil)) (mapv long (u/either [2 1] []))
             (loop [xs []] (if (u/coin) (recur (conj xs 1)) xs))
             (loop [xs [{:n 1}]] (if (u/coin) (recur (conj xs {:n 2})) xs))]
    :seq [(range (u/either 2 0)) (seq (mapv str (u/either [1] []))) (rest (u/either [1 2] [1]))
          (map (fn [x] {:n (long x)}) (u/either [1] []))
          (loop [xs nil] (if (u/coin) (recur (cons 1 xs)) xs))]
    :set [(set (u/either [1] []))]
    :map [(zipmap (u/either [:n] []) [1]) (assoc (u/either {} nil) :n 1)
          (loop [m {:n 1}] (if (u/coin) (recur (assoc m :n "s" :m 1)) m))]})

(def ^:private unions
  {:any [:number :number :scalar :scalar :string :name :vector :seq :set :map]
   :collection [:vector :vector :vector :seq :seq :seq :set :map :string]
   :sequential [:vector :seq]
   :associative [:map :map :vector]})

(defn kind? [x]
  (or (contains? constants x) (contains? unions x)))

(defn- narrowed [kind]
  (if-let [kinds (unions kind)] (pick kinds) kind))

(defn constant [kind]
  (pick (constants (narrowed kind))))

(declare argument)

(defn- holding
  "A collection of a known shape, with a part that may be unknown."
  [kind]
  (let [part (argument (one-of :number :scalar))]
    (case kind
      :vector (one-of [part] [1 part] [{:n part}])
      :seq (one-of (list 'list part 2) (list 'map 'identity [part]))
      :set (list 'hash-set part)
      :map (one-of {:n part} {:n 1 :m part} (list 'known/->Plain part)
                   (list 'known/->Primitive (argument :index) (argument :index))))))

(defn argument [wanted]
  (let [kind (narrowed wanted)]
    (cond
      (percent? 45) (constant kind)
      (and (partly-known kind) (percent? 40)) (pick (partly-known kind))
      (and (#{:vector :seq :set :map} kind) (percent? 35)) (holding kind)
      :else (one-of (list 'u/hide (constant kind))
                    (list 'u/either (constant kind) (constant wanted))
                    (list 'if '(u/coin) (constant wanted) (constant kind))))))

(defn data?
  "True of the values that print and hash alike on every run."
  [x]
  (if (coll? x)
    (every? data? x)
    ((some-fn nil? boolean? number? char? string? ident?) x)))

(def fits
  "For each kind that the result of another call may stand for, a test of that result."
  {:any any?
   :associative associative?
   :collection seqable?
   :index int?
   :integer integer?
   :key (complement coll?)
   :map map?
   :name ident?
   :number number?
   :seq seq?
   :sequential sequential?
   :set set?
   :string string?
   :vector vector?})
