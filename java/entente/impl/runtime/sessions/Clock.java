package entente.impl.runtime.sessions;

import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** The timer that all sessions share. Its threads end when there is nothing to do. */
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

  /** The time by which deadlines are set, in nanoseconds from some fixed origin. */
  public static long nanoTime() {
    return System.nanoTime();
  }

  /** Runs a task later, on a thread of its own, so it may block or run users' code. */
  public static Future<?> after(double milliseconds, Runnable task) {
    return brieflyAfter(milliseconds, () -> now(task));
  }

  /** Runs a task later on the timer's own thread, which it must not hold up. */
  static Future<?> brieflyAfter(double milliseconds, Runnable task) {
    return TIMER.schedule(task, (long) (1000 * milliseconds), TimeUnit.MICROSECONDS);
  }

  /** Runs a task on a thread of its own. */
  public static void now(Runnable task) {
    HELPERS.execute(task);
  }

  private static Thread newThread(Runnable task) {
    Thread thread = new Thread(task, "entente-timer");
    thread.setDaemon(true);
    return thread;
  }
}
