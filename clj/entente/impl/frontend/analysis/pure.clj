;; The formatter would join the imports into one long line.
#_:standard-clj/ignore
(ns entente.impl.frontend.analysis.pure
  "Core functions that call nothing and touch no channel. They really run where
  enough of their arguments is known, and otherwise give a type.

  A result is a map: `:values`, one for each way the call can go; `:risky?` if it
  may throw; `:throws`, the class that it surely throws; and `:lost`, the values
  that the analysis no longer sees; `:ran?` if the function really ran; `:unknown-code?`
  if it may run code that is not followed. A test adds `:cases` for argument `:subject`."
  (:require
   [entente.impl.frontend.analysis.collections :as collections]
   [entente.impl.frontend.analysis.types :as t]
   [entente.impl.frontend.analysis.value :as v]
   [entente.impl.spec.predicates :refer [class-tests fixed-integers]])
  (:import
   (clojure.lang Atom ExceptionInfo IPersistentMap IPersistentSet IPersistentVector ISeq Keyword
                 Symbol Volatile)))

(set! *warn-on-reflection* true)

(defn- doubles? [args]
  (and (some #(t/all-of? % [Double]) args)
       (every? #(t/all-of? % (conj fixed-integers Double)) args)))

(defn- arithmetic [args]
  (cond
    ;; (+ nil) and (num nil) are nil.
    (and (not (next args)) (not (every? #(t/all-of? % [Number]) args)))
    (v/or-nil (v/instance Number))
    (and (next args) (every? #(t/all-of? % fixed-integers) args)) v/some-long
    (doubles? args) (v/instance Double)
    :else (v/instance Number)))

(defn- extreme [args]
  (if (every? #(t/all-of? % [Number]) args) (t/blur (t/join-all args)) (v/instance Number)))

(def ^:private a-seq (v/instance ISeq))
(def ^:private a-transducer (v/instance clojure.lang.AFunction))

(def ^:private table
  "For each function: what it needs of each argument in order to run, the last
  letter repeating (`s` a scalar, `n` a constant, `k` something that `=` decides,
  `c` a known collection, `o` one whose order matters, `_` anything, `-` never);
  its result otherwise; and whether that result may keep an argument."
  (into {}
        (for [[needs result keeps? names]
              [["n"
                arithmetic
                false
                '[+ - * quot rem mod unchecked-add unchecked-subtract unchecked-multiply]]
               ["n" #(arithmetic (cons 1 %)) false '[inc dec unchecked-inc unchecked-dec]]
               ["n"
                #(if (every? (fn [x] (t/all-of? x fixed-integers)) %)
                   (v/instance Number)
                   (arithmetic %))
                false
                '[/ +' -' *' inc' dec' num]]
               ["n" #(if (t/all-of? (first %) [Long]) v/some-long (arithmetic %)) false '[abs]]
               ["n" #(if (next %) (extreme %) v/anything) true '[min max]]
               ["n" v/some-long false '[long bit-and bit-or bit-xor bit-shift-left bit-shift-right]]
               ["n" v/some-int false '[int compare]]
               ["n" (v/instance Double) false '[double]]
               ["n" (v/unknown #{Float Double}) false '[float]]
               ["n" (v/instance Character) false '[char]]
               ["n"
                v/some-boolean
                false
                '[< > <= >= == zero? pos? neg? even? odd? pos-int? neg-int? nat-int?
                  qualified-keyword? simple-keyword? ident? rational?]]
               ["s" v/some-string false '[str subs name]]
               ["s" (v/or-nil v/some-string) false '[namespace]]
               ["s" (v/or-nil (v/instance Keyword)) false '[keyword]]
               ["s" (v/instance Symbol) false '[symbol]]
               ["-" v/some-string false '[format pr-str prn-str print-str println-str]]
               ["-" nil false '[print println prn printf newline flush]]
               ["-" v/some-int false '[hash rand-int]]
               ["-" (v/instance Double) false '[rand]]
               ["-" (v/instance java.util.UUID) false '[random-uuid]]
               ["-" (v/or-nil (v/instance Class)) false '[class]]
               ["-" (v/or-nil v/some-string) false '[ex-message]]
               ["-" v/anything false '[ex-data ex-cause meta type]]
               ["-" (v/instance ExceptionInfo) true '[ex-info]]
               ["-" (v/instance Atom) true '[atom]]
               ["-" (v/instance Volatile) true '[volatile!]]
               ["-"
                v/anything
                true
                '[swap! reset! swap-vals! reset-vals! compare-and-set! vreset! rand-nth with-meta]]
               ["-" a-seq true '[cycle]]
               ["-" (v/instance IPersistentVector) true '[shuffle]]
               ["s" (v/or-nil v/some-long) false '[parse-long]]
               ["n" a-seq true '[flatten]]
               ["n" #(if (seq %) a-seq a-transducer) true '[distinct]]
               ["no" (v/or-nil a-seq) true '[take-last]]
               ["no" (v/instance IPersistentVector) true '[split-at]]
               ["c" v/some-int false '[count]]
               ["c" v/some-boolean false '[empty?]]
               ["ck" v/some-boolean false '[contains?]]
               ["k" v/some-boolean false '[distinct?]]
               ["_" v/anything true '[identity list vector]]
               ["_" (v/instance IPersistentMap) true '[hash-map array-map]]
               ["k" (v/instance IPersistentSet) true '[hash-set set]]
               ["k" a-seq true '[sort]]
               ["k" (v/instance IPersistentMap) true '[frequencies]]
               ["ck_" v/anything true '[get nth]]
               ["ck" v/anything true '[dissoc disj find]]
               ["ck" (v/instance IPersistentMap) true '[select-keys]]
               ["c_" v/anything true '[conj assoc]]
               ["c" v/anything true '[peek pop not-empty empty merge key val]]
               ["cn" (v/instance IPersistentVector) true '[subvec]]
               ["co" v/anything true '[into]]
               ["o" v/anything true '[first second last ffirst fnext]]
               ["o" (v/or-nil a-seq) true '[seq next nnext butlast keys vals]]
               ["o" a-seq true '[rest reverse concat interleave]]
               ["o" (v/instance IPersistentVector) true '[vec]]
               ["o" (v/instance IPersistentMap) true '[zipmap]]
               ["on" v/anything true '[nthnext nthrest]]
               ["_o" a-seq true '[cons]]
               ["no" a-seq true '[drop-last partition]]
               ["no" #(if (next %) a-seq a-transducer) true '[take drop partition-all]]
               ["n_" a-seq true '[repeat]]
               ["n" a-seq false '[range]]]
              n names]
          [n {:needs needs :result result :keeps? keeps? :f @(ns-resolve 'clojure.core n)}])))

(def string-results
  "What functions of clojure.string give."
  (merge (zipmap '[capitalize join lower-case replace replace-first reverse trim triml trimr
                   upper-case]
                 (repeat v/some-string))
         (zipmap '[blank? ends-with? includes? starts-with?] (repeat v/some-boolean))
         (zipmap '[split split-lines] (repeat (v/many IPersistentVector v/some-string)))))

(def ^:private tests '#{= not= identical? instance? nil? some? not boolean true? false? any?})

(def names
  "The names, in clojure.core, of the functions here."
  (into tests (concat (keys table) (keys class-tests))))

(defn- negate [cases]
  (mapv (fn [[answer x]] [(not answer) x]) cases))

(defn- tested [subject cases]
  (let [answer (t/verdict cases)]
    {:values [(if (nil? answer) v/some-boolean answer)] :subject subject :cases cases}))

(defn- equality [[a b & more :as args] escaped?]
  (if (or more (not (next args)))
    (let [answers (map #(t/equal %1 %2 escaped?) args (rest args))]
      [0 (cond (some false? answers) [[false a]]
               (every? true? answers) [[true a]]
               :else [[true a] [false a]])])
    (if (v/unknown? b)
      [1 (t/equal-cases b a escaped?)]
      [0 (t/equal-cases a b escaped?)])))

(defn- interned? [x]
  (or (nil? x) (keyword? x) (= :chan (v/kind x))))

(defn- run-test [n [x y :as args] escaped?]
  (or (case (count args)
        0 nil
        1 (some->> (case n
                     nil? (t/nil-cases x)
                     some? (negate (t/nil-cases x))
                     not (negate (t/truth-cases x))
                     boolean (t/truth-cases x)
                     true? (t/equal-cases x true escaped?)
                     false? (t/equal-cases x false escaped?)
                     any? [[true x]]
                     (some->> (class-tests n) (t/instance-cases x)))
                   (tested 0))
        2 (case n
            instance? (when (class? x) (tested 1 (t/instance-cases y [x])))
            identical? (when (some interned? args) (apply tested (equality args escaped?)))
            nil)
        nil)
      (when (and (seq args) ('#{= not=} n))
        (let [[subject cases] (equality args escaped?)]
          (tested subject (if (= n '=) cases (negate cases)))))
      {:values [v/some-boolean] :risky? true}))

(defn- needs-at [^String needs index]
  (.charAt needs (Math/min (long index) (long (dec (.length needs))))))

(defn- meets? [need x]
  (case need
    \_ true
    \s (v/scalar? x)
    \n (v/constant? x)
    \k (v/exact? x)
    (\c \o) (nil? (v/kind x))
    false))

(defn- orders
  "Each order in which `x` may give its items. Hashing orders channels by address."
  [x]
  (if (and (or (set? x)
               (and (map? x) (not (record? x)) (not (instance? clojure.lang.PersistentArrayMap x))))
           (next x)
           (not (v/constant? (if (map? x) (keys x) x))))
    (when (<= (count x) (long collections/max-permuted))
      (collections/permutations (vec x)))
    [x]))

(defn- throws-when-walked?
  "Making such a seq throws nothing, and the program may never walk it."
  [x]
  (try
    (dorun (take (inc (long v/max-size)) x))
    (catch Exception _ true)))

(def ^:private nests-seqs?
  "These give seqs inside their result, which are lazy too."
  #{partition partition-all split-at})

(defn- checked
  "A result that a function really gave, or nil if it is too big or not exact."
  [f x]
  (when (cond
          (and (seq? x) (throws-when-walked? x)) false
          (and (nests-seqs? f) (coll? x) (some throws-when-walked? (take v/max-size x))) false
          (ident? x) (some? (name x))
          (string? x) (<= (count x) (long v/max-size))
          (not (coll? x)) (not (or (v/boxing-sensitive? x) (fn? x)))
          (< (long v/max-size) (count (take (inc (long v/max-size)) x))) false
          (map? x) (every? v/exact? (keys x))
          (set? x) (every? v/exact? x)
          :else true)
    [x]))

(defn- all-met? [needs args]
  (loop [index 0 args (seq args)]
    (or (nil? args)
        (and (meets? (needs-at needs index) (first args))
             (recur (inc index) (next args))))))

(defn- argument-lists [needs args]
  (if (some (some-fn set? map?) args)
    (reduce (fn [lists [index x]]
              (vec (for [done lists
                         choice (if (= \o (needs-at needs index)) (orders x) [x])]
                     (conj done choice))))
            [[]]
            (map-indexed vector args))
    [args]))

(defn- really-run [{:keys [f needs]} args]
  (when (and (not= "-" needs) (all-met? needs args))
    (try
      (let [results (mapv #(checked f (apply f %)) (argument-lists needs args))]
        (when (and (seq results) (every? some? results))
          {:values (mapv peek results) :ran? true}))
      (catch Exception e
        ;; With *unchecked-math* an overflow wraps instead, and a primitive double may be divided by
        ;; zero.
        (when (and (v/constant? args)
                   (not (and (instance? ArithmeticException e) (some double? args)))
                   (not (re-find #"overflow|out of range" (str (ex-message e)))))
          {:throws (class e)})))))

(def ^:private max-choices
  "A random or wrapped number this small is tried for each of its values."
  8)

(defn- few-choices [n [x y :as args]]
  (let [few? #(and (int? %) (<= 1 % max-choices))]
    (cond
      (and (= n 'rand-int) (= 1 (count args)) (few? x)) {:values (mapv int (range x))}
      (and (= n 'mod) (= 2 (count args)) (few? y) (t/all-of? x fixed-integers))
      {:values (vec (range y))})))

(defn- cannot-throw? [n args]
  (let [arity (count args)
        numbers? (fn [] (every? #(t/all-of? % [Long Integer Double]) args))]
    (case n
      (str pr-str) (every? #(t/all-of? % [Number String Keyword Boolean]) args)
      (< > <= >= ==) (and (pos? arity) (numbers?))
      (zero? pos? neg?) (and (= 1 arity) (numbers?))
      rand (and (<= arity 1) (numbers?))
      ex-info (and (= 2 arity)
                   (t/all-of? (first args) [String])
                   (t/all-of? (second args) [IPersistentMap]))
      (atom volatile! class ex-message) (= 1 arity)
      random-uuid (zero? arity)
      false)))

(defn- looks-inside?
  "False for the calls that only ask for an argument's class or number."
  [n {:keys [needs keeps?]} args]
  (cond
    needs (or keeps? (not= "n" needs))
    ('#{= not=} n) (not-any? v/scalar? args)
    :else false))

(defn call
  "The result of calling the function named `n` on `args`."
  [n args escaped?]
  (let [{:keys [result keeps?] :as entry} (table n)
        found (or (when-not entry (run-test n args escaped?))
                  (really-run entry args)
                  (few-choices n args)
                  (collections/call n args)
                  {:values [(if (fn? result) (result args) result)]
                   :risky? (not (cannot-throw? n args))
                   :lost (when keeps? args)})]
    (cond-> found
      (and (not (:ran? found)) (looks-inside? n entry args) (t/may-run-code? args))
      (assoc :unknown-code? true :risky? (or (:risky? found) (not entry))))))
