(ns entente.frontend.analysis.pure-test
  "What the analysis says of a core function covers what the function really gives or throws."
  (:require
   [clojure.test :refer [deftest is]]
   [entente.impl.frontend.analysis.pure :as pure]
   [entente.impl.frontend.analysis.types :as t]
   [entente.impl.frontend.analysis.value :as v]))

(def ^:private samples
  [nil true false 0 2 (int 1) 1.5 (float 1) 1/2 1N 1.5M \c "" "12" :k 's [] [1 :k] [[1 2]] '(1) ()
   {} {:k 1} #{1}
   (map inc [1]) (first {:k 1}) (long-array 1) (java.util.ArrayList. [1]) inc])

(def ^:private unsafe '#{print println prn printf newline flush})

(defn- covers? [abstract real]
  (if (v/kind abstract)
    (some #(case % :nil (nil? real) :false (false? real) (and real (instance? % real)))
          (t/types abstract))
    (or (not (v/constant? abstract)) (= abstract real))))

(defn- faults [n args]
  (let [[real :as returned] (try
                              [(apply (ns-resolve 'clojure.core n) args)]
                              (catch Throwable _ nil))]
    (for [views (cond-> [(map (constantly v/anything) args) (map (comp t/blur v/summary) args)]
                  (next args) (conj (cons (v/summary (first args))
                                          (map (comp t/blur v/summary) (rest args)))
                                    (cons (t/blur (v/summary (first args)))
                                          (map v/summary (rest args)))))
          :let [{:keys [risky? throws values]} (pure/call n (vec views) (constantly true))]
          :when (if returned (not-any? #(covers? % real) values) (not (or risky? throws)))]
      (cons n args))))

(deftest results-on-unknown-arguments-cover-the-real-ones
  (let [arguments (concat (map vector samples)
                          (for [x samples y samples] [x y])
                          (for [x samples] [x 0 x]))]
    (is (empty? (for [n (sort (remove unsafe pure/names))
                      fault (take 1 (mapcat #(faults n %) arguments))]
                  fault)))))
