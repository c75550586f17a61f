(ns entente.impl.frontend.expand-test
  "Code means the same once Entente has expanded it as it does to Clojure."
  (:require
   [clojure.stacktrace :as stacktrace]
   [clojure.test :refer [deftest is testing]]
   [clojure.walk :as walk]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s])
  (:import
   (clojure.lang LineNumberingPushbackReader)
   (java.io StringReader)))

(s/defsession ::nothing [] (s/end))

(def ^:private wrappers
  {:session (fn [form] `(g/session [~'k ::nothing] ~form))
   :defn (fn [form] `((g/defn ~'wrapped [] ~form)))
   :go (fn [form] `(a/<!! (a/go ~form)))})

(defn- evaluate [form]
  (binding [*ns* (the-ns 'entente.impl.frontend.expand-test)]
    (eval form)))

(defn- outcome
  "The value of a form, or the class of the first cause of what compiling or running it throws."
  [form]
  (try (evaluate form) (catch Throwable thrown (class (stacktrace/root-cause thrown)))))

(defn- same-in [kinds form]
  (let [expected (outcome form)]
    (doseq [kind kinds]
      (is (= expected (outcome ((wrappers kind) form))) (str kind " " (pr-str form))))))

(deftest a-malformed-form-is-still-refused
  (doseq [form '[(let* [a 1 b] a) (let* (a 1) a) (loop* [a 1 b] a) (letfn* (f (fn* [] 1)) 1) (case)
                 (for [x [1] :let [y (inc x) (println y)]] y) (for [x [1] :let (a 1)] a)
                 (for [x [1] :let a] x) (for [{:keys a} [1]] 1) (for [[a &] [[1]]] a)]]
    (is (isa? (outcome form) Exception) (pr-str form))
    (same-in [:session :defn] form)))

(deftest each-item-of-a-literal-is-evaluated-in-its-turn
  (let [noting (fn [literal] `(let [~'seen (atom []) ~'note #(peek (swap! ~'seen conj %))]
                                [~literal @~'seen]))
        items (for [i (range 12)] `(-> ~i ~'note))]
    (doseq [literal [(set items) (zipmap items (range)) (apply array-map (interleave items items))
                     '{:b (-> 1 note) :a (-> 2 note)}]]
      (same-in (keys wrappers) (noting literal))))
  (testing "even if two expand to the same form"
    (same-in (keys wrappers) '(count #{(-> (Object.)) (Object.)}))
    (same-in [:session :defn] '(let [x 1] {(-> x inc) 1 (inc x) 2})))
  (same-in (keys wrappers) '(meta ^{:note (when true 1)} #{(-> (Object.)) (Object.)})))

(defmacro own-line []
  (:line (meta &form)))

(defn callers-line []
  (->> (.getStackTrace (Throwable.))
       (drop-while #(= (.getName (class callers-line)) (.getClassName %)))
       first
       .getLineNumber))

(definline line-here []
  `(callers-line))

(deftest a-form-keeps-its-line
  (doseq [text ["(-> 1\n inc\n ((fn [_] (line-here))))" "(and\n (own-line))" "(do 1\n (line-here))"
                "(try (-> nil\n identity\n (.getClass))
                   (catch Exception e (.getLineNumber (aget (.getStackTrace e) 0))))"]]
    (same-in [:session :defn] (read (LineNumberingPushbackReader. (StringReader. text))))))

(defmacro compilers-locals []
  (filterv #{"inner" "key"} (sort (map str (keys @Compiler/LOCAL_ENV)))))

(defmacro compilers-line []
  @Compiler/LINE)

(defmacro walked [form]
  (walk/macroexpand-all form))

(defmacro computed [form]
  (eval form))

(deftest a-macro-that-asks-the-compiler-gets-the-same-answers
  (doseq [form ['(let [key 1] ((fn [inner] (compilers-locals)) 2))
                '(let [when vector] (walked (when 1 2)))
                '((fn self [n] (walked (if (pos? n) (self (dec n)) :done))) 2)
                '(let [x 1] (+ x (computed (let [x 2] x))))
                (read (LineNumberingPushbackReader. (StringReader. "(do\n\n(compilers-line))")))]]
    (is (not (class? (outcome form))) (pr-str form))
    (same-in (keys wrappers) form))
  (testing "also about the function around the session"
    (is (= :done ((fn self [n]
                    (g/session [_ ::nothing] (walked (if (pos? n) (self (dec n)) :done))))
                  2)))))

(defn- with-stack
  "Calls f on a thread with the usual stack of a megabyte, of which none is yet used."
  [f]
  (let [task (java.util.concurrent.FutureTask. (bound-fn [] (f)))]
    (.start (Thread. nil task "expand-test" (bit-shift-left 1 20)))
    (.get task)))

(deftest a-long-form-does-not-overflow-the-stack
  (doseq [form [`(or ~@(repeat 100 `(identity nil)) 1)
                `(cond ~@(mapcat (fn [i] [`(identity false) i]) (range 250)) :else 1)
                `(-> -249 ~@(repeat 250 `inc))]
          wrap (cons #((:session wrappers) `(a/<!! (a/thread ~%))) (vals wrappers))]
    (is (= 1 (with-stack #(outcome (wrap form)))))))

(deftest a-body-cannot-recur-to-what-is-around-it
  (doseq [body '[(recur 1) (if (pos? n) (recur (dec n)) :done) (when n (let [m 1] (recur m)))
                 (case n 1 (recur 2) :done) (case n 1 :done (recur 1)) (g/dynamic (recur 1))]]
    (is (re-find #"Cannot recur across .*session"
                 (try (evaluate `(fn [~'n] (g/session [~'k ::nothing] ~body)))
                      "It compiled."
                      (catch Exception thrown (ex-message (stacktrace/root-cause thrown)))))))
  (is (= 0 (g/session [_ ::nothing] (loop [n 2] (if (pos? n) (recur (dec n)) n))))))
