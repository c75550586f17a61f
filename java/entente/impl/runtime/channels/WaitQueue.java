package entente.impl.runtime.channels;

import java.util.ArrayList;
import java.util.List;

/** The puts, or the takes, that wait on a channel, oldest first. The channel's lock guards it. */
final class WaitQueue {
  static final int LIMIT = 1024;

  /** Up to this length every addition drops the withdrawn waiters; beyond it, every doubling. */
  private static final int SHORT = 8;

  static final class Waiter {
    final Channel channel;
    final Party party;

    /** A put's value; null for a take. */
    final Object offer;

    /** What the party is woken with. At first it says that the channel is closed. */
    Object result;

    /** The monitor has counted this put as enqueued already. */
    boolean counted;

    Waiter next;

    Waiter(Channel channel, Party party, Object offer) {
      this.channel = channel;
      this.party = party;
      this.offer = offer;
      this.result = offer == null ? null : Boolean.FALSE;
    }
  }

  private Waiter first;
  private Waiter last;
  private int size;
  private int sizeAtPurge;

  /** False if the queue is full. */
  boolean add(Waiter waiter) {
    if (size <= SHORT || size >= Math.min(2 * sizeAtPurge, LIMIT)) {
      purge();
    }
    if (size >= LIMIT) {
      return false;
    }
    append(waiter);
    return true;
  }

  /** Commits and removes the oldest active waiter, or gives null. */
  Waiter claim() {
    while (first != null) {
      Waiter waiter = removeFirst();
      if (waiter.party.claim()) {
        return waiter;
      }
    }
    return null;
  }

  /** Commits a newcomer together with the oldest active waiter, which it removes, or gives null. */
  Waiter claimWith(Party newcomer) {
    while (first != null) {
      Party waiting = first.party;
      boolean newcomerFirst = newcomer.lockId() < waiting.lockId();
      Party outer = newcomerFirst ? newcomer : waiting;
      Party inner = newcomerFirst ? waiting : newcomer;
      outer.lock();
      inner.lock();
      try {
        if (!newcomer.isActive()) {
          return null;
        }
        Waiter waiter = removeFirst();
        if (waiting.isActive()) {
          newcomer.commit();
          waiting.commit();
          return waiter;
        }
      } finally {
        inner.unlock();
        outer.unlock();
      }
    }
    return null;
  }

  /** Drops the waiters that were committed elsewhere or withdrawn, and counts the rest. */
  int purge() {
    for (int left = size; left > 0; left--) {
      Waiter waiter = removeFirst();
      if (waiter.party.isActive()) {
        append(waiter);
      }
    }
    sizeAtPurge = size;
    return size;
  }

  /** Those who still wait, oldest first. */
  List<Waiter> active() {
    if (purge() == 0) {
      return List.of();
    }
    List<Waiter> waiters = new ArrayList<>(size);
    for (Waiter waiter = first; waiter != null; waiter = waiter.next) {
      waiters.add(waiter);
    }
    return waiters;
  }

  private void append(Waiter waiter) {
    if (last == null) {
      first = waiter;
    } else {
      last.next = waiter;
    }
    last = waiter;
    size++;
  }

  private Waiter removeFirst() {
    Waiter waiter = first;
    first = waiter.next;
    if (first == null) {
      last = null;
    }
    waiter.next = null;
    size--;
    return waiter;
  }
}
