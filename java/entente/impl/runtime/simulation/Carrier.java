package entente.impl.runtime.simulation;

import clojure.lang.Var;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;

/**
 * A thread on which simulated processes run. Being on one is what makes code simulated.
 *
 * <p>A go block leaves its carrier whenever it parks, so a single carrier can run any number of
 * them. A process that gives way with calls on its stack keeps its carrier, and another takes over.
 */
final class Carrier extends Thread {
  /** The turn often comes back within microseconds, which is less than a park and unpark take. */
  private static final int MAX_YIELDS = 64;

  private static final int MIN_YIELDS = 2;

  /** The JDK asks for the child's value when any code, in any library, makes a thread. */
  private static final ThreadLocal<Object> NEW_THREADS =
      new InheritableThreadLocal<>() {
        @Override
        protected Object childValue(Object parentValue) {
          SimulatedProcess parent = SimulatedProcess.current();
          if (parent != null) {
            parent.noteOutsider(Outsiders.THREAD);
          }
          return null;
        }
      };

  final Simulation simulation;

  /** The process whose code it runs now. It is null while the thread is not simulated. */
  SimulatedProcess process;

  /** The process that it belongs to until that one ends or parks. */
  volatile SimulatedProcess tenant;

  /** It is loading or checking code, which may take any time and wait for any thread. */
  volatile boolean exempt;

  /** The frame of dynamic bindings with which each step starts. */
  Object noBindings;

  private final AtomicReference<SimulatedProcess> turn = new AtomicReference<>();
  private volatile boolean parked;
  private volatile boolean retired;

  /** It yields for longer while that is enough, since otherwise it only takes time from others. */
  private int yieldsBeforePark = MAX_YIELDS;

  Carrier(Simulation simulation) {
    super(null, null, "entente-simulation", 0, false);
    this.simulation = simulation;
    setDaemon(true);
    // core.async and Entente both hand a process's exception to this handler.
    setUncaughtExceptionHandler(
        (thread, thrown) -> {
          if (tenant != null) {
            tenant.crashed(thrown);
          } else {
            simulation.fail(thrown);
          }
        });
  }

  @Override
  public void run() {
    NEW_THREADS.set(this);
    noBindings = Var.getThreadBindingFrame();
    for (SimulatedProcess next = awaitTurn(); next != null; next = awaitTurn()) {
      // The turn that was to unwind a process comes too late if that has ended by itself.
      while (next != null && next.carrier == null) {
        next = next.runOn(this);
      }
    }
  }

  void give(SimulatedProcess next) {
    turn.set(next);
    if (parked) {
      LockSupport.unpark(this);
    }
  }

  void retire() {
    retired = true;
    LockSupport.unpark(this);
  }

  /** Gives null once the simulation is over. An interrupt is kept for the process to see. */
  SimulatedProcess awaitTurn() {
    boolean interrupted = false;
    int yields = 0;
    for (; turn.get() == null && !retired; yields++) {
      if (yields < yieldsBeforePark) {
        Thread.yield();
      } else {
        parked = true;
        if (turn.get() == null) {
          LockSupport.park(this);
        }
        parked = false;
        interrupted |= Thread.interrupted();
      }
    }
    yieldsBeforePark =
        yields > yieldsBeforePark
            ? Math.max(MIN_YIELDS, yieldsBeforePark / 2)
            : Math.min(MAX_YIELDS, yieldsBeforePark * 2);
    if (interrupted) {
      super.interrupt();
    }
    return turn.getAndSet(null);
  }

  @Override
  public void interrupt() {
    super.interrupt();
    SimulatedProcess waiter = tenant;
    if (waiter != null && Thread.currentThread() != this) {
      waiter.run.perform(waiter::endWait);
    }
  }
}
