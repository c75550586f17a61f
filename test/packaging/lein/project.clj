(defproject consumer "1.0.0"
  :dependencies [[entente "0.1.0"]]
  :local-repo "../repository"
  :main ^:skip-aot consumer
  :uberjar-name "consumer.jar"
  :profiles {:uberjar {:aot :all}})
