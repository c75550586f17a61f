package entente.impl.runtime.monitors;

import entente.impl.bridge.Stepper;
import entente.impl.runtime.channels.Action;
import entente.impl.runtime.channels.Party;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Lets a monitor take back a put that it counted when its channel closed.
 *
 * <p>Such a put still waits, and may yet be withdrawn, as when an alts times out. So until each has
 * entered the buffer, this keeps the monitor as it was before the first, and the steps since.
 */
final class Replay {
  private static final int MAX_STEPS = 100_000;

  private static final class Step {
    final Action action;
    final Stepper.Port port;
    final Object payload;
    final Party actor;

    Step(Action action, Stepper.Port port, Object payload, Party actor) {
      this.action = action;
      this.port = port;
      this.payload = payload;
      this.actor = actor;
    }
  }

  private final Stepper start;
  private final List<Step> steps = new ArrayList<>();
  private final Set<Party> unsettled = new HashSet<>();

  Replay(Stepper monitor) {
    start = monitor.copy();
  }

  void expect(Party putter) {
    unsettled.add(putter);
  }

  void add(Action action, Stepper.Port port, Object payload, Party actor) {
    steps.add(new Step(action, port, payload, actor));
  }

  void settle(Party putter) {
    unsettled.remove(putter);
  }

  /** True once no put is in doubt, or too many steps have been kept. */
  boolean isOver() {
    return unsettled.isEmpty() || steps.size() > MAX_STEPS;
  }

  /** A monitor that has taken every step but this put, or null if the protocol needed that one. */
  Stepper without(Party putter, Stepper.Port port) {
    if (!unsettled.remove(putter)) {
      return null;
    }
    steps.removeIf(
        step ->
            step.actor == putter
                && step.action == Action.SEND
                && step.port.from == port.from
                && step.port.to == port.to);
    Stepper monitor = start.copy();
    for (Step step : steps) {
      if (!monitor.step(step.action.ordinal(), step.port, step.payload)) {
        monitor.release();
        return null;
      }
    }
    return monitor;
  }

  void release() {
    start.release();
  }
}
