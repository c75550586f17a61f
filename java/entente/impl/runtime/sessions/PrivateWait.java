package entente.impl.runtime.sessions;

import clojure.lang.IBlockingDeref;
import clojure.lang.IPending;
import entente.impl.runtime.simulation.RuntimeCalls;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/**
 * Waits that a session's failure can end, where an interrupt cannot or must not.
 *
 * <p>A session's code calls these just before a wait of its own, which then returns at once. An
 * interrupt does not end a CompletableFuture's join. And cleanup is never interrupted, but it waits
 * in vain for a promise that only the session's processes could deliver, once those have all ended.
 */
public final class PrivateWait {
  private static final long MAX_PAUSE_MILLISECONDS = 128;

  private PrivateWait() {}

  /** Waits for a promise, future or latch that only this session's processes can reach. */
  public static void awaitOwn(Object pending) throws InterruptedException {
    await(pending, true);
  }

  /** Waits, through any interrupt, if this is a CompletableFuture that anyone may complete. */
  public static void beforeJoin(Object pending, boolean own) {
    boolean interrupted = false;
    try {
      // A subclass may not be completed until it is joined.
      while (pending != null && pending.getClass() == CompletableFuture.class) {
        try {
          await(pending, own);
          return;
        } catch (InterruptedException interrupt) {
          interrupted = true;
        }
      }
    } finally {
      Proc process = Context.current().process;
      if (interrupted && !process.wasInterrupted()) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private static void await(Object pending, boolean own) throws InterruptedException {
    Context context = Context.current();
    Scope session = context.session();
    // A simulation must see the real wait, to know that an outsider may end it.
    if (session == null || !own && RuntimeCalls.isSimulated()) {
      return;
    }
    long pause = 1;
    for (int failedRounds = 0; !isDoneWithin(pending, pause); ) {
      pause = Math.min(2 * pause, MAX_PAUSE_MILLISECONDS);
      if (session.isStopped() && isHopeless(context.process, own, ++failedRounds)) {
        if (isDoneWithin(pending, 0)) {
          return;
        }
        context.process.meetFailure();
      }
    }
  }

  private static boolean isHopeless(Proc process, boolean own, int failedRounds) {
    boolean alone =
        own && process.session.processes().stream().noneMatch(it -> mayHelp(it, process));
    return alone || failedRounds > 2 && !process.isProtected();
  }

  private static boolean mayHelp(Proc other, Proc process) {
    return other != process && !(other.isCallback() && other.waiting != null);
  }

  private static boolean isDoneWithin(Object pending, long milliseconds)
      throws InterruptedException {
    if (RuntimeCalls.isSimulated()) {
      return RuntimeCalls.poll(() -> isDone(pending), milliseconds, true);
    } else if (pending instanceof CountDownLatch) {
      return ((CountDownLatch) pending).await(milliseconds, TimeUnit.MILLISECONDS);
    } else if (pending instanceof CompletableFuture) {
      try {
        ((CompletableFuture<?>) pending).get(milliseconds, TimeUnit.MILLISECONDS);
      } catch (ExecutionException | TimeoutException | RuntimeException outcome) {
        // The caller's own wait throws whatever the future failed with.
      }
      return ((CompletableFuture<?>) pending).isDone();
    } else if (pending instanceof IBlockingDeref) {
      ((IBlockingDeref) pending).deref(milliseconds, null);
      return ((IPending) pending).isRealized();
    }
    return true;
  }

  private static boolean isDone(Object pending) {
    if (pending instanceof CountDownLatch) {
      return ((CountDownLatch) pending).getCount() == 0;
    } else if (pending instanceof CompletableFuture) {
      return ((CompletableFuture<?>) pending).isDone();
    }
    return !(pending instanceof IBlockingDeref) || ((IPending) pending).isRealized();
  }
}
