(ns bench.checker.models
  "Writes the models of bench/promela, step for step, as programs for the checker.

  States have names here, which `program` turns into ids."
  (:require
   [entente.spec :as s]))

(set! *warn-on-reflection* true)

(defn- put [channel bit to]
  {:op :select :branches [{:op :put :channel channel :payload (inc (long bit)) :to to}]})

(defn- receive [channel on-zero on-one]
  {:op :select
   :branches [{:op :take :channel channel :on [{:payload 1 :to on-zero} {:payload 2 :to on-one}]}]})

(defn- either [& states]
  {:op :choice :to states})

(defn- program
  "`states` maps names to operations that refer to names. Each of `starts` becomes a process."
  [buffer-sizes states starts]
  (let [spawns (map-indexed (fn [i start]
                              [[:main i] {:op :spawn :child start :to [:main (inc (long i))]}])
                            starts)
        all (concat spawns [[[:main (count starts)] {:op :end}]] states)
        id (zipmap (map first all) (range))
        resolve-names (fn resolve-names [{:keys [branches child on op to] :as form}]
                        (cond-> form
                          to (assoc :to (if (= :choice op) (map id to) (id to)))
                          child (update :child id)
                          branches (-> (update :branches #(map resolve-names %)) (assoc :site 0))
                          on (update :on #(map resolve-names %))))]
    {:version 1
     :session false
     :budget 50000000
     :main 0
     :sites [{}]
     :channels (for [size buffer-sizes] {:buffer :fixed :size size})
     :payloads [{} {} {}]
     :states (mapv #(resolve-names (second %)) all)}))

(defn philosophers [{n :N lefties :LEFTIES}]
  (program (repeat n 1)
           (for [i (range n)
                 :let [[a b] (cond-> [i (mod (inc i) n)] (< i lefties) reverse)]
                 [step op] [[0 (put a 0 [i 1])]
                            [1 (put b 0 [i 2])]
                            [2 (receive a [i 3] [i 3])]
                            [3 (receive b [i 0] [i 0])]]]
             [[i step] op])
           (for [i (range n)] [i 0])))

(defn- forward [i in out on-zero]
  {[i :take] (receive in on-zero [i 1])
   [i 0] (put out 0 [i :take])
   [i 1] (put out 1 [i :take])})

(defn ring [{n :N}]
  (program (repeat n 1)
           (mapcat #(assoc (forward % % (mod (inc %) n) [% :flip]) [% :flip] (either [% 0] [% 1]))
                   (range n))
           (for [i (range n)] [i (if (even? i) 0 :take)])))

(defn commit [{n :N}]
  (let [votes n
        participant (fn [i]
                      {[i :wait] (receive i [i :think] [i :think])
                       [i :think] (either [i 0] [i 1])
                       [i 0] (put votes 0 [i :voted])
                       [i 1] (put votes 1 [i :voted])
                       [i :voted] (receive i [i :wait] [i :wait])})
        coordinator (fn [i]
                      (let [after (fn [phase bit otherwise]
                                    (if (< (inc i) n) [phase (inc i) bit] otherwise))]
                        (into {[:ask i 0] (put i 0 (after :ask 0 [:count 0 1]))}
                              (for [all [0 1]
                                    state [[[:count i all]
                                            (receive votes
                                                     (after :count 0 [:tell 0 0])
                                                     (after :count all [:tell 0 all]))]
                                           [[:tell i all]
                                            (put i all (after :tell all [:ask 0 0]))]]]
                                state))))]
    (program (concat (repeat n 1) [n])
             (mapcat #(merge (participant %) (coordinator %)) (range n))
             (cons [:ask 0 0] (for [i (range n)] [i :wait])))))

(defn gather-protocol [{n :N}]
  (s/* (s/par-every [i (range n)]
         (s/-->> Long "master" ("worker" i))
         (s/-->> Long ("worker" i) "master"))))

(defn gather [{n :N}]
  (let [workers (for [i (range n)] (str "worker[" i "]"))
        states (fn [i]
                 {[:give i] (put i 0 (if (< (inc i) n) [:give (inc i)] [:gather 0]))
                  [:gather i] (let [after (if (< (inc i) n) [:gather (inc i)] [:give 0])]
                                (receive (+ n i) after after))
                  [i :wait] (receive i [i :think] [i :think])
                  [i :think] (either [i 0] [i 1])
                  [i 0] (put (+ n i) 0 [i :wait])
                  [i 1] (put (+ n i) 1 [i :wait])})]
    (-> (program (repeat (* 2 n) 1)
                 (mapcat states (range n))
                 (cons [:give 0] (for [i (range n)] [i :wait])))
        (update :channels (partial map-indexed #(assoc %2 :link %1)))
        (assoc :session true
               :links (concat (for [worker workers] {:from "master" :to worker})
                              (for [worker workers] {:from worker :to "master"}))
               :payloads [{} {:is ["Long"]} {:is ["Long"]}]))))

(defn pipeline [{n :N}]
  (program (repeat (inc n) 2)
           (concat {[:source] (either [:source 0] [:source 1])
                    [:source 0] (put 0 0 [:source])
                    [:source 1] (put 0 1 [:source])
                    [:sink] (receive n [:sink] [:sink])}
                   (mapcat #(forward % % (inc %) [% 0]) (range n)))
           (concat [[:source] [:sink]] (for [i (range n)] [i :take]))))
