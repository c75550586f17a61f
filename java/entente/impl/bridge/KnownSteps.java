package entente.impl.bridge;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * The steps that the core has said a monitor may repeat by itself, which saves a native call for
 * each. It mirrors the core's cache in src/monitor/step_cache.rs, and uses its numbers for states.
 */
final class KnownSteps {
  static final int NOWHERE = -1;
  private static final int MAX_BODIES = 8;

  /** Where a step leads, and the core's reply, which says what it does to the slots. */
  static final class Step {
    final int to;
    final long reply;

    Step(int to, long reply) {
      this.to = to;
      this.reply = reply;
    }
  }

  /** A body to which the hole that leads a state has been unfolded. */
  private static final class Body {
    final int[] code;
    final int to;

    Body(int[] code, int to) {
      this.code = code;
      this.to = to;
    }
  }

  private static final class State {
    final Choices<Step> choices = new Choices<>();
    final List<Body> bodies = new ArrayList<>(0);
    int leadingHole = Unfolding.NO_CALL;
  }

  private State[] states = {};
  private long generation;

  /** The monitor's state, and the one that the core last knew it to be in. */
  private int here = NOWHERE;

  private int told = NOWHERE;

  Decision<Step> find(int kind, Stepper.Port port, Object payload) {
    return here == NOWHERE ? null : states[here].choices.find(kind, port, payload);
  }

  void take(Step step) {
    here = step.to;
  }

  /** The id of the hole that is known to lead the state, or NO_CALL. */
  int leadingHole() {
    return here == NOWHERE ? Unfolding.NO_CALL : states[here].leadingHole;
  }

  /** Unfolds the leading hole, if it has had this body before. */
  boolean takeBody(IntList code) {
    List<Body> bodies = here == NOWHERE ? List.of() : states[here].bodies;
    for (int index = 0; index < bodies.size(); index++) {
      if (code.isSameAs(bodies.get(index).code)) {
        here = bodies.get(index).to;
        return true;
      }
    }
    return false;
  }

  /** Tells the core where the repeated steps have led. This must precede any other use of it. */
  void catchUp(long address) {
    if (here != told) {
      Native.monitorSkipTo(address, here);
      told = here;
    }
  }

  /** The core has moved to a state whose number is not known. */
  void lose() {
    here = NOWHERE;
    told = NOWHERE;
  }

  void learnStep(
      long repeat, int kind, Stepper.Port port, Object payload, Answers answers, long reply) {
    if (repeat < 0) {
      lose();
    } else {
      follow(repeat).choices.learn(kind, port, payload, answers, new Step(here, reply));
    }
  }

  void learnBody(long repeat, int call, int[] code) {
    State from = follow(repeat);
    if (Unfolding.isHole(call) && from.bodies.size() < MAX_BODIES) {
      from.leadingHole = call;
      from.bodies.add(new Body(code, here));
    }
  }

  /** Moves as the core has, and gives the state that it left. */
  private State follow(long repeat) {
    if (repeat >>> Short.SIZE != generation) {
      generation = repeat >>> Short.SIZE;
      Arrays.fill(states, null);
    }
    here = Byte.toUnsignedInt((byte) repeat);
    told = here;
    state(here);
    return state(Byte.toUnsignedInt((byte) (repeat >>> Byte.SIZE)));
  }

  private State state(int number) {
    if (number >= states.length) {
      states = Arrays.copyOf(states, 2 * number + 4);
    }
    if (states[number] == null) {
      states[number] = new State();
    }
    return states[number];
  }
}
