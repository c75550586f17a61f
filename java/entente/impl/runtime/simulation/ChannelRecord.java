package entente.impl.runtime.simulation;

import java.util.concurrent.locks.ReentrantLock;

/**
 * What a run knows of a channel that one of its processes made.
 *
 * <p>A channel of core.async's has no field to spare, so this takes the place of its mutex. That
 * also shows when an outsider uses the channel, at no cost to any other channel.
 */
@SuppressWarnings("serial")
public final class ChannelRecord extends ReentrantLock {
  public final Run run;

  /** Channels are numbered in the order in which they are made. */
  public final int id;

  /** Where it was made, in a traced run. */
  public final Object origin;

  public boolean isTimeout;

  /** The channel itself, if the last take from it was part of an alts that went another way. */
  public Object abandoned;

  /** The id of the last process that offered to take from it. */
  public int lastTaker;

  private ChannelRecord(SimulatedProcess maker) {
    maker.reclaimTurn();
    run = maker.run;
    id = run.nextChannelId();
    origin = maker.locate();
    maker.lastMade = this;
  }

  /** The record for a channel that is being made, or null outside a simulation. */
  public static ChannelRecord forNewChannel() {
    SimulatedProcess maker = SimulatedProcess.current();
    return maker == null ? null : new ChannelRecord(maker);
  }

  /** A hash that is the same whenever the run is repeated. */
  public int stableHash() {
    return run.hasStableHashes() ? run.hashOf(id) : id;
  }

  /** Any thread calls this as it uses the channel. */
  public void noteUse() {
    Thread thread = Thread.currentThread();
    SimulatedProcess user = thread instanceof Carrier ? ((Carrier) thread).tenant : null;
    if (user != null && user.run == run) {
      user.lastUsed = this;
    } else if (!run.isOver()) {
      run.outsiders.noteArrival();
    }
  }

  @Override
  public void lock() {
    noteUse();
    super.lock();
  }
}
