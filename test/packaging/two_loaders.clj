;; Runs Entente in two class loaders at once, as an application server would.
;; The argument is their classpath.
(require '[clojure.java.io :as io]
         '[clojure.string :as str])

(def program
  '(do
     (require 'relay)
     (let [thread (Thread/currentThread)
           in-cleanup (volatile! nil)]
       (try
         (finally
           (vreset! in-cleanup
                    (entente.impl.bridge.Cleanup/isInside thread clojure.lang.Compiler))))
       (pr-str [((resolve 'relay/slow-bob)) @in-cleanup]))))

(defn new-loader []
  (java.net.URLClassLoader. (into-array (for [path (str/split (first *command-line-args*) #":")]
                                          (io/as-url (io/file path))))
                            (ClassLoader/getPlatformClassLoader)))

(defn run-in [loader]
  (.setContextClassLoader (Thread/currentThread) loader)
  (-> (.loadClass loader "clojure.java.api.Clojure")
      (.getMethod "var" (into-array [Object]))
      (.invoke nil (object-array ["clojure.core/load-string"]))
      (.invoke (pr-str program))))

(def loaders [(new-loader) (new-loader)])

(apply println (mapv run-in loaders))
(System/exit 0)
