package entente.impl.runtime.simulation;

import java.util.TreeSet;

/** The time of one run. It stands still while processes run, and jumps to the next timer. */
final class VirtualClock {
  enum Kind {
    /** A timeout, a sleep or a timed wait of the program's. */
    PROGRAM,
    /** An alarm of a session's, which never fires early. */
    SESSION,
    /** A pause in a loop in which a session looks at its processes again and again. */
    POLL
  }

  static final long MILLISECOND = 1_000_000;

  /** Each reading takes this long, so that a loop which watches the clock comes to an end. */
  private static final long READING_NANOS = 1000;

  /** A century, so that adding it to the time cannot overflow. */
  private static final long LONGEST_NANOS = 100L * 365 * 24 * 3600 * 1000 * MILLISECOND;

  /** A session that has polled this often, while the program did nothing, will find nothing new. */
  private static final int MAX_QUIET_POLLS = 64;

  static final class Timer implements Comparable<Timer> {
    final Kind kind;
    final long due;
    final long number;
    final Runnable action;

    Timer(Kind kind, long due, long number, Runnable action) {
      this.kind = kind;
      this.due = due;
      this.number = number;
      this.action = action;
    }

    @Override
    public int compareTo(Timer other) {
      return due == other.due ? Long.compare(number, other.number) : Long.compare(due, other.due);
    }
  }

  private final long startMillis = System.currentTimeMillis();
  private final long startNanos = System.nanoTime();
  private final TreeSet<Timer> timers = new TreeSet<>();
  private long now;
  private long timersSet;
  private int quietPolls;

  long nanoTime() {
    return startNanos + read();
  }

  long currentTimeMillis() {
    return startMillis + read() / MILLISECOND;
  }

  private long read() {
    pass(READING_NANOS);
    return now;
  }

  void pass(long nanos) {
    now = Math.min(now + Math.min(nanos, LONGEST_NANOS), LONGEST_NANOS);
  }

  /** Timers of the same length that are set in the same millisecond fire together. */
  Timer set(Kind kind, long nanos, Runnable action) {
    long length = Math.max(0, Math.min(nanos, LONGEST_NANOS));
    long start = length < MILLISECOND ? now : now - now % MILLISECOND;
    Timer timer = new Timer(kind, Math.min(start + length, LONGEST_NANOS), timersSet++, action);
    timers.add(timer);
    return timer;
  }

  void cancel(Timer timer) {
    timers.remove(timer);
  }

  void noteProgress() {
    quietPolls = 0;
  }

  void fireDue() {
    while (!timers.isEmpty() && timers.first().due <= now) {
      Timer timer = timers.pollFirst();
      quietPolls += timer.kind == Kind.POLL ? 1 : 0;
      timer.action.run();
    }
  }

  /** The timer to jump to when nothing can run, or null. */
  Timer next() {
    for (Timer timer : timers) {
      if (timer.kind != Kind.POLL || quietPolls < MAX_QUIET_POLLS) {
        return timer;
      }
    }
    return null;
  }

  /** The timer that may overtake the processes, or null. */
  Timer nextOfProgram() {
    for (Timer timer : timers) {
      if (timer.kind == Kind.PROGRAM) {
        return timer;
      }
    }
    return null;
  }

  long nanosUntil(Timer timer) {
    return Math.max(0, timer.due - now);
  }
}
