(ns entente.services.apps-test
  "Monitors and checks two recorded services. They were written for plain core.async, and get only a
  new prefix."
  (:require
   [clojure.java.io :as io]
   [clojure.string :as str]
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.recorded-cases :as cases]
   [entente.reports :refer [kinds]]
   [entente.services.support :as it]))

(defn- load-apps!
  "Loads copies of the files, since the checker follows only code that a file has. `edit` is applied
  to each text."
  [folder edit & files]
  (run! remove-ns (filter #(str/starts-with? % "monitored.") (map ns-name (all-ns))))
  (doseq [file files
          :let [copy (doto (java.io.File/createTempFile "app" ".clj") .deleteOnExit)]]
    (spit copy (-> (edit (slurp (io/file folder file)))
                   (str/replace "clojure.core.async" "entente.async")
                   (str/replace #"\b(app|jobs|chat)\.(sys|handlers|pool|hub|ws)\b"
                                "monitored.$1.$2")))
    (load-file (str copy))))

(defn- call [function & arguments]
  (apply (resolve (symbol (str "monitored." function))) arguments))

(deftest the-job-service-keeps-its-protocol
  (when-let [folder (cases/file "apps")]
    (load-apps! folder identity "app/sys.clj" "jobs/handlers.clj" "jobs/pool.clj")
    (let [monitor (a/monitor (it/jobs it/an-hour))
          config {:workers 3 :queue-size 2 :timeout-ms 60000 :retries 1 :request-ms 1}
          pool (call 'app.sys/start (call 'jobs.pool/new-pool config))]
      (a/link (:queue pool) ::it/client ::it/worker monitor)
      (run! deref (for [job [{:type :add :args [1 2]} {:type :slow :ms 5} {:type :unknown}]]
                    (future (dotimes [_ 10] (call 'jobs.pool/submit! pool job)))))
      (call 'app.sys/stop pool)
      (is (nil? (a/finish! monitor))))))

(deftest the-chat-hub-keeps-its-protocol
  (when-let [folder (cases/file "apps")]
    (load-apps! folder identity "app/sys.clj" "chat/hub.clj" "chat/ws.clj")
    (let [monitor (a/monitor ::it/chat)
          hub (call 'app.sys/start (call 'chat.hub/new-hub {:client-buffer 2}))
          open #(call 'chat.ws/on-open hub (call 'chat.ws/fake-socket) % :lobby)]
      (a/link (:inbox hub) ::it/client ::it/worker monitor)
      (doseq [_ (range 3), connection (mapv open (range 20))]
        (call 'chat.ws/on-text connection "hello")
        (call 'chat.ws/on-close connection))
      (open :stays)
      (call 'app.sys/stop hub)
      (is (nil? (a/finish! monitor))))))

(deftest both-are-checked-completely-with-no-protocol
  (when-let [folder (cases/file "apps")]
    (doseq [file ["app/sys" "jobs/handlers" "jobs/pool" "jobs/http" "chat/hub" "chat/ws"]]
      (load-file (str (io/file folder (str file ".clj")))))
    (doseq [body '[(let [system (jobs.http/start-system {:workers 2 :queue-size 2 :timeout-ms 1000
                                                         :retries 1 :request-ms 1000})]
                     (run! deref (mapv #(jobs.http/request (:server system) %)
                                       [{:type :add :args [1 2]} {:type :slow :ms 5}]))
                     (jobs.http/stop-system system))
                   (let [hub (app.sys/start (chat.hub/new-hub {:client-buffer 2}))
                         open #(chat.ws/on-open hub (chat.ws/fake-socket) % :lobby)]
                     (doseq [connection (mapv open [:ann :bob])]
                       (chat.ws/on-text connection "hello")
                       (chat.ws/on-close connection))
                     (app.sys/stop hub))]]
      (is (= [true []] ((juxt :complete? :findings) (eval (list `g/check [] body))))))))

(defn- replacing [old new]
  #(str/replace % old new))

(defn- check-jobs [folder edit]
  (load-apps! folder edit "app/sys.clj" "jobs/handlers.clj" "jobs/pool.clj")
  (eval `(g/check [k# (it/jobs it/an-hour)]
           (let [config# {:workers 2 :queue-size 2 :timeout-ms 1000 :retries 1 :request-ms 1000}
                 pool# (monitored.app.sys/start (monitored.jobs.pool/new-pool config#))]
             (a/link (:queue pool#) ::it/client ::it/worker k#)
             (run! a/<!! (mapv #(a/thread (monitored.jobs.pool/submit! pool# %))
                               [{:type :add :args [1 2]} {:type :slow :ms 5}]))
             (monitored.app.sys/stop pool#)))))

(defn- check-chat [folder edit users]
  (load-apps! folder edit "app/sys.clj" "chat/hub.clj" "chat/ws.clj")
  (eval `(g/check [k# ::it/chat]
           (let [hub# (monitored.app.sys/start (monitored.chat.hub/new-hub {:client-buffer 2}))
                 open# #(monitored.chat.ws/on-open hub# (monitored.chat.ws/fake-socket) % :lobby)]
             (a/link (:inbox hub#) ::it/client ::it/worker k#)
             (doseq [connection# (mapv open# ~users)]
               (monitored.chat.ws/on-text connection# "hello")
               (monitored.chat.ws/on-close connection#))
             (monitored.app.sys/stop hub#)))))

(deftest the-order-of-the-job-service-is-proved
  (when-let [folder (cases/file "apps")]
    (let [report (check-jobs folder identity)
          reply "(a/>!! reply r)"]
      (is (:complete? report))
      (is (empty? (:findings report)))
      ;; An id comes from an atom, so only the monitor can tell that it is new, or the right one.
      (is (= {[:put :payload] 2 [:take nil] 1 [:alts nil] 1 [:close nil] 1}
             (frequencies (map (juxt :op :reason) (:actions report)))))
      (is (:incomplete (kinds (check-jobs folder (replacing reply "nil")))))
      (is (:violation (kinds (check-jobs folder (replacing reply (str reply reply)))))))))

(deftest the-chat-hub-is-proved
  (when-let [folder (cases/file "apps")]
    (is (= :proved (:verdict (check-chat folder identity [:ann :bob]))))
    (is (:violation (kinds (check-chat folder identity [:ann :ann]))))
    (is (:deadlock (kinds (check-chat folder (replacing "(a/close! out)" "nil") [:ann]))))))
