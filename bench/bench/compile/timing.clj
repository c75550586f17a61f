(ns bench.compile.timing
  "Times the compiler on a session and on its body alone."
  (:require
   [bench.compile.programs :as programs]
   [bench.harness :as harness]
   [entente.gradual :as g]))

(set! *warn-on-reflection* true)

(defn- compiling [form]
  (harness/nanos #(programs/evaluate form)))

(defn rounds
  "Compiles the program again and again, and gives pairs of [body session] nanoseconds. It stops
  after `n` rounds, or once `seconds` have passed.

  The JIT makes each compilation quicker than the last. So the body is compiled before and after
  each session, and its time is the mean of the two."
  [{:keys [body] :as program} n seconds]
  (let [deadline (+ (System/nanoTime) (* seconds 1e9))
        time-body #(compiling `(fn [~'k ~'input] ~body))
        time-session #(compiling `(fn [~'input]
                                    (g/session [~'k ~(programs/define! program)] ~body)))]
    (loop [pairs []
           before (time-body)]
      (let [session (time-session)
            after (time-body)
            pairs (conj pairs [(quot (+ before after) 2) session])]
        (if (and (< (count pairs) n) (< (System/nanoTime) deadline))
          (recur pairs after)
          pairs)))))

(defn fifty-lines
  "The first `n` rounds of the 50-line session. A checker that gave up on it would look quick."
  [n]
  (let [pairs (rounds programs/fifty-lines n ##Inf)
        verdict (programs/verdict programs/fifty-lines)]
    (when-not (= :proved verdict)
      (throw (ex-info "The session should be proved." {:verdict verdict})))
    pairs))

(defn ordinary
  "The :kind, :pairs and :verdict of each ordinary session, once the checker has been loaded."
  []
  (rounds programs/fifty-lines 1 ##Inf)
  (vec (for [[kind program] programs/ordinary]
         {:kind kind :pairs (rounds program 9 3) :verdict (programs/verdict program)})))
