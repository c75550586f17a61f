package entente.impl.runtime.goblocks;

import java.util.concurrent.atomic.AtomicReferenceArray;

/** The state of a go block. One thread runs it at a time, and each hand-over is a fence. */
public final class Slots {
  private Slots() {}

  public static Object get(Object state, long index) {
    return slots(state).get((int) index);
  }

  public static Object set(Object state, long index, Object value) {
    slots(state).lazySet((int) index, value);
    return state;
  }

  @SuppressWarnings("unchecked")
  private static AtomicReferenceArray<Object> slots(Object state) {
    return (AtomicReferenceArray<Object>) state;
  }
}
