(ns bench.rows.request
  "A session for each request, with three roles and four messages."
  (:require
   [bench.harness :as harness]
   [bench.variants :as variants :refer [variants]]
   [clojure.core.async :as async]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(set! *warn-on-reflection* true)

(s/defroles ::client ::server ::store)

(s/defsession ::request []
  (s/--> Long ::client ::server)
  (s/--> Long ::server ::store)
  (s/--> Long ::store ::server)
  (s/--> Long ::server ::client))

(def ^:private request
  (variants :go [k ::request]
    (let [question (k ::client ::server)
          query (k ::server ::store)
          row (k ::store ::server)
          answer (k ::server ::client)]
      (spawn (put query (take question))
             (put answer (take row)))
      (spawn (put row (inc (take query))))
      (a/>!! question 1)
      (a/<!! answer))))

(defn- plain-helper [n]
  (async/go (inc n)))

(defn- helper [n]
  (a/go (inc n)))

(defn- helper-row
  "A process that a plain function starts has its call stack read, to see whose work it is."
  [mode]
  {:name (str "helpers/" (name mode))
   :per 200
   :unit "request"
   :baseline #(dotimes [n 200] (async/<!! (plain-helper (async/<!! (plain-helper n)))))
   :subject #(dotimes [n 200]
               (g/session [_ (s/end)] {:mode mode} (a/<!! (helper (a/<!! (helper n))))))})

(defn- drop-monitor
  "Leaves a bare monitor in mid-run, so that only the collector can free it."
  []
  (let [ch (a/chan ::client ::server (a/monitor ::request) {})]
    (a/put! ch 1)
    (a/<!! ch)))

(defn resident-after-each-tenth
  "Runs a million of one kind of session, and gives the resident megabytes along the way."
  [kind]
  (let [run ({:sessions (:monitored request) :dropped-monitors drop-monitor} kind)]
    (vec (for [_ (range 10)]
           (do (dotimes [_ 100000] (run))
               (harness/resident-megabytes))))))

(defn- soak
  "The heap has a fixed size and is touched at the start, so growth is native memory,
  and a leak on it is fatal."
  [kind]
  (let [resident (harness/in-fresh-jvm ["-Xms128m" "-Xmx128m" "-XX:+AlwaysPreTouch"]
                                       `(prn
                                          ((requiring-resolve `resident-after-each-tenth) ~kind)))]
    {:value (/ (double (peek resident)) (double (resident 2)))
     :unit "×"
     :note (format "resident: %.0f MB after 300,000 and %.0f MB after 1,000,000" (resident 2)
                   (peek resident))}))

(def rows
  (into (variants/rows "session" request
                       {:times 200 :result 2 :per 200 :unit "request" :monitored 2 :proved 2})
        [(helper-row :enforce)
         (helper-row :off)
         {:name "soak/sessions" :measure #(soak :sessions) :target 1.05 :slow true}
         {:name "soak/dropped-monitors" :measure #(soak :dropped-monitors) :target 1.05
          :slow true}]))
