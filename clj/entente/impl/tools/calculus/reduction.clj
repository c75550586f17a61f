(ns entente.impl.tools.calculus.reduction
  "The calculus's dynamic semantics: the steps that a program can take, rule by rule.

  It shares no code with the checker, so the tests can use it as the checker's reference."
  (:require
   [entente.impl.tools.calculus.expression :as expression]
   [entente.impl.tools.calculus.types :as types]))

(set! *warn-on-reflection* true)

(def ^:private err (types/term :err {}))

(defn- substitute
  "Replaces free variables by values, and the free recurs of a loop by that loop."
  [{:keys [label op] :as process} values loops]
  (let [within #(substitute % values loops)
        fill #(expression/substitute % values)]
    (case op
      :send (-> process (update :value fill) (update :then within))
      :receive (update process :then substitute (dissoc values (:variable process)) loops)
      :if (-> process (update :test fill) (update :then within) (update :else within))
      :loop (-> process
                (update :values #(mapv fill %))
                (update :body substitute (apply dissoc values (:variables process))
                        (dissoc loops label)))
      :recur (assoc (get loops label process) :values (mapv fill (:values process)))
      process)))

(defn- internal-step [{:keys [op] :as process}]
  (case op
    :if (if (expression/value-of (:test process)) (:then process) (:else process))
    :loop (substitute (:body process)
                      (zipmap (:variables process) (map expression/value-of (:values process)))
                      {(:label process) process})
    nil))

(defn- address [{:keys [channel from to]}]
  [(types/channel-name channel) from to])

(defn- communication [{:keys [delta processes] :as program} i j]
  (let [[sender receiver :as ends] [(processes i) (processes j)]
        [k from to] (address sender)
        value (expression/value-of (:value sender))
        sort (expression/sort-of {} value)
        after #(types/step (types/monitored-type (:channel %) (delta k)) [from to sort])
        type (and (= sort (:sort receiver)) (after receiver) (after sender))
        step {:processes [(inc i) (inc j)] :channel k :from from :to to :value value}]
    (if type
      (assoc step :program
             (-> program
                 (assoc-in [:delta k] type)
                 (update :processes assoc
                         i (:then sender)
                         j (substitute (:then receiver) {(:variable receiver) value} {}))))
      (assoc step
             :error (if (some #(types/cast-fails? (:channel %) (delta k)) ends) :cast :type)
             :program (update program :processes assoc i err j err)))))

(defn steps [{:keys [processes] :as program}]
  (let [numbered (map-indexed vector processes)]
    (concat (for [[i process] numbered
                  :let [reduct (internal-step process)]
                  :when reduct]
              {:processes [(inc i)] :program (assoc-in program [:processes i] reduct)})
            (for [[i sender] numbered
                  :when (= :send (:op sender))
                  [j receiver] numbered
                  :when (and (= :receive (:op receiver)) (= (address sender) (address receiver)))]
              (communication program i j)))))
