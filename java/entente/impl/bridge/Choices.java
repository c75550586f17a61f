package entente.impl.bridge;

/**
 * The {@link Decision} for each action that has been taken in one state. A payload's class settles
 * some sorts with no question, so each class has a decision of its own.
 */
class Choices<T> {
  private static final int MAX_CHOICES = 16;

  private static final class Choice<T> extends Decision<T> {
    final int kind;
    final int from;
    final int to;
    final Class<?> type;
    final Choice<T> next;

    Choice(int kind, Stepper.Port port, Class<?> type, Choice<T> next) {
      this.kind = kind;
      this.from = port.from;
      this.to = port.to;
      this.type = type;
      this.next = next;
    }
  }

  private Choice<T> newest;
  private int count;

  /** Null if no such action has been learnt. */
  Decision<T> find(int kind, Stepper.Port port, Object payload) {
    Class<?> type = typeOf(payload);
    for (Choice<T> it = newest; it != null; it = it.next) {
      if (it.kind == kind && it.from == port.from && it.to == port.to && it.type == type) {
        return it;
      }
    }
    return null;
  }

  /** False if there is no room for it. */
  boolean learn(int kind, Stepper.Port port, Object payload, Answers answers, T outcome) {
    Decision<T> decision = find(kind, port, payload);
    if (!Decision.canHold(answers) || decision == null && count == MAX_CHOICES) {
      return false;
    }
    if (decision == null) {
      newest = new Choice<>(kind, port, typeOf(payload), newest);
      decision = newest;
      count++;
    }
    decision.learn(answers, outcome);
    return true;
  }

  private static Class<?> typeOf(Object payload) {
    return payload == null ? null : payload.getClass();
  }
}
