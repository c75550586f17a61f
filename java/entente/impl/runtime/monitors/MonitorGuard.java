package entente.impl.runtime.monitors;

import clojure.lang.ExceptionInfo;
import clojure.lang.IFn;
import entente.impl.bridge.Stepper;
import entente.impl.runtime.channels.Action;
import entente.impl.runtime.channels.Deferred;
import entente.impl.runtime.channels.Gate;
import entente.impl.runtime.channels.Party;
import entente.impl.runtime.sessions.Context;
import entente.impl.runtime.sessions.Mode;
import entente.impl.runtime.sessions.Scope;
import java.util.function.Supplier;

/**
 * Steps one protocol's monitor for all of its channels, and tells the scope what it refuses. Its
 * own lock guards the monitor and the trace.
 */
public class MonitorGuard {
  public final Scope scope;
  public final Object automaton;
  public final Trace trace = new Trace();
  private final boolean isWhole;
  private final IFn explain;
  private final IFn describeRefusal;

  /** Null if nothing is left to check. During a recovery, the likeliest of its monitors. */
  private Stepper monitor;

  /** Null unless an observing monitor is finding its place again. */
  private Recovery recovery;

  /** Null unless a put that was counted at a close may yet be withdrawn. */
  private Replay replay;

  /** A close came too early, which has been reported. The protocol can then no longer end. */
  private boolean closedEarly;

  /**
   * @param isWhole false if the monitor is a residual
   * @param explain from the monitor, the action's keyword, the port and the payload to a refusal
   * @param describeRefusal from link, keyword, payload, refusal and the two parties to a failure
   */
  public MonitorGuard(
      Scope scope,
      Object automaton,
      Stepper monitor,
      boolean isWhole,
      IFn explain,
      IFn describeRefusal) {
    this.isWhole = isWhole;
    this.scope = scope;
    this.automaton = automaton;
    this.monitor = monitor;
    this.explain = explain;
    this.describeRefusal = describeRefusal;
  }

  /** Calls f on the monitor, or gives null if there is none, or no longer one. */
  public synchronized Object withMonitor(IFn f) {
    return monitor == null ? null : inMonitor(Context.current(), () -> f.invoke(monitor));
  }

  /** Whether the protocol may end here. This throws if the protocol itself goes wrong. */
  public synchronized boolean mayEnd() {
    return monitor == null
        || closedEarly
        || inMonitor(
            Context.current(), () -> recovery == null ? monitor.accepting() : recovery.mayEnd());
  }

  /**
   * True if a message may stay in this link's buffer. Either it may be one that has been reported
   * already, or the protocol is in a part that allows any action.
   */
  public synchronized boolean excusesUnread(Link link) {
    if (recovery != null && link.port != null && recovery.ignoresMessage(link.port)) {
      return true;
    }
    try {
      return monitor != null && mayEnd() && inMonitor(Context.current(), monitor::expectsAnything);
    } catch (RuntimeException error) {
      // The session's end meets the same error, and reports it.
      return false;
    }
  }

  /** Frees the monitor. */
  public synchronized void retire() {
    endReplay();
    if (recovery != null) {
      recovery.release();
    } else if (monitor != null) {
      monitor.release();
    }
    monitor = null;
    recovery = null;
  }

  synchronized boolean allows(
      Link link, Action action, Object payload, Party actor, Party peer, Deferred deferred) {
    if (scope.isStopped()) {
      return false;
    }
    if (monitor == null) {
      return true;
    }
    deferred.inMonitor = true;
    try {
      if (!step(link, action, payload, deferred)) {
        endReplay();
        return refuse(link, action, payload, actor, peer, deferred);
      }
      if (replay != null) {
        replay.add(action, link.port, payload, actor);
        endReplayIfOver();
      }
      return true;
    } catch (Throwable error) {
      // The parties are committed and must be woken, so an error in the protocol is a refusal too.
      boolean goesOn = breach(link, action, payload, error, actor, peer, deferred);
      retire();
      return goesOn;
    } finally {
      deferred.inMonitor = false;
    }
  }

  /** A channel that a session gave out may have no monitor left, and then takes no message. */
  synchronized boolean allowsAfterEnd(
      Link link, Action action, Object payload, Party actor, Party peer, Deferred deferred) {
    if (scope.wasAbandoned()) {
      return true;
    } else if (link.port != null && monitor != null) {
      return allows(link, action, payload, actor, peer, deferred);
    }
    // With no monitor, all later messages would be reported for the same reason.
    if (scope.mode == Mode.OBSERVE) {
      scope.abandon();
    }
    return breach(link, action, payload, null, actor, peer, deferred);
  }

  synchronized Gate.EarlySend countEarly(
      Link link, Object payload, Party putter, Deferred deferred) {
    if (monitor == null || !expects(link, Action.SEND, deferred)) {
      return Gate.EarlySend.POSTPONED;
    }
    if (replay == null && recovery == null && isWhole) {
      replay = new Replay(monitor);
    }
    if (replay != null) {
      replay.expect(putter);
    }
    boolean allowed = allows(link, Action.SEND, payload, putter, null, deferred);
    return allowed ? Gate.EarlySend.COUNTED : Gate.EarlySend.REFUSED;
  }

  synchronized void settleCounted(Link link, Party putter, boolean entered, Deferred deferred) {
    if (entered) {
      if (replay != null) {
        replay.settle(putter);
      }
    } else if (!takeBack(link, putter, deferred)
        && monitor != null
        && expects(link, Action.RECEIVE, deferred)) {
      // The next best thing is to count its message as taken.
      allows(link, Action.RECEIVE, null, null, null, deferred);
    }
    endReplayIfOver();
  }

  private boolean takeBack(Link link, Party putter, Deferred deferred) {
    Stepper rebuilt =
        replay == null ? null : inMonitor(deferred, () -> replay.without(putter, link.port));
    if (rebuilt != null) {
      monitor.release();
      monitor = rebuilt;
    }
    return rebuilt != null;
  }

  private void endReplayIfOver() {
    if (replay != null && replay.isOver()) {
      endReplay();
    }
  }

  private void endReplay() {
    if (replay != null) {
      replay.release();
      replay = null;
    }
  }

  private boolean expects(Link link, Action action, Deferred deferred) {
    try {
      return inMonitor(deferred, () -> Recovery.expects(monitor, action, link.port));
    } catch (RuntimeException error) {
      // The step that follows meets the same error, and reports it.
      return true;
    }
  }

  private boolean step(Link link, Action action, Object payload, Deferred deferred) {
    if (recovery == null) {
      if (!monitor.step(action.ordinal(), link.port, payload)) {
        return false;
      }
    } else if (recovery.step(action, link.port, payload)) {
      followRecovery();
    } else {
      return false;
    }
    noteStep(link, action, payload, deferred);
    return true;
  }

  private void noteStep(Link link, Action action, Object payload, Deferred deferred) {
    trace.add(link, action, payload);
    if (scope.waitsOnlyForProtocol()) {
      deferred.defer(scope::review);
    }
  }

  private boolean refuse(
      Link link, Action action, Object payload, Party actor, Party peer, Deferred deferred) {
    Object refusal = explain.invoke(monitor, action.keyword, link.port, payload);
    if (!breach(link, action, payload, refusal, actor, peer, deferred)) {
      return false;
    }
    closedEarly |= action == Action.CLOSE;
    if (recovery == null) {
      recovery = new Recovery(monitor);
    }
    recovery.repair(action, link.port, payload);
    followRecovery();
    noteStep(link, action, payload, deferred);
    return true;
  }

  private void followRecovery() {
    monitor = recovery.likeliest();
    if (recovery.isOver()) {
      recovery = null;
    }
  }

  /** True if the commit goes ahead all the same. */
  private boolean breach(
      Link link,
      Action action,
      Object payload,
      Object refusal,
      Party actor,
      Party peer,
      Deferred deferred) {
    Object failure = describeRefusal.invoke(link, action.keyword, payload, refusal, actor, peer);
    return breach((ExceptionInfo) failure, action, actor, deferred);
  }

  final boolean breach(ExceptionInfo failure, Action action, Party actor, Deferred deferred) {
    if (scope.tolerates(failure, deferred)) {
      return true;
    }
    if (actor != null) {
      actor.noteRefused();
    }
    deferred.closeRefused = action == Action.CLOSE;
    return false;
  }

  static <T> T inMonitor(Deferred deferred, Supplier<T> work) {
    boolean was = deferred.inMonitor;
    deferred.inMonitor = true;
    try {
      return work.get();
    } finally {
      deferred.inMonitor = was;
    }
  }
}
