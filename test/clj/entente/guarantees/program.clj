(ns entente.guarantees.program
  "Generates programs, and compiles them as a user's file is. A program has the
  forms of a `:protocol` and a `:body`, and the session's `:buffer` option."
  (:require
   [clojure.string :as str]
   [entente.frontend.analysis.modelled :as modelled]
   [entente.guarantees.chance :refer [one-of percent? pick seeded shuffled]]
   [entente.guarantees.conversation :as conversation]
   [entente.guarantees.detours :as detours]
   [entente.guarantees.edits :as edits]
   [entente.guarantees.home :refer [at-home home]])
  (:import
   (java.io StringReader)))

(set! *warn-on-reflection* true)

(defn- parking
  "`form` for a go block, whose parking stops at functions and threads."
  [form]
  (cond
    (and (seq? form) ('#{fn letfn for delay a/thread} (first form))) form
    ;; A call that is written in a go block has no line of its own in stack traces.
    (and (seq? form) ('#{a/close! a/offer! a/poll! a/put! a/take!} (first form)))
    (list (list 'fn [] form))
    (seq? form) (apply list (map parking form))
    (vector? form) (mapv parking form)
    :else ('{a/>!! a/>! a/<!! a/<! a/alts!! a/alts! a/alt!! a/alt!} form form)))

(defn- start [process]
  ;; Compiling a go block costs as much as many whole programs.
  (if (percent? 2)
    (list 'a/go (parking process))
    (list 'a/thread process)))

(defn- edited [form edit times]
  (reduce (fn [form _] (edit form)) form (range times)))

(defn- bindings [pairs buffered?]
  (into []
        (mapcat (fn [[from to :as pair]]
                  [(conversation/channel from to)
                   (if (percent? 90)
                     (list 'k from to)
                     (list 'a/link (list 'a/chan (when (buffered? pair) (pick [1 2]))) from to
                           'k))]))
        pairs))

(defn- in-turn
  "Makes `edit` in one of each `period` seeds. The choices take turns, so that a short range of
  seeds has them all."
  [form seed period edit choices]
  (cond->> form
    (zero? (mod seed period)) (edit (nth choices (mod (quot seed period) (count choices))))))

(defn generate [seed]
  (seeded seed
    (let [roles (one-of ["a" "b"] ["a" "b" "c"] ["a" "b" "c"]
                        (one-of ["a" "b" "c"] ["a" "b" "c" "d"]))
          pairs (for [from roles to roles :when (not= from to)] [from to])
          share (one-of 0 0 30 100)
          buffered? (into #{} (filter (fn [_] (percent? share))) pairs)
          {:keys [protocol code]} (conversation/conversation {:roles roles :buffered? buffered?})
          used (filterv (comp (set (tree-seq coll? seq code)) #(apply conversation/channel %))
                        pairs)
          [own & others] (-> (mapv #(apply list 'do (code %)) (shuffled (sort (keys code))))
                             (edited (partial edits/break
                                              (mapv #(apply conversation/channel %) used))
                                     (one-of 0 0 1 1 2))
                             (edited edits/escape (if (percent? 12) 1 0))
                             (in-turn seed 7 edits/detour detours/detours)
                             (in-turn seed 2 edits/depend-on modelled/core-functions)
                             (edited edits/reword (one-of 0 0 1 2))
                             (edited edits/mark (if (percent? 15) (one-of 1 2) 0)))]
      {:protocol protocol
       :buffer (when (seq buffered?)
                 (one-of nil nil nil 2 (one-of 2 'a/sliding-buffer 'a/dropping-buffer)))
       :buffered buffered?
       ;; Equal bodies would share their proofs, and a trial must see its own being made.
       :body (list 'do
                   seed
                   (apply list 'let (bindings used buffered?) (conj (mapv start others) own)))})))

(defn- layout
  "`form` as text in which every call of a library starts a line, so that a
  line names a site. Marks do not, so that adding one moves no site."
  [form depth]
  (let [inside (fn [open parts close]
                 (str open (str/join " " (map #(layout % (inc depth)) parts)) close))]
    (cond
      (seq? form) (str (when (and (qualified-symbol? (first form))
                                  (not= "g" (namespace (first form))))
                         (apply str "\n" (repeat depth " ")))
                       (inside "(" form ")"))
      (vector? form) (inside "[" form "]")
      :else (pr-str form))))

(defn source
  "The text of a function from options to the session's value."
  [{:keys [protocol body]}]
  (layout (list 'fn '[options] (list 'g/session ['k protocol] 'options body)) 0))

(defn- buffer-option [{:keys [buffer buffered]}]
  (if (symbol? buffer)
    (fn [from to] (when (buffered [from to]) ((ns-resolve home buffer) 1)))
    buffer))

(defn compiled
  "A function that runs the program's session with the given options."
  [program]
  (let [session (at-home
                  (Compiler/load (StringReader. (source program)) "generated.clj" "generated.clj"))
        buffer (buffer-option program)]
    #(session (assoc % :buffer buffer))))
