package entente.impl.runtime;

import clojure.lang.Keyword;

/** A channel's place in a protocol. */
public final class Link {
  public final MonitorGuard referee;
  public final String from;
  public final String to;
  final Scope scope;

  /** The monitor's token for the pair, or null if its actions need no step. */
  final Object port;

  public Link(MonitorGuard referee, String from, String to, Object port) {
    this.referee = referee;
    this.from = from;
    this.to = to;
    this.scope = referee.scope;
    this.port = port;
  }

  boolean allows(Keyword kind, Object payload, Party actor, Party peer, Context context) {
    if (scope.hasSucceeded() && payload != null) {
      return referee.allowsAfterEnd(this, kind, payload, actor, peer, context);
    }
    return port == null || referee.allows(this, kind, payload, actor, peer, context);
  }
}
