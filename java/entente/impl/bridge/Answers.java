package entente.impl.bridge;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** The questions about sorts that one step has answered so far, in order. */
final class Answers {
  static final class Answer {
    final Object sort;

    /** Where the bound payloads that the sort reads are kept. */
    final int[] reads;

    final boolean passed;

    Answer(Object sort, int[] reads, boolean passed) {
      this.sort = sort;
      this.reads = reads;
      this.passed = passed;
    }

    boolean isAbout(Object otherSort, int[] otherReads) {
      return sort == otherSort && Arrays.equals(reads, otherReads);
    }
  }

  final List<Answer> given = new ArrayList<>();

  /** What the step had answered before it turned to the core. No predicate must run twice. */
  private final List<Answer> earlier;

  Answers() {
    this(List.of());
  }

  Answers(List<Answer> earlier) {
    this.earlier = earlier;
  }

  /** The earlier answer to this question, or null. */
  Answer recall(Object sort, int[] reads) {
    for (int index = 0; index < earlier.size(); index++) {
      if (earlier.get(index).isAbout(sort, reads)) {
        return earlier.get(index);
      }
    }
    return null;
  }
}
