package entente.impl.bridge;

import clojure.lang.IFn;
import entente.impl.bridge.Answers.Answer;
import java.lang.ref.Reference;
import java.util.Arrays;

/**
 * The JVM's half of a monitor. The core tracks the protocol's state but never sees a payload, so
 * this class tests payloads against sorts when the core asks, and keeps those that are bound.
 *
 * <p>A step is a native call, whose reply says yes or no, or asks about a sort or for the body of a
 * call. src/ffi/jni/monitor gives the layout. A step that a loop repeats comes from {@link
 * KnownSteps} instead. Only one thread at a time may use a Stepper.
 */
public final class Stepper extends BaseStepper {
  private static final int YES = 0;
  private static final int YES_AGAIN = 2;
  private static final int NO = 3;
  private static final int ASKS = 4;
  private static final int TAG_BITS = 3;
  private static final int FIELD_BITS = 30;
  private static final int NONE = (1 << FIELD_BITS) - 1;
  private static final int SEVERAL = NONE - 1;
  private static final long ALL_SORTS = -1;

  /** A short session would only pay for learning its steps, so the first few are not learnt. */
  private static final int REPEATS_BEFORE_LEARNING = 8;

  /**
   * So many bodies in a row go into the cache that all monitors share, before a monitor takes its
   * loop for one that counts. The states of a short loop are then built only once.
   */
  private static final int CALLS_BEFORE_UNFOLDING = 64;

  /** More calls than this with no action between them are left to the core, which has a limit. */
  private static final int MAX_UNFOLDS_IN_STEP = 8;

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

  private final Unfolding.Bodies bodies;
  private final KnownSteps knownSteps = new KnownSteps();
  private Object[] slots = NO_VALUES;

  /** Null unless the core's state may have holes. */
  private Unfolding unfolding;

  private int repeats;
  private int callsExpanded;

  /**
   * @param matches takes a sort, a payload and an array of the bound payloads that the sort reads
   * @param expand takes the automaton, a call's id and its history, an int array or null
   */
  public Stepper(
      Object automaton,
      long address,
      SortTable sorts,
      IFn matches,
      IFn expand,
      Unfolding.Bodies bodies) {
    super(automaton, address, sorts, matches, expand);
    this.bodies = bodies;
  }

  /** Whether the action was allowed. A released monitor allows everything. */
  public boolean step(int kind, Port port, Object payload) {
    if (released) {
      return true;
    }
    refuseReentry();
    Decision<KnownSteps.Step> decision = knownSteps.find(kind, port, payload);
    if (decision != null && decision.outcome != null) {
      return repeat(decision.outcome, payload);
    }
    busy = true;
    try {
      forgetMisses();
      if (decision == null && knownSteps.nextHole() != Unfolding.NO_CALL) {
        if (!unfold(knownSteps.nextHole(), knownSteps.bankForNextHole())) {
          fillHoles();
        }
        decision = knownSteps.find(kind, port, payload);
      }
      return decision == null
          ? askCore(kind, port, payload, new Answers())
          : decide(decision, kind, port, payload);
    } finally {
      leave();
    }
  }

  /** Asks the questions that the core asked before, for as long as the answers are known ones. */
  private boolean decide(Decision<KnownSteps.Step> start, int kind, Port port, Object payload) {
    Decision<KnownSteps.Step> decision = start;
    while (decision.outcome == null) {
      boolean passed = passes(decision.sort, decision.reads, payload);
      if (decision.after(passed) == null) {
        return askCore(kind, port, payload, decision.answersWith(passed));
      }
      decision = decision.after(passed);
    }
    forgetMisses();
    return repeat(decision.outcome, payload);
  }

  private boolean repeat(KnownSteps.Step step, Object payload) {
    knownSteps.take(step);
    keep(step.reply, payload);
    return true;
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
    settle();
    busy = true;
    try {
      forgetMisses();
      return askCore(kind, port, UNKNOWN, new Answers());
    } finally {
      leave();
    }
  }

  /** Gives the core the monitor's whole state, as any use of the handle but a step needs. */
  public void settle() {
    if (!released) {
      refuseReentry();
      fillHoles();
      Reference.reachabilityFence(handle);
    }
  }

  /** A monitor in the same state, with the same bound payloads, that moves independently. */
  public Stepper copy() {
    if (released) {
      return this;
    }
    settle();
    long address = Native.monitorCopy(handle.address());
    Reference.reachabilityFence(handle);
    Stepper copy = new Stepper(automaton, address, sorts, matches, expand, bodies);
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
    settle();
    other.settle();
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
  private boolean askCore(int kind, Port port, Object payload, Answers soFar) {
    long address = handle.address();
    long known = payload == UNKNOWN ? ALL_SORTS : 0;
    long matching = known;
    if (payload != null && payload != UNKNOWN) {
      SortTable.Verdicts verdicts = verdicts(port, payload);
      known = verdicts.known;
      matching = verdicts.matching;
    }
    Answers answers = soFar;
    for (int requests = 0; ; requests++) {
      knownSteps.catchUp(address);
      long reply = Native.monitorStep(address, kind, port.from, port.to, known, matching);
      while (tag(reply) == ASKS) {
        reply = Native.monitorAnswer(address, answer(address, reply, payload, answers));
      }
      if (tag(reply) == NO) {
        return false;
      } else if (tag(reply) <= YES_AGAIN) {
        noteAllowed(reply, kind, port, payload, answers);
        return true;
      }
      if (payload == UNKNOWN || requests >= MAX_UNFOLDS_IN_STEP || !unfolds(low(reply))) {
        serveStep(address, reply);
      }
      forgetMisses();
      answers = new Answers();
    }
  }

  private void noteAllowed(long reply, int kind, Port port, Object payload, Answers answers) {
    forgetMisses();
    if (tag(reply) != YES_AGAIN || payload == UNKNOWN) {
      knownSteps.lose();
    } else if (repeats < REPEATS_BEFORE_LEARNING) {
      repeats++;
      knownSteps.lose();
    } else {
      long states = Native.monitorRepeat(handle.address());
      knownSteps.learnStep(states, kind, port, payload, answers, reply);
    }
    if (reply != YES) {
      keep(reply, payload);
    }
  }

  /** Tries to unfold the call that the core has asked for. */
  private boolean unfolds(int call) {
    if (unfolding == null && ++callsExpanded < CALLS_BEFORE_UNFOLDING) {
      return false;
    }
    callsExpanded = 0;
    int bank = call == SEVERAL ? -1 : Native.monitorFreeBank(handle.address(), call);
    if (bank < 0) {
      return false;
    } else if (unfolding == null) {
      unfolding = new Unfolding(automaton, bodies);
    }
    return unfold(call, bank);
  }

  private boolean unfold(int call, int bank) {
    if (!unfolding.write(call, bank)) {
      return false;
    }
    if (!knownSteps.takeBody(call, unfolding.code)) {
      int[] code = unfolding.code.toArray();
      knownSteps.catchUp(handle.address());
      long states = Native.monitorUnfold(handle.address(), call, code);
      if (states < 0) {
        return false;
      }
      knownSteps.learnBody(states, call, bank, code);
    }
    unfolding.begin();
    return true;
  }

  private void fillHoles() {
    knownSteps.catchUp(handle.address());
    if (unfolding != null) {
      knownSteps.lose();
      unfolding.fill(handle.address());
      unfolding = null;
    }
  }

  /** A request may name holes, so once those are filled the core must ask afresh. */
  private void serveStep(long address, long reply) {
    if (unfolding == null) {
      serve(address, reply);
    } else {
      fillHoles();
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
    unfolding = null;
  }

  /** The moves if they are asked for, and otherwise null if the session may end. */
  private int[] query(boolean moves) {
    settle();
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

  private boolean answer(long address, long reply, Object payload, Answers answers) {
    int id = low(reply);
    Object sort = Unfolding.isHole(id) ? Unfolding.Hole.of(id) : sorts.get(id);
    int[] reads = NO_NUMBERS;
    if (high(reply) != NONE) {
      reads = high(reply) == SEVERAL ? Native.monitorDetails(address) : new int[] {high(reply)};
    }
    Answer answer = answers.recall(sort, reads);
    if (answer == null) {
      answer = new Answer(sort, reads, passes(sort, reads, payload));
    }
    answers.given.add(answer);
    return answer.passed;
  }

  private boolean passes(Object sort, int[] reads, Object payload) {
    Object[] bound = reads.length == 0 ? NO_VALUES : new Object[reads.length];
    for (int index = 0; index < reads.length; index++) {
      bound[index] = slots[reads[index]];
    }
    boolean isHole = sort instanceof Unfolding.Hole;
    return test(isHole ? unfolding.valueOf(((Unfolding.Hole) sort).id) : sort, payload, bound);
  }

  /** Empties and fills slots as a reply says. That of a repeated step never has SEVERAL. */
  private void keep(long reply, Object payload) {
    if (high(reply) == SEVERAL) {
      for (int slot : Native.monitorDetails(handle.address())) {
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
