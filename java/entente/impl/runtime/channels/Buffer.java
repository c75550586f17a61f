package entente.impl.runtime.channels;

import java.util.ArrayDeque;
import java.util.function.Predicate;

/** A channel's buffer, with its transducer if it has one. The channel's lock guards it. */
public interface Buffer {
  boolean isFull();

  int size();

  /** True if the transducer wants no more input. */
  boolean add(Object value);

  Object remove();

  /** Lets the transducer add what it held back. */
  void flush();

  void close();

  boolean transduces();

  /** Has each value that the transducer gives tested first. One that fails is left out. */
  default void screen(Predicate<Object> admits) {}

  /** Whether a full buffer makes room for a new message, where another would drop that one. */
  default boolean dropsOldest() {
    return false;
  }

  /** The messages that no one has taken. */
  int unread();

  /** The usual buffer. Unlike core.async's, it allocates nothing for a message. */
  final class Fixed implements Buffer {
    private final long capacity;
    private final ArrayDeque<Object> values = new ArrayDeque<>(1);

    public Fixed(long capacity) {
      this.capacity = capacity;
    }

    public long capacity() {
      return capacity;
    }

    @Override
    public boolean isFull() {
      return values.size() >= capacity;
    }

    @Override
    public int size() {
      return values.size();
    }

    @Override
    public boolean add(Object value) {
      values.addLast(value);
      return false;
    }

    @Override
    public Object remove() {
      return values.removeFirst();
    }

    @Override
    public void flush() {}

    @Override
    public void close() {}

    @Override
    public boolean transduces() {
      return false;
    }

    @Override
    public int unread() {
      return values.size();
    }
  }
}
