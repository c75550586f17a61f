(ns consumer
  (:require
   [relay])
  (:gen-class))

(defn -main []
  (relay/-main)
  (shutdown-agents))
