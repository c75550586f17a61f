(ns entente.impl.frontend.waits
  "Rewrites the waits in a session's expanded code, so that a failure of the session can end them.

  core.async's own blocking operations become ones that can be withdrawn. A `.join` becomes a wait
  that watches the session. So does a wait for a promise, future or latch that the code makes and
  keeps to itself, because the session can then tell when no one is left to end that wait."
  (:require
   [entente.impl.frontend.expand :as expand]
   [entente.impl.frontend.forms :refer [call-of? like parts rewrite]]
   [entente.impl.frontend.instrument :as instrument]
   [entente.impl.runtime.operation :as operation])
  (:import
   (entente.impl.runtime.sessions PrivateWait)
   (java.util.concurrent CompletableFuture CountDownLatch)))

(set! *warn-on-reflection* true)

(defn- called-var
  "The var that a call names, unless that name is bound as a local anywhere in the code."
  [locals form]
  (when (seq? form)
    (expand/global locals (first form))))

(defn- bound-names [form]
  (set (for [part (parts form)
             local (cond
                     (call-of? '#{let* letfn* loop*} part) (take-nth 2 (second part))
                     (call-of? #{'fn*} part) (mapcat first (second (expand/fn-parts part))))]
         local)))

(def ^:private withdrawable-by-name
  {'clojure.core.async/<!! `operation/plain-take
   'clojure.core.async/>!! `operation/plain-put
   'clojure.core.async/alts!! `operation/plain-alts})

(defn- withdrawable [called]
  (some-> called symbol withdrawable-by-name))

(defn- constructed-class [form]
  (let [[head class-name] (when (seq? form) form)
        named (cond
                (= 'new head) class-name
                (simple-symbol? head) (some-> (re-matches #"(.+)\." (name head)) second symbol))]
    (when (symbol? named)
      (try (resolve named) (catch Exception _ nil)))))

(defn- makes-pending? [locals init]
  (or (= #'promise (called-var locals init))
      (and (#{CompletableFuture CountDownLatch} (constructed-class init)) (<= (count init) 3))))

(defn- waits-for? [locals local form]
  (and (seq? form)
       (= [local] (rest form))
       (or (call-of? '#{.await .get .join} form) (= #'deref (called-var locals form)))))

(defn- kept-private?
  "True if the form only completes, tests or waits for the local, and only in processes."
  [locals local form]
  (let [all-private? (partial every? #(kept-private? locals local %))
        plain-use? (or (call-of? '#{.await .complete .completeExceptionally .countDown .get
                                    .getCount .isDone .join}
                                 form)
                       (#{#'deliver #'deref #'realized?} (called-var locals form)))]
    (cond
      (not (coll? form)) (not= local form)
      (or (instrument/runs-elsewhere? form) (:unexpanded (meta form)))
      (not-any? #{local} (parts form))

      (and plain-use? (= local (second form))) (all-private? (drop 2 form))
      :else (all-private? form))))

(defn- private-wait [[head local :as form]]
  (vary-meta `(do ~(if (= '.join head)
                     `(PrivateWait/beforeJoin ~local true)
                     `(PrivateWait/awaitOwn ~local))
                  ~(vary-meta form assoc ::watched true))
             merge
             (meta form)))

(defn- watch-private-waits [locals [_ bindings & body :as form]]
  (let [private (for [[index [local init]] (map-indexed vector (partition 2 bindings))
                      :let [scope (vec (concat (drop (* 2 (inc (long index))) bindings) body))]
                      :when (and (makes-pending? locals init)
                                 (not-any? #{local} (parts (take (* 2 (long index)) bindings)))
                                 (not-any? #{local} (parts init))
                                 (kept-private? locals local scope))]
                  local)]
    (rewrite (fn [part] (some #(waits-for? locals % part) private)) private-wait form)))

(defn- join? [form]
  (and (call-of? '#{.join} form) (= 2 (count form)) (not (::watched (meta form)))))

(defn- watched-join [[_ target :as form]]
  (let [pending (gensym "pending")]
    (like form `(let* [~pending ~target]
                  (PrivateWait/beforeJoin ~pending false)
                  ~(like form ['.join pending])))))

(defn may-concern?
  "False if `breakable` has no reason to change code that has these symbols, which name these vars."
  [symbols ^java.util.Map vars]
  (or (some #(.containsKey vars %) (cons #'promise (map find-var (keys withdrawable-by-name))))
      (some (fn [^clojure.lang.Symbol sym]
              (let [simple (.getName sym)]
                (or (.equals ".join" simple)
                    (.contains simple "CompletableFuture")
                    (.contains simple "CountDownLatch"))))
            symbols)))

(defn breakable
  "The expanded code, with its waits rewritten. `env` has the locals around it."
  [env form]
  (let [locals (into (bound-names form) (keys env))]
    (->> form
         (rewrite #(call-of? #{'let*} %) #(watch-private-waits locals %))
         (rewrite join? watched-join)
         (rewrite #(withdrawable (called-var locals %))
           #(like % (cons (withdrawable (called-var locals %)) (rest %)))))))
