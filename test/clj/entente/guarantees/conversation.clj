(ns entente.guarantees.conversation
  "Random conversations: a protocol, with the code that plays each role in it.

  One is `{:protocol form, :code {role [statement ..]}}`. The channel from role
  \"a\" to role \"b\" is the local `ab`. The code keeps each role's own order, which
  need not be enough for the protocol."
  (:require
   [entente.guarantees.calls :as calls]
   [entente.guarantees.chance :refer [below one-of percent? pick shuffled]]
   [entente.guarantees.payloads :as payloads]))

(set! *warn-on-reflection* true)

(defn channel [from to]
  (symbol (str from to)))

(defn- arrow [{:keys [buffered?]} sort from to]
  (list (if (buffered? [from to]) 's/-->> 's/-->) sort from to))

(defn- put [from to payload]
  (list 'a/>!! (channel from to) payload))

(defn- take-from [from to]
  (list 'a/<!! (channel from to)))

(defn- block [statements]
  (apply list 'do statements))

(defn- joined [operator parts]
  {:protocol (apply list operator (map :protocol parts))
   :code (apply merge-with into (map :code parts))})

(defn- message
  ([cast from to] (let [sort (payloads/a-sort)] (message cast from to sort (payloads/member sort))))
  ([cast from to sort payload]
   {:protocol (arrow cast sort from to)
    :code {from [(put from to payload)] to [(take-from from to)]}}))

(defn- closing [from to]
  {:protocol (list 's/close from to)
   :code {from [(list 'a/close! (channel from to))]}})

(defn- relay
  "q passes on what it takes, so a sort is known only from the cast before."
  [cast p q r]
  (let [sort (payloads/a-sort)]
    (-> (joined 's/cat [(message cast p q sort (payloads/member sort)) (message cast q r sort nil)])
        (assoc-in [:code q] [(put q r (take-from p q))]))))

(defn- overlap
  "Two sorts that share values, of which the answer depends on the one that matched."
  [cast p q]
  {:protocol (list 's/alt
                   (list 's/cat (arrow cast 'Long p q) (arrow cast 'Long q p))
                   (list 's/cat
                         (arrow cast (pick '[number? Object String]) p q)
                         (arrow cast 'String q p)))
   :code {p [(put p q (pick '[1 1.5 "s" (u/either 1 1.5) (u/either 1 "s")])) (take-from q p)]
          q [(put q p (list 'if (list (pick '[int? number? some?]) (take-from p q)) 1 "s"))]}})

(defn- computed
  "A payload that is right or wrong by what the checker makes of an expression."
  [cast p q]
  (let [value (payloads/expression (one-of 1 1 2 2 3))]
    (one-of (message cast p q (payloads/a-sort) value)
            (message cast p q 'Long (list 'if value 1 "s"))
            (message cast p q 'String (list 'if value 1 "s"))
            (message cast p q (pick '[Long String]) (list 'try value 1 '(catch Exception _ "s"))))))

(defn- called
  "A payload that a modelled function gives."
  [cast p q]
  (let [call (calls/call)
        sort (calls/sort-of call)]
    (message cast p q sort (one-of call (list 'try call '(catch Exception _ "s"))))))

(defn- reply-channel [cast p q]
  {:protocol (arrow cast 'Object p q)
   :code {p [(list 'let ['reply (pick '[(a/chan) (a/chan 1) (a/promise-chan)])]
                   (put p q '{:reply reply})
                   '(a/<!! reply))]
          q [(list 'let ['{:keys [reply]} (take-from p q)] '(a/>!! reply 1))]}})

(defn- either-order
  "Two operations, of which an alts picks the first."
  [[one one-alone] [other other-alone]]
  (let [port #(if (vector? %) (first %) %)]
    (one-of (list 'if (list '= (port one) (list 'second (list 'a/alts!! [one other])))
                  (block [other-alone]) (block [one-alone]))
            (list 'a/alt!! [one] (block [other-alone]) [other] (block [one-alone])))))

(defn- gather [cast p q r]
  (-> (joined 's/par [(message cast q p) (message cast r p)])
      (assoc-in [:code p]
                [(either-order [(channel q p) (take-from q p)] [(channel r p) (take-from r p)])])))

(defn- scatter [cast p q r]
  (-> (joined 's/par [(message cast p q 'Long 1) (message cast p r 'Long 2)])
      (assoc-in [:code p]
                [(either-order [[(channel p q) 1] (put p q 1)] [[(channel p r) 2] (put p r 2)])])))

(defn- mixed-choice [cast p q]
  {:protocol (list 's/alt (arrow cast 'Long p q) (arrow cast 'Long q p))
   :code {p [(list 'a/alts!! [[(channel p q) 1] (channel q p)])]
          q [(list 'a/alts!! [[(channel q p) 2] (channel p q)])]}})

(defn- announce
  "p tells the others a label. Only p's code is given."
  [cast p others label]
  (joined 's/cat (mapv #(update (message cast p % label label) :code select-keys [p]) others)))

(defn- listeners [p q parts]
  (vec (disj (into (sorted-set q) (mapcat (comp keys :code)) parts) p)))

(defn- choice [cast p q left right]
  (let [others (listeners p q [left right])
        [left right] (mapv #(joined 's/cat [(announce cast p others %1) %2])
                           [:left :right]
                           [left right])
        branch #(block (get-in %1 [:code %2]))]
    {:protocol (list 's/alt (:protocol left) (:protocol right))
     :code (into {p [(list 'if '(u/coin) (branch left p) (branch right p))]}
                 (map (fn [role]
                        [role [(one-of (list 'case (take-from p role) :left (branch left role)
                                             :right (branch right role))
                                       (list 'if (list '= :left (take-from p role))
                                             (branch left role) (branch right role)))]]))
                 others)}))

(defn- while-more [cast p q body]
  (let [others (listeners p q [body])
        turn (joined 's/cat [(announce cast p others :more) body])
        stop (announce cast p others :stop)
        repeating (fn [test role] (list 'while test (block (get-in turn [:code role]))))]
    {:protocol (list 's/cat (list 's/* (:protocol turn)) (:protocol stop))
     :code (into {p (into [(repeating '(u/coin) p)] (get-in stop [:code p]))}
                 (for [role others]
                   [role [(repeating (list '= :more (take-from p role)) role)]]))}))

(defn- counted [{:keys [protocol code]}]
  (let [n (inc (below 3))
        repeating #(one-of (list 'dotimes ['_ n] %)
                           (list 'loop
                                 ['i n]
                                 (list 'if '(pos? i) (list 'let ['_ %] '(recur (dec i)))))
                           (list 'run! (list 'fn '[_] %) (list 'range n))
                           (list 'known/times n (list 'fn [] %)))]
    {:protocol (apply list 's/cat (repeat n protocol))
     :code (update-vals code #(vector (repeating (block %))))}))

(defn- side-by-side [left right]
  (assoc (joined 's/par [left right])
         :code (merge-with #(one-of (into %1 %2)
                                    [(list 'let ['helper (list 'a/thread (block %1))] (block %2)
                                           '(a/<!! helper))])
                           (:code left)
                           (:code right))))

(defn- stream
  "Any number of messages, and a close."
  [cast p q]
  (let [sort (payloads/a-sort)
        payload (payloads/member sort)
        out (channel p q)
        close (list 'a/close! out)]
    {:protocol (list (pick '[s/cat s/causal]) (list 's/* (arrow cast sort p q)) (list 's/close p q))
     :code {p (one-of [(list 'while '(u/coin) (put p q payload)) close]
                      [(list 'try (list 'dotimes '[_ 2] (put p q payload)) (list 'finally close))]
                      [(list 'loop
                             '[n 0]
                             (list 'if
                                   '(u/coin)
                                   (list 'let ['_ (put p q payload)] '(recur (inc n)))))
                       close]
                      (one-of [(list 'a/onto-chan! out [payload payload])]
                              [(list 'a/pipe (list 'a/to-chan! [payload]) out)]))
            q [(one-of (list 'while (list 'some? (take-from p q)))
                       (list 'loop
                             '[seen []]
                             (list 'if-some ['x (take-from p q)] '(recur (conj seen x)) 'seen))
                       (list 'a/<!! (list 'a/into [] out)))]}}))

(defn- part [{:keys [roles] :as cast} depth]
  (let [[p q r] (shuffled roles)
        inner #(part cast (dec depth))]
    (cond
      (and (pos? depth) (percent? 45))
      (one-of (joined (pick '[s/cat s/causal]) [(inner) (inner)])
              (choice cast p q (inner) (if (percent? 50) (inner) {:protocol '(s/end)}))
              (while-more cast p q (inner))
              (counted (inner))
              (side-by-side (inner) (inner)))

      (percent? 8) (one-of (computed cast p q) (called cast p q))
      (percent? 65) (message cast p q)
      (and r (percent? 60)) (one-of (relay cast p q r) (gather cast p q r) (scatter cast p q r))
      :else (one-of (relay cast p q p) (overlap cast p q) (reply-channel cast p q)
                    (mixed-choice cast p q)))))

(defn conversation
  "`cast` has the `:roles` and `:buffered?`, a set of pairs."
  [{:keys [roles] :as cast}]
  (let [[p q] (shuffled roles)
        parts (mapv (fn [_] (part cast (one-of 0 1 1 2))) (range (one-of 1 2 2 3)))
        ending (one-of nil nil nil (stream cast p q) (closing p q))]
    (joined (one-of 's/cat 's/causal) (cond-> parts ending (conj ending)))))
