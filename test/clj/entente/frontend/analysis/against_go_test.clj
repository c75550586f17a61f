(ns entente.frontend.analysis.against-go-test
  "core.async's compiler rewrites a parking operation in most forms, but not in all. This runs a
  take in each kind of form, and demands that the checker and Entente's go blocks agree with it."
  (:require
   [clojure.core.async :as core]
   [clojure.string :as str]
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.reports :refer [kinds verdict-on-sending]]))

(def ^:dynamic *level* 0)

(defrecord Box [content])

(defrecord Batch [size])

(def status :done)

(def ^:private places
  "Forms in which (take) stands for a take of the number 1."
  '[(let [x (take)] x)
    (loop [x (take)] (if (pos? x) (recur (dec x)) x))
    (case (long (take)) 1 :one :other)
    (try (take) (catch ArithmeticException _ nil) (finally nil))
    (try (throw (ArithmeticException.)) (catch ArithmeticException _ (take)))
    (try 1 (finally (take)))
    (binding [*level* (take)] *level*)
    (doseq [_ [1]] (take))
    (instance? Long (take))
    (.toString (Long/valueOf (long (take))))
    (:content (Box. (take)))
    (.-content ^Box (->Box (take)))
    [(take)]
    {:one (take)}
    #{(take)}
    #{(long (take)) (inc 0)}
    #{(-> (take)) (-> 1)}
    #{(-> 1 long) (-> (take) long long)}
    {(-> (take)) :a (-> 1) :a}
    {(-> (take)) 1 (-> 1) 1 2 1 3 1 4 1 5 1 6 1 7 1 8 1}
    (letfn [(f [x] x)] (f (take)))
    (letfn [(f [] (take))] (f))
    (let [x (take)] (letfn [(f [] x)] (f)))
    (letfn [(f [x] x)] (let [x 1] (f (if x (take) 0))))
    (deref (def defined (take)))
    ((fn [] (take)))
    (doall (for [_ [1]] (take)))
    (doall (for [x [(take)]] x))
    (str (reify Object (toString [_] (str (take)))))])

(defn- program [library place]
  (let [named #(symbol library %)
        text (binding [*print-meta* true] (pr-str place))
        body (read-string (str/replace text "(take)" (str "(" (named "<!") " c)")))]
    `(let [~'c (~(named "to-chan!") [1])]
       (~(named "<!!") (~(named "go") (try [~body] (catch AssertionError _# :not-rewritten)))))))

(defn- evaluated [form]
  (binding [*ns* (the-ns 'entente.frontend.analysis.against-go-test)]
    (eval form)))

(deftest both-libraries-give-the-same-value
  (doseq [place places]
    (is (= (evaluated (program "core" place)) (evaluated (program "a" place))) (pr-str place))))

(deftest the-checker-knows-where-a-go-block-can-park
  (doseq [place places
          library ["core" "a"]
          :let [form (program library place)
                found (map :kind (:findings (evaluated `(g/check [] ~form))))]]
    (is (= (when (= :not-rewritten (evaluated form)) [:parking-outside-go]) (seq found))
        (pr-str form))))

(def ^:private rewritten
  "Forms whose value depends on which of their parts core.async's compiler takes apart."
  '[(loop [n 1] (if (pos? n) (recur (dec (long (take)))) (keys {:name n :age n})))
    (loop [n 1 m nil] (if (pos? n) (recur (dec (long (take))) {:name n :age n}) (keys m)))
    (loop [n 1 m nil] (if (pos? n) (recur (dec (long (take))) {:name 1 :age 2}) (keys m)))
    (loop [n 1] (let [m {:name n :age n}] (if (pos? n) (recur (dec (long (take)))) (keys m))))
    (loop [n 1 m nil] (if (pos? n) (recur (dec n) {:name n :age n}) (keys m)))
    (loop [n (take) m nil] (if (pos? n) (recur (dec n) {:name n :age n}) (keys m)))
    (loop [n 1 m nil] (case n 1 (recur (dec (long (take))) m) (keys {:name n :age n})))
    (loop [n 1 m nil] (if (pos? n) (recur (dec (long (take))) (#(do {:name n :age n}))) (keys m)))
    (loop [n 1 m nil]
      (if (pos? n)
        (recur (dec (long (take))) (loop [i 1] (if (pos? i) (recur 0) {:name n :age n})))
        (keys m)))
    (loop [n 1 m nil] (if (pos? n) (recur (dec (long (take))) {:name String :age Long}) (keys m)))
    (let [seen (volatile! nil)] (.equals ^Object (vreset! seen [(take)]) (vreset! seen 2)) @seen)
    (do (let [status (take)] (str status)) status)
    (do (let [status (take)] (str status)) (if (pos? 1) status 1))
    (do (let [status (take)] (str status)) (if (pos? 1) status (take)))
    (do (let [status (take)] (take) (str status)) status)
    (do (let [status (take)] (str status)) [status (take) status])
    (do (let [name (do (take) str)] (name 1)) (name :x))
    (.-size (do (take) (identity (->Batch 7))))
    (case (do (take) nil) nil (some? (take)) 0 :zero :other)
    (case (take) ((1 2)) (some? (take)) :other)])

(deftest the-checker-allows-what-a-rewritten-form-gives
  (doseq [place rewritten
          library ["core" "a"]
          :let [form (program library place)
                stuck-if-real `(when (= '~(evaluated form) ~form) (a/<!! (a/chan)))]]
    (is (= [:deadlock] (map :kind (:findings (evaluated `(g/check [] ~stuck-if-real)))))
        (pr-str form))))

(defn reply [] (a/<!! (a/chan)))

(deftest a-name-that-a-local-may-hide-may-still-be-the-var
  (is (= #{:deadlock}
         (kinds (g/check [] (a/<!! (a/go (let [reply (a/<! (a/go 1))] reply)
                                         (a/<! (a/thread (reply))))))))))

(deftest a-local-hides-nothing-in-another-stretch-of-its-block
  (is (= :proved (verdict-on-sending
                   (a/<!! (a/go (let [keyword (a/<! (a/go 1))] (str keyword))
                                (a/<! (a/go 2))
                                (keyword "yes"))))))
  (is (= :proved (verdict-on-sending
                   (a/<!! (a/go (if (read-string "true")
                                  (let [keyword (a/<! (a/go :yes))] keyword)
                                  (keyword "yes"))))))))

(deftest a-take-in-metadata-proves-nothing
  (is (= :cast (:verdict (g/check [] (let [c (a/chan)]
                                       (a/go ^{:one (a/<! c)} [1])
                                       (a/>!! c 1)))))))
