package entente.impl.runtime.sessions;

import clojure.lang.ExceptionInfo;
import entente.impl.runtime.simulation.RuntimeCalls;
import java.util.concurrent.TimeUnit;

/**
 * Brings to an end a process that keeps catching its session's failure and trying again.
 *
 * <p>Each kind of loop needs its own way out, so they are tried in turn. First the failure is
 * thrown. Then an Error is, which gets past {@code catch Exception}. Then channels read as closed,
 * which is how most loops that catch Throwable are meant to end. A loop that survives all three
 * cannot be ended, so it is slowed to one turn a minute.
 */
final class Retries {
  private static final int MAX_FAILURES = 16;

  /** A loop that waits between its tries gets no more than this many, once this time is up. */
  private static final int MAX_SLOW_FAILURES = 2;

  private static final long SLOW_NANOS = TimeUnit.MILLISECONDS.toNanos(500);
  private static final int ERRORS = 2;
  private static final int CLOSED_READS = 8;
  private static final int MAX_CLOSED_READS_IN_CLEANUP = 10_000;
  private static final long STALL_NANOS = TimeUnit.MINUTES.toNanos(1);

  /** Ends a process that would not stop. Its session throws the failure, and never this. */
  static final class Halted extends Error {
    private static final long serialVersionUID = 1L;

    Halted(ExceptionInfo failure) {
      super("This process kept going after its session failed.", failure);
    }
  }

  private final long since = RuntimeCalls.nanoTime();
  private int failures;
  private int afterFailures;
  private int closedReadsInCleanup;

  /** Throws, or returns if the operation is to find its channel closed. */
  void meet(ExceptionInfo failure, Runnable onStall) {
    boolean slow = failures >= MAX_SLOW_FAILURES && RuntimeCalls.nanoTime() - since > SLOW_NANOS;
    if (afterFailures == 0 && failures < MAX_FAILURES && !slow) {
      failures++;
      throw failure;
    }
    if (afterFailures >= ERRORS + CLOSED_READS) {
      onStall.run();
      stall();
    } else if (afterFailures++ >= ERRORS) {
      return;
    }
    throw new Halted(failure);
  }

  boolean isHalting() {
    return afterFailures > 0;
  }

  /** Counts one. True once there have been so many that the cleanup must be spinning. */
  boolean spinsInCleanup() {
    closedReadsInCleanup = Math.min(closedReadsInCleanup + 1, MAX_CLOSED_READS_IN_CLEANUP);
    return closedReadsInCleanup == MAX_CLOSED_READS_IN_CLEANUP;
  }

  private static void stall() {
    long until = RuntimeCalls.nanoTime() + STALL_NANOS;
    while (until - RuntimeCalls.nanoTime() > 0 && !Thread.interrupted()) {
      RuntimeCalls.pause(until - RuntimeCalls.nanoTime());
    }
  }
}
