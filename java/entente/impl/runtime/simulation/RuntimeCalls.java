package entente.impl.runtime.simulation;

import clojure.lang.Keyword;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** The clock and the waits of Entente's own runtime. They are real, except in a simulation. */
public final class RuntimeCalls {
  private static final Keyword WAIT = Keyword.intern("wait");

  /** Virtual time passes only when no process can run, so there is no use in looking sooner. */
  private static final long SHORTEST_POLL_NANOS = TimeUnit.MILLISECONDS.toNanos(50);

  private RuntimeCalls() {}

  private static SimulatedProcess simulated() {
    Thread thread = Thread.currentThread();
    return thread instanceof Carrier ? ((Carrier) thread).process : null;
  }

  public static boolean isSimulated() {
    return simulated() != null;
  }

  public static long nanoTime() {
    return isSimulated() ? ProgramCalls.nanoTime() : System.nanoTime();
  }

  public static void park(Object blocker) {
    SimulatedProcess process = simulated();
    if (process == null) {
      LockSupport.park(blocker);
    } else {
      process.park();
    }
  }

  public static void unpark(Thread thread) {
    SimulatedProcess process = thread instanceof Carrier ? ((Carrier) thread).tenant : null;
    if (process == null || ((Carrier) thread).exempt) {
      LockSupport.unpark(thread);
    } else {
      process.unpark();
    }
  }

  /** Pauses a loop that waits for other threads to get on. */
  public static void pause(long nanos) {
    SimulatedProcess process = simulated();
    if (process == null) {
      LockSupport.parkNanos(nanos);
      return;
    }
    boolean interrupted = Thread.interrupted();
    try {
      process.await(null, VirtualClock.Kind.POLL, Math.max(nanos, SHORTEST_POLL_NANOS));
    } catch (InterruptedException interrupt) {
      interrupted = true;
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /**
   * For a simulated thread: one round of a loop that waits for the condition. False if the time ran
   * out. {@code isProgramsWait} says that the program asked for this wait, and not its session.
   */
  public static boolean poll(BooleanSupplier condition, long milliseconds, boolean isProgramsWait)
      throws InterruptedException {
    SimulatedProcess process = simulated();
    long nanos = TimeUnit.MILLISECONDS.toNanos(milliseconds);
    process.arriveAt(isProgramsWait ? WAIT : null, isProgramsWait ? process.locate() : null);
    return process.await(condition, VirtualClock.Kind.POLL, nanos);
  }

  /**
   * For a simulated thread: runs the task as a process, after this much virtual time. A task that
   * {@code repeats} for as long as processes wait does not keep the run alive.
   */
  public static Future<?> schedule(long nanos, boolean repeats, Runnable task) {
    SimulatedProcess process = simulated();
    process.reclaimTurn();
    Run run = process.run;
    VirtualClock.Kind kind = repeats ? VirtualClock.Kind.POLL : VirtualClock.Kind.SESSION;
    VirtualClock.Timer timer = run.clock.set(kind, nanos, () -> run.spawnInternal(task));
    return new FutureTask<Void>(task, null) {
      @Override
      protected void done() {
        run.perform(() -> run.clock.cancel(timer));
      }
    };
  }

  /** True for the thread of a simulated process, whose state and stack do not show its waits. */
  public static boolean isSimulated(Thread thread) {
    return thread instanceof Carrier;
  }

  /** True if a simulated thread sleeps, or waits for a promise, a future or a latch. */
  public static boolean waitsInterruptibly(Thread thread, boolean orTimed) {
    SimulatedProcess process = ((Carrier) thread).tenant;
    return process != null && process.waitsInterruptibly(orTimed);
  }
}
