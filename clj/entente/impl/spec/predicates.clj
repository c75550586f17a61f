(ns entente.impl.spec.predicates
  "Lists the predicates of clojure.core that only test a value's class, such as string?.

  Such a predicate can be decided from a value's type alone, without being called."
  (:import
   (clojure.lang IPersistentMap IPersistentSet IPersistentVector ISeq Keyword Symbol)))

(set! *warn-on-reflection* true)

(def fixed-integers [Long Integer Short Byte])

(def class-tests
  "For the name of each predicate, the classes whose instances it accepts."
  {'associative? [clojure.lang.Associative] 'boolean? [Boolean] 'char? [Character]
   'coll? [clojure.lang.IPersistentCollection] 'decimal? [BigDecimal] 'double? [Double]
   'float? [Double Float] 'fn? [clojure.lang.Fn] 'ifn? [clojure.lang.IFn] 'int? fixed-integers
   'integer? (conj fixed-integers clojure.lang.BigInt BigInteger) 'keyword? [Keyword]
   'list? [clojure.lang.IPersistentList] 'map? [IPersistentMap] 'number? [Number]
   'ratio? [clojure.lang.Ratio] 'record? [clojure.lang.IRecord] 'reduced? [clojure.lang.Reduced]
   'seq? [ISeq] 'sequential? [clojure.lang.Sequential] 'set? [IPersistentSet] 'string? [String]
   'symbol? [Symbol] 'uuid? [java.util.UUID] 'vector? [IPersistentVector]})

(def by-function
  "The same under each predicate itself, with the two that accept any payload."
  (into {any? [Object] some? [Object]}
        (update-keys class-tests #(deref (ns-resolve 'clojure.core %)))))
