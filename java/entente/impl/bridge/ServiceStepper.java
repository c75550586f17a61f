package entente.impl.bridge;

import clojure.lang.AFn;
import clojure.lang.IFn;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.ThreadLocalRandom;

/**
 * The JVM's half of the monitor of a service. Besides testing payloads, it finds each message's run
 * by its key, and evaluates the expressions that give reply channels and bodies.
 *
 * <p>src/ffi/jni/monitor/service.rs gives the layout of the core's replies. Times are nanoseconds
 * since the monitor started.
 */
public final class ServiceStepper extends BaseStepper {
  /** The number of every channel that no via has linked. */
  public static final int SHARED = 0;

  public static final long NEVER = Long.MAX_VALUE;

  private static final int ALLOWED = 0;
  private static final int REFUSED = 1;
  private static final int OVERDUE = 2;
  private static final int EXPAND = 3;
  private static final int TIMED_OUT = 4;
  private static final int ASKS_SORT = 6;
  private static final int ASKS_KEY = 7;
  private static final int ASKS_CHANNEL = 8;
  private static final int ASKS_BODY = 9;

  private static final int NONE = -1;
  private static final int NEW_KEY = -1;
  private static final int NO_KEY = -2;
  private static final int UNSAMPLED = -3;
  private static final int THE_PAYLOAD = -2;
  private static final int THE_KEY = -3;
  private static final int FIRST_READ = 5;
  private static final int BUFFERED_NUMBERS = 32;

  /** What became of a step. The refusals are in the order of the core's codes. */
  public enum Outcome {
    UNEXPECTED,
    LATE,
    HELD,
    NO_CHANNEL,
    CHANNEL_IS_OVER,
    /** A deadline has passed, which must be expired first. */
    OVERDUE,
    ALLOWED
  }

  /** Links the channels of via. */
  public interface Linker {
    /** Gives a number for the channel, or SHARED if it cannot be linked. */
    int link(Object channel, Run run, int from, int to);
  }

  /** An expression that threw, or gave a value of no use. */
  public static final class Trouble {
    public final Object expression;
    public final Object value;
    public final Throwable thrown;

    Trouble(Object expression, Object value, Throwable thrown) {
      this.expression = expression;
      this.value = value;
      this.thrown = thrown;
    }
  }

  public final Run root = new Run(null, null);

  /** After an allowed enqueue, whether its dequeue is no action. */
  public boolean untracked;

  /** After a refusal, what went wrong with a key and with a channel. Each may be null. */
  public Trouble keyTrouble;

  public Trouble channelTrouble;

  /** After a timeout, the time that the run was given. */
  public long timeAllowed;

  public long nextDeadline = NEVER;

  private final ByteBuffer buffer;
  private final IFn evaluate;
  private final IFn decide;
  private final List<Map<Object, Run>> groups = new ArrayList<>();
  private Run[] runs = {root};

  /**
   * The subject, and then the runs that this step has looked at: the event's owner, and one for
   * each key. Each step has a new array, since a store into an old one costs a collector's barrier.
   */
  private Run[] seen = {root, null, null};

  /** What the refused step before a forced one had seen. It may have linked channels to those. */
  private Run[] refused;

  private int keysAsked;
  private boolean isForced;
  private Linker linker;
  private double share = 1;
  private long sampleSeed;

  /** The last reply's length, and its numbers if the buffer was too small for them. */
  private int length;

  private int[] longReply;

  /**
   * @param evaluate takes an expression and an array of the payloads that it reads
   * @param decide takes the automaton, an expression, its payloads, and a function that it calls
   *     with the id of the body while no other thread can reuse that id
   */
  public static ServiceStepper create(
      Object automaton,
      long protocol,
      SortTable sorts,
      IFn matches,
      IFn expand,
      IFn evaluate,
      IFn decide) {
    ByteBuffer buffer = ByteBuffer.allocateDirect(Integer.BYTES * BUFFERED_NUMBERS);
    return new ServiceStepper(
        automaton, protocol, sorts, matches, expand, evaluate, decide, buffer);
  }

  private ServiceStepper(
      Object automaton,
      long protocol,
      SortTable sorts,
      IFn matches,
      IFn expand,
      IFn evaluate,
      IFn decide,
      ByteBuffer buffer) {
    super(automaton, Native.serviceNew(protocol, buffer), sorts, matches, expand);
    this.buffer = buffer.order(ByteOrder.nativeOrder());
    this.evaluate = evaluate;
    this.decide = decide;
    root.id = 0;
  }

  /** The run that took the last action, or that is to blame for its refusal or for a timeout. */
  public Run subject() {
    return seen[0];
  }

  /** Notes a step that the core is not asked about, because its run is over. */
  public void noteRunIsOver(Run run) {
    enter(run, false);
    blame(run);
    leave();
  }

  private void blame(Run run) {
    seen[0] = run;
  }

  /** Has only this share of the keys monitored. */
  public void sample(double share) {
    this.share = share;
    sampleSeed = ThreadLocalRandom.current().nextLong();
  }

  /** Starts the protocol's own clocks, and links the channels that need no payload. */
  public Outcome start(Linker linker) {
    this.linker = linker;
    long address = enter(null, false);
    try {
      return converse(address, Native.serviceStart(address, 0), null, 0);
    } finally {
      leave();
    }
  }

  /**
   * @param owner the open run that linked the channel or took the message's enqueue, or null
   * @param forced the action has just been refused, and happens all the same
   */
  public Outcome step(
      int kind,
      Stepper.Port port,
      Object payload,
      Run owner,
      int channel,
      boolean forced,
      long now) {
    if (released) {
      return Outcome.ALLOWED;
    }
    SortTable.Verdicts verdicts = payload == null ? null : verdicts(port, payload);
    long known = verdicts == null ? 0 : verdicts.known;
    long matching = verdicts == null ? 0 : verdicts.matching;
    int id = owner == null ? NONE : owner.id;
    long address = enter(owner, forced);
    try {
      int reply =
          Native.serviceStep(
              address, kind, port.from, port.to, known, matching, id, channel, forced, now);
      return converse(address, reply, payload, now);
    } finally {
      leave();
    }
  }

  /** Deals with the first deadline, which has passed. True if that is a fault of the subject. */
  public boolean expire() {
    long address = enter(null, false);
    try {
      while (read(address, Native.serviceExpire(address)) == EXPAND) {
        expandAll(numbersFrom(1));
      }
      boolean isFault = at(0) == TIMED_OUT;
      if (isFault) {
        blame(runs[at(1)]);
        timeAllowed = longAt(2);
      }
      apply(isFault ? 4 : 1, null, 0);
      return isFault;
    } finally {
      leave();
    }
  }

  /** Lets an open run also be a few actions further on, since those may have been left out. */
  public void skipAhead(Run run) {
    if (released) {
      return;
    }
    long address = enter(null, false);
    try {
      while (read(address, Native.serviceSkipAhead(address, run.id)) == EXPAND) {
        expandAll(numbersFrom(1));
      }
      apply(1, null, 0);
    } finally {
      leave();
    }
  }

  /** Drops a key's run, whatever it still owes. */
  public void forget(Run run) {
    if (!released && run.isOpen()) {
      long address = enter(null, false);
      try {
        converse(address, Native.serviceForget(address, run.id), null, 0);
      } finally {
        leave();
      }
    }
  }

  /** The runs of the open keys, in no order. */
  public List<Run> openRuns() {
    List<Run> open = new ArrayList<>();
    groups.forEach(group -> open.addAll(group.values()));
    return open;
  }

  @Override
  public boolean accepting() {
    return mayStop(root);
  }

  public boolean mayStop(Run run) {
    if (released || !run.isOpen()) {
      return true;
    }
    refuseReentry();
    try {
      return Native.serviceMayStop(handle.address(), run.id);
    } finally {
      leave();
    }
  }

  @Override
  public int[] expected() {
    return expected(root);
  }

  public int[] expected(Run run) {
    if (released || !run.isOpen()) {
      return new int[0];
    }
    refuseReentry();
    long address = handle.address();
    busy = true;
    try {
      while (read(address, Native.serviceExpected(address, run.id)) == EXPAND) {
        expandAll(numbersFrom(1));
      }
      return numbersFrom(1);
    } finally {
      leave();
    }
  }

  @Override
  void dropPayloads() {
    openRuns().forEach(Run::end);
    root.end();
    groups.clear();
    runs = new Run[0];
    nextDeadline = NEVER;
  }

  private long enter(Run owner, boolean forced) {
    refuseReentry();
    long address = handle.address();
    busy = true;
    isForced = forced;
    if (forced || refused != null) {
      refused = forced ? seen : null;
    }
    keysAsked = 0;
    seen = new Run[] {root, owner, null};
    if (misses != null || keyTrouble != null || channelTrouble != null) {
      misses = null;
      keyTrouble = null;
      channelTrouble = null;
    }
    return address;
  }

  /** Answers the core's questions until the step is allowed or refused. */
  private Outcome converse(long address, int reply, Object payload, long now) {
    while (true) {
      switch (read(address, reply)) {
        case ALLOWED:
          blame(candidate(at(1)));
          apply(1, isForced ? UNKNOWN : payload, now);
          return Outcome.ALLOWED;
        case REFUSED:
          blame(at(2) == NONE ? likeliestCandidate() : runs[at(2)]);
          return Outcome.values()[at(1)];
        case OVERDUE:
          return Outcome.OVERDUE;
        case EXPAND:
          expandAll(numbersFrom(1));
          reply = Native.serviceResume(address);
          break;
        case ASKS_SORT:
          boolean matched = test(sorts.get(at(1)), payload, reads(payload));
          reply = Native.serviceAnswer(address, matched ? 1 : 0);
          break;
        case ASKS_KEY:
          reply = Native.serviceAnswer(address, findRun(payload));
          break;
        case ASKS_CHANNEL:
          reply = Native.serviceAnswer(address, linkChannel(payload));
          break;
        case ASKS_BODY:
          reply = answerWithBody(address, payload);
          break;
        default:
          throw new IllegalStateException("The core's reply is not known.");
      }
    }
  }

  private Run likeliestCandidate() {
    Run found = candidate(0) == null ? root : candidate(0);
    for (int index = keysAsked; index > 0; index--) {
      Run candidate = candidate(index);
      if (candidate != null && (candidate.isOpen() || found == root || !found.isOpen())) {
        found = candidate;
      }
    }
    return found;
  }

  private Run askedRun() {
    return candidate(at(2));
  }

  private Run candidate(int number) {
    return number == NONE ? root : seen[number + 1];
  }

  private Object[] reads(Object payload) {
    if (length == FIRST_READ) {
      return NO_VALUES;
    }
    Object[] values = new Object[length - FIRST_READ];
    for (int index = 0; index < values.length; index++) {
      int source = at(FIRST_READ + index);
      if (source == THE_PAYLOAD) {
        values[index] = payload;
      } else if (source == THE_KEY) {
        values[index] = askedRun().key;
      } else {
        // A payload is missing if its message was left out.
        Object kept = (source % 2 == 0 ? root : askedRun()).payload(source / 2);
        values[index] = kept == null ? UNKNOWN : kept;
      }
    }
    return values;
  }

  private int findRun(Object payload) {
    keysAsked = at(2);
    if (keysAsked + 1 >= seen.length) {
      seen = Arrays.copyOf(seen, 2 * keysAsked);
    }
    Object expression = sorts.get(at(1));
    Throwable thrown = null;
    try {
      Object key = ((IFn) evaluate.invoke(expression, reads(payload))).invoke(payload);
      if (key != null) {
        return findRun(key, Run.tableKey(key), at(3));
      }
    } catch (Exception | AssertionError | StackOverflowError failure) {
      thrown = caught(failure);
    }
    keyTrouble = new Trouble(expression, null, thrown);
    return NO_KEY;
  }

  private int findRun(Object key, Object tableKey, int group) {
    if (share < 1 && !isSampled(tableKey)) {
      return UNSAMPLED;
    }
    Run run = group == NONE ? null : group(group).get(tableKey);
    if (run != null) {
      seen[keysAsked + 1] = run;
      return run.id;
    }
    Run earlier = isForced && keysAsked + 1 < refused.length ? refused[keysAsked + 1] : null;
    boolean isSame = earlier != null && earlier.group == null && earlier.tableKey.equals(tableKey);
    seen[keysAsked + 1] = isSame ? earlier : new Run(key, tableKey);
    return NEW_KEY;
  }

  /** A key always gets the same answer, so nothing is kept for one that is left out. */
  private boolean isSampled(Object tableKey) {
    return new SplittableRandom(sampleSeed + tableKey.hashCode()).nextDouble() < share;
  }

  private Map<Object, Run> group(int slot) {
    while (groups.size() <= slot / 2) {
      groups.add(new HashMap<>());
    }
    return groups.get(slot / 2);
  }

  private int linkChannel(Object payload) {
    Object expression = sorts.get(at(1));
    Object channel;
    try {
      channel = evaluate.invoke(expression, reads(payload));
    } catch (Exception | AssertionError | StackOverflowError failure) {
      channelTrouble = new Trouble(expression, null, caught(failure));
      return SHARED;
    }
    int number = linker.link(channel, askedRun(), at(3), at(4));
    if (number == SHARED) {
      channelTrouble = new Trouble(expression, channel, null);
    }
    return number;
  }

  private int answerWithBody(long address, Object payload) {
    IFn answer =
        new AFn() {
          @Override
          public Object invoke(Object call) {
            return Native.serviceAnswer(address, ((Number) call).intValue());
          }
        };
    return (Integer) decide.invoke(automaton, sorts.get(at(1)), reads(payload), answer);
  }

  /** Applies the effects that start at this position of the reply. */
  private void apply(int from, Object payload, long now) {
    Run run = candidate(at(from));
    if (at(from + 2) != NONE) {
      open(run, at(from + 1), at(from + 2), now);
    }
    int stored = at(from + 3);
    untracked = at(from + 4) != 0;
    long deadline = longAt(from + 5);
    nextDeadline = deadline < 0 ? NEVER : deadline;
    int next = from + 8;
    for (int end = next + at(from + 7); next < end; next++) {
      (at(next) % 2 == 0 ? root : run).keep(at(next) / 2, null);
    }
    if (stored != NONE) {
      run.keep(stored / 2, payload);
    }
    for (; next < length; next++) {
      Run ended = runs[at(next)];
      runs[at(next)] = null;
      ended.group.remove(ended.tableKey);
      ended.end();
    }
  }

  private void open(Run run, int id, int group, long now) {
    if (id >= runs.length) {
      runs = Arrays.copyOf(runs, 2 * id);
    }
    runs[id] = run;
    run.id = id;
    run.started = now;
    run.group = group(group);
    run.group.put(run.tableKey, run);
  }

  /** Takes in a reply of this length, and gives its tag. */
  private int read(long address, int replyLength) {
    length = replyLength;
    if (replyLength > BUFFERED_NUMBERS) {
      longReply = Native.serviceReply(address);
    }
    return at(0);
  }

  private int at(int index) {
    return length > BUFFERED_NUMBERS ? longReply[index] : buffer.getInt(Integer.BYTES * index);
  }

  private long longAt(int index) {
    return (long) at(index) << Integer.SIZE | Integer.toUnsignedLong(at(index + 1));
  }

  private int[] numbersFrom(int first) {
    int[] numbers = new int[length - first];
    Arrays.setAll(numbers, index -> at(first + index));
    return numbers;
  }
}
