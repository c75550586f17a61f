(ns entente.services.apps-test
  "Monitors two recorded services, which were written for plain core.async, with a new prefix."
  (:require
   [clojure.java.io :as io]
   [clojure.string :as str]
   [clojure.test :refer [deftest is]]
   [entente.async :as a]
   [entente.recorded-cases :as cases]
   [entente.services.support :as it]))

(defn- load-apps! [folder & files]
  (doseq [file files]
    (load-string (-> (slurp (io/file folder file))
                     (str/replace "clojure.core.async" "entente.async")
                     (str/replace #"\b(app|jobs|chat)\.(sys|handlers|pool|hub|ws)\b"
                                  "monitored.$1.$2")))))

(defn- call [function & arguments]
  (apply (resolve (symbol (str "monitored." function))) arguments))

(deftest the-job-service-keeps-its-protocol
  (when-let [folder (cases/file "apps")]
    (load-apps! folder "app/sys.clj" "jobs/handlers.clj" "jobs/pool.clj")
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
    (load-apps! folder "app/sys.clj" "chat/hub.clj" "chat/ws.clj")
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
