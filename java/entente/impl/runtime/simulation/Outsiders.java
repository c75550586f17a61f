package entente.impl.runtime.simulation;

import clojure.lang.Keyword;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/**
 * What one run knows of the threads that it does not control.
 *
 * <p>Once an outsider is involved, a standstill proves nothing, and time may not jump past the
 * outsider's work. So the run waits in real time, within the limits of the simulation's patience.
 */
final class Outsiders {
  static final Keyword THREAD = Keyword.intern("outside-thread");
  static final Keyword WAIT = Keyword.intern("outside-wait");

  private static final long POLL_NANOS = 100_000;

  private final Simulation simulation;

  /** What other threads want done. Whoever has the turn does it. */
  private final ConcurrentLinkedQueue<Runnable> inbox = new ConcurrentLinkedQueue<>();

  private volatile boolean involved;

  /** How long the run has waited since the program last did anything. */
  private long quietNanos;

  Outsiders(Simulation simulation) {
    this.simulation = simulation;
    this.involved = simulation.hasUnseenOutsiders;
  }

  boolean areInvolved() {
    return involved;
  }

  /** Any thread may call this. {@code here} says that its stack shows the place. */
  void note(Keyword kind, boolean here) {
    involved = true;
    simulation.noteUncontrolled(kind, here);
  }

  /** An outsider has acted on the run. If nothing foretold that, later runs must expect it too. */
  void noteArrival() {
    if (!involved) {
      simulation.hasUnseenOutsiders = true;
      note(THREAD, true);
    }
  }

  void post(Runnable task) {
    noteArrival();
    inbox.add(task);
  }

  void runPosted() {
    for (Runnable task = inbox.poll(); task != null; task = inbox.poll()) {
      task.run();
    }
  }

  void noteProgress() {
    quietNanos = 0;
  }

  /** How much longer the run may wait for an outsider now. */
  long patienceLeft() {
    return simulation.isOutOfPatience() ? 0 : Math.max(0, simulation.patienceNanos - quietNanos);
  }

  /** Waits in real time. False if the time ran out. */
  boolean await(BooleanSupplier condition, long nanos) {
    long start = System.nanoTime();
    boolean interrupted = false;
    boolean holds;
    while (!(holds = condition.getAsBoolean()) && System.nanoTime() - start < nanos) {
      interrupted |= Thread.interrupted();
      LockSupport.parkNanos(Thread.currentThread(), POLL_NANOS + (System.nanoTime() - start) / 16);
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
    if (!holds) {
      quietNanos += nanos;
      simulation.noteWaitInVain(nanos);
    }
    return holds;
  }
}
