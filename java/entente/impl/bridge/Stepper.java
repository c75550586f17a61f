package entente.impl.bridge;

import clojure.lang.IFn;
import java.lang.ref.Reference;
import java.util.Arrays;

/**
 * The JVM's half of a monitor. The core tracks the protocol's state but never sees a payload, so
 * this class tests payloads against sorts when the core asks, and keeps those that are bound.
 *
 * <p>A usual step is one native call that answers yes. Other replies ask about a sort or for the
 * body of a call, and src/ffi/jni/monitor gives their layout. Only one thread at a time may use
 * a Stepper.
 */
public final class Stepper extends BaseStepper {
  private static final int YES = 0;
  private static final int YES_WITH_SLOTS = 1;
  private static final int NO = 2;
  private static final int ASKS = 3;
  private static final int TAG_BITS = 3;
  private static final int FIELD_BITS = 30;
  private static final int NONE = (1 << FIELD_BITS) - 1;
  private static final int SEVERAL = NONE - 1;
  private static final long ALL_SORTS = -1;

  /** The channel from one role to another. It caches the verdicts for its last payload class. */
  public static final class Port {
    public final int from;
    public final int to;
    SortTable.Verdicts verdicts;

    public Port(int from, int to) {
      this.from = from;
      this.to = to;
    }
  }

  private Object[] slots = NO_VALUES;

  /**
   * @param matches takes a sort, a payload and an array of the bound payloads that the sort reads
   * @param expand takes the automaton, a call's id and its history, an int array or null
   */
  public Stepper(Object automaton, long address, SortTable sorts, IFn matches, IFn expand) {
    super(automaton, address, sorts, matches, expand);
  }

  /** Whether the action was allowed. A released monitor allows everything. */
  public boolean step(int kind, Port port, Object payload) {
    if (released) {
      return true;
    }
    refuseReentry();
    long known = 0;
    long matching = 0;
    if (payload != null) {
      SortTable.Verdicts verdicts = verdicts(port, payload);
      known = verdicts.known;
      matching = verdicts.matching;
    }
    long address = handle.address();
    long reply = Native.monitorStep(address, kind, port.from, port.to, known, matching);
    Reference.reachabilityFence(handle);
    return reply == YES || finish(reply, kind, port, known, matching, payload);
  }

  /**
   * Takes a step as if its payload matched every sort, and runs no predicate. If the step binds the
   * payload, later sorts that read it match anything. The result is false, with nothing changed,
   * if no payload would allow the action. The monitor must follow a whole protocol, not a residual.
   *
   * @param payload is neither looked at nor kept, since it is known to be wrong or missing
   */
  public boolean force(int kind, Port port, Object payload) {
    if (released) {
      return true;
    }
    refuseReentry();
    long address = handle.address();
    long reply = Native.monitorStep(address, kind, port.from, port.to, ALL_SORTS, ALL_SORTS);
    return finish(reply, kind, port, ALL_SORTS, ALL_SORTS, UNKNOWN);
  }

  /** A monitor in the same state, with the same bound payloads, that moves independently. */
  public Stepper copy() {
    if (released) {
      return this;
    }
    refuseReentry();
    long address = Native.monitorCopy(handle.address());
    Reference.reachabilityFence(handle);
    Stepper copy = new Stepper(automaton, address, sorts, matches, expand);
    copy.slots = slots.clone();
    return copy;
  }

  /**
   * True only if both monitors allow the same from here on. It may be false for two that do, such
   * as when their bound payloads are equal but not identical. The caller must be free to use both.
   */
  public boolean sameState(Stepper other) {
    if (this == other || released || other.released) {
      return released == other.released;
    }
    refuseReentry();
    other.refuseReentry();
    for (int slot = 0; slot < Math.max(slots.length, other.slots.length); slot++) {
      if (payloadIn(slot) != other.payloadIn(slot)) {
        return false;
      }
    }
    boolean same = Native.monitorSameState(handle.address(), other.handle.address());
    Reference.reachabilityFence(handle);
    Reference.reachabilityFence(other.handle);
    return same;
  }

  private Object payloadIn(int slot) {
    return slot < slots.length ? slots[slot] : null;
  }

  /** Serves the core's requests until the step is allowed or refused. */
  private boolean finish(
      long reply, int kind, Port port, long known, long matching, Object payload) {
    long address = handle.address();
    busy = true;
    try {
      while (true) {
        misses = null;
        while (tag(reply) == ASKS) {
          reply = Native.monitorAnswer(address, ask(address, reply, payload));
        }
        if (tag(reply) == NO) {
          return false;
        } else if (tag(reply) <= YES_WITH_SLOTS) {
          misses = null;
          return reply == YES || keep(address, reply, payload);
        }
        serve(address, reply);
        reply = Native.monitorStep(address, kind, port.from, port.to, known, matching);
      }
    } finally {
      leave();
    }
  }

  @Override
  public boolean accepting() {
    return released || query(false) == null;
  }

  @Override
  public int[] expected() {
    return released ? new int[0] : query(true);
  }

  @Override
  void dropPayloads() {
    slots = NO_VALUES;
  }

  /** The moves if they are asked for, and otherwise null if the session may end. */
  private int[] query(boolean moves) {
    refuseReentry();
    long address = handle.address();
    busy = true;
    try {
      while (true) {
        long reply = moves ? Native.monitorExpected(address) : Native.monitorAccepting(address);
        if (reply == YES) {
          return moves ? Native.monitorDetails(address) : null;
        } else if (reply == NO) {
          return new int[0];
        }
        serve(address, reply);
      }
    } finally {
      leave();
    }
  }

  private boolean ask(long address, long reply, Object payload) {
    Object sort = sorts.get(low(reply));
    Object[] bound = NO_VALUES;
    if (high(reply) == SEVERAL) {
      bound = Arrays.stream(Native.monitorDetails(address)).mapToObj(at -> slots[at]).toArray();
    } else if (high(reply) != NONE) {
      bound = new Object[] {slots[high(reply)]};
    }
    return test(sort, payload, bound);
  }

  private boolean keep(long address, long reply, Object payload) {
    if (high(reply) == SEVERAL) {
      for (int slot : Native.monitorDetails(address)) {
        slots[slot] = null;
      }
    } else if (high(reply) != NONE) {
      slots[high(reply)] = null;
    }
    int slot = low(reply);
    if (slot != NONE) {
      if (slot >= slots.length) {
        slots = Arrays.copyOf(slots, 2 * slot + 2);
      }
      slots[slot] = payload;
    }
    return true;
  }

  private void serve(long address, long reply) {
    if (low(reply) == SEVERAL) {
      expandAll(Native.monitorDetails(address));
    } else {
      expand.invoke(automaton, low(reply), null);
    }
  }

  private static int tag(long reply) {
    return (int) reply & ((1 << TAG_BITS) - 1);
  }

  private static int low(long reply) {
    return (int) (reply >>> TAG_BITS) & NONE;
  }

  private static int high(long reply) {
    return (int) (reply >>> (TAG_BITS + FIELD_BITS)) & NONE;
  }
}
