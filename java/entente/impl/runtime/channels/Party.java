package entente.impl.runtime.channels;

/** One end of a commit: an Entente operation, or the handler of a plain core.async one. */
public interface Party {
  void lock();

  void unlock();

  /** Two parties are locked in the order of their ids. */
  long lockId();

  /** False once committed or withdrawn. Without the lock, true may be out of date. */
  boolean isActive();

  boolean mayWait();

  /** Called under the lock. The party is then owed a result. */
  void commit();

  /** Gives a party that waited its result. No channel is locked. */
  void wake(Channel channel, Object result);

  /** Called before {@link #wake} if it is this party's own action that the monitor refused. */
  default void noteRefused() {}

  /** Commits, unless another channel was first. */
  default boolean claim() {
    lock();
    try {
      boolean active = isActive();
      if (active) {
        commit();
      }
      return active;
    } finally {
      unlock();
    }
  }
}
