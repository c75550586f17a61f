package entente.impl.bridge;

import static entente.impl.bridge.ServiceReply.EXPAND;
import static entente.impl.bridge.ServiceReply.NONE;
import static entente.impl.bridge.ServiceReply.REFUSED;

import clojure.lang.IFn;
import entente.impl.bridge.KnownConversations.Entrance;
import entente.impl.bridge.KnownConversations.Point;
import entente.impl.bridge.ServiceReply.Effects;
import java.util.List;

/**
 * The JVM's half of the monitor of a service. Besides testing payloads, it finds each message's run
 * by its key, and evaluates the expressions that give reply channels and bodies.
 *
 * <p>A step of a usual conversation comes from {@link KnownConversations}, and any other is a
 * {@link ServiceDialogue} with the core. Times are nanoseconds since the monitor started.
 */
public final class ServiceStepper extends BaseStepper {
  /** The number of every channel that no via has linked. */
  public static final int SHARED = 0;

  public static final long NEVER = Long.MAX_VALUE;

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

  public final Run root;

  /** After an allowed enqueue, whether its dequeue is no action. */
  public boolean untracked;

  /** After a refusal, what went wrong with a key and with a channel. Each may be null. */
  public Trouble keyTrouble;

  public Trouble channelTrouble;

  /** After a timeout, the time that the run was given. */
  public long timeAllowed;

  /** No deadline is earlier than this. After {@link #settle} it is the first. */
  public long nextDeadline = NEVER;

  final ServiceReply reply;
  final OpenRuns runs = new OpenRuns();
  final IFn decide;

  private final KnownConversations known = new KnownConversations();
  private final IFn evaluate;
  private Linker linker;
  private Run subject;

  /** The candidates of the last step that was refused. */
  private Run[] refused;

  /** The first deadline of the runs that the core knows. */
  private long coreDeadline = NEVER;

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
    return new ServiceStepper(
        automaton, protocol, sorts, matches, expand, evaluate, decide, new ServiceReply());
  }

  private ServiceStepper(
      Object automaton,
      long protocol,
      SortTable sorts,
      IFn matches,
      IFn expand,
      IFn evaluate,
      IFn decide,
      ServiceReply reply) {
    super(automaton, Native.serviceNew(protocol, reply.buffer), sorts, matches, expand);
    this.reply = reply;
    this.evaluate = evaluate;
    this.decide = decide;
    root = runs.root;
    subject = root;
  }

  /** The run that took the last action, or that is to blame for its refusal or for a timeout. */
  public Run subject() {
    return subject;
  }

  /** Notes a step that the core is not asked about, because its run is over. */
  public void noteRunIsOver(Run run) {
    enter();
    blame(run);
    leave();
  }

  /** Tells the core of every open run. */
  public void settle() {
    enter();
    try {
      tellAll();
    } finally {
      leave();
    }
  }

  /** Has only this share of the keys monitored. */
  public void sample(double share) {
    runs.sample(share);
  }

  /** Starts the protocol's own clocks, and links the channels that need no payload. */
  public Outcome start(Linker channels) {
    linker = channels;
    long address = enter();
    try {
      return finish(new ServiceDialogue(this, null, null), Native.serviceStart(address, 0), null);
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
    enter();
    try {
      boolean isUsual = !forced && now <= nextDeadline;
      Entrance entrance = isUsual ? known.entrance(kind, port) : null;
      boolean goesByKey = owner == null && channel == SHARED && entrance != null;
      Run run = goesByKey && entrance.key != null ? runOfKey(entrance.key, payload) : owner;
      Point point = run == null || !isUsual ? null : pointOf(run, entrance, channel);
      Decision<Point> decision =
          point == null ? null : choices(point, channel).find(kind, port, payload);
      Answers answers = null;
      while (decision != null && decision.outcome == null) {
        boolean passed = test(decision.sort, payload, runs.values(decision.reads, run, payload));
        answers = decision.after(passed) == null ? decision.answersWith(passed) : null;
        decision = decision.after(passed);
      }
      if (decision != null && repeat(run, decision.outcome, payload, now)) {
        return Outcome.ALLOWED;
      }
      ServiceDialogue dialogue = new ServiceDialogue(this, owner, payload);
      dialogue.found = owner == null ? run : null;
      dialogue.refused = forced ? refused : null;
      dialogue.answers = decision == null ? answers : decision.answers();
      keyTrouble = null;
      channelTrouble = null;
      if (entrance == null || run == null) {
        tellAll();
      } else if (run.id == Run.UNTOLD) {
        tell(run);
      }
      Point from = point != null && known.mayGrowFrom(point) ? point : null;
      return askCore(dialogue, from, kind, port, payload, channel, forced, now);
    } finally {
      leave();
    }
  }

  /** Where a run is in the known conversations, or null if this event cannot follow them. */
  private Point pointOf(Run run, Entrance entrance, int channel) {
    if (run.isOpen()) {
      return channel == SHARED || channel == run.channel ? run.point : null;
    }
    return entrance != null && runs.isSampled(run) ? entrance.start : null;
  }

  private static Choices<Point> choices(Point point, int channel) {
    return channel == SHARED ? point.onSharedChannel : point.onOwnChannel;
  }

  /** Takes a known step. It is false, with nothing changed, if its channel cannot be linked. */
  private boolean repeat(Run run, Point to, Object payload, long now) {
    if (to.channel != null) {
      run.channel = link(to.channel, run, payload);
      if (run.channel == SHARED) {
        return false;
      }
    }
    Effects effects = to.effects;
    if (effects.startedIn != NONE) {
      Run older = known.crowdedOut();
      if (older != null) {
        tell(older);
      }
      runs.open(run, effects.startedIn);
    }
    known.move(run, to, now);
    runs.keep(effects, run, payload);
    if (effects.ended.length > 0) {
      known.remove(run);
      runs.end(run);
    }
    untracked = effects.untracked;
    blame(effects.candidate == NONE ? root : run);
    setDeadline(coreDeadline);
    return true;
  }

  /** Has the core take a step, and learns it if the run was at a point of a known conversation. */
  private Outcome askCore(
      ServiceDialogue dialogue,
      Point from,
      int kind,
      Stepper.Port port,
      Object payload,
      int channel,
      boolean forced,
      long now) {
    if (from != null && dialogue.answers == null) {
      dialogue.answers = new Answers();
    }
    SortTable.Verdicts verdicts = payload == null ? null : verdicts(port, payload);
    long sure = verdicts == null ? 0 : verdicts.known;
    long matching = verdicts == null ? 0 : verdicts.matching;
    int id = dialogue.candidates[0] == null ? NONE : dialogue.candidates[0].id;
    long address = handle.address();
    int length =
        Native.serviceStep(
            address, kind, port.from, port.to, sure, matching, id, channel, forced, now);
    Outcome outcome = finish(dialogue, length, forced ? UNKNOWN : payload);
    if (outcome != Outcome.ALLOWED) {
      refused = dialogue.candidates;
      return outcome;
    }
    if (dialogue.effects.isDirect) {
      known.learnEntrance(kind, port, dialogue.key);
    }
    if (from != null && reply.read(address, Native.serviceRemember(address)) != REFUSED) {
      Point to = known.after(from, reply, dialogue.effects, dialogue.channel);
      if (to != null && choices(from, channel).learn(kind, port, payload, dialogue.answers, to)) {
        known.countPoint();
      }
    }
    return outcome;
  }

  /**
   * Deals with the first deadline, if it is before now. True if that is a fault of the subject.
   * Otherwise {@link #nextDeadline} has moved on.
   */
  public boolean expire(long now) {
    long address = enter();
    try {
      tellAll();
      if (now <= nextDeadline) {
        return false;
      }
      while (reply.read(address, Native.serviceExpire(address)) == EXPAND) {
        expandAll(reply.rest());
      }
      boolean isFault = reply.at(0) == ServiceReply.TIMED_OUT;
      if (isFault) {
        blame(runs.withId(reply.at(1)));
        timeAllowed = reply.timeAt(2);
      }
      apply(reply.effectsAt(isFault ? 4 : 1), root, null);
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
    long address = enter();
    try {
      tellAll();
      while (reply.read(address, Native.serviceSkipAhead(address, run.id)) == EXPAND) {
        expandAll(reply.rest());
      }
      apply(reply.effectsAt(1), root, null);
    } finally {
      leave();
    }
  }

  /** Drops a key's run, whatever it still owes. */
  public void forget(Run run) {
    if (!released && run.isOpen()) {
      long address = enter();
      try {
        tellAll();
        finish(new ServiceDialogue(this, null, null), Native.serviceForget(address, run.id), null);
      } finally {
        leave();
      }
    }
  }

  /** The runs of the open keys, in no order. */
  public List<Run> openRuns() {
    return runs.all();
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
      tellAll();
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
      tellAll();
      while (reply.read(address, Native.serviceExpected(address, run.id)) == EXPAND) {
        expandAll(reply.rest());
      }
      return reply.rest();
    } finally {
      leave();
    }
  }

  @Override
  void dropPayloads() {
    for (Run run = known.anyUntold(); run != null; run = known.anyUntold()) {
      known.remove(run);
    }
    runs.endAll();
    nextDeadline = NEVER;
  }

  /** The run of the payload's key, which may be new, or null if it has no key. */
  Run runOfKey(Question question, Object payload) {
    Throwable thrown = null;
    try {
      Object[] values = runs.values(question.reads, root, payload);
      Object key = ((IFn) evaluate.invoke(question.expression, values)).invoke(payload);
      if (key != null) {
        return runs.withKey(key, question.first);
      }
    } catch (Exception | AssertionError | StackOverflowError failure) {
      thrown = caught(failure);
    }
    keyTrouble = new Trouble(question.expression, null, thrown);
    return null;
  }

  /** Links the channel of a via, and gives its number, or SHARED if it cannot be linked. */
  int link(Question question, Run run, Object payload) {
    Object channel;
    try {
      channel = evaluate.invoke(question.expression, runs.values(question.reads, run, payload));
    } catch (Exception | AssertionError | StackOverflowError failure) {
      channelTrouble = new Trouble(question.expression, null, caught(failure));
      return SHARED;
    }
    int number = linker.link(channel, run, question.first, question.second);
    if (number == SHARED) {
      channelTrouble = new Trouble(question.expression, channel, null);
    }
    return number;
  }

  private long enter() {
    refuseReentry();
    long address = handle.address();
    busy = true;
    if (misses != null || keyTrouble != null || channelTrouble != null) {
      misses = null;
      keyTrouble = null;
      channelTrouble = null;
    }
    return address;
  }

  private void blame(Run run) {
    // Storing a reference costs a collector's barrier, and a run often takes steps in a row.
    if (subject != run) {
      subject = run;
    }
  }

  private Outcome finish(ServiceDialogue dialogue, int firstReply, Object payload) {
    blame(root);
    Outcome outcome = dialogue.finish(handle.address(), firstReply);
    blame(dialogue.subject);
    if (outcome == Outcome.ALLOWED) {
      apply(dialogue.effects, subject, payload);
    }
    return outcome;
  }

  private void apply(Effects effects, Run run, Object payload) {
    if (effects.startedIn != NONE) {
      runs.open(run, effects.startedIn);
      runs.setId(run, effects.id);
    }
    runs.keep(effects, run, payload);
    for (int id : effects.ended) {
      runs.end(runs.withId(id));
    }
    untracked = effects.untracked;
    known.followRoot(effects.rootState);
    setDeadline(effects.nextDeadline);
  }

  private void setDeadline(long firstInCore) {
    coreDeadline = firstInCore;
    nextDeadline = Math.min(firstInCore, known.earliestDeadline);
  }

  private void tellAll() {
    for (Run run = known.anyUntold(); run != null; run = known.anyUntold()) {
      tell(run);
    }
  }

  private void tell(Run run) {
    runs.setId(run, KnownConversations.tell(handle.address(), reply, run, run.point));
    known.remove(run);
    setDeadline(reply.timeAt(2));
  }
}
