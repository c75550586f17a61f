;; Models of the caller of an entry point. The whim is a peer, whose closing decides when the caller
;; has sent enough. `m/try-late` is an alts that gives up only when nothing else can happen, so a
;; caller that uses it is never a finding itself.

(m/caller.send [c most put]
  (loop [left most]
    (when (and (pos? left) (some? (m/take-quietly (m/caller.whim))) (put c (m/something)))
      (recur (dec left)))))

;; A message may hold a channel for a reply, which is then the caller's to use.
(m/caller.read [c take]
  (loop []
    (when-some [message (take c)]
      (m/caller.keep message)
      (recur))))

(m/caller.offer [c value]
  (m/try-late [c value]))

;; A peer that is sent a reply channel may answer with a put that waits. Only then does it get the
;; channel to use as it likes, since that hides whether anything waits there.
(m/caller.request [put peer message reply]
  (let [sent (put peer message)]
    (when (true? sent)
      (m/caller.spawn reply (fn []
                              (when (some? (m/take-quietly (m/caller.whim)))
                                (m/callers-reply reply (m/something)))
                              (m/put-result peer reply))))
    sent))

;; Waiting for ever on a channel is a finding only if the code closes that on some path. Many
;; functions give back a channel for one value, and never close it.
(m/caller.attend [c]
  (let [uses (m/caller.uses c)
        puts? (nth uses 0)
        takes? (nth uses 1)
        closes? (nth uses 2)]
    (cond
      (and puts? takes?) (m/caller.keep c)
      puts? (m/caller.spawn c (fn [] (m/caller.read c (if closes? m/callers-take m/try-late))))
      (and takes? closes?) (m/caller.spawn c (fn []
                                               (m/caller.send c 3 m/callers-put)
                                               (m/caller.keep c)))
      takes? (m/caller.keep c)
      closes? (m/caller.spawn c (fn [] (m/caller.read c m/try-late))))))

;; The caller of a function reads each output to its end, or treats a map with a stop function as a
;; component. Anything else is for it to use as it likes.
(m/use-result [result]
  (if-some [stop (m/caller.stop-function result)]
    (do (m/use-component result)
        (stop)
        (m/caller.keep result))
    (let [sorted (m/caller.sort-out result)]
      (m/for-each m/caller.attend (first sorted))
      (m/caller.keep (second sorted)))))

;; The owner of a component reads its outputs and sends it up to two messages, but closes nothing.
(m/use-component [component]
  (let [channels (first (m/caller.sort-out component))
        only (fn [index other]
               (filterv (fn [c] (and (nth (m/caller.uses c) index)
                                     (not (nth (m/caller.uses c) other))))
                        channels))]
    (m/for-each (fn [c] (m/caller.spawn c (fn [] (m/caller.read c m/try-late)))) (only 0 1))
    (m/for-each (fn [c] (m/caller.send c 2 m/caller.offer)) (only 1 0))))
