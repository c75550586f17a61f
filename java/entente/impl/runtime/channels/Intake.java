package entente.impl.runtime.channels;

/**
 * How values get into a channel's buffer, and when its gate hears of them. Here the gate is asked
 * about each value that is put. A {@link Screen} asks about what a transducer gives instead. The
 * channel is locked during each call.
 */
class Intake {
  /** It has no state, so all channels share it. */
  static final Intake DIRECT = new Intake();

  enum Result {
    REFUSED,
    ADDED,
    /** The value was added, and the transducer wants no more. */
    SATISFIED;

    static Result of(boolean satisfied) {
      return satisfied ? SATISFIED : ADDED;
    }
  }

  Result put(Channel channel, Object value, Party putter, Deferred deferred) {
    return channel.allows(Action.SEND, value, putter, null, deferred)
        ? Result.of(channel.buffer.add(value))
        : Result.REFUSED;
  }

  boolean allowsClose(Channel channel, Deferred deferred) {
    channel.countWaitingPuts(deferred);
    return channel.allows(Action.CLOSE, null, null, null, deferred);
  }

  /** The channel is closed, and no put waits. */
  void flush(Channel channel, Deferred deferred) {
    channel.buffer.flush();
  }
}
