package entente.impl.runtime.simulation;

import clojure.lang.Agent;
import clojure.lang.IFn;
import clojure.lang.ISeq;
import clojure.lang.Keyword;
import clojure.lang.Reflector;
import java.time.Duration;
import java.time.Instant;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.BooleanSupplier;

/**
 * What compiled Clojure calls, once a simulation has run, in place of Java's clocks, sleeps,
 * latches and futures. Promises, {@code future} and {@code rand} are written with those.
 *
 * <p>On a thread that is not simulated, each of these only makes the original call.
 */
public final class ProgramCalls {
  private static final Keyword FUTURE = Keyword.intern("future");
  private static final Keyword WAIT = Keyword.intern("wait");
  private static final Keyword LOCK = Keyword.intern("lock");

  private static final String HAND_OVERS = "execute|schedule.*|submit";

  private ProgramCalls() {}

  private static SimulatedProcess simulated() {
    SimulatedProcess process = SimulatedProcess.current();
    if (process != null) {
      process.reclaimTurn();
    }
    return process;
  }

  // Time

  @Replaces(System.class)
  public static long currentTimeMillis() {
    SimulatedProcess process = simulated();
    return process == null ? System.currentTimeMillis() : process.run.clock.currentTimeMillis();
  }

  @Replaces(System.class)
  public static long nanoTime() {
    SimulatedProcess process = simulated();
    return process == null ? System.nanoTime() : process.run.clock.nanoTime();
  }

  @Replaces(Instant.class)
  public static Instant now() {
    return simulated() == null ? Instant.now() : Instant.ofEpochMilli(currentTimeMillis());
  }

  @Replaces(Thread.class)
  public static void sleep(long milliseconds) throws InterruptedException {
    if (milliseconds < 0 || !slept(TimeUnit.MILLISECONDS.toNanos(milliseconds))) {
      Thread.sleep(milliseconds);
    }
  }

  @Replaces(Thread.class)
  public static void sleep(long milliseconds, int nanos) throws InterruptedException {
    if (milliseconds < 0 || !slept(TimeUnit.MILLISECONDS.toNanos(milliseconds))) {
      Thread.sleep(milliseconds, nanos);
    }
  }

  @Replaces(Thread.class)
  public static void sleep(Duration duration) throws InterruptedException {
    if (!slept(TimeUnit.NANOSECONDS.convert(duration))) {
      Reflector.invokeStaticMethod(Thread.class, "sleep", new Object[] {duration});
    }
  }

  @Replaces(TimeUnit.class)
  public static void sleep(TimeUnit unit, long time) throws InterruptedException {
    if (!slept(unit.toNanos(time))) {
      unit.sleep(time);
    }
  }

  private static boolean slept(long nanos) throws InterruptedException {
    SimulatedProcess process = simulated();
    if (process != null) {
      process.run.noteOperation(process, 0, nanos <= 0);
      process.await(null, VirtualClock.Kind.PROGRAM, nanos);
    }
    return process != null;
  }

  // Random numbers

  @Replaces(Math.class)
  public static double random() {
    SimulatedProcess process = simulated();
    return process == null ? Math.random() : process.run.random().nextDouble();
  }

  @Replaces(Collections.class)
  public static void shuffle(List<?> list) {
    SimulatedProcess process = simulated();
    if (process == null) {
      Collections.shuffle(list);
    } else {
      Collections.shuffle(list, process.run.random());
    }
  }

  // Latches, and so promises

  @Replaces(CountDownLatch.class)
  public static void countDown(CountDownLatch latch) {
    SimulatedProcess process = simulated();
    if (process != null) {
      process.point();
    }
    latch.countDown();
    if (process != null) {
      process.run.noteOperation(process, 0, false);
      process.point();
    }
  }

  @Replaces(CountDownLatch.class)
  public static long getCount(CountDownLatch latch) {
    poll();
    return latch.getCount();
  }

  @Replaces(CountDownLatch.class)
  public static void await(CountDownLatch latch) throws InterruptedException {
    SimulatedProcess process = simulated();
    if (process == null) {
      latch.await();
    } else {
      waitUntil(process, () -> latch.getCount() == 0, null, 0);
    }
  }

  @Replaces(CountDownLatch.class)
  public static boolean await(CountDownLatch latch, long time, TimeUnit unit)
      throws InterruptedException {
    SimulatedProcess process = simulated();
    return process == null
        ? latch.await(time, unit)
        : waitUntil(process, () -> latch.getCount() == 0, unit, time);
  }

  private static void poll() {
    SimulatedProcess process = simulated();
    if (process != null) {
      process.run.noteOperation(process, 0, true);
      process.point();
    }
  }

  /** Without a unit there is no time limit. */
  private static boolean waitUntil(
      SimulatedProcess process, BooleanSupplier condition, TimeUnit unit, long time)
      throws InterruptedException {
    boolean isPoll = unit != null && time <= 0;
    process.arriveAt(WAIT, process.locate());
    process.run.noteOperation(process, 0, isPoll);
    if (process.kind == SimulatedProcess.GO && !isPoll && !condition.getAsBoolean()) {
      process.report(Fault.BLOCKING_IN_GO, null);
    }
    return unit == null
        ? process.await(condition, null, 0)
        : process.await(condition, VirtualClock.Kind.PROGRAM, unit.toNanos(time));
  }

  // Futures

  private static final class SimulatedFuture<T> extends FutureTask<T> {
    SimulatedFuture(Callable<T> task) {
      super(task);
    }
  }

  @Replaces({ExecutorService.class, ThreadPoolExecutor.class, ScheduledExecutorService.class})
  public static <T> Future<T> submit(ExecutorService executor, Callable<T> task) {
    SimulatedProcess process = simulated();
    if (process == null || executor != Agent.soloExecutor) {
      noteHandOver();
      return executor.submit(task);
    }
    FutureTask<T> future = new SimulatedFuture<>(task);
    process.spawn(FUTURE, future);
    process.point();
    return future;
  }

  @Replaces(Future.class)
  public static boolean isDone(Future<?> future) {
    if (future instanceof SimulatedFuture) {
      poll();
    }
    return future.isDone();
  }

  @Replaces(Future.class)
  public static Object get(Future<?> future) throws InterruptedException, ExecutionException {
    SimulatedProcess process = simulated();
    if (process != null && future instanceof SimulatedFuture) {
      waitUntil(process, future::isDone, null, 0);
    }
    return future.get();
  }

  @Replaces(Future.class)
  public static Object get(Future<?> future, long time, TimeUnit unit)
      throws InterruptedException, ExecutionException, TimeoutException {
    SimulatedProcess process = simulated();
    if (process != null
        && future instanceof SimulatedFuture
        && !waitUntil(process, future::isDone, unit, time)) {
      throw new TimeoutException();
    }
    return future.get(time, unit);
  }

  // Locks

  @Replaces({ReentrantLock.class, Lock.class})
  public static void lock(Lock lock) {
    SimulatedProcess process = simulated();
    if (process != null && lock.getClass() == ReentrantLock.class) {
      ReentrantLock plain = (ReentrantLock) lock;
      boolean interrupted = false;
      process.point();
      boolean isOwn = process.run.locks.contains(lock);
      while (isOwn && plain.isLocked() && !plain.isHeldByCurrentThread()) {
        process.arriveAt(LOCK, process.locate());
        try {
          process.await(() -> !plain.isLocked(), null, 0);
        } catch (InterruptedException interrupt) {
          interrupted = true;
        }
      }
      process.run.locks.add(lock);
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
    lock.lock();
  }

  // Work for threads that are not simulated

  private static void noteHandOver() {
    SimulatedProcess process = simulated();
    if (process != null) {
      process.noteOutsider(Outsiders.THREAD);
    }
  }

  @Replaces({ExecutorService.class, ThreadPoolExecutor.class, ScheduledExecutorService.class})
  public static Future<?> submit(ExecutorService executor, Runnable task) {
    noteHandOver();
    return executor.submit(task);
  }

  @Replaces({
    Executor.class,
    ExecutorService.class,
    ThreadPoolExecutor.class,
    ScheduledExecutorService.class
  })
  public static void execute(Executor executor, Runnable task) {
    noteHandOver();
    executor.execute(task);
  }

  @Replaces(ScheduledExecutorService.class)
  public static ScheduledFuture<?> schedule(
      ScheduledExecutorService executor, Runnable task, long delay, TimeUnit unit) {
    noteHandOver();
    return executor.schedule(task, delay, unit);
  }

  @Replaces(Agent.class)
  public static Object dispatch(Agent agent, IFn action, ISeq arguments, Executor executor) {
    noteHandOver();
    return agent.dispatch(action, arguments, executor);
  }

  // The commonest of these calls, when they are written without type hints

  @Replaces(value = Reflector.class, texts = "sleep")
  public static Object invokeStaticMethod(Class<?> owner, String name, Object[] arguments) {
    boolean isSimulated = simulated() != null && owner == Thread.class && name.equals("sleep");
    return Reflector.invokeStaticMethod(isSimulated ? ProgramCalls.class : owner, name, arguments);
  }

  @Replaces(
      value = Reflector.class,
      texts = {"await", "countDown", "lock"})
  public static Object invokeNoArgInstanceMember(Object target, String name, boolean isField) {
    return isReplaced(target, name)
        ? Reflector.invokeStaticMethod(ProgramCalls.class, name, new Object[] {target})
        : Reflector.invokeNoArgInstanceMember(target, name, isField);
  }

  @Replaces(
      value = Reflector.class,
      texts = {"await", "execute", "schedule", "submit"})
  public static Object invokeInstanceMethod(Object target, String name, Object[] arguments) {
    if (isReplaced(target, name) && arguments.length == 2) {
      Object[] all = {target, arguments[0], arguments[1]};
      return Reflector.invokeStaticMethod(ProgramCalls.class, name, all);
    } else if (simulated() != null && target instanceof Executor && name.matches(HAND_OVERS)) {
      noteHandOver();
    }
    return Reflector.invokeInstanceMethod(target, name, arguments);
  }

  private static boolean isReplaced(Object target, String name) {
    return simulated() != null
        && (target instanceof CountDownLatch && (name.equals("await") || name.equals("countDown"))
            || target instanceof ReentrantLock && name.equals("lock"));
  }
}
