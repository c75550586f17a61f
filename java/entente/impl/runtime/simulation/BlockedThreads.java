package entente.impl.runtime.simulation;

import clojure.lang.Keyword;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/**
 * The processes that block where the simulator has no hook: in {@code locking}, or on a semaphore
 * or a queue of Java's.
 *
 * <p>Such a process has the turn and cannot pass it on, so the watchdog <i>detaches</i> it. Before
 * each later step the run makes sure whether it is still blocked, so that the run still repeats.
 */
final class BlockedThreads {
  private static final Keyword LOCK = Keyword.intern("lock");
  private static final Keyword WAIT = Keyword.intern("wait");

  private enum Block {
    /** It is running, or it waits for something that will end without the run's help. */
    NONE,
    /** It wants a lock that another process holds. */
    OWN_LOCK,
    /** Any thread might end its wait. */
    OPEN_WAIT
  }

  private static final class Entry {
    final SimulatedProcess process;
    Block block;
    String blocker;

    Entry(SimulatedProcess process) {
      this.process = process;
    }
  }

  private final Run run;
  private final List<Entry> entries = new ArrayList<>(0);

  BlockedThreads(Run run) {
    this.run = run;
  }

  /** For the watchdog. True if the process was blocked, and the caller now has the turn. */
  boolean detach(SimulatedProcess process, Carrier carrier) {
    synchronized (process) {
      // A thread that is still blocked after this will see it before it touches the run.
      process.detached = true;
      Block block = blockOf(carrier, inspect(carrier));
      if (block == Block.NONE || carrier.exempt || run.running() != process) {
        process.detached = false;
        return false;
      }
      run.setRunning(null);
      process.operation = block == Block.OWN_LOCK ? LOCK : WAIT;
      process.place = run.simulation.locate(carrier);
      entries.add(new Entry(process));
      return true;
    }
  }

  /** Waits until each of them is certainly blocked or is back, and makes the latter ready. */
  void settle() {
    boolean moved = !entries.isEmpty();
    while (moved && !run.isOver()) {
      moved = false;
      for (Entry entry : List.copyOf(entries)) {
        moved |= settle(entry);
      }
    }
  }

  /** True if it has moved, and so may have freed another. */
  private boolean settle(Entry entry) {
    Carrier carrier = entry.process.carrier;
    long waitsAtProbe = -1;
    for (; !entry.process.returned && !run.isOver(); Thread.yield()) {
      ThreadInfo info = inspect(carrier);
      entry.block = blockOf(carrier, info);
      boolean isParked = entry.block == Block.OPEN_WAIT && LockSupport.getBlocker(carrier) != null;
      if (isParked && waitsAtProbe < 0) {
        // A thread that has been unparked looks parked until it runs. A park may end for no reason,
        // so this is harmless, and only a thread that must still wait will park again.
        waitsAtProbe = info.getWaitedCount();
        LockSupport.unpark(carrier);
      } else if (entry.block != Block.NONE && info.getWaitedCount() > waitsAtProbe) {
        boolean moved = !info.getLockName().equals(entry.blocker);
        entry.blocker = info.getLockName();
        return moved;
      }
    }
    entries.remove(entry);
    run.makeReady(entry.process);
    return true;
  }

  /** A process that waits for what an outsider might do, or null. */
  SimulatedProcess openWaiter() {
    for (Entry entry : entries) {
      if (entry.block == Block.OPEN_WAIT) {
        return entry.process;
      }
    }
    return null;
  }

  private static ThreadInfo inspect(Carrier carrier) {
    return ManagementFactory.getThreadMXBean().getThreadInfo(Simulation.idOf(carrier));
  }

  private Block blockOf(Carrier carrier, ThreadInfo info) {
    if (info == null
        || info.getLockInfo() == null
        || info.getThreadState() == Thread.State.RUNNABLE
        || info.getLockInfo().getClassName().equals(Carrier.class.getName())) {
      return Block.NONE;
    }
    long owner = info.getLockOwnerId();
    if (owner >= 0) {
      boolean isOwn = owner != Simulation.idOf(carrier) && run.simulation.hasCarrier(owner);
      // A wait with a time limit ends by itself, so it is no part of a deadlock.
      boolean isTimed = info.getThreadState() == Thread.State.TIMED_WAITING;
      return !isOwn ? Block.NONE : isTimed ? Block.OPEN_WAIT : Block.OWN_LOCK;
    }
    return info.getThreadState() == Thread.State.BLOCKED ? Block.NONE : Block.OPEN_WAIT;
  }
}
