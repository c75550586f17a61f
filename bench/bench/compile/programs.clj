(ns bench.compile.programs
  "Sessions of ordinary size, as data to compile. Each has the parts of a :protocol, and a :body
  that may use `k` and an unknown `input`."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(s/defroles ::client ::coordinator ::store ::log ::worker)

(def fifty-lines
  {:protocol
   '[(s/* (s/--> (s/like {:op :transfer :amount Long}) ::client ::coordinator)
          (s/cat-every [i (range 3)] (s/--> (s/like {:type :prepare}) ::coordinator (::store i)))
          (s/par-every [i (range 3)] (s/--> #{:yes :no} (::store i) ::coordinator))
          (s/cat-every [i (range 3)]
            (s/--> (s/like {:type #{:commit :abort}}) ::coordinator (::store i)))
          (s/--> String ::coordinator ::log)
          (s/--> #{:commit :abort} ::coordinator ::client))
     (s/close ::client ::coordinator)
     (s/par-every [i (range 3)] (s/close ::coordinator (::store i)))
     (s/close ::coordinator ::log)]
   :body
   '(let [requests (k ::client ::coordinator)
          replies (k ::coordinator ::client)
          orders (mapv #(k ::coordinator (store %)) (range 3))
          votes (mapv #(k (store %) ::coordinator) (range 3))
          tell-all (fn [message]
                     (doseq [c orders]
                       (a/>!! c message)))
          collect (fn []
                    (loop [waiting votes
                           all-yes? true]
                      (if (seq waiting)
                        (let [[vote c] (a/alts!! waiting)]
                          (recur (filterv #(not= c %) waiting)
                                 (and all-yes? (= :yes vote))))
                        all-yes?)))
          logged (a/into [] (k ::coordinator ::log))]
      (dotimes [i 3]
        (a/go-loop [balance 100
                    held 0]
          (when-some [{:keys [type amount]} (a/<! (orders i))]
            (case type
              :prepare (let [enough? (<= amount balance)]
                         (a/>! (votes i) (if enough? :yes :no))
                         (recur balance amount))
              :commit (recur (- balance held) 0)
              :abort (recur balance 0)))))
      (a/thread
        (loop [served 0]
          (if-some [{:keys [amount]} (a/<!! requests)]
            (do (tell-all {:type :prepare :amount amount})
                (let [outcome (if (collect) :commit :abort)]
                  (tell-all {:type outcome})
                  (a/>!! (k ::coordinator ::log)
                         (format "%d: %s %d" served (name outcome) amount))
                  (a/>!! replies outcome))
                (recur (inc served)))
            (do (run! a/close! orders)
                (a/close! (k ::coordinator ::log))))))
      (let [outcomes (reduce (fn [outcomes amount]
                               (a/>!! requests {:op :transfer
                                                :amount (long amount)})
                               (conj outcomes (a/<!! replies)))
                             []
                             (read))]
        (a/close! requests)
        (let [lines (a/<!! logged)]
          (when-not (= (count lines) (count outcomes))
            (println "Some transfers were not logged."))
          {:outcomes (frequencies outcomes)
           :lines lines})))})

(defn- sending
  "A session that sends one value of this sort."
  [sort value]
  {:protocol [(list 's/--> sort ::client ::log)]
   :body (list 'do
               (list 'a/go (list 'a/>! '(k ::client ::log) value))
               '(a/<!! (k ::client ::log)))})

(g/defn total-weight [node]
  (reduce + (:weight node 1) (map total-weight (:branches node))))

(def ^:private tree-walk
  (sending 'Number '(total-weight input)))

(defn- settings [n]
  (map #(keyword (str "setting-" %)) (range n)))

(def ^:private wide-cond
  (sending 'map?
           (list* 'cond-> {:op :search}
                  (mapcat (fn [k] [(list k 'input) (list 'assoc k (list k 'input))])
                          (settings 16)))))

(def ^:private optional-keys
  (sending 'map? (into {} (for [k (settings 24)] [k (list 'or (list k 'input) :unset)]))))

(def ^:private relay
  {:protocol '[(s/--> Long ::client ::coordinator)
               (s/--> Long ::coordinator ::log)
               (s/--> String ::log ::client)]
   :body '(do (a/go (a/>! (k ::coordinator ::log) (a/<! (k ::client ::coordinator))))
              (a/go (a/>! (k ::log ::client) (str (a/<! (k ::coordinator ::log)))))
              (a/>!! (k ::client ::coordinator) (long input))
              (a/<!! (k ::log ::client)))})

(def ^:private pool
  {:protocol '[(s/par-every [i (range 4)]
                 (s/cat (s/* (s/--> Long ::coordinator (::worker i))
                             (s/--> String (::worker i) ::coordinator))
                        (s/close ::coordinator (::worker i))))]
   :body '(let [jobs (mapv #(k ::coordinator (worker %)) (range 4))
                results (mapv #(k (worker %) ::coordinator) (range 4))]
            (dotimes [i 4]
              (a/go-loop []
                (when-some [job (a/<! (jobs i))]
                  (a/>! (results i) (str job))
                  (recur))))
            (doseq [batch input]
              (doseq [c jobs] (a/>!! c (long batch)))
              (doseq [c results] (println (a/<!! c))))
            (run! a/close! jobs))})

(def ordinary
  [["relay" relay]
   ["pool" pool]
   ["cond->" wide-cond]
   ["24 optional keys" optional-keys]
   ["tree walk" tree-walk]])

(defn evaluate [form]
  (binding [*ns* (the-ns 'bench.compile.programs)]
    (eval form)))

(defn define!
  "Defines the program's protocol under a new keyword, so that nothing is cached for it yet."
  [{:keys [protocol]}]
  (let [k (keyword "bench.compile.programs" (name (gensym "protocol")))]
    (evaluate `(s/defsession ~k [] ~@protocol))
    k))

(defn verdict [program]
  (:verdict ((evaluate `(fn [~'input] (g/check [~'k ~(define! program)] ~(:body program)))) nil)))
