package entente.impl.bridge;

import clojure.lang.IFn;
import java.lang.ref.Reference;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * The JVM's half of a monitor. The core tracks the protocol's state but never sees a payload, so
 * this class tests payloads against sorts when the core asks, and keeps those that are bound.
 *
 * <p>A usual step is one native call that answers yes. Other replies ask about a sort or for the
 * body of a call, and src/ffi/jni/monitor.rs gives their layout. Only one thread at a time may use
 * a Stepper.
 */
public final class Stepper {
  private static final int YES = 0;
  private static final int YES_WITH_SLOTS = 1;
  private static final int NO = 2;
  private static final int ASKS = 3;
  private static final int TAG_BITS = 3;
  private static final int FIELD_BITS = 30;
  private static final int NONE = (1 << FIELD_BITS) - 1;
  private static final int SEVERAL = NONE - 1;
  private static final long ALL_SORTS = -1;
  private static final Object[] NO_VALUES = {};

  /** Stands for the payload of a forced step. Every sort that meets it or reads it matches. */
  private static final Object UNKNOWN = new Object();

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

  /** A sort that the payload did not match in the last step. */
  public static final class Miss {
    public final Object sort;
    public final Object[] bound;
    public final Throwable thrown;

    Miss(Object sort, Object[] bound, Throwable thrown) {
      this.sort = sort;
      this.bound = bound;
      this.thrown = thrown;
    }
  }

  public final Object automaton;
  public final Handle handle;
  private final SortTable sorts;
  private final IFn matches;
  private final IFn expand;
  private Object[] slots = NO_VALUES;
  private List<Miss> misses;
  private boolean busy;
  private boolean released;

  /**
   * @param matches takes a sort, a payload and an array of the bound payloads that the sort reads
   * @param expand takes the automaton, a call's id and its history, an int array or null
   */
  public Stepper(Object automaton, long address, SortTable sorts, IFn matches, IFn expand) {
    this.automaton = automaton;
    this.handle = new Handle(address);
    this.sorts = sorts;
    this.matches = matches;
    this.expand = expand;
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
      SortTable.Verdicts verdicts = sorts.verdicts(payload.getClass(), port.verdicts);
      if (verdicts != port.verdicts) {
        port.verdicts = verdicts;
      }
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

  /** After a refusal, the sorts that the payload failed, or null. A second call gives null. */
  public List<Miss> takeMisses() {
    List<Miss> taken = misses;
    misses = null;
    return taken;
  }

  public boolean accepting() {
    return released || query(false) == null;
  }

  /** Four numbers for each allowed move: kind, from, to and sort, with -1 for none. */
  public int[] expected() {
    return released ? new int[0] : query(true);
  }

  /** Frees the monitor now, or after the step if one of its predicates calls this. */
  public void release() {
    released = true;
    if (!busy) {
      handle.close();
      slots = NO_VALUES;
      misses = null;
    }
  }

  private void leave() {
    busy = false;
    if (released) {
      release();
    }
    Reference.reachabilityFence(handle);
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

  private void refuseReentry() {
    if (busy) {
      throw new IllegalStateException("A protocol's predicate may not use its own monitor.");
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
    for (Object read : bound) {
      if (read == UNKNOWN) {
        return true;
      }
    }
    Throwable thrown = null;
    try {
      if (payload == UNKNOWN || (Boolean) matches.invoke(sort, payload, bound)) {
        return true;
      }
    } catch (Exception | AssertionError | StackOverflowError failure) {
      thrown = failure;
      if (failure instanceof InterruptedException) {
        Thread.currentThread().interrupt();
      }
    }
    if (misses == null) {
      misses = new ArrayList<>(2);
    }
    misses.add(new Miss(sort, bound, thrown));
    return false;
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
    if (low(reply) != SEVERAL) {
      expand.invoke(automaton, low(reply), null);
      return;
    }
    // For each call: its id, the length of its history or -1, and the history.
    int[] calls = Native.monitorDetails(address);
    for (int at = 0; at < calls.length; at += 2 + Math.max(calls[at + 1], 0)) {
      int length = calls[at + 1];
      int[] history = length < 0 ? null : Arrays.copyOfRange(calls, at + 2, at + 2 + length);
      expand.invoke(automaton, calls[at], history);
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
