(ns entente.guarantees.signatures
  "The ways to call each modelled function of clojure.core and clojure.string.

  In a signature `_` is the function, and a keyword is an argument of that kind. A function with no
  row takes anything. A signature must give the same finite value on every run, so it cuts an
  endless seq short, hides what is random, and looks inside a function or a reference.")

(set! *warn-on-reflection* true)

(def ^:private numbers
  '{[+ +' * *'] [(_) (_ :number) (_ :number :number) (_ :integer :integer)
                 (_ :number :number :number)]
    [- -' / < <= > >= == max min] [(_ :number) (_ :number :number) (_ :integer :integer)
                                   (_ :number :number :number)]
    [mod quot rem unchecked-add unchecked-multiply unchecked-subtract]
    [(_ :number :number) (_ :integer :integer) (_ :integer :size)]
    [abs char dec dec' double float inc inc' int long neg? num pos? unchecked-dec unchecked-inc
     zero?] [(_ :number)]
    [decimal? double? float? int? integer? nat-int? neg-int? pos-int? ratio? rational?]
    [(_ :number) (_ :any)]
    [even? odd?] [(_ :integer)]
    [bit-and bit-or bit-xor] [(_ :integer :integer) (_ :integer :integer :integer)]
    [bit-shift-left bit-shift-right] [(_ :integer :integer)]
    [= not= distinct?] [(_ :any) (_ :any :any) (_ :number :number) (_ :sequential :sequential)
                        (_ :map :map) (_ :key :key :key)]
    [compare] [(_ :number :number) (_ :string :string) (_ :any :any)]})

(def ^:private collections
  '{[butlast count doall dorun empty empty? ffirst first flatten fnext frequencies last next nnext
     not-empty rest reverse second seq set vec] [(_ :collection)]
    [peek pop] [(_ :sequential)]
    [keys vals] [(_ :map)]
    [key val] [(_ :entry)]
    [list vector hash-set] [(_) (_ :any) (_ :any :any)]
    [array-map hash-map] [(_) (_ :key :any) (_ :key :any :key :any)]
    [concat interleave] [(_) (_ :collection) (_ :collection :collection)]
    [zipmap] [(_ :collection :collection)]
    [cons] [(_ :any :collection)]
    [conj] [(_) (_ :collection) (_ :collection :any) (_ :map :entry) (_ :sequential :any :any)]
    [into] [(_ :collection :collection) (_ :map :map) (_ :collection :transducer :collection)]
    [assoc] [(_ :map :key :any) (_ :vector :index :any) (_ :map :key :number :key :number)]
    [dissoc] [(_ :map) (_ :map :key) (_ :map :key :key)]
    [disj] [(_ :set) (_ :set :key) (_ :set :key :key)]
    [contains? find] [(_ :associative :key) (_ :collection :key)]
    [get] [(_ :associative :key) (_ :collection :key) (_ :collection :key :any)]
    [nth] [(_ :sequential :index) (_ :collection :index) (_ :collection :index :any)]
    [get-in] [(_ :associative :path) (_ :associative :path :any)]
    [assoc-in] [(_ :associative :path :any)]
    [select-keys] [(_ :associative :path)]
    [merge] [(_) (_ :map) (_ :map :map) (_ :map :map :map)]
    [subvec] [(_ :vector :index) (_ :vector :index :index)]
    [nthnext nthrest] [(_ :collection :index)]
    [split-at take-last] [(_ :index :collection)]
    [drop take] [(_ :index :collection) (_ :index :collection) (into [] (_ :index) :collection)]
    [drop-last] [(_ :collection) (_ :index :collection)]
    [partition-by] [(_ :function :collection) (into [] (_ :function) :collection)]
    [cat] [((_ conj) [] :collection)]
    [dedupe distinct] [(_ :sequential) (into [] (_) :collection)]
    [sort] [(_ :collection) (_ :comparator :collection)]
    [with-meta] [(_ :collection :map) (meta (_ :collection :map))]
    [meta] [(_ :map) (_ :any)]})

(def ^:private higher-order
  '{[every? filterv group-by not-any? not-every? run! some] [(_ :function :collection)]
    [drop-while filter keep remove take-while]
    [(_ :function :collection) (_ :function :collection) (into [] (_ :function) :collection)]
    [map mapcat] [(_ :function :collection) (_ :binary :collection :collection)
                  (into [] (_ :function) :collection)]
    [mapv] [(_ :function :collection) (_ :binary :collection :collection)
            (_ vector :collection :collection :collection)]
    [keep-indexed map-indexed] [(_ :binary :collection) (into [] (_ :binary) :collection)
                                (_ (fn [i x] (when (odd? i) x)) :sequential)]
    [sort-by] [(_ :function :collection) (_ :function :comparator :collection)]
    [reduce] [(_ :reducer :collection) (_ :reducer :any :collection)]
    [reduce-kv] [(_ :ternary :any :associative)]
    [transduce] [(_ :transducer :reducer :collection) (_ :transducer :reducer :any :collection)]
    [apply] [(_ :binary :collection) (_ :binary :any :collection) (_ :function :sequential)]
    [update] [(_ :associative :key :function) (_ :associative :key :binary :any)]
    [update-in] [(_ :associative :path :function) (_ :associative :path :binary :any)]
    [update-keys update-vals] [(_ :associative :function)]
    [merge-with] [(_ :binary :map) (_ :binary :map :map) (_ :binary :map :map :map)]
    [comp] [((_) :any) ((_ :function :function) :any) ((_ :function :function :binary) :any :any)]
    [completing] [((_ :binary) :any) ((_ :binary :function) :any) ((_ :binary) :any :any)]
    [complement] [((_ :function) :any)]
    [constantly] [((_ :any)) ((_ :any) :any)]
    [fnil] [((_ :function :any) nil) ((_ :function :any) :scalar) ((_ :binary :any) :scalar :any)
            ((_ :binary :any :any) :scalar :scalar)]
    [bound-fn*] [((_ :function) :any)]
    [juxt some-fn] [((_ :function) :any) ((_ :function :function) :any)]
    [partial] [((_ :function) :any) ((_ :binary :any) :any)]
    [trampoline] [(_ :function :any) (_ identity :thunk)]})

(def ^:private text
  '{[str pr-str print print-str println println-str prn prn-str] [(_) (_ :any) (_ :any :any)]
    [format printf] [(_ :format :any)]
    [subs] [(_ :string :index) (_ :string :index :index)]
    [keyword symbol] [(_ :name) (_ :string :string) (_ :scalar :string)]
    [name namespace] [(_ :name)]
    [ident? keyword? qualified-keyword? simple-keyword? symbol?] [(_ :name) (_ :any)]
    [parse-long clojure.string/blank? clojure.string/capitalize clojure.string/lower-case
     clojure.string/reverse clojure.string/split-lines clojure.string/trim clojure.string/triml
     clojure.string/trimr clojure.string/upper-case] [(_ :string)]
    [clojure.string/ends-with? clojure.string/includes? clojure.string/starts-with?]
    [(_ :string :string)]
    [clojure.string/join] [(_ :collection) (_ :string :collection)]
    [clojure.string/replace clojure.string/replace-first]
    [(_ :string :string :string) (_ :string :pattern :string) (_ :string :pattern :function)]
    [clojure.string/split] [(_ :string :pattern) (_ :string :pattern :index)]})

(def ^:private references
  '{[atom reduced volatile!] [(deref (_ :any))]
    [ensure-reduced] [(deref (_ :any)) (deref (_ (reduced :any)))]
    [unreduced] [(_ :any) (_ (reduced :any))]
    [deref] [(_ :atom) (_ :volatile) (_ (reduced :any))]
    [reset! reset-vals!] [(_ :atom :any)]
    [swap! swap-vals!] [(_ :atom :function) (_ :atom :binary :any)]
    [compare-and-set!] [(_ :atom :scalar :any) (_ :atom 1 :any)]
    [vreset!] [(_ :volatile :any)]
    [ex-info] [(ex-data (_ :string :map)) (ex-message (_ :string :map :exception))]
    [ex-cause] [(ex-message (_ :exception))]
    [ex-data ex-message] [(_ :exception)]
    [fn? ifn? reduced? uuid?] [(_ :opaque) (_ :any)]
    [instance?] [(_ :class :any)]
    [identical?] [(_ :scalar :scalar) (_ :key :any)]})

(def ^:private endless
  '{[cycle] [(take :size (_ :collection))]
    [range] [(_ :size) (_ :size :size) (_ :size -1 -1) (take :size (_))
             (take :size (_ :number :number :number))]
    [repeat] [(_ :size :any) (take :size (_ :any)) (take :size (_ :index :any))]
    [repeatedly] [(_ :size :thunk) (_ 0 :thunk) (take :size (_ :thunk))]
    [partition] [(_ :size :collection) (_ :size :size :collection)
                 (_ :size :size :collection :collection) (take :size (_ :index :collection))]
    [partition-all] [(_ :size :collection) (_ :size :size :collection)
                     (into [] (_ :size) :collection)]})

(def ^:private random
  '{[rand] [(_ 0) (* 0 (_)) (class (_ :number))]
    [rand-int] [(_ 1) (_ 0) (quot (_ :size) 3) (class (_ :index))]
    [rand-nth] [(_ [:any]) (_ (take 1 :collection)) (_ (seq (take 1 :collection)))]
    [random-uuid] [(uuid? (_)) (count (str (_)))]
    [shuffle] [(_ [:any]) (count (_ :collection)) (sort (_ [2 :size]))]})

(def ^:private table
  (into {}
        (for [[functions signatures] (concat numbers collections higher-order text references
                                             endless random)
              function functions]
          [function signatures])))

(defn written
  "The name of a modelled function as a program writes it."
  [function]
  (cond-> function (= "clojure.core" (namespace function)) (-> name symbol)))

(defn signatures [function]
  (or (table (written function))
      (for [parameters (:arglists (meta (resolve function)))]
        (cons '_ (repeat (count (remove #{'&} parameters)) :any)))))
