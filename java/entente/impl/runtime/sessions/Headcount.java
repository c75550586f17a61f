package entente.impl.runtime.sessions;

/** Deadlock detection by the :n option: the user's word that n threads use a monitor's channels. */
final class Headcount {
  private final Runnable onDeadlock;
  private final long promised;
  private long joined;
  private long left;
  private long waiting;

  Headcount(Runnable onDeadlock, long promised) {
    this.onDeadlock = onDeadlock;
    this.promised = promised;
  }

  synchronized void threadJoins() {
    joined++;
  }

  synchronized void threadResumes() {
    waiting--;
  }

  void threadWaits() {
    count(1, 0);
  }

  void threadLeaves() {
    count(0, 1);
  }

  private void count(int nowWaiting, int nowLeft) {
    boolean stuck;
    synchronized (this) {
      waiting += nowWaiting;
      left += nowLeft;
      // With more threads than promised the number is wrong, and proves nothing.
      stuck = joined <= promised && waiting > 0 && waiting + left >= promised;
    }
    if (stuck) {
      onDeadlock.run();
    }
  }
}
