package entente.impl.runtime;

/**
 * Gets a failed session's body out of a wait that Entente cannot end, such as a sleep or a promise
 * that a dead worker owes, since its caller gets the failure only when the body is done.
 */
public final class BodyInterrupter {
  private final Proc body;
  private final Thread thread = Thread.currentThread();
  private boolean needed = true;
  private boolean sent;

  public BodyInterrupter(Proc body) {
    this.body = body;
  }

  /** False once the body is done, or knows of the failure and may be cleaning up. */
  public synchronized boolean isNeeded() {
    return needed && !body.knowsOfFailure;
  }

  /** Interrupts the body if it waits. One that does I/O is left alone, as that would close files. */
  public synchronized void sendIfWaiting() {
    Thread.State state = thread.getState();
    if (isNeeded() && (state == Thread.State.WAITING || state == Thread.State.TIMED_WAITING)) {
      needed = false;
      sent = true;
      thread.interrupt();
    }
  }

  /** Called by the body's thread as it ends. True if it was interrupted here; the flag is cleared. */
  public synchronized boolean end() {
    needed = false;
    if (sent) {
      Thread.interrupted();
    }
    return sent;
  }
}
