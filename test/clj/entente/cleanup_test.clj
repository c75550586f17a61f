(ns entente.cleanup-test
  "Whether Cleanup recognises catch and finally blocks. This namespace is outside entente.impl,
  whose frames Cleanup ignores."
  (:require
   [clojure.test :refer [deftest is testing]])
  (:import
   (entente.impl.bridge Cleanup)
   (java.lang StackWalker StackWalker$Option StackWalker$StackFrame)
   (java.util Random)
   (java.util.concurrent CountDownLatch)
   (java.util.function Consumer)))

(set! *warn-on-reflection* true)

(defn- in-cleanup?
  "Whether any frame of a class with this prefix is in cleanup on the current thread."
  [prefix]
  (let [found (volatile! false)]
    (.forEach (StackWalker/getInstance StackWalker$Option/RETAIN_CLASS_REFERENCE)
              (reify Consumer
                (accept [_ frame]
                  (let [^StackWalker$StackFrame frame frame]
                    (when (and (.startsWith (.getClassName frame) prefix)
                               (Cleanup/isAt (.getDeclaringClass frame) (.getMethodName frame)
                                             (.getDescriptor frame) (.getByteCodeIndex frame)
                                             true))
                      (vreset! found true))))))
    @found))

;; Generated forms

(def ^:dynamic *run* nil)
(def ^:dynamic *bound* nil)

(defn probe
  "Notes the answer for the calling code. All calls compile to the same instructions, so only
  their place can tell them apart. The truth is the caller's line: 2 in cleanup, and 1 elsewhere."
  [& _]
  (let [caller (first (filter #(.startsWith (.getClassName ^StackTraceElement %) "generated")
                              (.getStackTrace (Throwable.))))]
    (swap! (:answers *run*) conj [(= 2 (.getLineNumber ^StackTraceElement caller))
                                  (in-cleanup? "generated")])))

(defn choose [n]
  (.nextInt ^Random (:random *run*) (int n)))

(defn resource ^java.io.Closeable []
  (java.io.StringReader. ""))

(defn- generate [^Random random depth cleanup?]
  (let [part #(generate random (dec depth) cleanup?)
        cleanup #(generate random (dec depth) true)
        call #(with-meta (apply list `probe %&) {:line (if cleanup? 2 1)})]
    (case (int (if (pos? depth) (.nextInt random 16) 0))
      0 (call)
      1 `(do ~(part) ~(part))
      2 `(if (zero? (choose 2)) ~(part) ~(part))
      3 `(case (int (choose 3)) 0 ~(part) 1 ~(part) ~(call))
      4 `(case (int (choose 2)) 0 ~(part) 1000 ~(call) ~(call))
      5 `(let [x# (choose 2)] ~(part) (str x#) ~(call 'argument))
      6 `(loop [again# true] (if again# (do ~(call) (recur false)) ~(part)))
      7 `(do (loop [] ~(part)) ~(call))
      8 `(if (zero? (choose 2)) (do ~(part) (throw (IllegalStateException.))) ~(call))
      9 `(binding [*bound* 1] ~(part))
      10 `(with-open [r# (resource)] ~(part))
      11 `(locking ~'argument ~(part))
      12 `(try ~(part) (catch IllegalStateException e# ~(cleanup)))
      13 `(try ~(part) (finally ~(cleanup)))
      14 `(try ~(part) (finally ~(cleanup) (when (zero? (choose 4)) (throw (Exception.)))))
      15 `(try ~(part)
               (catch IllegalStateException e# ~(cleanup) (when (zero? (choose 2)) (throw e#)))
               (catch Exception e# ~(cleanup))
               (finally ~(cleanup))))))

(defn- answers
  "The set of [truth answer] pairs from several runs of a form."
  [form]
  (let [f (binding [*ns* (create-ns 'generated)]
            (eval `(fn [~'argument] ~form)))]
    (binding [*run* {:answers (atom #{}) :random (Random. 0)}]
      (dotimes [_ 6]
        (try (f (Object.)) (catch Exception _ nil)))
      @(:answers *run*))))

(def ^:private all-right #{[true true] [false false]})

(deftest generated-forms-are-judged-rightly
  (let [results (for [seed (range 150)
                      :let [form (generate (Random. (hash seed)) 4 false)]]
                  {:seed seed :form form :answers (answers form)})]
    (is (= all-right (into #{} (mapcat :answers) results))
        (pr-str (first (remove #(every? all-right (:answers %)) results))))))

(deftest unusual-forms-are-judged-rightly
  (let [work (with-meta `(probe) {:line 1})
        cleanup (with-meta `(probe) {:line 2})
        locals (mapcat (fn [n] [(symbol (str "x" n)) n]) (range 200))]
    (doseq [form [`(let [~@locals] (try ~work (finally (let [y# (str ~'x199)] ~cleanup y#))))
                  `(try ~work (finally ~cleanup (throw (Exception.))))
                  `(try ~work (throw (Exception.)) (finally ~cleanup))
                  `(try (loop [] (when (zero? (choose 2)) (throw (Exception.))) ~work (recur))
                        (finally ~cleanup))
                  `(dotimes [_# 2] (try ~work (finally ~cleanup)) ~work)]]
      (is (= all-right (answers form)) (pr-str form)))))

(deftest methods-that-cannot-be-read-are-not-cleanup
  (doseq [[owner method descriptor index] [[Object "hashCode" "()I" 0]
                                           [Object "missing" "()V" 0]
                                           [Object "<init>" "()V" 0]
                                           [Object "<init>" "()V" 70000]
                                           [String "<clinit>" "()V" 0]
                                           [Runnable "run" "()V" 0]
                                           [Long/TYPE "run" "()V" 0]
                                           [(class (int-array 0)) "clone" "()V" -1]
                                           [nil nil nil 0]]]
    (is (false? (Cleanup/isAt owner method descriptor index true)))))

;; Other threads

(deftype Root [f]
  Runnable
  (run [_] (f)))

(defn- thread-starters []
  (cons #(doto (Thread. ^Runnable %) (.start))
        (for [^java.lang.reflect.Method method (.getMethods Thread)
              :when (= "startVirtualThread" (.getName method))]
          #(.invoke method nil (object-array [%])))))

(defn- inside?
  "Runs (f pause) on a thread, and judges that thread while it is in (pause)."
  [start f]
  (let [[paused judged] (repeatedly #(CountDownLatch. 1))
        pause #(do (.countDown ^CountDownLatch paused) (.await ^CountDownLatch judged))
        ^Thread thread (start (->Root #(f pause)))]
    (.await ^CountDownLatch paused)
    (let [answer (Cleanup/isInside thread Root)]
      (.countDown ^CountDownLatch judged)
      (.join thread)
      (is (false? (Cleanup/isInside thread Root)) "The thread has ended.")
      answer)))

(defn- deep [n f]
  (if (zero? n) (f) [(deep (dec n) f)]))

(deftest another-thread-is-judged-by-its-frames-above-the-root
  (doseq [start (thread-starters)]
    (is (false? (inside? start #(try (%) (finally (str 1))))))
    (is (true? (inside? start #(try (str 1) (finally (%))))))
    (is (true? (inside? start #(try (/ 1 (count "")) (catch Exception _ (deep 600 %))))))
    (testing "cleanup below the innermost root does not count"
      (is (false? (inside? start #(try (str 1) (finally (.run ^Runnable (->Root %))))))))
    (testing "cleanup in entente.impl does not count"
      (let [f (binding [*ns* (create-ns 'entente.impl.generated)]
                (eval `(fn [pause#] (try (str 1) (finally (pause#))))))]
        (is (false? (inside? start f)))))))
