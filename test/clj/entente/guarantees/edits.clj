(ns entente.guarantees.edits
  "Changes to one place in a program: other ways to say the same, faults, escapes and marks."
  (:require
   [entente.guarantees.calls :as calls]
   [entente.guarantees.chance :refer [one-of percent? pick]]
   [entente.guarantees.detours :as detours]
   [entente.guarantees.payloads :as payloads]))

(set! *warn-on-reflection* true)

(defn paths
  "The positions of all lists in `form` that satisfy `wanted?`."
  [wanted? form]
  (when (sequential? form)
    (into (if (and (seq? form) (wanted? form)) [[]] [])
          (comp (map-indexed (fn [index part] (map #(cons index %) (paths wanted? part)))) cat)
          form)))

(defn edit-at [form [index & deeper :as path] f]
  (if (empty? path)
    (f form)
    (cond->> (update (vec form) index edit-at deeper f)
      (seq? form) (apply list))))

(defn- edit-one [form heads f]
  (if-let [found (seq (paths (comp heads first) form))]
    (edit-at form (pick found) f)
    form))

(def ^:private transfers '#{a/>!! a/<!!})
(def ^:private operations (conj transfers 'a/close! 'a/alts!!))
(def ^:private statements (conj operations 'do))

(defn- thunk [form]
  (list 'fn [] form))

(defn- each [form]
  (list 'fn '[_] form))

(defn- branch [[_ port & payload]]
  (if payload [port (first payload)] port))

(defn- on-port [f [head port & more]]
  (apply list head (f port) more))

(defn- reworded [form]
  (one-of (list (thunk form))
          (list 'letfn [(list 'once '[& _] form)] '(apply once [1 2]))
          (list 'first (list 'mapv (each form) [1]))
          (list 'first (list 'doall (list 'for '[_ [1]] form)))
          (list 'reduce (list 'fn '[_ _] (list 'reduced form)) nil [1 2])
          (list 'force (list 'delay form))
          (list (list :act {:act (thunk form)}))
          (list 'a/<!! (list 'a/thread form))
          (list 'try form '(catch ArithmeticException _ nil))
          (list 'try '(u/may-fail) '(catch ArithmeticException _ nil) (list 'finally form))
          (list 'try '(throw (ArithmeticException.)) (list 'catch 'ArithmeticException '_ form))))

(defn- other-transfer [[head port payload :as form]]
  (one-of (if (= 'a/>!! head)
            (list 'known/put port payload)
            (list 'known/take-from {:channel port}))
          (list 'first (list 'a/alts!! [(branch form)]))
          (on-port #(list 'peek ['nil %]) form)
          (list 'let '[done (a/promise-chan)]
                (concat (if (= 'a/>!! head) ['a/put! port payload] ['a/take! port])
                        '[(fn [x] (a/put! done [x]))])
                '(first (a/<!! done)))))

(defn reword
  "Says one thing in another way."
  [form]
  (one-of (edit-one form statements reworded)
          (edit-one form transfers other-transfer)))

(defn- unreliable [form]
  (one-of (list 'when '(u/coin) form)
          (list 'when (payloads/expression 2) form)
          (list 'a/thread form)
          (list 'dotimes ['_ (pick '[0 2 (u/either 1 2)])] form)
          (list 'try (list 'do '(u/may-fail) form) '(catch ArithmeticException _ nil))
          (list 'try (list 'do (payloads/expression 2) form) '(catch RuntimeException _ nil))
          (list 'try
                (list 'do (pick '[(u/may-fail) (u/fail)]) form)
                (list 'catch 'Exception '_ form))
          (list 'do (pick '[(u/may-fail) (when (u/coin) (throw (ArithmeticException.)))]) form)
          (list (pick '[first second dorun (constantly nil)])
                (list 'map (each form) (pick '[[1 2] (list 1 2)])))
          (list (pick '[some every?]) (each form) [1 2])
          (list 'let '[flag (atom false)] '(when (u/coin) (reset! flag true))
                (list 'when-not '(deref flag) form))))

(defn- impatient [[head port payload :as form]]
  (one-of (if (= 'a/>!! head) (list 'a/offer! port payload) (list 'a/poll! port))
          (if (= 'a/>!! head) (list 'a/put! port payload) (list 'a/take! port 'identity))
          (concat (if (= 'a/>!! head) ['a/put! port payload] ['a/take! port])
                  [(each (list 'a/close! port)) (pick [true false])])
          (list 'first (list 'a/alts!! [(branch form)] :default 0))
          (list 'first (list 'a/alts!! [(branch form) '(a/timeout 10)]))))

(defn- reordered [[head & body]]
  (let [[before [x y & after]] (split-at (pick (range (max 1 (dec (count body))))) body)]
    (apply list head (concat before (remove nil? [y x]) after))))

(defn break
  "Makes a change that may well be a fault. `channels` are the program's."
  [channels form]
  (one-of (edit-one form operations (constantly nil))
          (edit-one form '#{do} reordered)
          (edit-one form statements unreliable)
          (edit-one form statements unreliable)
          (edit-one form statements unreliable)
          (edit-one form transfers impatient)
          (edit-one form transfers impatient)
          (edit-one form '#{a/>!!} #(list 'a/>!! (second %) (payloads/stranger)))
          (edit-one form '#{a/>!!} #(list 'a/>!! (second %) (payloads/stranger)))
          (edit-one form
                    transfers
                    (partial on-port
                             #(one-of (pick channels) (list 'if '(u/coin) % (pick channels)))))
          (edit-one form statements #(list 'do (list 'a/close! (pick channels)) %))))

(defn- through-unknown [[head port payload :as form]]
  (one-of (on-port #(list 'u/hide %) form)
          (on-port #(list 'deref (list 'atom %)) form)
          (on-port #(list '.get (list 'java.util.Optional/of %)) form)
          (list 'u/call (thunk form))
          (cond
            (= 'a/>!! head) (list 'u/put port payload)
            (and (symbol? port) (= 2 (count (name port))))
            (apply list 'u/take-from 'k (map str (name port)))
            :else form)
          (list 'do (list 'when '(u/coin) (list 'u/close port)) form)))

(defn escape [form]
  (edit-one form transfers through-unknown))

(defn detour
  "Makes one put or take through a function of entente.async."
  [[operation replacement] form]
  (edit-one form #{operation} #(detours/instead-of % replacement)))

(defn depend-on
  "Makes a payload right, or a statement happen, only if a test of a call of `function` is true."
  [function form]
  (let [condition (calls/condition function)]
    (if (and (seq (paths (comp #{'a/>!!} first) form)) (percent? 80))
      (edit-one form '#{a/>!!} (fn [[put port payload]]
                                 (list put port (list 'if condition payload \x))))
      (edit-one form statements #(list 'when condition %)))))

(defn mark [form]
  (edit-one form statements #(list (one-of 'g/static 'g/static 'g/dynamic) %)))
