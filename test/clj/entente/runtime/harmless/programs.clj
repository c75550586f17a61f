(ns entente.runtime.harmless.programs
  "Generates programs that give a number, and writes each for core.async and for a session.

  In a program, a/ is the library under test and ca/ is always core.async. A `place` says where an
  expression stands: whether it may :park?, whether its process is the session's :own?, and how
  much deeper it may nest."
  (:require
   [clojure.core.async :as async]
   [clojure.walk :as walk]
   [entente.gradual :as g]
   [entente.impl.frontend.go-block :as go-block]
   [entente.runtime.harmless.world :as world]
   [entente.spec :as s])
  (:import
   (java.util SplittableRandom)))

(defn- pick [{:keys [^SplittableRandom random]} choices]
  (nth choices (.nextInt random (count choices))))

(defn- next-id! [{:keys [ids]}]
  (swap! ids inc))

(defn- operation [place parking blocking]
  (symbol (pick place ["a" "a" "ca"]) (if (:park? place) parking blocking)))

(defn- take-from [place port]
  (list (operation place "<!" "<!!") port))

(defn- put-on [place port value]
  (list (operation place ">!" ">!!") port value))

(declare expression)

(defn- deeper [place]
  (expression (update place :depth dec)))

(defn- spawn
  "A go block or thread of either library, around (body its-place)."
  [place kind body]
  (let [library (pick place ["a" "a" "ca"])]
    (list (symbol library kind)
          (body (assoc place :park? (= "go" kind) :own? (and (:own? place) (= "a" library)))))))

(defn- result-of [place process]
  `(or ~(take-from place process) 0))

(defn- leaf [place]
  (let [id (next-id! place)]
    (if (:own? place) `(world/point ~'w ~id) id)))

(defn- pool [place]
  (pick place '[(:pool w) @(:lazy-pool w)]))

(defn- ask [place service n]
  (let [reply (gensym "reply")]
    `(let [~reply (~'a/chan 1)]
       ~(put-on place service [n reply])
       ~(take-from place reply))))

(def ^:private anywhere
  {:sum (fn [place] `(+ ~(deeper place) ~(expression (assoc place :depth 1))))
   :go (fn [place] (result-of place (spawn place "go" deeper)))
   :thread (fn [place] (result-of place (spawn place "thread" deeper)))
   :pool (fn [place]
           (let [pool (pool place)
                 connection (gensym "connection")]
             `(let [~connection ~(take-from place pool)]
                (try ~(deeper place) (finally ~(put-on place pool connection))))))
   :acquired (fn [place]
               (let [pool (pool place)
                     connection (gensym "connection")
                     acquire (list 'a/go (take-from (assoc place :park? true) pool))]
                 `(let [~connection ~(take-from place acquire)]
                    (try ~(deeper place) (finally ~(put-on place pool connection))))))
   :loop (fn [place]
           (let [[left sum] (repeatedly gensym)]
             `(loop [~left 2 ~sum 0]
                (if (pos? ~left)
                  (recur (dec ~left) (long (+ ~sum ~(result-of place (spawn place "go" leaf)))))
                  (+ ~sum ~(deeper place))))))
   :transaction (fn [place]
                  `(try (swap! (:open ~'w) inc)
                        ~(deeper place)
                        (finally ~(ask place '(:service w) 0)
                                 (swap! (:open ~'w) dec))))
   :service (fn [place]
              (ask place
                   (pick place '[(:service w) @(:lazy-service w) ((:memoised-service w))])
                   (deeper place)))
   :linked (fn [place]
             (let [ch (list 'k "p" (str "q" (next-id! place)))]
               `(do ~(spawn place (pick place ["go" "thread"]) #(put-on % ch (deeper %)))
                    ~(result-of place ch))))
   :leak (fn [place] `(do ~(spawn place "go" #(take-from % '(a/chan))) ~(deeper place)))
   :caught (fn [place]
             `(try (throw (IllegalStateException. (str ~(deeper place))))
                   (catch IllegalStateException e# (parse-long (ex-message e#)))))
   :retry (fn [place]
            `(loop [] (or (try ~(deeper place) (catch Exception _# nil)) (recur))))})

(defn- delivering [place wait]
  (let [pending (gensym "pending")]
    `(let [~pending (promise)]
       (~'a/thread (deliver ~pending ~(deeper place)))
       (~@wait ~pending))))

(def ^:private on-threads
  {:helper-transaction (fn [place] `(world/with-transaction ~'w (fn [] ~(deeper place))))
   :helper-pool (fn [place] `(world/with-connection ~'w ~(pool place) (fn [] ~(deeper place))))
   :promise (fn [place] (delivering place (pick place [[`deref] [`world/wait-for]])))})

(defn- expression [place]
  (if (pos? (:depth place))
    (let [shapes (into (sorted-map) (cond-> anywhere (not (:park? place)) (merge on-threads)))]
      ((pick place (vals shapes)) place))
    (leaf place)))

(defn- nested-go-blocks [place levels]
  (if (zero? levels)
    (expression (assoc place :depth 2))
    `(+ ~(leaf place) ~(result-of place (spawn place "go" #(nested-go-blocks % (dec levels)))))))

(defn program
  "The program of a seed. Every fourth one nests go blocks six deep."
  [seed]
  (let [place {:random (SplittableRandom. (long seed)) :ids (atom 0) :own? true :depth 6}]
    (if (zero? (mod seed 4))
      (nested-go-blocks place 6)
      (expression place))))

(defn- spelled [library form]
  (let [namespaces {"a" library "ca" "clojure.core.async"}]
    (walk/postwalk #(if-let [full (and (symbol? %) (namespaces (namespace %)))]
                      (symbol full (name %))
                      %)
                   form)))

(defn pair-channels
  "What stands for `k` under core.async."
  []
  (let [channels (atom {})]
    (fn [_ to] ((swap! channels update to #(or % (async/chan))) to))))

(defn as-plain
  "A function of the world. core.async alone cannot compile go blocks that are nested this deep."
  [form]
  (eval `(fn [~'w]
           (let [~'k (pair-channels)]
             ~(go-block/hide-plain-blocks (spelled "clojure.core.async" form))))))

(defn as-session
  "A function of the world and the session's mode."
  [form]
  (eval `(fn [~'w mode#]
           (g/session [~'k (s/* (s/any))] {:mode mode# :on-violation (:report ~'w)}
             ~(spelled "entente.async" form)))))
