package entente.impl.runtime.sessions;

import clojure.lang.ExceptionInfo;
import entente.impl.runtime.channels.Channel;
import entente.impl.runtime.channels.Deferred;
import entente.impl.runtime.channels.Gate;
import entente.impl.runtime.simulation.RuntimeCalls;
import java.lang.ref.WeakReference;
import java.util.concurrent.TimeUnit;

/**
 * What one thread is doing for Entente. It is a thread-local and not a dynamic binding, since
 * bindings are conveyed to futures and agents, which are outsiders.
 */
public final class Context extends Deferred {
  private static final ThreadLocal<Context> CURRENT = ThreadLocal.withInitial(Context::new);
  private static final int MAX_THROWS_IN_A_BURST = 100;
  private static final long BURST_NANOS = TimeUnit.SECONDS.toNanos(1);

  final Thread thread = Thread.currentThread();

  /** The process that the thread runs now, or null. */
  Proc process;

  /** The monitors with :n that the thread has used while it ran no process. */
  private final Memberships memberships = new Memberships(true);

  private WeakReference<ExceptionInfo> burstOf = new WeakReference<>(null);
  private long burstBegan;
  private int throwsInBurst;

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
    if (context.inMonitor) {
      throw new IllegalStateException(
          "A protocol's predicates and expressions must not use channels.");
    }
    return context;
  }

  /** Notes the exception that the process is cleaning up after, or with null that it is done. */
  public static void unwinding(Throwable thrown) {
    Proc process = CURRENT.get().process;
    if (process != null) {
      process.unwinding = thrown;
    }
  }

  /** Tells the session of an exception that is a fault, though its process goes on. */
  public static void survived(Throwable thrown) {
    Context context = CURRENT.get();
    Scope session = context.session();
    if (session != null && !session.hasEnded()) {
      session.crash(context.process, thrown, RuntimeCalls.nanoTime());
    }
  }

  /** Called as a go block enters or leaves a catch or finally, which its stack would not show. */
  public static void cleaningUp(boolean entering) {
    Proc process = CURRENT.get().process;
    if (process != null) {
      process.inCleanupOfGoBlock = entering;
    }
  }

  /** Called at the end of a {@code catch Throwable}, so that it cannot keep a process going. */
  public static void afterCatch() {
    Proc process = CURRENT.get().process;
    if (process != null) {
      process.haltIfDue();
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

  /** The session of the current process, or null. One that has ended has let its processes go. */
  public Scope session() {
    Scope session = process == null ? null : process.session;
    return session == null || session.hasEnded() ? null : session;
  }

  /** Notes that the thread, or its process, takes part in the channel's monitor. */
  public void uses(Channel channel) {
    Gate gate = channel.gate();
    if (gate != null) {
      Scope scope = ((ScopeGate) gate).scope;
      if (process != null && scope.tracksParties()) {
        process.memberships().add(scope);
      } else if (scope.headcount != null) {
        memberships.add(scope);
      }
    }
  }

  /**
   * Throws a bare monitor's failure. To a loop that keeps catching it this returns instead, so that
   * the loop finds its channel closed.
   */
  void throwUnlessSpinning(ExceptionInfo failure) {
    long now = RuntimeCalls.nanoTime();
    if (burstOf.get() != failure || now - burstBegan > BURST_NANOS) {
      burstOf = new WeakReference<>(failure);
      burstBegan = now;
      throwsInBurst = 0;
    }
    if (throwsInBurst < MAX_THROWS_IN_A_BURST) {
      throwsInBurst++;
      throw failure;
    }
  }
}
