(ns entente.frontend.analysis.lost-code-test
  "Code that runs where it is not seen: the body's own that has become unknown, and that of a var
  or a hierarchy which has been changed."
  (:require
   [clojure.data.json :as json]
   [clojure.string :as str]
   [clojure.test :refer [are deftest is testing]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.reports :refer [findings verdict-on-sending]]
   [entente.spec :as s]
   [entente.test :as et]))

(defn blocks [] (a/<!! (a/chan)))

(defn awaits-latch [] (.await (java.util.concurrent.CountDownLatch. 1)))

(def outside (a/chan))
(def kinds-in-atom (atom (make-hierarchy)))

(defn unknown [] (read-string (System/getProperty "entente.test.unset" "{}")))

(defprotocol Component
  (stop [this]))

(defrecord Poller []
  Component
  (stop [_] (blocks)))

(defrecord Quiet []
  Component
  (stop [_] :stopped))

(defrecord Connection []
  java.io.Closeable
  (close [_] (blocks)))

(defprotocol Sink
  (emit [this]))

(extend-protocol Sink
  Object
  (emit [_] (blocks)))

(defn- doubts [report]
  (set (map :kind (concat (:findings report) (:assumptions report)))))

(deftest a-function-in-an-atom-is-followed-if-it-may-wait
  (are [body] (= #{:deadlock} (doubts (g/check [] body)))
    (let [f (atom blocks)] (@f))
    (let [f (volatile! nil)] (vreset! f blocks) (@f))
    (let [hooks (atom [])] (swap! hooks conj #(blocks)) (doseq [f @hooks] (f)))
    (stop @(atom (->Poller)))
    (stop @(atom (reify Component (stop [_] (blocks)))))))

(deftest the-bodys-own-code-is-not-taken-to-come-from-outside
  (are [body] (= #{:unfollowed-code} (doubts (g/check [] body)))
    ((:f (merge {:f blocks} (unknown))))
    (stop (merge (->Poller) (unknown)))
    (emit (java.util.ArrayList.))
    ((requiring-resolve `blocks))
    ((:f (merge {:f #'blocks} (unknown))))
    (swap! (atom (->Poller)) stop)
    (with-open [^java.io.Closeable connection (merge (->Connection) (unknown))] connection)
    (sort-by (:f (merge {:f (fn [_] (blocks))} (unknown))) [1 2])
    ((:f (merge {:f #(deref (promise))} (unknown))))
    ((:f (merge {:f awaits-latch} (unknown))))
    (.run ^Runnable (:f (merge {:f blocks} (unknown))))
    (str/replace "a" #"a" (fn [_] (blocks)))
    (let [events (repeatedly #(a/<!! outside))] (a/<!! (a/thread (first events)))))
  (testing "unless none of it waits"
    (are [body] (et/proved? (g/check [] body))
      ((:f (merge {:f inc} (unknown))) 1)
      ((:f (merge {:f #(println @kinds-in-atom)} (unknown))))
      ((unknown) (.resolve (java.net.URI. "a") "b"))
      ((:f (merge {:f #(a/put! outside 1)} (unknown))))
      (do (->Connection) (with-open [reader (java.io.StringReader. "a")] reader))
      (str/replace "a" #"a" str/upper-case)
      (some? (resolve `blocks))
      (json/write-str {:n (unknown)})
      (stop (merge (->Quiet) (unknown))))))

(def ready (promise))

(defn awaits-ready [] @ready)
(defn awaits-part [] @(:ready @kinds-in-atom))
(defn counts-and-awaits [] (swap! kinds-in-atom identity) @(:ready (unknown)))
(defn awaits-either [] @(if (unknown) (:ready (unknown)) kinds-in-atom))
(defn awaits-all [] (mapv deref @kinds-in-atom))
(defn gets-result [] (.get ^java.util.concurrent.Future (unknown)))
(defn joins [] (.join ^Thread (unknown)))
(defn reads-atom [] @kinds-in-atom)
(defn reads-reference [] (.get ^java.util.concurrent.atomic.AtomicReference (unknown)))

(def awaits-part-directly
  (binding [*compiler-options* {:direct-linking true}] (eval `(fn [] @(:ready @kinds-in-atom)))))

(deftest lost-code-may-wait-for-a-promise-that-it-did-not-make
  (are [f] (and (seq (doubts (g/check [] (@(atom f)))))
                (seq (doubts (g/check [] ((:f (merge {:f f} (unknown)))))))
                (seq (doubts (g/check [k (s/end)] (@(atom f))))))
    #(deref ready)
    #(deref (:ready (unknown)))
    #(deref (:ready @kinds-in-atom))
    #(.get ^java.util.concurrent.Future (unknown))
    #(.join ^Thread (unknown))
    awaits-ready
    awaits-part
    awaits-part-directly
    counts-and-awaits
    awaits-either
    awaits-all
    gets-result
    joins
    (partial deref ready)
    (let [own (promise)] #(deref own)))
  (are [f] (et/proved? (g/check [] ((:f (merge {:f f} (unknown))))))
    reads-atom
    reads-reference
    #(deliver ready true)
    (let [total (volatile! 0)] #(vswap! total inc))
    (take 2)))

(def latest (java.util.concurrent.atomic.AtomicReference.))

(deftest get-waits-if-its-target-may-be-a-future
  (is (= #{:outside-wait} (doubts (g/check [] (.get (unknown))))))
  (is (= #{:outside-wait} (doubts (g/check [] (gets-result)))))
  (is (= #{:outside-wait} (doubts (g/check [k (s/end)] (.get (future (unknown)))))))
  (is (et/proved? (g/check [] (.get latest))))
  (is (et/proved? (g/check [] (.get ^java.util.Optional (unknown)))))
  (is (et/proved? (g/check [] (let [^ThreadLocal own (unknown)] (.get own)))))
  (let [^java.util.concurrent.atomic.AtomicLong total (identity nil)]
    (is (et/proved? (g/check [k (s/end)] (a/go (.get total))))))
  (is (= #{:outside-wait} (doubts (g/check [] (.get ^Object (unknown))))))
  (is (et/proved? (g/check [] (.get (unknown) 1 java.util.concurrent.TimeUnit/SECONDS)))))

(when (<= 12 (:minor *clojure-version*))
  (deftest a-method-value-waits-as-its-method-does
    (let [check #(binding [*ns* (the-ns 'entente.frontend.analysis.lost-code-test)]
                   (doubts (eval `(g/check [~'k (s/end)] ~%))))]
      (are [expected body] (= expected (check 'body))
        #{:outside-wait} (run! java.util.concurrent.CompletableFuture/.join [(unknown)])
        #{:outside-wait} (mapv java.util.concurrent.Future/.get [(unknown)])
        #{} (java.util.Optional/.get (unknown))
        #{} (mapv String/.toUpperCase [(unknown)])
        #{} (reduce String/.concat ["a" "b"])))))

(def waiting-delay (delay (blocks)))
(def promised-delay (delay @ready))
(def partly-promised-delay (delay @(:ready @kinds-in-atom)))
(def quiet-delay (delay (merge @kinds-in-atom (unknown))))

(defn reads-quiet-delay [] @quiet-delay)
(defn forces-promised-delay [] (force promised-delay))

(deftest lost-code-waits-for-a-delay-only-if-its-body-may
  (are [expected f] (= expected (doubts (g/check [] ((:f (merge {:f f} (unknown)))))))
    #{} reads-quiet-delay
    #{} #(deref quiet-delay)
    #{:outside-wait} forces-promised-delay
    #{:outside-wait} #(force promised-delay)
    #{:unfollowed-code} #(deref waiting-delay)))

(deftest a-vars-delay-may-wait
  (is (= #{:unfollowed-code} (doubts (g/check [] @waiting-delay))))
  (is (= #{:unfollowed-code} (doubts (g/check [] (force waiting-delay)))))
  (is (= #{:outside-wait} (doubts (g/check [] @promised-delay))))
  (is (= #{:outside-wait} (doubts (g/check [] @partly-promised-delay))))
  (is (et/proved? (g/check [] @quiet-delay))))

(deftest a-redefined-method-does-not-replace-an-objects-own
  (with-redefs [stop (constantly :yes)]
    (is (= :stopped (stop (->Quiet))))
    (is (= :cast (verdict-on-sending (stop (->Quiet))))))
  (with-redefs [stop emit]
    (is (= :cast (verdict-on-sending (stop (->Quiet))))))
  (is (= #{[:deadlock :possible]}
         (findings (g/check [] (with-redefs [stop (constantly :yes)]
                                 (when (= :stopped (stop (->Quiet))) (blocks))))))))

(def kinds (make-hierarchy))
(def other-kinds (derive (make-hierarchy) ::child ::parent))

(defmulti by-var identity :hierarchy #'kinds)
(defmulti by-atom identity :hierarchy kinds-in-atom)

(doseq [^clojure.lang.MultiFn multimethod [by-var by-atom]]
  (.addMethod multimethod :default (fn [_] :yes))
  (.addMethod multimethod ::parent (fn [_] :no)))

(deftest a-hierarchy-may-be-replaced-whole
  (is (= :proved (verdict-on-sending (by-var ::child))))
  (is (= :cast (verdict-on-sending (with-redefs [kinds other-kinds] (by-var ::child)))))
  (is (= :cast (verdict-on-sending (do (reset! kinds-in-atom other-kinds) (by-atom ::child))))))

(def answer :yes)
(def settings [#'answer])

(deftest a-var-may-be-set-where-the-code-does-not-name-it
  (are [change] (= :cast (verdict-on-sending (do change answer)))
    (doseq [setting settings] (alter-var-root setting (constantly :no)))
    (.bindRoot ^clojure.lang.Var (first settings) :no)
    (intern (namespace `answer) 'answer :no)
    (alter-var-root (resolve `answer) (constantly :no))))
