package entente.impl.runtime.channels;

import entente.impl.runtime.channels.WaitQueue.Waiter;
import java.util.ArrayList;
import java.util.List;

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

  /** The work after the first piece. A monitor may report thousands of deadlines at once. */
  private List<Runnable> moreWork;

  private Waiter firstToWake;
  private Waiter lastToWake;

  protected Deferred() {}

  public final void defer(Runnable more) {
    if (work == null) {
      work = more;
    } else {
      moreWork = moreWork == null ? new ArrayList<>() : moreWork;
      moreWork.add(more);
    }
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
    List<Runnable> alsoDue = moreWork;
    Waiter waiter = firstToWake;
    work = null;
    moreWork = null;
    firstToWake = null;
    lastToWake = null;
    try {
      if (due != null) {
        due.run();
      }
      for (int index = 0; alsoDue != null && index < alsoDue.size(); index++) {
        alsoDue.get(index).run();
      }
    } finally {
      for (; waiter != null; waiter = waiter.next) {
        waiter.party.wake(waiter.channel, waiter.result);
      }
    }
  }
}
