(ns bench.compile.programs
  "Clojure programs for the whole checker, from macroexpansion to report."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(s/defroles ::client ::coordinator ::store ::log)

(s/defsession ::bank []
  (s/* (s/--> (s/like {:op :transfer :amount Long}) ::client ::coordinator)
       (s/cat-every [i (range 3)] (s/--> (s/like {:type :prepare}) ::coordinator (::store i)))
       (s/par-every [i (range 3)] (s/--> #{:yes :no} (::store i) ::coordinator))
       (s/cat-every [i (range 3)]
         (s/--> (s/like {:type #{:commit :abort}}) ::coordinator (::store i)))
       (s/--> String ::coordinator ::log)
       (s/--> #{:commit :abort} ::coordinator ::client))
  (s/close ::client ::coordinator)
  (s/par-every [i (range 3)] (s/close ::coordinator (::store i)))
  (s/close ::coordinator ::log))

(def fifty-lines
  "A body for `::bank`."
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
          :lines lines}))))

(defn evaluate [form]
  (binding [*ns* (the-ns 'bench.compile.programs)]
    (eval form)))

(defn philosophers
  "Spends the checker's budget of global states, if `n` is large."
  [n]
  (g/check []
    (let [forks (mapv (fn [_] (a/chan 1)) (range n))]
      (dotimes [i n]
        (a/go-loop []
          (doseq [fork (sort [i (mod (inc i) n)])] (a/>! (forks fork) :taken))
          (doseq [fork [i (mod (inc i) n)]] (a/<! (forks fork)))
          (recur))))))

(defn shuffles
  "Spends the interpreter's budget of local states, if `n` is large."
  [n]
  (g/check []
    (loop [open (mapv (fn [i] (a/go i)) (range n)) done []]
      (if (seq open)
        (let [[_ c] (a/alts!! open)]
          (recur (filterv #(not= c %) open) (conj done c)))
        done))))
