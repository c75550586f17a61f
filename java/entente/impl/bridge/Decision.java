package entente.impl.bridge;

import entente.impl.bridge.Answers.Answer;
import java.util.ArrayList;
import java.util.List;

/**
 * What the core has asked and decided about one action in one state, as a tree. Each node either
 * asks whether the payload has a sort, or gives the outcome. Answers that have not been seen lead
 * to no node.
 */
class Decision<T> {
  private static final int MAX_QUESTIONS = 16;

  /** The answers that lead here. */
  private final List<Answer> path;

  /** Null if the node asks a question. */
  T outcome;

  Object sort;
  int[] reads;
  private Decision<T> ifPassed;
  private Decision<T> ifFailed;

  Decision() {
    this(List.of());
  }

  private Decision(List<Answer> path) {
    this.path = path;
  }

  static boolean canHold(Answers answers) {
    return answers.given.size() <= MAX_QUESTIONS;
  }

  Decision<T> after(boolean passed) {
    return passed ? ifPassed : ifFailed;
  }

  /** The answers that lead here, for the core to go on from. */
  Answers answers() {
    return new Answers(path);
  }

  /** The same, with an answer to this node's question. */
  Answers answersWith(boolean passed) {
    List<Answer> answers = new ArrayList<>(path);
    answers.add(new Answer(sort, reads, passed));
    return new Answers(answers);
  }

  /** Adds a way through the tree. Where the core has asked otherwise, the newer question stays. */
  void learn(Answers answers, T result) {
    Decision<T> node = this;
    for (Answer answer : answers.given) {
      if (!answer.isAbout(node.sort, node.reads)) {
        node.reset(null, answer.sort, answer.reads);
      }
      node = node.childFor(answer);
    }
    node.reset(result, null, null);
  }

  private Decision<T> childFor(Answer answer) {
    if (after(answer.passed) == null) {
      List<Answer> longer = new ArrayList<>(path);
      longer.add(answer);
      if (answer.passed) {
        ifPassed = new Decision<>(longer);
      } else {
        ifFailed = new Decision<>(longer);
      }
    }
    return after(answer.passed);
  }

  private void reset(T newOutcome, Object newSort, int[] newReads) {
    outcome = newOutcome;
    sort = newSort;
    reads = newReads;
    ifPassed = null;
    ifFailed = null;
  }
}
