package entente.impl.runtime.monitors;

import entente.impl.bridge.Stepper;
import entente.impl.runtime.channels.Action;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/**
 * Finds an observing monitor's place again after a violation, so that one mistake is one report.
 *
 * <p>A refused action does not say what the mistake was. So this keeps a monitor for each likely
 * explanation, and the actions that follow rule the wrong ones out. An action is a new violation
 * only if every explanation refuses it.
 *
 * <p>Example: the protocol is {@code ping; pong; ping; pong}, and the second action is a ping.
 * Either that ping was one too many, or a pong was left out, or that pong is late.
 */
final class Recovery {
  private static final int MAX_EXPLANATIONS = 8;

  /** For how many steps a rival of the likeliest explanation is kept. */
  private static final int STEPS_AFTER_WRONG_PAYLOAD = 32;

  private static final int STEPS_AFTER_WRONG_ORDER = 1024;

  /** For how many steps an action that was left out may still turn up late. */
  private static final int STEPS_LATE = 16;

  /** How many states ahead are searched for one that allows the action. */
  private static final int STATES_AFTER_WRONG_PAYLOAD = 4;

  private static final int STATES_AFTER_WRONG_ORDER = 64;

  /** An action that an explanation will let pass once, without a step. */
  private static final class Excuse {
    final Action action;
    final Stepper.Port port;
    final long until;

    Excuse(Action action, Stepper.Port port, long until) {
      this.action = action;
      this.port = port;
      this.until = until;
    }

    boolean isFor(Action other, Stepper.Port on) {
      return action == other && port.from == on.from && port.to == on.to;
    }
  }

  private final class Explanation {
    /** Enough for a full buffer of ignored messages, and flat memory if they are never taken. */
    private static final int MAX_EXCUSES = 4096;

    final Stepper monitor;
    final List<Excuse> excuses;
    long until = Long.MAX_VALUE;

    Explanation(Stepper monitor, List<Excuse> excuses) {
      this.monitor = monitor;
      this.excuses = new ArrayList<>(excuses);
    }

    Explanation copy() {
      return new Explanation(monitor.copy(), excuses);
    }

    boolean step(Action action, Stepper.Port port, Object payload) {
      excuses.removeIf(excuse -> excuse.until < steps);
      if (monitor.step(action.ordinal(), port, payload)) {
        if (action != Action.RECEIVE) {
          excuses.removeIf(excuse -> excuse.isFor(action, port));
        }
        return true;
      }
      // An action that is due is refused for its payload, and that is a mistake of its own.
      boolean excused =
          excuses.stream().anyMatch(excuse -> excuse.isFor(action, port))
              && !expects(monitor, action, port)
              && take(excuses, action, port);
      if (excused) {
        ignore(action, port);
      }
      return excused;
    }

    /** A message that is ignored as it enters a buffer is ignored as it leaves, too. */
    void ignore(Action action, Stepper.Port port) {
      if (action == Action.SEND) {
        excuse(Action.RECEIVE, port);
      }
    }

    void excuse(Action action, Stepper.Port port) {
      long last = action == Action.RECEIVE ? Long.MAX_VALUE : steps + STEPS_LATE;
      if (excuses.size() < MAX_EXCUSES) {
        excuses.add(new Excuse(action, port, last));
      }
    }

    /** A copy that has moved past an action which never happened. */
    Explanation skipping(List<Integer> move) {
      Action action = Action.values()[move.get(0)];
      Stepper.Port port = new Stepper.Port(move.get(1), move.get(2));
      Explanation ahead = copy();
      ahead.monitor.force(action.ordinal(), port, null);
      if (action == Action.SEND) {
        ahead.monitor.step(Action.RECEIVE.ordinal(), port, null);
      }
      ahead.excuse(action, port);
      return ahead;
    }

    /** True if this allows all that the other does. */
    boolean covers(Explanation other) {
      List<Excuse> unmatched = new ArrayList<>(excuses);
      return other.excuses.stream().allMatch(it -> take(unmatched, it.action, it.port))
          && monitor.sameState(other.monitor);
    }
  }

  /** The likeliest first. */
  private List<Explanation> explanations = new ArrayList<>();

  private long steps;
  private long repairedAt;

  Recovery(Stepper monitor) {
    explanations.add(new Explanation(monitor, List.of()));
  }

  /** True if the protocol allows the action now, with some payload. */
  static boolean expects(Stepper monitor, Action action, Stepper.Port port) {
    int[] moves = monitor.expected();
    for (int at = 0; at < moves.length; at += 4) {
      boolean wildcard = moves[at] < 0;
      if (wildcard
          || moves[at] == action.ordinal()
              && moves[at + 1] == port.from
              && moves[at + 2] == port.to) {
        return true;
      }
    }
    return false;
  }

  Stepper likeliest() {
    return explanations.get(0).monitor;
  }

  boolean isOver() {
    return explanations.size() == 1 && explanations.get(0).excuses.isEmpty();
  }

  boolean mayEnd() {
    return explanations.stream().anyMatch(it -> it.monitor.accepting());
  }

  boolean ignoresMessage(Stepper.Port port) {
    return explanations.stream()
        .flatMap(it -> it.excuses.stream())
        .anyMatch(excuse -> excuse.isFor(Action.RECEIVE, port));
  }

  /** False, with nothing changed, if no explanation allows the action. */
  boolean step(Action action, Stepper.Port port, Object payload) {
    List<Explanation> kept = new ArrayList<>();
    for (Explanation explanation : explanations) {
      boolean expired = !kept.isEmpty() && explanation.until < steps;
      if (!expired && explanation.step(action, port, payload)) {
        kept.add(explanation);
      }
    }
    if (kept.isEmpty()) {
      return false;
    }
    steps++;
    // Comparing states costs time in proportion to their size, so it is done ever less often.
    keepOnly(Long.bitCount(steps - repairedAt) == 1 ? withoutRepeats(kept) : kept, explanations);
    return true;
  }

  /** Moves past an action that every explanation has refused. */
  void repair(Action action, Stepper.Port port, Object payload) {
    repairedAt = steps;
    keepOnly(withoutRepeats(explanations), explanations);
    List<Explanation> made = new ArrayList<>();
    List<Explanation> unchanged = new ArrayList<>();
    for (Explanation known : explanations) {
      unchanged.add(known.copy());
      if (known.monitor.force(action.ordinal(), port, payload)) {
        made.add(known);
      } else {
        known.monitor.release();
      }
    }
    boolean wrongPayload = !made.isEmpty();
    long until = steps + (wrongPayload ? STEPS_AFTER_WRONG_PAYLOAD : STEPS_AFTER_WRONG_ORDER);
    for (Explanation before : unchanged) {
      for (Explanation rival : rivals(before, action, port, payload, wrongPayload)) {
        rival.until = until;
        made.add(rival);
      }
    }
    keepOnly(withoutRepeats(made), made);
  }

  /** The action was one too many, or came after some that were left out, or replaced another. */
  private List<Explanation> rivals(
      Explanation before, Action action, Stepper.Port port, Object payload, boolean wrongPayload) {
    int states = wrongPayload ? STATES_AFTER_WRONG_PAYLOAD : STATES_AFTER_WRONG_ORDER;
    List<Explanation> rivals = searchAhead(before, action, port, payload, states);
    before.ignore(action, port);
    if (rivals.isEmpty() && !wrongPayload) {
      moves(before).stream().limit(2).forEach(move -> rivals.add(before.skipping(move)));
    }
    rivals.add(0, before);
    return rivals;
  }

  void release() {
    keepOnly(List.of(), explanations);
  }

  /** The nearest states that allow the action, each after it has taken that action. */
  private List<Explanation> searchAhead(
      Explanation start, Action action, Stepper.Port port, Object payload, int states) {
    List<Explanation> found = new ArrayList<>();
    List<Explanation> passed = new ArrayList<>();
    List<Explanation> level = List.of(start);
    while (found.isEmpty() && !level.isEmpty()) {
      int levelBegins = passed.size();
      for (Explanation from : level) {
        for (List<Integer> move : moves(from)) {
          if (found.size() + passed.size() < states) {
            Explanation ahead = from.skipping(move);
            (ahead.monitor.step(action.ordinal(), port, payload) ? found : passed).add(ahead);
          }
        }
      }
      level = List.copyOf(passed.subList(levelBegins, passed.size()));
    }
    passed.forEach(it -> it.monitor.release());
    return found;
  }

  /** Removes an excuse for the action. False if there is none. */
  private static boolean take(List<Excuse> excuses, Action action, Stepper.Port port) {
    for (int at = 0; at < excuses.size(); at++) {
      if (excuses.get(at).isFor(action, port)) {
        excuses.remove(at);
        return true;
      }
    }
    return false;
  }

  /** The kind, sender and receiver of each action that is allowed next. */
  private static Set<List<Integer>> moves(Explanation explanation) {
    int[] expected = explanation.monitor.expected();
    Set<List<Integer>> moves = new LinkedHashSet<>();
    for (int at = 0; at < expected.length; at += 4) {
      if (expected[at] >= 0) {
        moves.add(List.of(expected[at], expected[at + 1], expected[at + 2]));
      }
    }
    return moves;
  }

  private static List<Explanation> withoutRepeats(List<Explanation> all) {
    List<Explanation> kept = new ArrayList<>();
    for (Explanation explanation : all) {
      if (kept.size() < MAX_EXPLANATIONS && kept.stream().noneMatch(it -> it.covers(explanation))) {
        kept.add(explanation);
      }
    }
    return kept;
  }

  private void keepOnly(List<Explanation> kept, List<Explanation> all) {
    for (Explanation explanation : all) {
      if (!kept.contains(explanation)) {
        explanation.monitor.release();
      }
    }
    explanations = kept;
  }
}
