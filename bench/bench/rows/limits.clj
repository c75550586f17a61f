(ns bench.rows.limits
  "Measures how soon input that is past a limit is refused.

  Each row runs in a fresh JVM, with a heap of 512 MB and a minute to finish."
  (:require
   [bench.checker.cost :as cost]
   [bench.harness :as harness]
   [entente.async :as a]
   [entente.impl.bridge.native :as native]
   [entente.impl.frontend.checker :as checker]
   [entente.lint :as lint]
   [entente.spec :as s])
  (:import
   (entente.impl.bridge Native)))

(set! *warn-on-reflection* true)

(defn- step-through
  "Sends one message after another from a to b."
  [protocol]
  (let [channel (a/chan (a/dropping-buffer 1) "a" "b" (a/monitor protocol) {})]
    (dotimes [i 100000]
      (a/>!! channel i)
      (a/<!! channel))))

(def ^:private message (s/-->> "a" "b"))
(def ^:private reply (s/-->> "b" "a"))

(def ^:private excesses
  {"protocol size" #(step-through (s/cat-every [_ (range)] message))
   "protocol depth" #(step-through (reduce (fn [inner i] (s/alt (s/* inner) (s/--> "c" ("w" i))))
                                           message
                                           (range 20000)))
   "roles" #(step-through (s/any (map (fn [i] (s/role "w" [i])) (range))))
   "expansion with no action" #(step-through (s/loop again [i 0] (s/recur again (inc i))))
   "JSON size" #(native/with-unshared-handle [protocols (native/own (Native/protocolListNew))]
                  (Native/protocolListAddJson protocols (byte-array (* 257 1024 1024))))
   "checker states" #(checker/explore []
                                      {:version 1 :session false :main 0 :states [{:op :end}]
                                       :budget 100000001})
   "lint states" #(lint/lint (s/loop again [i 0] message (s/recur again (inc i))))
   "lint states, up and down" #(lint/lint (s/loop again [i 0]
                                            (s/alt [message (s/recur again (inc i))]
                                                   (s/if (pos? i)
                                                     [reply (s/recur again (dec i))]))))
   "lint states, nested" #(lint/lint (s/loop again [] message (s/? (s/recur again)) reply))
   "lint states, forking" #(lint/lint (s/loop again [] message (s/par reply (s/recur again))))
   "lint states, queue" #(lint/lint (s/causal (s/* message)))})

(defn refusal [excess]
  (let [attempt (future (cost/of-call #(try
                                         ((excesses excess))
                                         {}
                                         (catch Exception e (select-keys (ex-data e) [:reason])))))]
    (deref attempt 60000 {})))

(def rows
  (for [excess (sort (keys excesses))]
    {:name excess
     :slow true
     :measure (fn []
                (let [{:keys [megabytes reason seconds]}
                      (harness/in-fresh-jvm ["-XX:+UseSerialGC" "-Xmx512m"]
                                            `(prn ((requiring-resolve `refusal) ~excess)))]
                  (when-not (= :entente/limit reason)
                    (throw (ex-info "No limit was reported." {:reason reason})))
                  {:value seconds :unit "s" :note (format "%.0f MB" megabytes)}))}))
