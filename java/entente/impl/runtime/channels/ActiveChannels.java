package entente.impl.runtime.channels;

import java.util.ArrayList;
import java.util.List;

/**
 * The linked channels of a scope that may have waiters to wake or unread messages. Idle ones are
 * dropped whenever the list doubles, so a long session that links a channel for each request stays
 * small.
 */
public final class ActiveChannels {
  private static final int FIRST_SWEEP = 64;

  private final ArrayList<Channel> channels = new ArrayList<>();
  private int sweepAt = FIRST_SWEEP;

  public synchronized void add(Channel channel, Deferred deferred) {
    channels.add(channel);
    if (channels.size() >= sweepAt) {
      sweepAt = Integer.MAX_VALUE;
      deferred.defer(this::sweep);
    }
  }

  public synchronized List<Channel> channels() {
    return new ArrayList<>(channels);
  }

  /** Locks channels, so it must not hold this object's lock meanwhile. Additions only append. */
  private void sweep() {
    List<Channel> busy = channels();
    int swept = busy.size();
    busy.removeIf(Channel::unenrolIfIdle);
    synchronized (this) {
      channels.subList(0, swept).clear();
      channels.addAll(0, busy);
      sweepAt = Math.max(FIRST_SWEEP, 2 * channels.size());
    }
  }
}
