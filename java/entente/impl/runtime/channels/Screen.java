package entente.impl.runtime.channels;

import java.util.function.Predicate;

/**
 * Stands between a linked channel's transducer and its buffer. It shows the gate each value that
 * the transducer gives, as a put by the party whose put caused it. The channel's lock guards it.
 */
final class Screen implements Predicate<Object> {
  /** The gate has refused a value during the last {@link #feed}. */
  boolean refused;

  /** The channel is closed, but the gate is told only after the transducer's last value. */
  boolean owesClose;

  private final Channel channel;
  private Party putter;
  private Deferred deferred;

  Screen(Channel channel) {
    this.channel = channel;
  }

  @Override
  public boolean test(Object value) {
    refused = refused || !channel.allows(Action.SEND, value, putter, null, deferred);
    return !refused;
  }

  /** Adds a value, or flushes if it is null. True if the transducer wants no more input. */
  boolean feed(Object value, Party from, Deferred work) {
    putter = from;
    deferred = work;
    refused = false;
    try {
      if (value == null) {
        channel.buffer.flush();
      }
      return value != null && channel.buffer.add(value);
    } finally {
      putter = null;
      deferred = null;
    }
  }
}
