package entente.impl.runtime.channels;

/**
 * What a channel asks before each commit. It is all that a channel knows of sessions and monitors.
 * The channel is locked during each call.
 *
 * <p>A channel also tells its gate two things. One is that a put still waits as the channel closes,
 * so that it can count as enqueued before the close. The other is that the channel must be told if
 * the session stops.
 */
public interface Gate {
  /** What becomes of a put that waits when its channel closes. */
  enum EarlySend {
    COUNTED,
    /** The protocol has no room for it yet, so it is asked again when it enters the buffer. */
    POSTPONED,
    REFUSED
  }

  /** If true, the channel is closed and empty to every party. */
  boolean isStopped();

  /** The actor is null for a close, and the peer is the taker of a handshake. */
  boolean allows(Action action, Object payload, Party actor, Party peer, Deferred deferred);

  /** Asks about the take of this value, which has just left the buffer. */
  default boolean allowsTake(Object value, Party taker, Deferred deferred) {
    return allows(Action.RECEIVE, null, taker, null, deferred);
  }

  /** Whether a message that is left in the buffer at the end is a fault in itself. */
  default boolean countsUnread() {
    return true;
  }

  /** Asks to count a waiting put as enqueued now, ahead of a close. */
  EarlySend countEarly(Object payload, Party putter, Deferred deferred);

  /** A put that was counted early has entered the buffer, or else has been withdrawn. */
  void settleCounted(Party putter, boolean entered, Deferred deferred);

  /** The channel has waiters to wake, or messages to account for, if the gate stops. */
  void enrol(Channel channel, Deferred deferred);
}
