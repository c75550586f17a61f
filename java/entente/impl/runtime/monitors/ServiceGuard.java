package entente.impl.runtime.monitors;

import clojure.lang.ExceptionInfo;
import clojure.lang.IFn;
import entente.impl.bridge.Run;
import entente.impl.bridge.ServiceStepper;
import entente.impl.bridge.ServiceStepper.Outcome;
import entente.impl.bridge.Stepper;
import entente.impl.runtime.channels.Action;
import entente.impl.runtime.channels.Channel;
import entente.impl.runtime.channels.Deferred;
import entente.impl.runtime.channels.Gate;
import entente.impl.runtime.channels.Party;
import entente.impl.runtime.channels.Port;
import entente.impl.runtime.sessions.Clock;
import entente.impl.runtime.sessions.Context;
import entente.impl.runtime.sessions.Scope;
import entente.impl.runtime.simulation.RuntimeCalls;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;

/**
 * The guard of a protocol that has keys, reply channels or deadlines. It links each via's channel,
 * keeps a trace for each key, and has one alarm, for the monitor's first deadline.
 */
public final class ServiceGuard extends MonitorGuard {
  /** Words the failures, and knows the names of roles. It is called under the guard's lock. */
  public interface Describer {
    /** The error is what the protocol threw, or null if the outcome is a refusal. */
    ExceptionInfo refusal(
        ServiceStepper monitor,
        Link link,
        Action action,
        Object payload,
        Outcome outcome,
        Throwable error,
        Party actor,
        Party peer);

    ExceptionInfo timeout(ServiceGuard guard, ServiceStepper monitor);

    /** The protocol went wrong outside any step. The error is null if a via had no channel. */
    ExceptionInfo error(ServiceGuard guard, ServiceStepper monitor, Throwable error);

    String roleName(ServiceGuard guard, int role);
  }

  /** A pair of roles on which some via has a channel. */
  private static final class Pair {
    final Stepper.Port port;
    final String from;
    final String to;

    Pair(Stepper.Port port, String from, String to) {
      this.port = port;
      this.from = from;
      this.to = to;
    }
  }

  private static final int MAX_CACHED_PAIRS = 16;

  private final Describer describer;
  private final boolean isTimed;
  private final long origin = RuntimeCalls.nanoTime();
  private final List<Pair> pairs = new ArrayList<>();

  /** Null once it has been freed. */
  private ServiceStepper monitor;

  private int lastChannel;
  private boolean closedEarly;
  private Future<?> alarm;
  private long alarmTime = ServiceStepper.NEVER;

  public ServiceGuard(
      Scope scope, Object automaton, ServiceStepper monitor, boolean isTimed, Describer describer) {
    super(scope, automaton, null, true, null, null);
    this.monitor = monitor;
    this.isTimed = isTimed;
    this.describer = describer;
  }

  /** Starts the protocol's clocks. The scope must be ready to fail. */
  public void start() {
    outsideSteps(
        () -> {
          if (monitor.start(this::link) != Outcome.ALLOWED) {
            giveUp(null, Context.current());
          }
        });
  }

  /** Nanoseconds since the monitor was made. */
  public long now() {
    return Math.max(0, RuntimeCalls.nanoTime() - origin);
  }

  @Override
  public synchronized Object withMonitor(IFn f) {
    return monitor == null ? null : inMonitor(Context.current(), () -> f.invoke(monitor));
  }

  @Override
  public synchronized boolean mayEnd() {
    return monitor == null || closedEarly || monitor.accepting();
  }

  @Override
  public synchronized void retire() {
    if (monitor != null) {
      monitor.release();
      monitor = null;
    }
    if (alarm != null) {
      alarm.cancel(false);
    }
  }

  /** For a take, the sender is the run that took the message's enqueue. */
  synchronized boolean allows(
      ServiceLink link,
      Action action,
      Object payload,
      Run sender,
      Party actor,
      Party peer,
      Deferred deferred) {
    if (scope.isStopped()) {
      return false;
    } else if (monitor == null || scope.wasAbandoned()) {
      return true;
    }
    deferred.inMonitor = true;
    try {
      Outcome outcome = step(link, action, payload, sender, false, deferred);
      if (outcome == Outcome.OVERDUE) {
        return false;
      } else if (outcome != Outcome.ALLOWED) {
        ExceptionInfo fault =
            describer.refusal(monitor, link, action, payload, outcome, null, actor, peer);
        if (!breach(fault, action, actor, deferred)) {
          return false;
        }
        recover(link, action, payload, sender, deferred);
      }
      if (action == Action.SEND) {
        link.enqueue(payload, trackedRun());
      }
      return true;
    } catch (Throwable error) {
      // The parties are committed and must be woken, so an error in the protocol is a refusal too.
      ExceptionInfo fault =
          describer.refusal(monitor, link, action, payload, null, error, actor, peer);
      retire();
      return breach(fault, action, actor, deferred);
    } finally {
      deferred.inMonitor = false;
    }
  }

  synchronized Gate.EarlySend countEarly(
      ServiceLink link, Object payload, Party putter, Deferred deferred) {
    try {
      if (monitor != null
          && inMonitor(deferred, () -> step(link, Action.SEND, payload, null, false, deferred))
              == Outcome.ALLOWED) {
        link.noteCounted(putter, payload, trackedRun());
        return Gate.EarlySend.COUNTED;
      }
    } catch (RuntimeException error) {
      // The put is tried again as it enters the buffer, and the error is reported then.
    }
    return Gate.EarlySend.POSTPONED;
  }

  /** A put that was counted early will never be taken, so its key owes nothing for it. */
  synchronized void withdraw(ServiceLink link, Run run, Deferred deferred) {
    if (monitor != null && run != monitor.root) {
      monitor.forget(run);
    } else {
      allows(link, Action.RECEIVE, null, run, null, null, deferred);
    }
  }

  private Run trackedRun() {
    return monitor.untracked ? null : monitor.subject();
  }

  /** The outcome is OVERDUE only if a timeout has stopped the scope. */
  private Outcome step(
      ServiceLink link,
      Action action,
      Object payload,
      Run sender,
      boolean forced,
      Deferred deferred) {
    Run owner = sender != null || link.owner == monitor.root ? sender : link.owner;
    long now = isTimed ? now() : 0;
    if (monitor.nextDeadline < now && !expireUntil(now, deferred)) {
      return Outcome.OVERDUE;
    }
    if (owner != null && !owner.isOpen()) {
      monitor.noteRunIsOver(owner);
      return payload == null ? Outcome.ALLOWED : Outcome.CHANNEL_IS_OVER;
    }
    Outcome outcome =
        monitor.step(action.ordinal(), link.port, payload, owner, link.number, forced, now);
    if (outcome == Outcome.ALLOWED) {
      noteStep(link, action, payload, now, deferred);
    }
    return outcome;
  }

  private void noteStep(Link link, Action action, Object payload, long now, Deferred deferred) {
    Run run = monitor.subject();
    if (run.key != null && run.history == null) {
      run.history = new Trace();
      run.started = isTimed ? now : now();
    }
    (run.key == null ? trace : (Trace) run.history).add(link, action, payload);
    if (monitor.nextDeadline < alarmTime) {
      setAlarm();
    }
    if (scope.waitsOnlyForProtocol()) {
      deferred.defer(scope::review);
    }
  }

  /** Moves past an action that has been reported. Only its own run is affected. */
  private void recover(
      ServiceLink link, Action action, Object payload, Run sender, Deferred deferred) {
    Run blamed = monitor.subject();
    Outcome forced = step(link, action, payload, sender, true, deferred);
    if (forced == Outcome.ALLOWED) {
      return;
    }
    boolean isKeyed = blamed != monitor.root;
    // In a protocol with keys, the root gets the blame for a message that has none.
    if (blamed.isOpen() && monitor.keyTrouble == null && forced == Outcome.UNEXPECTED) {
      monitor.skipAhead(blamed);
      if (step(link, action, payload, sender, true, deferred) == Outcome.ALLOWED) {
        return;
      }
    }
    if (action == Action.CLOSE && (link.owner == null || !isKeyed)) {
      closedEarly = true;
    } else if (payload == null && isKeyed) {
      // The run can never have the take or the channel that it would wait for.
      monitor.forget(blamed);
    }
    monitor.untracked = true;
  }

  private int link(Object value, Run run, int from, int to) {
    if (!(value instanceof Port)) {
      return ServiceStepper.SHARED;
    }
    Channel channel = ((Port) value).channel();
    Gate earlier = channel.link();
    if (earlier instanceof ServiceLink && ((ServiceLink) earlier).owner != null) {
      ServiceLink known = (ServiceLink) earlier;
      boolean isSame = known.owner == run && known.port.from == from && known.port.to == to;
      return isSame ? known.number : ServiceStepper.SHARED;
    }
    lastChannel = lastChannel == Integer.MAX_VALUE ? 1 : lastChannel + 1;
    Pair pair = pair(from, to);
    Link link =
        new ServiceLink(this, pair.from, pair.to, pair.port, channel.buffer, run, lastChannel);
    return channel.linkInCommit(link, Context.current()) ? lastChannel : ServiceStepper.SHARED;
  }

  private Pair pair(int from, int to) {
    for (int index = 0; index < pairs.size(); index++) {
      Pair known = pairs.get(index);
      if (known.port.from == from && known.port.to == to) {
        return known;
      }
    }
    String sender = describer.roleName(this, from);
    Pair pair = new Pair(new Stepper.Port(from, to), sender, describer.roleName(this, to));
    if (pairs.size() < MAX_CACHED_PAIRS) {
      pairs.add(pair);
    }
    return pair;
  }

  /** Reports each deadline that has been missed. False if that has stopped the scope. */
  private boolean expireUntil(long now, Deferred deferred) {
    while (monitor.nextDeadline < now) {
      if (monitor.expire(now) && !scope.tolerates(describer.timeout(this, monitor), deferred)) {
        // No one may be waiting, to whom the failure would be thrown.
        deferred.defer(scope::failure);
        return false;
      }
    }
    return true;
  }

  private void setAlarm() {
    if (alarm != null) {
      alarm.cancel(false);
    }
    alarmTime = monitor.nextDeadline;
    // A deadline is missed only once it has passed, so the alarm rings just after it.
    alarm = Clock.after((alarmTime - now()) / 1e6 + 0.01, this::ring);
  }

  private void ring() {
    if (!scope.wasAbandoned()) {
      outsideSteps(
          () -> {
            // The next alarm must be for a deadline that some run still has.
            monitor.settle();
            expireUntil(now(), Context.current());
          });
    }
  }

  /**
   * Runs work on the monitor that no commit has asked for. The next alarm is set only after the
   * work's faults have been reported, so that a slow handler holds up one thread and not many.
   */
  private void outsideSteps(Runnable work) {
    Deferred deferred = Context.current();
    synchronized (this) {
      try {
        if (monitor != null && !scope.isStopped()) {
          work.run();
        }
      } catch (RuntimeException error) {
        giveUp(error, deferred);
      }
    }
    deferred.runDeferred();
    synchronized (this) {
      alarmTime = ServiceStepper.NEVER;
      if (monitor != null && monitor.nextDeadline < alarmTime && !scope.isStopped()) {
        setAlarm();
      }
    }
  }

  private void giveUp(Throwable error, Deferred deferred) {
    ExceptionInfo fault = describer.error(this, monitor, error);
    retire();
    scope.tolerates(fault, deferred);
  }
}
