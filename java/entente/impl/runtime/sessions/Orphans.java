package entente.impl.runtime.sessions;

import entente.impl.runtime.channels.Channel;

/**
 * Frees whoever waits to put on a reply channel whose reader a failure has stopped.
 *
 * <p>Such a channel is unlinked, so it must keep working for anyone else who reads it. But if no
 * one does, a shared worker would wait on it for ever. So once a put has waited for a second with
 * no take since the failure, puts that would wait find the channel closed, until someone takes.
 */
final class Orphans {
  private static final int PATIENCE_MILLISECONDS = 1000;

  private Orphans() {}

  /** Called for a channel that the failed session made, and on which its take was cancelled. */
  static void watch(Channel channel) {
    channel.noteReaderGone(
        () -> Clock.after(PATIENCE_MILLISECONDS, () -> channel.refuseIfUnread(Context.current())),
        Context.current());
  }
}
