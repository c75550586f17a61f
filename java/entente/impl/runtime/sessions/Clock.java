package entente.impl.runtime.sessions;

import entente.impl.runtime.simulation.RuntimeCalls;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/**
 * The timer that all sessions share. Its threads end when there is nothing to do. In a simulation,
 * tasks run in that one's virtual time instead.
 */
public final class Clock {
  private static final ScheduledThreadPoolExecutor TIMER =
      new ScheduledThreadPoolExecutor(1, Clock::newThread);

  private static final ExecutorService HELPERS =
      new ThreadPoolExecutor(
          0, Integer.MAX_VALUE, 1, TimeUnit.SECONDS, new SynchronousQueue<>(), Clock::newThread);

  static {
    TIMER.setRemoveOnCancelPolicy(true);
    TIMER.setKeepAliveTime(10, TimeUnit.SECONDS);
    TIMER.allowCoreThreadTimeOut(true);
  }

  private Clock() {}

  /** Runs a task later, on a thread of its own, so it may block or run users' code. */
  public static Future<?> after(double milliseconds, Runnable task) {
    return RuntimeCalls.isSimulated()
        ? RuntimeCalls.schedule(nanos(milliseconds), false, task)
        : brieflyAfter(milliseconds, () -> now(task));
  }

  /** Runs a task later on the timer's own thread, which it must not hold up. */
  static Future<?> brieflyAfter(double milliseconds, Runnable task) {
    return RuntimeCalls.isSimulated()
        ? RuntimeCalls.schedule(nanos(milliseconds), true, task)
        : TIMER.schedule(task, nanos(milliseconds), TimeUnit.NANOSECONDS);
  }

  private static long nanos(double milliseconds) {
    return (long) (1e6 * milliseconds);
  }

  /** Runs a task on a thread of its own. */
  public static void now(Runnable task) {
    if (RuntimeCalls.isSimulated()) {
      RuntimeCalls.schedule(0, false, task);
    } else {
      HELPERS.execute(task);
    }
  }

  private static Thread newThread(Runnable task) {
    Thread thread = new Thread(task, "entente-timer");
    thread.setDaemon(true);
    return thread;
  }
}
