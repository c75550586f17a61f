package entente.impl.runtime.channels;

import java.util.function.Predicate;

/**
 * Stands between a linked channel's transducer and its buffer. It shows the gate each value that
 * the transducer gives, as a put by the party whose put caused it. The channel's lock guards it.
 */
final class Screen extends Intake implements Predicate<Object> {
  private final Channel screened;
  private Party putter;
  private Deferred deferred;

  /** The gate has refused a value during the last {@link #feed}. */
  private boolean refused;

  /** The channel is closed, but the gate is told only after the transducer's last value. */
  private boolean owesClose;

  Screen(Channel screened) {
    this.screened = screened;
  }

  @Override
  public boolean test(Object value) {
    refused = refused || !screened.allows(Action.SEND, value, putter, null, deferred);
    return !refused;
  }

  @Override
  Result put(Channel channel, Object value, Party from, Deferred work) {
    // The transducer may give nothing, and the put is a use all the same.
    channel.noteUse();
    boolean satisfied = feed(value, from, work);
    return refused ? Result.REFUSED : Result.of(satisfied);
  }

  @Override
  boolean allowsClose(Channel channel, Deferred work) {
    owesClose = true;
    return true;
  }

  @Override
  void flush(Channel channel, Deferred work) {
    feed(null, null, work);
    channel.enrol(work);
    if (owesClose) {
      owesClose = false;
      channel.allows(Action.CLOSE, null, null, null, work);
    }
  }

  /** Adds a value, or flushes if it is null. True if the transducer wants no more input. */
  private boolean feed(Object value, Party from, Deferred work) {
    putter = from;
    deferred = work;
    refused = false;
    try {
      if (value == null) {
        screened.buffer.flush();
      }
      return value != null && screened.buffer.add(value);
    } finally {
      putter = null;
      deferred = null;
    }
  }
}
