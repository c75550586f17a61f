package entente.impl.runtime;

import entente.impl.runtime.WaitQueue.Waiter;

/**
 * The work that one thread puts off until it has unlocked a channel: waking the other party, and
 * anything that takes other locks or runs users' code.
 */
public class Deferred {
  /** The thread is inside a monitor step, and holds its locks. */
  boolean inMonitor;

  /** The monitor refused the close that this thread has just tried. */
  boolean closeRefused;

  private Runnable work;
  private Waiter firstToWake;
  private Waiter lastToWake;

  Deferred() {}

  final void defer(Runnable more) {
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

  final void runDeferred() {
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
