package entente.impl.runtime.monitors;

import clojure.lang.Keyword;
import entente.impl.runtime.channels.Action;
import entente.impl.runtime.channels.Gate;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** The last few actions of a monitor, or of one key. Its MonitorGuard's lock guards it. */
public final class Trace {
  private static final int LENGTH = 8;
  private static final int SHORT_TEXT = 256;

  /** A payload that may be large, or the head of an endless seq, and must not be kept alive. */
  private static final class Weak extends WeakReference<Object> {
    final Class<?> type;

    Weak(Object payload) {
      super(payload);
      type = payload.getClass();
    }
  }

  public static final class Event {
    public final Gate link;
    public final Action kind;

    /** Null for a take or a close, and for a payload that has been collected. */
    public final Object payload;

    /** The class of a payload that has been collected, or null. */
    public final Class<?> collected;

    private Event(Gate link, Action kind, Object kept) {
      this.link = link;
      this.kind = kind;
      this.payload = kept instanceof Weak ? ((Weak) kept).get() : kept;
      this.collected = kept != null && payload == null ? ((Weak) kept).type : null;
    }
  }

  /** A ring of link, kind and payload. */
  private Object[] ring;

  private long count;

  void add(Gate link, Action kind, Object payload) {
    if (ring == null) {
      // Most keys have only a few actions, and there may be a million keys.
      ring = new Object[3 * LENGTH / 2];
    } else if (count == LENGTH / 2) {
      ring = Arrays.copyOf(ring, 3 * LENGTH);
    }
    int at = offset(count++);
    // Storing a reference costs a collector's barrier, and loops repeat their actions.
    if (ring[at] != link) {
      ring[at] = link;
    }
    if (ring[at + 1] != kind) {
      ring[at + 1] = kind;
    }
    ring[at + 2] = isSmall(payload) ? payload : new Weak(payload);
  }

  /** How many actions there have been. */
  public long count() {
    return count;
  }

  /** Oldest first. */
  public List<Event> events() {
    List<Event> events = new ArrayList<>();
    for (long i = Math.max(0, count - LENGTH); i < count; i++) {
      int at = offset(i);
      events.add(new Event((Gate) ring[at], (Action) ring[at + 1], ring[at + 2]));
    }
    return events;
  }

  private static int offset(long index) {
    return 3 * (int) (index & (LENGTH - 1));
  }

  private static boolean isSmall(Object payload) {
    return payload == null
        || payload instanceof Number
        || payload instanceof Keyword
        || payload instanceof Boolean
        || payload instanceof String && ((String) payload).length() <= SHORT_TEXT;
  }
}
