package entente.impl.bridge;

import clojure.lang.AFn;
import clojure.lang.IFn;
import java.util.Arrays;

/**
 * The current round of a loop that counts: the sorts and calls for which the monitor's state has
 * holes. src/monitor/unfold.rs explains the idea, and entente.impl.spec.unfold writes the bodies.
 */
public final class Unfolding {
  static final int NO_CALL = -1;

  private static final int HOLE = 1 << 29;

  /** Holes are numbered in two banks of this size, so that two rounds can overlap. */
  private static final int BANK = 64;

  /** What the protocol's side does for an unfolding. */
  public interface Bodies {
    /** The call that the core knows by this id. */
    Object call(Object automaton, int id);

    /** Writes the call's body, or gives false if it has a form that holes cannot serve. */
    boolean write(Object automaton, Object call, Unfolding into);

    /** Calls f with the id of a sort or a call, while no other thread can release that id. */
    void withId(Object automaton, Object sortOrCall, IFn f);
  }

  /** Stands for the sort in a hole, whichever round it is. */
  static final class Hole {
    private static final Hole[] ALL = new Hole[2 * BANK];

    static {
      for (int index = 0; index < ALL.length; index++) {
        ALL[index] = new Hole(HOLE | index);
      }
    }

    final int id;

    private Hole(int id) {
      this.id = id;
    }

    static Hole of(int id) {
      return ALL[id - HOLE];
    }
  }

  /** The body that is being written. */
  public final IntList code = new IntList();

  private final Object automaton;
  private final Bodies bodies;
  private Object[] firstBank;
  private Object[] secondBank;

  /** The holes of the body that is being written, and the number of the first. */
  private Object[] written;

  private int first;
  private int count;

  Unfolding(Object automaton, Bodies bodies) {
    this.automaton = automaton;
    this.bodies = bodies;
  }

  static boolean isHole(int id) {
    return id >= HOLE;
  }

  public boolean hasRoom() {
    return count < BANK;
  }

  /** Gives the id of a new hole in the body that is being written. */
  public int addHole(Object sortOrCall) {
    if (count == written.length) {
      written = Arrays.copyOf(written, 2 * count);
    }
    written[count] = sortOrCall;
    return HOLE + first + count++;
  }

  Object valueOf(int hole) {
    return hole < HOLE + BANK ? firstBank[hole - HOLE] : secondBank[hole - HOLE - BANK];
  }

  /** Writes the body of a call into {@link #code}. The holes stay as they are until it is begun. */
  boolean write(int call, int bank) {
    code.clear();
    first = bank;
    count = 0;
    written = new Object[4];
    Object node = isHole(call) ? valueOf(call) : bodies.call(automaton, call);
    return bodies.write(automaton, node, this);
  }

  /** The monitor has moved to the body that was written last. */
  void begin() {
    if (first == 0) {
      firstBank = written;
    } else {
      secondBank = written;
    }
  }

  /** Gives the core a real id for each hole that is left in its state. */
  void fill(long address) {
    for (int next; (next = Native.monitorHole(address)) >= 0; ) {
      int hole = next;
      IFn fill =
          new AFn() {
            @Override
            public Object invoke(Object id) {
              Native.monitorFill(address, hole, ((Number) id).intValue());
              return null;
            }
          };
      bodies.withId(automaton, valueOf(hole), fill);
    }
  }
}
