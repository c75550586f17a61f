(ns card-game
  "Knockout. Each round, every player left is dealt a card, and they show one of
  their two in turn, each naming who goes next. The lowest card is out.

  The protocols recur over sets of players. The channels are linked to a bare
  monitor, as in a Discourje program."
  (:require
   [entente.async :as a]
   [entente.spec :as s]
   [entente.util :as u])
  (:import
   (java.util ArrayList Collections Random)))

(set! *warn-on-reflection* true)

(s/defroles ::dealer ::player)

(defrecord Card [rank])

(s/defsession ::deal [players]
  (s/par-every [i players]
    (s/--> Card ::dealer (::player i))))

;; The turn passes with the set of those who still wait for theirs.
(s/defsession ::turns [i waiting]
  (s/--> Card (::player i) ::dealer)
  (s/if (seq waiting)
    (s/alt-every [j waiting]
      (s/--> #{(disj waiting j)} (::player i) (::player j))
      (::turns j (disj waiting j)))))

(s/defsession ::rounds [players]
  (s/if (next players)
    [(::deal players)
     (s/alt-every [i players]
       (s/--> #{(disj players i)} ::dealer (::player i))
       (::turns i (disj players i)))
     (s/alt-every [i players]
       (s/close ::dealer (::player i))
       (::rounds (disj players i)))]
    (s/close ::dealer (::player (first players)))))

(s/defsession ::game [players]
  (::deal players)
  (::rounds players))

(defn- take-seat
  "A card joins the hand. A set is the turn, and holds the players who have not had theirs."
  [table peers i players]
  (a/go-loop [hand []]
    (let [[message] (a/alts! (cons (table nil i) (u/takes peers (disj players i) i)))]
      (cond
        (instance? Card message) (recur (conj hand message))
        (set? message) (let [[low high] (sort-by :rank hand)]
                         (a/>! (table i nil) high)
                         (when-let [j (first message)]
                           (a/>! (peers i j) (disj message j)))
                         (recur [low]))))))

(defn- deal! [table players deck]
  (doseq [[i card] (map vector players deck)]
    (a/>!! (table nil i) card))
  (drop (count players) deck))

(defn- loser-of-round [table players]
  (a/>!! (table nil (first players)) (disj players (first players)))
  (let [shown (vec (repeatedly (count players) #(a/alts!! (u/takes table players nil))))]
    (u/putter-id table (second (apply min-key (comp :rank first) shown)))))

(defn- shuffled-deck [size seed]
  (doto (ArrayList. ^java.util.Collection (map ->Card (range size)))
    (Collections/shuffle (Random. seed))))

(defn play
  "Returns the n players in the order they went out. The last is the winner."
  [n seed]
  (let [players (into (sorted-set) (range n))
        monitor (a/monitor (game players))
        table (doto (u/star a/chan nil players) (u/link-star dealer player monitor))
        peers (doto (u/mesh a/chan players) (u/link-mesh player monitor))]
    (run! #(take-seat table peers % players) players)
    (loop [left players
           deck (deal! table players (shuffled-deck (* n (inc n)) seed))
           out []]
      (if (empty? left)
        (do (a/finish! monitor) out)
        (let [deck (cond->> deck (next left) (deal! table left))
              loser (if (next left) (loser-of-round table left) (first left))]
          (a/close! (table nil loser))
          (recur (disj left loser) deck (conj out loser)))))))

(defn -main [& _]
  (println "Out, in order:" (play 4 1)))
