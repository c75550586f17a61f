package entente.impl.runtime.sessions;

import clojure.lang.IFn;
import clojure.lang.Keyword;
import entente.impl.runtime.channels.Channel;
import entente.impl.runtime.simulation.RuntimeCalls;
import java.util.Objects;

/** A process: a session's body, a thread, a go block, a combinator or a pending callback. */
public final class Proc {
  private static final Keyword BODY = Keyword.intern("body");
  private static final Keyword CALLBACK = Keyword.intern("callback");

  private static final int MAX_GENERATIONS = 64;

  /** Null outside a session. */
  public final Scope session;

  /** What started it, such as :thread or :pipe. */
  public final Keyword kind;

  /** "file:line" of its start, or null. */
  public final String place;

  /** Its session may end without it while it waits on unlinked channels. */
  final boolean mayBeLeft;

  /** The channel that gets its value, or null. */
  Channel result;

  volatile Operation waiting;

  /** The context of the thread that runs its code at this moment, or null. */
  volatile Context runner;

  /** A session that it runs inside its own, and that must stop if its own does. */
  volatile Scope nested;

  /** The last operation of core.async's own that it left waiting on an Entente channel. */
  volatile Runnable releasePlainWait;

  /** The exception whose finally block it is in, if that is known. Only it uses this. */
  Throwable unwinding;

  boolean inCleanupOfGoBlock;

  /** Its entry in its session's {@link ProcessTable}, under that one's lock. */
  Proc previous;

  Proc next;
  boolean heldWeakly;
  boolean removed;

  /** Where it was started from, or null if that is known to be no cleanup. */
  private CallStack origin;

  /** Where it runs {@link #nested} from. */
  private CallStack nestedFrom;

  /** Tells its starting form from others on the same line. */
  private Object site;

  /** Its parent's, or null. */
  private Reprieve reprieve;

  /** Null until it starts a process. */
  private volatile Reprieve childrensReprieve;

  private volatile boolean startedByCleanup;
  private int generationsSinceFailure;
  private boolean interrupted;
  private Retries retries;
  private Memberships memberships;

  /** It has closed a channel and done nothing since, so it may be unwinding from an exception. */
  private volatile boolean closing;

  private volatile long firstCloseAt;
  private volatile long lastCloseAt;

  private Proc(Scope session, Keyword kind, String place) {
    this.session = session;
    this.kind = kind;
    this.place = place;
    this.mayBeLeft = session != null && kind != BODY && !session.mustWaitFor(place);
  }

  /** A process that counts as running from now until {@link #exit}. */
  public static Proc startIn(Scope session, Keyword kind, String place) {
    return new Proc(session, kind, place).register();
  }

  /**
   * A process that the calling one starts. It joins that one's session, unless it is part of a
   * shared service. If the session has failed, this throws, except in cleanup.
   *
   * @param direct the caller is known not to be inside any function, catch or finally
   * @param result the channel that will get its value, or null
   */
  public static Proc start(
      Keyword kind, String place, Object site, boolean direct, Channel result) {
    Context context = Context.current();
    Scope session = context.session();
    if (session == null) {
      return new Proc(null, kind, place);
    }
    Proc parent = context.process;
    CallStack origin = direct ? parent.origin : parent.stack();
    if (!direct && origin.startsService()) {
      session.noteService();
      return new Proc(null, kind, place);
    }
    Proc child = new Proc(session, kind, place);
    child.site = site;
    child.result = result;
    if (kind != CALLBACK) {
      if (parent.childrensReprieve == null) {
        parent.childrensReprieve = new Reprieve();
      }
      child.reprieve = parent.childrensReprieve;
    }
    boolean stopped = session.isStopped() && !parent.isReprieved();
    child.generationsSinceFailure = stopped ? parent.generationsSinceFailure + 1 : 0;
    // Cleanup that starts its own process again, or keeps starting others, is a restart.
    if (place != null && place.equals(parent.place) && Objects.equals(site, parent.site)) {
      child.origin = parent.origin;
      child.startedByCleanup = parent.startedByCleanup;
    } else {
      child.origin = origin;
      child.startedByCleanup = parent.startedByCleanup || parent.inCleanupOfGoBlock;
    }
    if (child.generationsSinceFailure > MAX_GENERATIONS && kind != CALLBACK) {
      throw session.failure();
    }
    // A callback's operation has been offered already, so it is too late to throw.
    if (stopped && kind != CALLBACK && !child.isCleaningUp()) {
      parent.meetFailure();
    }
    return child.register();
  }

  private Proc register() {
    if (session != null) {
      session.processes.add(this);
    }
    return this;
  }

  /** Runs its code on this thread, as far as its end or its next suspension. */
  public Object advance(Context context, IFn code, Object woken) {
    if (session == null) {
      return ProcessRoot.call(code, woken);
    }
    runner = context;
    try {
      return ProcessRoot.call(code, woken);
    } finally {
      runner = null;
      if (session.isStopped()) {
        clearInterrupt();
      }
    }
  }

  /** Interrupts its thread, unless it has moved on from that one. */
  synchronized void interrupt(Context expected) {
    if (runner == expected && expected.process == this) {
      interrupted = true;
      expected.thread.interrupt();
    }
  }

  private synchronized void clearInterrupt() {
    if (interrupted) {
      Thread.interrupted();
    }
  }

  /** True if its session's failure has interrupted it. */
  public synchronized boolean wasInterrupted() {
    return interrupted;
  }

  /** The thread that runs its code at this moment, or null. */
  public Thread thread() {
    Context context = runner;
    return context == null ? null : context.thread;
  }

  /** The operation that it waits in, or null. */
  public Operation waitingIn() {
    return waiting;
  }

  public void notePlainWait(Runnable release) {
    if (session != null) {
      releasePlainWait = release;
    }
  }

  /** Notes that it runs an inner session, or with null that it no longer does. */
  public void runNested(Scope inner) {
    if (session == null || session.hasEnded()) {
      return;
    }
    nestedFrom = inner == null ? null : stack();
    nested = inner;
    if (inner != null && session.isStopped() && !isProtected()) {
      inner.fail(session.failure());
      meetFailure();
    }
  }

  /** Passes its session's failure on to the session that it runs, if there is one. */
  void failNested() {
    Scope inner = nested;
    CallStack from = nestedFrom;
    if (inner != null && from != null && !protects(from)) {
      inner.fail(session.failure());
    }
  }

  /** True if it is the session's own work that it does now. Only its own thread may ask. */
  public boolean worksForSession() {
    return session != null && !stack().startsService();
  }

  /** True if its session's failure must not stop it now. Only its own thread may ask. */
  boolean isProtected() {
    return protects(stack());
  }

  private boolean protects(CallStack stack) {
    return stack.startsService() || isCleaningUp() || stack.isInCleanup();
  }

  /** True in the cleanup of a go block, and throughout a process that cleanup started. */
  boolean isCleaningUp() {
    if (!startedByCleanup && origin != null && origin.isInCleanup()) {
      startedByCleanup = true;
    }
    return startedByCleanup || inCleanupOfGoBlock;
  }

  /** True if its session's failure waits for its parent to end. See {@link Reprieve}. */
  boolean isReprieved() {
    return reprieve != null && !session.reprievesAreOver && reprieve.covers(this);
  }

  /** True if a closed channel may be its parent's way of telling it to finish. */
  boolean mayBeToldToFinish() {
    return reprieve != null && reprieve.parentHasClosed();
  }

  void awaitResult(Channel awaited) {
    if (childrensReprieve != null) {
      childrensReprieve.exclude(awaited);
    }
  }

  void abortWait() {
    Operation operation = waiting;
    if (operation != null) {
      operation.abort();
    }
  }

  private CallStack stack() {
    return CallStack.here(session.bodyClass(), origin);
  }

  /** Throws its session's failure, or returns if its operation is to find the channel closed. */
  void meetFailure() {
    retries().meet(session.failure(), () -> session.reportStuck(this));
  }

  /** An operation has found a channel closed since its session failed. */
  void meetFailureUnlessProtected() {
    if (!isProtected() || retries().spinsInCleanup()) {
      meetFailure();
    }
  }

  void haltIfDue() {
    if (retries != null && retries.isHalting()) {
      throw new Retries.Halted(session.failure());
    }
  }

  private Retries retries() {
    if (retries == null) {
      retries = new Retries();
    }
    return retries;
  }

  Memberships memberships() {
    if (memberships == null) {
      memberships = new Memberships(!isCallback());
    }
    return memberships;
  }

  /** Tells its session, and the bare monitors that it acted under, of its uncaught exception. */
  public void crash(Throwable cause) {
    long now = RuntimeCalls.nanoTime();
    long thrownAt = mayBeUnwinding(now, now) ? firstCloseAt : now;
    if (result != null) {
      result.noteLostResult();
    }
    boolean inSession = session != null && !session.hasEnded();
    if (inSession) {
      session.crash(this, cause, thrownAt);
    }
    if (memberships != null) {
      for (Scope scope : memberships.scopes()) {
        // A session answers for its own exceptions, so they do not reach a monitor that it shares.
        if (!scope.isSession() && (!inSession || scope.isWithin(session))) {
          scope.crash(this, cause, now);
        }
      }
    }
  }

  public void exit() {
    if (memberships != null) {
      memberships.leaveAll();
    }
    if (session != null) {
      session.remove(this);
    }
    if (childrensReprieve != null) {
      childrensReprieve.end();
    }
  }

  void noteClose() {
    if (session != null) {
      long now = RuntimeCalls.nanoTime();
      if (!mayBeUnwinding(now, now)) {
        firstCloseAt = now;
      }
      lastCloseAt = now;
      closing = true;
      if (childrensReprieve != null) {
        childrensReprieve.noteClose();
      }
    }
  }

  void carryOn() {
    if (closing) {
      closing = false;
    }
  }

  /** True if an exception that it threw before the given time may still be on its way out. */
  boolean mayBeUnwinding(long before, long now) {
    return closing
        && firstCloseAt - before <= 0
        && now - lastCloseAt < FirstFailure.UNWINDING_NANOS;
  }

  public boolean isBody() {
    return kind == BODY;
  }

  boolean isCallback() {
    return kind == CALLBACK;
  }
}
