package entente.impl.bridge;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * The steps that the core has said a monitor may repeat by itself, which saves a native call for
 * each. It mirrors the core's cache in src/monitor/step_cache.rs, and uses its numbers for states.
 */
final class KnownSteps {
  private static final int NOWHERE = -1;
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

  /** A body to which the next hole of a state has been unfolded. */
  private static final class Body {
    final int[] code;
    final int to;

    Body(int[] code, int to) {
      this.code = code;
      this.to = to;
    }
  }

  private static final class State extends Choices<Step> {
    final List<Body> bodies = new ArrayList<>(0);

    /** The hole that any step from here must unfold first, and the bank for its body. */
    int nextHole = Unfolding.NO_CALL;

    int bank;
  }

  private State[] states = {};
  private long generation;

  /** The monitor's state, and the one that the core last knew it to be in. */
  private int here = NOWHERE;

  private int told = NOWHERE;

  Decision<Step> find(int kind, Stepper.Port port, Object payload) {
    return here == NOWHERE ? null : states[here].find(kind, port, payload);
  }

  void take(Step step) {
    here = step.to;
  }

  /** The hole that is known to need unfolding here, or NO_CALL. */
  int nextHole() {
    return here == NOWHERE ? Unfolding.NO_CALL : states[here].nextHole;
  }

  int bankForNextHole() {
    return states[here].bank;
  }

  /** Unfolds a call, if it is the next hole and has had this body before. */
  boolean takeBody(int call, IntList code) {
    List<Body> bodies = call == nextHole() ? states[here].bodies : List.of();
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
      follow(repeat).learn(kind, port, payload, answers, new Step(here, reply));
    }
  }

  void learnBody(long repeat, int call, int bank, int[] code) {
    State from = follow(repeat);
    if (Unfolding.isHole(call) && from.bodies.size() < MAX_BODIES) {
      from.nextHole = call;
      from.bank = bank;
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
