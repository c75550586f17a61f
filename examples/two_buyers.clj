(ns two-buyers
  "Ann asks a seller for a price and tells Ben what she will pay. Ben then buys or declines."
  (:require
   [entente.async :as a]
   [entente.gradual :as g]
   [entente.spec :as s]))

(s/defroles ::ann ::ben ::seller)

(s/defsession ::purchase []
  (s/--> String ::ann ::seller)
  (s/--> Long ::seller ::ann)
  (s/--> Long ::ann ::ben)
  (s/alt [(s/--> :buy ::ben ::seller) (s/--> String ::seller ::ben)]
         (s/--> :decline ::ben ::seller)))

(g/defn ann [k title]
  (a/>!! (k ::ann ::seller) title)
  (a/>!! (k ::ann ::ben) (quot (a/<!! (k ::seller ::ann)) 2)))

(g/defn ben [k budget]
  (if (<= (a/<!! (k ::ann ::ben)) budget)
    (do (a/>!! (k ::ben ::seller) :buy)
        (a/<!! (k ::seller ::ben)))
    (do (a/>!! (k ::ben ::seller) :decline)
        :declined)))

(g/defn seller [k price-of]
  (let [title (a/<!! (k ::ann ::seller))]
    (a/>!! (k ::seller ::ann) (price-of title))
    (when (= :buy (a/<!! (k ::ben ::seller)))
      (a/>!! (k ::seller ::ben) (str title " ships on Monday")))))

(defn buy
  "Proved for any budget, so no message is checked at run time."
  [budget]
  (g/session [k ::purchase]
    (g/static (a/thread (ann k "Emma"))
              (a/thread (seller k {"Emma" 30}))
              (ben k budget))))

(defn report
  "The same with a function of prices that the checker cannot see into, if given."
  ([]
   (g/check [k ::purchase]
     (a/thread (ann k "Emma"))
     (a/thread (seller k {"Emma" 30}))
     (ben k (rand-int 100))))
  ([price-of]
   (g/check [k ::purchase]
     (a/thread (ann k "Emma"))
     (a/thread (seller k price-of))
     (ben k (rand-int 100)))))
