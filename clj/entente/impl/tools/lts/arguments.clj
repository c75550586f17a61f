(ns entente.impl.tools.lts.arguments
  "Checks the arguments that users give to lint, the explorer, the diagrams and state machines."
  (:require
   [clojure.string :as str]
   [entente.impl.support.wording :as wording]))

(set! *warn-on-reflection* true)

(defn invalid [value trouble]
  (IllegalArgumentException. (str (wording/payload value) " " trouble)))

(def ^:private counts #{:count :in-flight :keys :max-length :max-states :timeout})

(defn check-options [options known]
  (doseq [[option value] options]
    (cond
      (not (contains? known option))
      (throw (invalid option
                      (str "is not an option here. They are " (str/join ", " (sort known)) ".")))

      (and (counts option) (not (pos-int? value)))
      (throw (invalid value (str "is not a positive integer, as " option " must be."))))))
