package entente.impl.runtime.channels;

import entente.impl.runtime.channels.WaitQueue.Waiter;

/**
 * The work that one thread puts off until it has unlocked a channel: waking the other party, and
 * anything that takes other locks or runs users' code.
 */
public class Deferred {
  /** The thread is inside a monitor step, and holds its locks. */
  public boolean inMonitor;

  /** The monitor refused the close that this thread has just tried. */
  public boolean closeRefused;

  private Runnable work;
  private Waiter firstToWake;
  private Waiter lastToWake;

  protected Deferred() {}

  public final void defer(Runnable more) {
    Runnable earlier = work;
    work =
        earlier == null
            ? more
            : () -> {
              earlier.run();
              more.run();
            };
  }

  /** Called as soon as a waiter is committed, so that it is woken whatever is thrown next. */
  final void wakeLater(Waiter waiter) {
    if (lastToWake == null) {
      firstToWake = waiter;
    } else {
      lastToWake.next = waiter;
    }
    lastToWake = waiter;
  }

  public final void runDeferred() {
    if (work == null && firstToWake == null) {
      return;
    }
    Runnable due = work;
    Waiter waiter = firstToWake;
    work = null;
    firstToWake = null;
    lastToWake = null;
    try {
      if (due != null) {
        due.run();
      }
    } finally {
      for (; waiter != null; waiter = waiter.next) {
        waiter.party.wake(waiter.channel, waiter.result);
      }
    }
  }
}
