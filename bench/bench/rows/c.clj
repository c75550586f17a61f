(ns bench.rows.c
  "Times the C interface's monitor, checker and lint, each on a small and a large input. The rows
  compile bench/c/time.c, so they need cc on the PATH."
  (:require
   [bench.checker.models :as models]
   [bench.harness :as harness]
   [clojure.java.io :as io]
   [clojure.java.shell :as shell]
   [clojure.string :as str]
   [entente.impl.bridge.native :as native]
   [entente.spec :as s]))

(set! *warn-on-reflection* true)

(defn- run [& command]
  (let [{:keys [err exit out]} (apply shell/sh command)]
    (when-not (zero? (long exit))
      (throw (ex-info (str (first command) " failed.\n" out err) {})))
    out))

(defn- nanos
  "What one use takes. `argument` is a program, a number, or nil."
  [work protocol argument]
  (harness/with-temporary-folder
    (fn [folder]
      (let [path #(str folder "/" %)
            saved (fn [file-name content]
                    (io/copy content (io/file (path file-name)))
                    (path file-name))]
        (run "script/install-c" folder)
        (run "cc" "-O2" "bench/c/time.c" "-o" (path "time") "-I" (path "include") "-L" (path "lib")
             "-lentente" (str "-Wl,-rpath," (path "lib")))
        (-> (apply run (path "time") work (saved "protocol.json" (s/to-json protocol))
                   (cond
                     (map? argument) [(saved "program.json" (native/encode argument))]
                     argument [(str argument)]))
            str/trim
            parse-double)))))

(defn- row [label work protocol argument]
  (let [[unit scale] (if (= "step" work) ["ns" 1] ["ms" 1e6])]
    {:name (str work ", " label)
     :slow true
     :measure (fn []
                {:value (/ (double (nanos work protocol argument)) (double scale)) :unit unit})}))

(defn- loops [width]
  (s/par-every [i (range width)] (s/* (s/-->> Long ("p" i) ("q" i)))))

(defn- gather [workers]
  (row (str "gather " workers) "check"
       (models/gather-protocol {:N workers}) (models/gather {:N workers})))

(def rows
  [(row "1 loop" "step" (loops 1) 1)
   (row "1,000 loops" "step" (loops 1000) 1000)
   (gather 3)
   (gather 100)
   (row "ring 24" "check" (s/end) (models/ring {:N 24}))
   (row "4 loops" "lint" (loops 4) nil)
   (row "18 loops" "lint" (loops 18) nil)])
