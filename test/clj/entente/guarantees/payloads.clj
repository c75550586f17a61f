(ns entente.guarantees.payloads
  "Sorts, and expressions for payloads and tests that the checker knows more or less about."
  (:require
   [entente.guarantees.calls :as calls]
   [entente.guarantees.chance :refer [one-of percent? pick]]))

(set! *warn-on-reflection* true)

(def ^:private members
  "For each sort, expressions that are always in it. The first is a constant."
  '{Long [1 (inc 2) (long (u/hide 3)) (u/hide 4) (if (u/coin) 1 2) (:n {:n 5}) (reduce + [1 2])
          (let [x (u/either 1 "s")] (if (instance? Long x) x 0))]
    String ["s" (str (u/hide 1)) (name :n) (u/hide "t")
            (let [x (u/either 1 "s")] (if (string? x) x "t"))]
    Boolean [true false (u/coin) (nil? (u/hide 1))]
    number? [1.5 (count (u/hide [1])) (/ 1 (u/either 1 2)) (+ 1 (u/either 1 0.5))]
    even? [2 (* 2 (u/either 1 2))]
    u/small? [1 2]
    #{:x :y} [:x :y (if (u/coin) :x :y) (u/either :x :y)]
    (s/like {:n Long}) [{:n 1}
                        {:n 1 :more "s"}
                        (assoc {} :n (long (u/hide 1)))
                        {:n (u/hide 1)}
                        (update {:n 1} :n inc)]
    Object [:any [1] (u/either 1 "s")]})

(def sorts (vec (sort-by str (keys members))))

(defn a-sort []
  (one-of 'Long 'Long 'String (pick sorts) (pick sorts)))

(def ^:private near-misses
  '{Long [(u/either 1 (int 1))
          (count (u/hide [1]))
          (inc (u/either 1 0.5))
          (/ (long (u/either 2 3)) 2)]
    String [(u/either "s" :s) (first (u/either ["s"] "s"))]
    even? [(long (u/either 1 2))]
    u/small? [(u/either 1 9) (if (u/coin) 1 9)]
    #{:x :y} [(keyword (u/either "x" "z"))]
    (s/like {:n Long}) [{:n (u/either 1 "s")}
                        (u/either {:n 1} {})
                        (merge {:n 1} (u/either {} {:n "s"}))]})

(defn member
  "A payload that is in the sort on most runs."
  [sort]
  (cond
    (percent? 72) (first (members sort))
    (and (near-misses sort) (percent? 25)) (pick (near-misses sort))
    :else (pick (members sort))))

(def ^:private unknowns
  '[(u/either 1 2) (u/either 1 "s") (u/either 1 nil) (u/either 0 1.5) (u/either false :x)
    (u/either 1 (int 1))
    (u/either [1] []) (u/either {:n 1} {:n "s"}) (if (u/coin) 1 2) (if (u/coin) "s" nil)
    (if (u/coin) 1 1.5)
    (long (u/either 0 1)) (str (u/either "" 1)) (u/coin) [(u/either 1 nil)] {:n (u/either 1 "s")}
    (u/either 1 (u/either 1N 1/2)) (double (u/either 1 2)) (int (u/either 0 1))
    (u/either (list 1) [1])
    (if (u/coin) [1] [1 "s"]) (if (u/coin) {:n 1} {:m "s"}) (vec (u/either [] [1]))
    (set (u/either [] [1]))
    (loop [xs []] (if (u/coin) (recur (conj xs 1)) xs)) (loop [n 0] (if (u/coin) (recur (inc n)) n))
    (loop [m {:n 1}] (if (u/coin) (recur (assoc m :n "s")) m)) (range (u/either 0 2))
    (map inc [1 2])
    0 1 1N 2.0 "s" :x nil false [] [1 2] {:n 1} #{1}])

(def ^:private unary
  '[inc dec - long int double str count first last seq not boolean identity vec next :n name keyword
    abs
    rest peek pop second not-empty empty keys vals set reverse butlast num float sort frequencies
    coll? seq? list? set? sequential? boolean? double? nat-int? ifn? #{1} {1 "s"} [1 "s"]
    nil? some? number? integer? int? string? keyword? map? vector? empty? zero? pos? even? true?
    false?])

(def ^:private binary
  '[+ * - / quot mod max min = == not= < identical? and or get nth conj contains? compare vector
    merge into cons
    rem +' dissoc disj find concat take drop nthnext select-keys hash-map hash-set list :n zipmap
    get-in])

(def ^:private higher-order
  '[map mapv filter filterv remove keep some every? mapcat take-while group-by apply])

(defn expression
  "Any value, or an exception."
  [depth]
  (if (zero? depth)
    (pick unknowns)
    (let [part #(expression (dec depth))]
      (one-of (part)
              (calls/call)
              (list (pick unary) (part))
              (list (pick unary) (list 'identity (part)))
              (list (pick binary) (list 'identity (part)) (list 'identity (part)))
              (list 'let ['x (list 'identity (part))] (list 'if (list (pick unary) 'x) 'x (part)))
              (list (pick higher-order) (pick unary) (part))
              (list (pick '[reduce apply]) (pick (remove '#{and or} binary)) (part))
              (list (pick '[get nth assoc conj]) (list 'identity (part)) (pick [0 1 :n]) (part))
              (list 'let
                    ['x (list 'identity (part))]
                    (list 'if (list '= 'x (list 'identity (part))) 'x (part)))
              (list 'let [(pick '[[x] [_ & x] {x :n} {x :n :or {x 1}}]) (list 'identity (part))] 'x)
              (list 'case (list 'identity (part)) 1 "s" "s" 1 nil 1.5 [1] :x (part))
              {:n (part)}))))

(defn stranger
  "A payload that may be of any sort, or nil."
  []
  (one-of (member (a-sort))
          (list 'u/either (member (a-sort)) (member (a-sort)))
          (list 'if '(u/coin) (member (a-sort)) (member (a-sort)))
          (expression 1)
          (expression 2)))
