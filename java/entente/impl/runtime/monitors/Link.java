package entente.impl.runtime.monitors;

import entente.impl.bridge.Stepper;
import entente.impl.runtime.channels.Action;
import entente.impl.runtime.channels.Deferred;
import entente.impl.runtime.channels.Party;
import entente.impl.runtime.sessions.ScopeGate;

/** A channel's place in a protocol: the monitor that it asks, and its pair of roles. */
public class Link extends ScopeGate {
  public final MonitorGuard guard;
  public final String from;
  public final String to;

  /** The monitor's token for the pair, or null if its actions need no step. */
  public final Stepper.Port port;

  public Link(MonitorGuard guard, String from, String to, Stepper.Port port) {
    super(guard.scope);
    this.guard = guard;
    this.from = from;
    this.to = to;
    this.port = port;
  }

  @Override
  public boolean allows(Action action, Object payload, Party actor, Party peer, Deferred deferred) {
    if (scope.hasEnded() && payload != null) {
      return guard.allowsAfterEnd(this, action, payload, actor, peer, deferred);
    }
    return port == null || guard.allows(this, action, payload, actor, peer, deferred);
  }

  @Override
  public EarlySend countEarly(Object payload, Party putter, Deferred deferred) {
    return port == null ? EarlySend.POSTPONED : guard.countEarly(this, payload, putter, deferred);
  }

  @Override
  public void settleCounted(Party putter, boolean entered, Deferred deferred) {
    guard.settleCounted(this, putter, entered, deferred);
  }
}
