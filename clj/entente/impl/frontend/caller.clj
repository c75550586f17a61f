(ns entente.impl.frontend.caller
  "The words in which the call of an entry point is written for the evaluator. Nothing runs them.
  src/evaluate/machine/entry.rs says what they stand for.")

(defn argument
  "The argument at this position, of which nothing is known."
  [_position])

(defn use-result
  "Reads and writes the channels in what a function gave back."
  [_result])

(defn use-component
  "Reads and writes the channels of a component that has been started."
  [_component])
