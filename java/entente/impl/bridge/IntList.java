package entente.impl.bridge;

import java.util.Arrays;

/**
 * A growing array of ints, in which a protocol's code is written. IntStream's builder would cost
 * more than encoding a small body does.
 */
public final class IntList {
  private int[] words = new int[32];
  private int size;

  public IntList add(long word) {
    if (size == words.length) {
      words = Arrays.copyOf(words, 2 * size);
    }
    words[size++] = (int) word;
    return this;
  }

  void clear() {
    size = 0;
  }

  boolean isSameAs(int[] other) {
    return Arrays.equals(words, 0, size, other, 0, other.length);
  }

  public int[] toArray() {
    return Arrays.copyOf(words, size);
  }
}
