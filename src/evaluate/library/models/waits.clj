;; Models of the waits that are not channel operations. Each object is a handle round channels.
;;
;; A model named m/Class.member stands for that member, and m/Class.new for the constructor. Using
;; any other member makes the object's channels escape.

;; These hold [value] in a signal, which is a promise-chan. A future that has thrown leaves it
;; closed and empty. One that has returned holds [value :computed]. Reading that inside `try` may
;; still throw, since a call in the future was only assumed to return.
(m/promise [] (m/handle :promise (m/signal)))
(m/deliver [p x] (m/put-result (m/content p) [x]) (m/anything))
(m/realized? [p] (not (m/handle? :nothing (m/try-take (m/content p)))))
(m/outcome [result]
           (cond (m/unknown? result) (m/anything)
                 result (do (when (next result) (m/look-at)) (nth result 0))
                 :else (throw (new java.util.concurrent.ExecutionException))))
(m/promise.deref ([p] (m/outcome (m/wait (m/content p))))
                 ([p _ late]
                  (let [chosen (m/wait-a-while (m/content p))]
                    (if chosen (m/outcome (first chosen)) late))))
(m/wait-a-while [c]
                (let [timer (a/timeout 1)
                      chosen (a/alts!! [c timer])]
                  (when-not (= timer (second chosen)) [(first chosen)])))
(m/future [] (m/handle :future (m/signal)))
(m/future-call [f] (let [p (m/future)] (m/spawn (fn [] [(f) :computed]) (m/content p)) p))
(m/future.get [p] (m/promise.deref p))
(m/future.isDone [p] (m/realized? p))
(m/CompletableFuture.new [] (m/handle :CompletableFuture (m/signal)))
(m/CompletableFuture.get [p] (m/promise.deref p))
(m/CompletableFuture.join [p] (m/promise.deref p))
(m/CompletableFuture.complete [p x] (boolean (m/deliver p x)))
(m/CompletableFuture.isDone [p] (m/realized? p))

;; A size that is not known is assumed to throw, as any call that is not computed is.
(m/refuse-below [least n]
  (cond (m/unknown? n) (m/look-at)
        (< n least) (throw (new java.lang.IllegalArgumentException))))

;; A thread is [task ended started]. An atom for each could not be counted, so `started` is nil in
;; an attempt that counts.
(m/Thread.new ([f] (m/handle :Thread [(m/task f) (m/signal) (when (m/searching?) (m/atom false))]))
              ([f name] (if (string? name) (m/Thread.new f) (m/escape :interop f name))))
(m/task [f] (if (fn? f) f (fn [] (m/escape :interop f))))
(m/Thread.start [t]
  (let [task (first (m/content t))
        started (nth (m/content t) 2)]
    (cond (nil? started) (m/look-at)
          (first (m/exchange started (constantly true)))
          (throw (new java.lang.IllegalThreadStateException)))
    (m/spawn (fn [] (task) nil) (second (m/content t)))
    nil))
(m/may-have-started? [t] (if-some [started (nth (m/content t) 2)] (m/deref started) true))
(m/Thread.join [t] (when (m/may-have-started? t) (m/wait (second (m/content t)))) nil)
(m/Thread.setDaemon [t _] (when (m/may-have-started? t) (m/look-at)) nil)
(m/Thread.setName [_ _] nil)

;; The compiler may pick the `submit` that takes a Runnable, whose future gives nil.
(m/submitted [f]
  (let [task (m/task f)]
    (fn [] (let [value (task)] (when (m/anything) value)))))

;; A pool is [tasks stopped]. Each thread passes its tasks to a process, so that a throw ends only
;; that. `stopped` closes once all threads have.
(m/Executors.newFixedThreadPool
  [n]
  (m/refuse-below 1 n)
  (let [tasks (m/chan 1000000000)
        stopped (m/CountDownLatch.new n)
        work (fn []
               (m/each-taken tasks
                             (fn [task]
                               (m/spawn (fn [] [((first task)) :computed]) (second task))
                               (m/take (second task))))
               (m/CountDownLatch.countDown stopped))]
    (m/for-each (fn [_] (m/spawn work nil)) (range n))
    (m/handle :pool [tasks stopped])))
(m/Executors.newSingleThreadExecutor [] (m/Executors.newFixedThreadPool 1))
(m/Executors.newCachedThreadPool [] (m/handle :open-pool (m/atom true)))
(m/Executors.newVirtualThreadPerTaskExecutor [] (m/Executors.newCachedThreadPool))
(m/open-pool.submit [pool f] (m/start-task pool (m/submitted f)))
(m/start-task [pool task]
  (if (m/deref (m/content pool))
    (m/future-call task)
    (throw (new java.util.concurrent.RejectedExecutionException))))
(m/open-pool.execute [pool f] (m/start-task pool (m/task f)) nil)
(m/open-pool.shutdown [pool] (m/reset! (m/content pool) false) nil)
(m/pool.submit [pool f] (m/queue-task pool (m/submitted f)))
(m/queue-task [pool task]
  (let [p (m/future)]
    (if (m/put-result (first (m/content pool)) [task (m/content p)])
      p
      (throw (new java.util.concurrent.RejectedExecutionException)))))
(m/pool.execute [pool f] (m/queue-task pool (m/task f)) nil)
(m/pool.shutdown [pool] (m/close-result (first (m/content pool))))
(m/pool.awaitTermination [pool n unit] (m/CountDownLatch.await (second (m/content pool)) n unit))

;; A latch is [count zero], of which the second closes when the first gets to 0.
(m/CountDownLatch.new [n]
                      (m/refuse-below 0 n)
                      (let [zero (m/signal)]
                        (when-not (pos? n) (m/close-result zero))
                        (m/handle :CountDownLatch [(m/atom n) zero])))
(m/CountDownLatch.countDown [latch]
                            (let [down (fn [n] (if (pos? n) (dec n) n))]
                              (when-not (pos? (second (m/exchange (first (m/content latch)) down)))
                                (m/close-result (second (m/content latch))))))
(m/CountDownLatch.await ([latch] (m/wait (second (m/content latch))) nil)
                        ([latch _ _] (some? (m/wait-a-while (second (m/content latch))))))

;; These are a channel with one message for each permit.
(m/permits [n]
           (let [c (m/permit-chan 1000000000)]
             (m/for-each (fn [_] (m/put-result c true)) (range n))
             c))
(m/Semaphore.new ([n] (if (or (m/unknown? n) (neg? n))
                        (m/escape :interop)
                        (m/handle :Semaphore (m/permits n))))
                 ([n _] (m/Semaphore.new n)))
(m/Semaphore.acquire [s] (m/wait-briefly (m/content s)) nil)
(m/Semaphore.release [s] (m/put-result (m/content s) true) nil)
(m/ReentrantLock.new ([] (m/handle :ReentrantLock (m/permits 1)))
                     ([_] (m/ReentrantLock.new)))
(m/ReentrantLock.lock [lock]
                      (when-not (m/holds? lock) (m/wait-briefly (m/content lock)))
                      (m/hold lock))
(m/ReentrantLock.unlock [lock]
                        (when-not (m/holds? lock)
                          (throw (new java.lang.IllegalMonitorStateException)))
                        (m/let-go lock)
                        (when-not (m/holds? lock) (m/put-result (m/content lock) true))
                        nil)

;; An object gets a channel only to tell it from others.
(m/Object.new []
  (m/handle :Object (m/cell)))

;; The channel of an object's monitor has a message in it while the monitor is held.
(m/lock.monitor-enter [lock]
  (when-not (m/holds? lock)
    (m/wait-to-put lock true))
  (m/hold lock))

(m/lock.monitor-exit [lock]
  (m/let-go lock)
  (when-not (m/holds? lock)
    (m/take-left lock))
  nil)

;; A delay is a one-slot channel. It holds its function, and later [value] or [nil exception].
(m/Delay.new [f]
  (m/handle :Delay (m/holding-quietly (m/chan 1) (m/handle :pending f))))

(m/holding-quietly [c x]
  (m/put-result c x)
  c)

(m/Delay.deref [delay]
  (let [held (m/wait-briefly (m/content delay))
        outcome (cond
                  (m/handle? :pending held) (try [((m/content held))]
                                                 (catch java.lang.Throwable e
                                                   (when (m/assumed? e) (m/unreachable))
                                                   [nil e]))
                  (or (m/unknown? held) (nil? held)) [(m/unfollowed)]
                  :else held)]
    (m/put-result (m/content delay) outcome)
    (if (second outcome) (throw (second outcome)) (first outcome))))
