package entente.impl.bridge;

import static entente.impl.bridge.ServiceReply.NONE;
import static entente.impl.bridge.ServiceStepper.NEVER;

import entente.impl.bridge.ServiceReply.Effects;
import java.util.Arrays;

/**
 * The conversations that a service's core has allowed, as a tree of their steps, and the runs that
 * are following that tree without the core. src/monitor/service/repeat.rs says why they may.
 *
 * <p>Such a run is <em>untold</em>. If it leaves the tree, or anything happens that could involve
 * it, the core is told its steps so far, and from then on takes the others too.
 */
final class KnownConversations {
  private static final int MAX_LENGTH = 12;
  private static final int MAX_POINTS = 512;
  private static final int MAX_ENTRANCES = 32;

  /** This bounds the pause in which the core is told of them all. */
  private static final int MAX_UNTOLD = 1 << 16;

  /** A conversation so far. It has linked at most one channel, and started at most one clock. */
  static final class Point {
    final Choices<Point> onSharedChannel = new Choices<>();
    final Choices<Point> onOwnChannel = new Choices<>();

    /** The fields below describe the last step, and are not set at the start. */
    private Point before;

    /** The core's number for the step, or NONE if it changes nothing. */
    private int step = NONE;

    Effects effects;

    /** The channel that it links, or null. */
    Question channel;

    /** The time until the first deadline of the clock that it starts, or NEVER. */
    private long timeAllowed = NEVER;

    private int length;
    private boolean hasChannel;
    private boolean hasClock;
  }

  /** An action that the root only hands on to a run. */
  static final class Entrance {
    final Point start = new Point();

    /** Null until the action has come with a payload whose key was asked for. */
    Question key;

    private final int kind;
    private final int from;
    private final int to;

    Entrance(int kind, Stepper.Port port) {
      this.kind = kind;
      this.from = port.from;
      this.to = port.to;
    }
  }

  /** No untold run has an earlier deadline. */
  long earliestDeadline = NEVER;

  private Entrance[] entrances = {};
  private int rootState = NONE;
  private int points;
  private Run[] untold = {};
  private int untoldCount;
  private int nextCrowdedOut;

  /** Null if the action is not known to be direct. */
  Entrance entrance(int kind, Stepper.Port port) {
    for (Entrance it : entrances) {
      if (it.kind == kind && it.from == port.from && it.to == port.to) {
        return it;
      }
    }
    return null;
  }

  /** Forgets everything if the root has moved, which it does only when no run is untold. */
  void followRoot(int state) {
    if (state != rootState && entrances.length > 0) {
      entrances = new Entrance[0];
      points = 0;
    }
    rootState = state;
  }

  void learnEntrance(int kind, Stepper.Port port, Question key) {
    Entrance entrance = entrance(kind, port);
    if (entrance == null && entrances.length < MAX_ENTRANCES) {
      entrance = new Entrance(kind, port);
      entrances = Arrays.copyOf(entrances, entrances.length + 1);
      entrances[entrances.length - 1] = entrance;
    }
    if (entrance != null && entrance.key == null) {
      entrance.key = key;
    }
  }

  boolean mayGrowFrom(Point point) {
    return points < MAX_POINTS && point.length < MAX_LENGTH;
  }

  /** The point after a step that the core has just remembered, or null if it cannot be one. */
  Point after(Point before, ServiceReply remembered, Effects effects, Question channel) {
    Point point = new Point();
    point.before = before;
    point.step = remembered.at(1);
    point.timeAllowed = remembered.timeAt(2);
    point.effects = effects;
    point.channel = channel;
    point.length = before.length + 1;
    point.hasChannel = before.hasChannel || channel != null;
    boolean startsClock = remembered.at(4) != 0;
    point.hasClock = before.hasClock || startsClock;
    return before.hasChannel && channel != null || before.hasClock && startsClock ? null : point;
  }

  void countPoint() {
    points++;
  }

  /**
   * Null if there is room for one more untold run, and otherwise one that should be told. The
   * places are taken in turn, so that long conversations do not keep new ones out.
   */
  Run crowdedOut() {
    return untoldCount < MAX_UNTOLD ? null : untold[Math.floorMod(nextCrowdedOut++, untoldCount)];
  }

  /** Moves a run along the tree. If it is not open yet, it becomes untold. */
  void move(Run run, Point to, long now) {
    if (!run.isOpen()) {
      if (untoldCount == untold.length) {
        untold = Arrays.copyOf(untold, 2 * untoldCount + 4);
      }
      run.id = Run.UNTOLD;
      run.untoldAt = untoldCount;
      untold[untoldCount++] = run;
    }
    run.point = to;
    if (to.hasClock && !to.before.hasClock) {
      run.clockStarted = now;
      long deadline = to.timeAllowed > NEVER - now ? NEVER : now + to.timeAllowed;
      earliestDeadline = Math.min(earliestDeadline, deadline);
    }
  }

  /** The run has ended, or the core is about to be told of it. */
  void remove(Run run) {
    Run last = untold[--untoldCount];
    if (last != run) {
      untold[run.untoldAt] = last;
      last.untoldAt = run.untoldAt;
    }
    untold[untoldCount] = null;
    run.point = null;
    if (untoldCount == 0) {
      earliestDeadline = NEVER;
    }
  }

  /** Some untold run, or null. */
  Run anyUntold() {
    return untoldCount == 0 ? null : untold[untoldCount - 1];
  }

  /** Has the core repeat a run's steps, and gives its id. The last reply has the next deadline. */
  static int tell(long address, ServiceReply reply, Run run, Point upTo) {
    int id = upTo.before == null ? NONE : tell(address, reply, run, upTo.before);
    if (upTo.step == NONE) {
      return id;
    }
    int length = Native.serviceRepeat(address, upTo.step, id, run.channel, run.clockStarted);
    reply.read(address, length);
    return reply.at(1);
  }
}
