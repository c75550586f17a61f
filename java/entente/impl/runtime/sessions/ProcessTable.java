package entente.impl.runtime.sessions;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The live processes of a session, and two counts of them that every wait updates.
 *
 * <p>A process is <i>unblocked</i> unless it waits on private channels alone. When none is, the
 * session is deadlocked. A process is <i>busy</i> unless it waits on unlinked channels alone. When
 * none is, the session may be over.
 */
final class ProcessTable {
  static final long UNBLOCKED = 1;
  static final long BUSY = 1L << 32;

  /** Above this many processes, those that may have been abandoned are left to the collector. */
  private static final int FIRST_SWEEP = 1024;

  /** Those that are not busy, and wait on a channel of core.async's, which may be a timeout. */
  final AtomicInteger onForeignPorts = new AtomicInteger();

  /** Both counts in one word, so that a wait changes them together. */
  private final AtomicLong counts = new AtomicLong();

  private Proc newest;
  private Set<Proc> weaklyHeld = Set.of();
  private int alive;
  private int stronglyHeld;
  private int sweepAt = FIRST_SWEEP;

  static boolean noneUnblocked(long counts) {
    return (int) counts == 0;
  }

  static boolean noneBusy(long counts) {
    return counts < BUSY;
  }

  long counts() {
    return counts.get();
  }

  /** Gives the counts after the change. */
  long change(long difference) {
    return counts.addAndGet(difference);
  }

  synchronized void add(Proc process) {
    change(UNBLOCKED + BUSY);
    alive++;
    process.next = newest;
    if (newest != null) {
      newest.previous = process;
    }
    newest = process;
    if (++stronglyHeld >= sweepAt) {
      sweep();
    }
  }

  /** Gives how many are left, or -1 if it had been removed before. The counts stay as they are. */
  synchronized int remove(Proc process) {
    if (process.removed) {
      return -1;
    }
    process.removed = true;
    if (process.heldWeakly) {
      weaklyHeld.remove(process);
    } else {
      unlink(process);
    }
    return --alive;
  }

  /** The live processes, oldest first as far as that is known. */
  synchronized List<Proc> list() {
    List<Proc> processes = new ArrayList<>();
    for (Proc process = newest; process != null; process = process.next) {
      processes.add(process);
    }
    Collections.reverse(processes);
    processes.addAll(weaklyHeld);
    return processes;
  }

  /** A process that can still run is held by its thread, or by the channel that will wake it. */
  private void sweep() {
    if (weaklyHeld.isEmpty()) {
      weaklyHeld = Collections.newSetFromMap(new WeakHashMap<>());
    }
    Proc process = newest;
    while (process != null) {
      Proc older = process.next;
      Operation operation = process.waiting;
      if (operation != null && operation.isOnUnlinkedPorts()) {
        unlink(process);
        process.heldWeakly = true;
        weaklyHeld.add(process);
      }
      process = older;
    }
    sweepAt = Math.max(FIRST_SWEEP, 2 * stronglyHeld);
  }

  private void unlink(Proc process) {
    if (process.previous == null) {
      newest = process.next;
    } else {
      process.previous.next = process.next;
    }
    if (process.next != null) {
      process.next.previous = process.previous;
    }
    process.previous = null;
    process.next = null;
    stronglyHeld--;
  }
}
