package entente.impl.runtime;

import clojure.lang.Keyword;
import java.util.Collections;
import java.util.Set;
import java.util.WeakHashMap;

/** A process: a session's body, a thread, a go block or a pending callback. */
public final class Proc {
  /** Null outside a session. */
  public final Scope session;

  /** What started it, such as :thread or :pipe. */
  public final Keyword kind;

  /** "file:line" of its start, or null. */
  public final String place;

  volatile Operation waiting;
  volatile boolean knowsOfFailure;

  /** The exception whose finally block it is in, if that is known. Only it uses this. */
  Throwable unwinding;

  /** A session that it runs inside its own, and that must stop if its own does. */
  volatile Scope nested;

  /** Its neighbours among the session's processes, under the session's lock. */
  Proc previous;

  Proc next;

  /** It has closed a channel and done nothing since, so it may be unwinding from an exception. */
  private volatile boolean closing;

  private volatile long firstCloseAt;
  private volatile long lastCloseAt;

  /** The monitors that it has acted under. Weak, as a server's loop may meet millions. */
  private Set<Scope> partOf;

  private Scope latestPart;

  private Proc(Scope session, Keyword kind, String place) {
    this.session = session;
    this.kind = kind;
    this.place = place;
  }

  /** A process that counts as running from now until {@link #exit}. */
  public static Proc start(Scope session, Keyword kind, String place) {
    Proc process = new Proc(session, kind, place);
    if (session != null) {
      session.add(process);
    }
    return process;
  }

  /** The operation that it waits in, or null. */
  public Operation waitingIn() {
    return waiting;
  }

  /** Notes that it runs an inner session, or with null that it no longer does. */
  public void runNested(Scope inner) {
    nested = inner;
    if (inner != null && session != null) {
      session.throwIfStopped();
    }
  }

  /** Fails its session and the bare monitors that it acted under. */
  public void crash(Throwable cause) {
    long now = System.nanoTime();
    long thrownAt = mayBeUnwinding(now, now) ? firstCloseAt : now;
    if (session != null) {
      session.crash(this, cause, thrownAt);
    }
    if (partOf != null) {
      for (Scope scope : partOf) {
        if (!scope.isSession()) {
          scope.crash(this, cause, now);
        }
      }
    }
  }

  public void exit() {
    if (partOf != null) {
      for (Scope scope : partOf) {
        if (scope.headcount != null && !isCallback()) {
          scope.headcount.threadLeaves();
        }
      }
    }
    if (session != null) {
      session.remove(this);
    }
  }

  void takePartIn(Scope scope) {
    if (scope == latestPart) {
      return;
    }
    latestPart = scope;
    if (partOf == null) {
      partOf = Collections.newSetFromMap(new WeakHashMap<>(2));
    }
    if (partOf.add(scope) && scope.headcount != null && !isCallback()) {
      scope.headcount.threadJoins();
    }
  }

  void noteClose() {
    if (session != null) {
      long now = System.nanoTime();
      if (!mayBeUnwinding(now, now)) {
        firstCloseAt = now;
      }
      lastCloseAt = now;
      closing = true;
    }
  }

  void carryOn() {
    if (closing) {
      closing = false;
    }
  }

  /** True if an exception that it threw before the given time may still be on its way out. */
  boolean mayBeUnwinding(long before, long now) {
    return closing && firstCloseAt - before <= 0 && now - lastCloseAt < FirstFailure.UNWINDING_NANOS;
  }

  private boolean isCallback() {
    return kind.getName().equals("callback");
  }
}
