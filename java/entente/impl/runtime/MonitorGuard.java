package entente.impl.runtime;

import clojure.lang.IFn;
import clojure.lang.Keyword;

/** Steps one protocol's monitor for all of its channels. Its own lock guards monitor and trace. */
public final class MonitorGuard {
  public final Scope scope;
  public final Object automaton;
  public final Trace trace = new Trace();
  private final IFn step;
  private final IFn describeRefusal;
  private Object monitor;

  /**
   * @param monitor null if the proof left nothing to check
   * @param step entente.impl.runtime.monitor/step!
   * @param describeRefusal from link, kind, payload, refusal and the two parties to a Failure
   */
  public MonitorGuard(Scope scope, Object automaton, Object monitor, IFn step, IFn describeRefusal) {
    this.scope = scope;
    this.automaton = automaton;
    this.monitor = monitor;
    this.step = step;
    this.describeRefusal = describeRefusal;
  }

  /** Calls f on the monitor, or gives null if there is none, or no longer one. */
  public synchronized Object withMonitor(IFn f) {
    if (monitor == null) {
      return null;
    }
    Context context = Context.current();
    boolean wasJudging = context.judging;
    context.judging = true;
    try {
      return f.invoke(monitor);
    } finally {
      context.judging = wasJudging;
    }
  }

  /** Hands the monitor to f, to be freed. */
  public synchronized void retire(IFn f) {
    if (monitor != null) {
      f.invoke(monitor);
      monitor = null;
    }
  }

  synchronized boolean allows(
      Link link, Keyword kind, Object payload, Party actor, Party peer, Context context) {
    if (scope.isStopped()) {
      return false;
    }
    if (monitor == null || scope.isWaived()) {
      return true;
    }
    context.judging = true;
    try {
      Object refusal = refusal(link, kind, payload);
      if (refusal == null) {
        trace.add(link, kind, payload);
        return true;
      }
      Object failure = describeRefusal.invoke(link, kind, payload, refusal, actor, peer);
      return scope.waives((Failure) failure, context);
    } finally {
      context.judging = false;
    }
  }

  /** A channel that a session gave out may have no monitor left, and then takes no more messages. */
  synchronized boolean allowsAfterEnd(
      Link link, Keyword kind, Object payload, Party actor, Party peer, Context context) {
    if (scope.isWaived() || link.port != null && monitor != null) {
      return allows(link, kind, payload, actor, peer, context);
    }
    Object failure = describeRefusal.invoke(link, kind, payload, null, actor, peer);
    return scope.waives((Failure) failure, context);
  }

  /** The parties are committed and must be woken, so an error in the protocol is a refusal too. */
  private Object refusal(Link link, Keyword kind, Object payload) {
    try {
      return step.invoke(monitor, kind, link.port, payload);
    } catch (Throwable error) {
      return error;
    }
  }
}
