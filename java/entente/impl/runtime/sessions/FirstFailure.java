package entente.impl.runtime.sessions;

import clojure.lang.ExceptionInfo;
import entente.impl.runtime.simulation.RuntimeCalls;
import java.util.concurrent.TimeUnit;

/**
 * Which failure of a scope came first.
 *
 * <p>An exception reaches the top of its process only after the finally blocks on its way, and a
 * close! in one of those can be refused, or can make another process fail. So while a process that
 * closed a channel before the failure has done nothing since, the answer waits a moment for it.
 */
final class FirstFailure {
  static final long UNWINDING_NANOS = TimeUnit.MILLISECONDS.toNanos(200);
  private static final long POLL_NANOS = TimeUnit.MICROSECONDS.toNanos(200);

  /** Whether a process may still be unwinding from an exception that it threw before a time. */
  interface Unwinding {
    boolean since(long before, long now);
  }

  private ExceptionInfo failure;
  private long failedAt;
  private boolean settled;

  /** True if a failure at this time would be the first. */
  synchronized boolean isOpenTo(long time) {
    return failure == null || !settled && time - failedAt < 0;
  }

  synchronized void offer(ExceptionInfo candidate, long time) {
    if (isOpenTo(time)) {
      if (failure != null) {
        candidate.addSuppressed(failure);
      }
      failure = candidate;
      failedAt = time;
    }
  }

  /** The failure, which is the same for every caller. One must have been offered. */
  ExceptionInfo settle(Unwinding unwinding) {
    long start = RuntimeCalls.nanoTime();
    while (true) {
      long before;
      synchronized (this) {
        if (settled) {
          return failure;
        }
        before = failedAt;
      }
      long now = RuntimeCalls.nanoTime();
      if (now - start < UNWINDING_NANOS && unwinding.since(before, now)) {
        RuntimeCalls.pause(POLL_NANOS);
      } else {
        synchronized (this) {
          settled = true;
        }
      }
    }
  }
}
