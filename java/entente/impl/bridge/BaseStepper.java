package entente.impl.bridge;

import clojure.lang.IFn;
import java.lang.ref.Reference;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * What the JVM's half of every monitor does: it tests payloads against sorts when the core asks,
 * and supplies the bodies of calls. Only one thread at a time may use it.
 */
public abstract class BaseStepper {
  static final Object[] NO_VALUES = {};
  static final int[] NO_NUMBERS = {};

  /** How many numbers {@link #expected} gives for each move. */
  private static final int MOVE_LENGTH = 4;

  /** Stands for the payload of a forced step. Every sort that meets it or reads it matches. */
  static final Object UNKNOWN = new Object();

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
  final SortTable sorts;
  final IFn matches;
  final IFn expand;
  List<Miss> misses;
  boolean busy;
  boolean released;

  BaseStepper(Object automaton, long address, SortTable sorts, IFn matches, IFn expand) {
    this.automaton = automaton;
    this.handle = new Handle(address);
    this.sorts = sorts;
    this.matches = matches;
    this.expand = expand;
  }

  /** Whether the protocol may end here. */
  public abstract boolean accepting();

  /** Four numbers for each allowed move: kind, from, to and sort, with -1 for none. */
  public abstract int[] expected();

  abstract void dropPayloads();

  /** Whether the protocol is in a part that allows any action. */
  public final boolean expectsAnything() {
    int[] moves = expected();
    for (int at = 0; at < moves.length; at += MOVE_LENGTH) {
      if (moves[at] < 0) {
        return true;
      }
    }
    return false;
  }

  /** After a refusal, the sorts that the payload failed, or null. A second call gives null. */
  public final List<Miss> takeMisses() {
    List<Miss> taken = misses;
    misses = null;
    return taken;
  }

  /** Frees the monitor now, or after the step if one of its predicates calls this. */
  public final void release() {
    released = true;
    if (!busy) {
      handle.close();
      dropPayloads();
      misses = null;
    }
  }

  final void leave() {
    busy = false;
    if (released) {
      release();
    }
    Reference.reachabilityFence(handle);
  }

  final void refuseReentry() {
    if (busy) {
      throw new IllegalStateException("A protocol's predicate may not use its own monitor.");
    }
  }

  /** What the payload's class alone tells of its sorts. */
  final SortTable.Verdicts verdicts(Stepper.Port port, Object payload) {
    SortTable.Verdicts verdicts = sorts.verdicts(payload.getClass(), port.verdicts);
    if (verdicts != port.verdicts) {
      port.verdicts = verdicts;
    }
    return verdicts;
  }

  final boolean test(Object sort, Object payload, Object[] bound) {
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
      thrown = caught(failure);
    }
    if (misses == null) {
      misses = new ArrayList<>(2);
    }
    misses.add(new Miss(sort, bound, thrown));
    return false;
  }

  final void forgetMisses() {
    // Storing even a null reference costs a collector's barrier.
    if (misses != null) {
      misses = null;
    }
  }

  /** The user's code has thrown. An interrupt must outlast that. */
  static Throwable caught(Throwable failure) {
    if (failure instanceof InterruptedException) {
      Thread.currentThread().interrupt();
    }
    return failure;
  }

  /** For each call, the array has its id, the length of its history or -1, and the history. */
  final void expandAll(int[] calls) {
    for (int at = 0; at < calls.length; at += 2 + Math.max(calls[at + 1], 0)) {
      int length = calls[at + 1];
      int[] history = length < 0 ? null : Arrays.copyOfRange(calls, at + 2, at + 2 + length);
      expand.invoke(automaton, calls[at], history);
    }
  }
}
