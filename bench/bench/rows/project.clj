(ns bench.rows.project
  "Measures the check of a whole project, on generated projects, in fresh JVMs. Each namespace has
  six plain functions and four that use channels, and calls two earlier namespaces."
  (:require
   [bench.harness :as harness]
   [clojure.java.io :as io]
   [clojure.pprint :as pprint]))

(set! *warn-on-reflection* true)

(defn- namespace-name [n]
  (symbol (str "generated.part" n)))

(defn- forms [n]
  (concat
    [(list 'ns (namespace-name n)
           (cond-> '[:require [clojure.core.async :as a] [clojure.string :as str]]
             (pos? n) (conj [(namespace-name (quot n 2)) :as 'parent]
                            [(namespace-name (quot n 3)) :as 'uncle])
             true seq))
     (list 'def 'offset n)
     (list 'defn 'price '[order]
           (if (pos? n) '(+ offset (parent/weight order) (uncle/weight order)) 'offset))]
    '[(defn weight [{:keys [items]}] (reduce + (map :weight items)))
      (defn label [{:keys [id name]}] (str/join "-" [id (str/upper-case name)]))
      (defn valid? [order] (and (map? order) (seq (:items order))))
      (defn by-label [orders] (group-by label (filter valid? orders)))
      (defn total [orders] (transduce (map price) + orders))
      (defn priced [orders]
        (let [out (a/chan 4)]
          (a/go-loop []
            (if-some [order (a/<! orders)]
              (do (a/>! out (assoc order :price (price order))) (recur))
              (a/close! out)))
          out))
      (defn ask [requests order]
        (let [reply (a/chan 1)]
          (a/>!! requests {:order order :reply reply})
          (first (a/alts!! [reply (a/timeout 100)]))))
      (defn start-workers [n jobs]
        (a/merge (vec (for [_ (range n)]
                        (a/thread (loop [done 0]
                                    (if (a/<!! jobs) (recur (inc done)) done)))))))
      (defn price-all [first-order second-order]
        (a/<!! (a/into [] (priced (a/to-chan! [{:items first-order} {:items second-order}])))))]))

(defn- generate! [folder size]
  (dotimes [n size]
    (let [file (io/file folder "generated" (str "part" n ".clj"))]
      (io/make-parents file)
      (spit file (with-out-str (run! pprint/pprint (forms n)))))))

(defn- require-all
  "The seconds in which Clojure alone loads the project."
  [folder size]
  (harness/in-fresh-jvm [] (cons folder harness/classpath)
                        `(let [start# (System/nanoTime)]
                           (dotimes [n# ~size] (require (symbol (str "generated.part" n#))))
                           (prn (/ (- (System/nanoTime) start#) 1e9)))))

(defn- check-all
  "The :seconds in which Entente is loaded and loads and checks the project, and the :megabytes."
  [folder size]
  (harness/in-fresh-jvm
    []
    `(let [start# (System/nanoTime)
           result# ((requiring-resolve 'entente.check/run) {:paths [~folder]})
           seconds# (/ (- (System/nanoTime) start#) 1e9)]
       (assert (= ~size (:namespaces result#)))
       (assert (= ~(* 4 size) (count (filter #(= :clean (:status %)) (:entries result#)))))
       (prn (assoc (meta result#)
                   :seconds seconds#
                   :megabytes ((requiring-resolve 'bench.harness/resident-megabytes)))))))

(def ^:private measured
  (memoize (fn [size]
             (harness/with-temporary-folder
               (fn [folder]
                 (generate! folder size)
                 (assoc (check-all folder size) :plain (require-all folder size)))))))

(defn- overhead [size]
  (let [{:keys [seconds plain load-seconds check-seconds]} (measured size)]
    {:value (/ seconds plain)
     :unit "×"
     :note (format "%.1f s, of which %.1f s to load and %.1f s to check, against %.1f s to require"
                   seconds load-seconds check-seconds plain)}))

(defn- growth [k unit]
  (let [[small large] (map (comp k measured) [100 1000])]
    {:value (/ large small)
     :unit "×"
     :note (format "%.0f %s against %.0f %s" large unit small unit)}))

(def rows
  [{:name "100 namespaces" :target 1.5 :measure #(overhead 100)}
   {:name "1,000 namespaces" :target 1.5 :slow true :measure #(overhead 1000)}
   {:name "time of 1,000 to 100" :target 12 :slow true :measure #(growth :seconds "s")}
   {:name "memory of 1,000 to 100" :target 12 :slow true :measure #(growth :megabytes "MB")}])
