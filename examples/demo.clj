(ns demo
  "A tour of the examples, for script/demo."
  (:require
   [clojure.string :as str]
   [entente.check :as check]
   [entente.gradual :as g]
   [relay]
   [two-buyers]))

(defn- show [heading & results]
  (println (str "\n" heading))
  (doseq [result results
          line (str/split-lines (if (string? result) result (with-out-str (g/explain result))))]
    (println "  " line)))

(defn- failure [f]
  (try
    (f)
    (throw (IllegalStateException. "This example should have failed."))
    (catch clojure.lang.ExceptionInfo e e)
    (catch clojure.lang.Compiler$CompilerException e e)))

(defn- headline [report]
  (first (str/split-lines (with-out-str (g/explain report)))))

(defn -main [& _]
  (println "With no change to a project, `clojure -M -m entente.check` finds its core.async bugs:")
  (doseq [{:keys [file line message advice]} (:findings (check/run {:paths ["examples/mailer"]}))]
    (show (str file ":" line ": " message) advice))
  (println "\nGiven a protocol, it proves what it can. The rest is \"cast\": checked at run time.")
  (show "1. The relay in examples/relay.clj must go bob → alice → carol, then bob → dave → carol."
        (headline (relay/report))
        (str "Bob happens to be slow, so the casts on bob → dave pass. Result: " (relay/slow-bob)))
  (show "2. With Alice slow instead, the session stops before the wrong message is delivered."
        (failure relay/slow-alice))
  (show "3. With Bob marked g/static, a cast will not do: it does not compile."
        (failure #(load "/rejected/static_bob")))
  (show "4. The two buyers in examples/two_buyers.clj need no check at run time."
        (headline (two-buyers/report))
        (str "Result: " (two-buyers/buy 20)))
  (show "5. With a price of the wrong type, they do not compile."
        (failure #(load "/rejected/wrong_price")))
  (show "6. With a price from an unknown function, only that put is cast."
        (two-buyers/report count)))
