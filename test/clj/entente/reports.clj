(ns entente.reports
  "The parts of a report that tests compare.")

(defn kinds [report]
  (set (map :kind (:findings report))))

(defn findings
  "The kind and the certainty of each finding."
  [report]
  (set (map (juxt :kind :certainty) (:findings report))))
