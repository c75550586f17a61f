package entente.impl.runtime.sessions;

import entente.impl.runtime.channels.Action;
import entente.impl.runtime.channels.Channel;
import entente.impl.runtime.channels.Deferred;
import entente.impl.runtime.channels.Gate;
import entente.impl.runtime.channels.Party;

/** The gate of a channel that fails with a scope, and has no monitor to ask. */
public class ScopeGate implements Gate {
  public final Scope scope;

  public ScopeGate(Scope scope) {
    this.scope = scope;
  }

  @Override
  public final boolean isStopped() {
    return scope.isStopped();
  }

  @Override
  public boolean allows(Action action, Object payload, Party actor, Party peer, Deferred deferred) {
    return true;
  }

  @Override
  public EarlySend countEarly(Object payload, Party putter, Deferred deferred) {
    return EarlySend.POSTPONED;
  }

  @Override
  public void settleCounted(Party putter, boolean entered, Deferred deferred) {}

  @Override
  public final void enrol(Channel channel, Deferred deferred) {
    scope.channels.add(channel, deferred);
  }
}
