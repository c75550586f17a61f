(ns entente.impl.frontend.checker
  "Runs the Rust checker on a program, and answers its requests until it has a result.

  The checker never calls back into the JVM. When it lacks a protocol's body, a process's next state
  or the sorts that a payload matches, it returns a batch of requests, and is called again with the
  answers."
  (:require
   [entente.impl.bridge.native :as native]
   [entente.impl.spec.automaton :as automaton])
  (:import
   (entente.impl.bridge Handle Native)))

(set! *warn-on-reflection* true)

(defn- new-checker ^Handle [automata program]
  (with-open [protocols (native/own (Native/protocolListNew))]
    (native/with-unshared-handle [all protocols]
      (do (doseq [a automata]
            (if (map? a)
              (Native/protocolListAddJson all (native/encode a))
              (native/with-handle [one (automaton/handle a)]
                (Native/protocolListAdd all one))))
          (native/own (Native/checkerNew all (native/encode program)))))))

(defn- answer-each
  "Merges each request with its answer. It stops at the first request whose answer is nil."
  [answer requests]
  (into [] (comp (map #(some->> (answer %) (merge %))) (take-while some?)) requests))

(defn- answerers [{:keys [edge match slot]}]
  {:edges (fn [{:keys [branch input state]}]
            (when-some [to (edge state branch (if (string? input) (keyword input) input))]
              {:to to}))
   :slots (fn [request]
            (slot (:state request) (:slot request)))
   :matches (fn [{:keys [payload protocol sorts]}]
              (when-some [outcomes (match payload protocol sorts)]
                {:outcomes outcomes}))})

(defn- serve [automata host requests]
  (doseq [{:keys [protocol request]} (:expansions requests)]
    (automaton/answer! (nth automata protocol) request))
  (let [answers (reduce-kv (fn [answers kind answer]
                             (let [asked (get requests kind)
                                   given (answer-each answer asked)]
                               (if (= (count asked) (count given))
                                 (assoc answers kind given)
                                 (reduced (assoc answers kind given :spent true)))))
                           {}
                           (answerers host))]
    (assoc answers :tables (some-> (:drain host) (apply [])))))

(defn- with-full-monitor
  "Changes a result so that the monitor of one protocol sees every action and uses no residual."
  [result links protocol]
  (let [turn-on (fn [{:keys [link mode] :as entry}]
                  (cond-> entry
                    (and (= "off" mode) (= protocol (:protocol (nth links link) 0)))
                    (assoc :mode "track")))]
    (-> result
        (assoc-in [:residuals protocol] nil)
        (update :plan #(mapv turn-on %)))))

(defn- finish [automata host checker result]
  (let [program #(let [encoded (Native/checkerProgram (long checker))]
                   (delay (native/decode encoded)))
        ;; A protocol that reads its history must see every action.
        needs-history? #(and (nth (:residuals result) %) (automaton/history? (nth automata %)))]
    (cond-> (reduce #(with-full-monitor %1 (:links @(program)) %2)
                    result
                    (filter needs-history? (range (count automata))))
      (:program? host) (assoc :program (program)))))

(defn explore
  "Runs the checker on a program, and gives its result. docs/checker-internals.md has the formats.

  The program's protocol ids are positions in `automata`. In place of an automaton there may be a
  complete protocol in the JSON format, as a map; the program must then have :elide false.

  `host` is nil if the program is complete. Otherwise it builds the rest on demand:

    :edge      (fn [state branch input]) -> state; input is :done, :closed or a payload
    :slot      (fn [state j]) -> {:channel c, :to state}
    :match     (fn [payload protocol sorts]) -> [{:sorts matching, :payload refined} ...]
    :drain     (fn []) -> the table entries appended since the last call
    :program?  true adds :program to the result: a delay of it, with every edge found

  The first three return nil once the host's budget is spent, which makes the result incomplete.
  Throws InterruptedException if the thread is interrupted."
  [automata program host]
  (with-open [owner (new-checker automata (assoc program :lazy (some? (:edge host))))]
    (native/with-unshared-handle [checker owner]
      (loop [answers {}]
        (when (Thread/interrupted)
          (throw (InterruptedException. "The check was interrupted.")))
        (let [reply (native/decode (Native/checkerAdvance checker (native/encode answers)))]
          (if-some [result (:report reply)]
            (finish automata host checker result)
            (recur (serve automata host (:requests reply)))))))))
