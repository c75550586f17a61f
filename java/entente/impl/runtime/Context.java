package entente.impl.runtime;

import entente.impl.runtime.WaitQueue.Waiter;

/**
 * What one thread is doing for Entente. It is a thread-local and not a dynamic binding, since
 * bindings are conveyed to futures and agents, which are outsiders.
 */
public final class Context {
  private static final ThreadLocal<Context> CURRENT = ThreadLocal.withInitial(Context::new);

  /** The process that the thread runs now, or null. */
  Proc process;

  /** The thread is inside a monitor step, and holds its locks. */
  boolean judging;

  private Runnable chore;
  private Waiter firstToWake;
  private Waiter lastToWake;

  private Context() {}

  public static Context current() {
    return CURRENT.get();
  }

  /** The context for a put or take. */
  public static Context forTransfer() {
    Context context = outsideMonitor();
    if (context.process != null) {
      context.process.carryOn();
    }
    return context;
  }

  public static Context forClose() {
    Context context = outsideMonitor();
    if (context.process != null) {
      context.process.noteClose();
    }
    return context;
  }

  private static Context outsideMonitor() {
    Context context = CURRENT.get();
    if (context.judging) {
      throw new IllegalStateException(
          "A protocol's predicates and expressions must not use channels.");
    }
    return context;
  }

  /** Notes the exception that the current process is cleaning up after, or with null that it is done. */
  public static void unwinding(Throwable thrown) {
    Proc process = CURRENT.get().process;
    if (process != null) {
      process.unwinding = thrown;
    }
  }

  /** Makes the thread run a process, or none, and gives the one that it ran before. */
  public Proc switchTo(Proc next) {
    Proc previous = process;
    process = next;
    return previous;
  }

  public Proc process() {
    return process;
  }

  /** The session of the current process, or null. */
  public Scope session() {
    return process == null ? null : process.session;
  }

  /** Leaves work that takes other locks, or runs users' code, until the channel is unlocked. */
  void defer(Runnable work) {
    Runnable earlier = chore;
    chore =
        earlier == null
            ? work
            : () -> {
              earlier.run();
              work.run();
            };
  }

  /** Called as soon as a waiter is committed, so that it is woken whatever is thrown next. */
  void wakeLater(Waiter waiter) {
    if (lastToWake == null) {
      firstToWake = waiter;
    } else {
      lastToWake.next = waiter;
    }
    lastToWake = waiter;
  }

  void runDeferred() {
    if (chore == null && firstToWake == null) {
      return;
    }
    Runnable work = chore;
    Waiter waiter = firstToWake;
    chore = null;
    firstToWake = null;
    lastToWake = null;
    try {
      if (work != null) {
        work.run();
      }
    } finally {
      for (; waiter != null; waiter = waiter.next) {
        waiter.party.wake(waiter.channel, waiter.result);
      }
    }
  }
}
