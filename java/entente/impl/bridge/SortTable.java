package entente.impl.bridge;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Gives the sorts of one automaton their ids. A sort is a test on a payload, such as a class or a
 * predicate. Writers share one lock, and any thread may read.
 *
 * <p>Sorts that test only a payload's class, as {@code Long} and {@code map?} do, get the ids below
 * 64. So one {@code long} for each class of payload tells the core in advance which of them match,
 * and it need not ask.
 */
public final class SortTable {
  private static final int CLASS_IDS = Long.SIZE;
  private static final int MAX_PAYLOAD_CLASSES = 1024;

  /** Which of the {@code known} class sorts a payload of this type matches. */
  static final class Verdicts {
    final Class<?> type;
    final long known;
    final long matching;

    Verdicts(Class<?> type, long known, long matching) {
      this.type = type;
      this.known = known;
      this.matching = matching;
    }
  }

  private final Class<?>[][] classes = new Class<?>[CLASS_IDS][];
  private final Map<Class<?>, Verdicts> verdicts = new ConcurrentHashMap<>();
  private volatile long known;
  private volatile Object[] sorts = new Object[CLASS_IDS + 8];
  private int[] free = new int[0];
  private int freeCount;
  private int next = CLASS_IDS;

  public Object get(int id) {
    Object[] all = sorts;
    return id >= 0 && id < all.length ? all[id] : null;
  }

  /** Gives a sort an id. {@code accepted} is null unless the sort tests only for those classes. */
  public int add(Object sort, List<Class<?>> accepted) {
    int id = Long.bitCount(known);
    if (accepted != null && id < CLASS_IDS) {
      classes[id] = accepted.toArray(new Class<?>[0]);
      known |= 1L << id;
    } else {
      id = freeCount > 0 ? free[--freeCount] : next++;
    }
    Object[] all = id < sorts.length ? sorts : Arrays.copyOf(sorts, 2 * id);
    all[id] = sort;
    sorts = all;
    return id;
  }

  public void remove(int id) {
    sorts[id] = null;
    if (freeCount == free.length) {
      free = Arrays.copyOf(free, 2 * freeCount + 8);
    }
    free[freeCount++] = id;
  }

  /** {@code last} is the caller's previous result, or null. */
  Verdicts verdicts(Class<?> type, Verdicts last) {
    return last != null && last.type == type && last.known == known ? last : lookUp(type);
  }

  private Verdicts lookUp(Class<?> type) {
    long asked = known;
    Verdicts found = verdicts.get(type);
    if (found == null || found.known != asked) {
      long matching = 0;
      for (int id = 0; id < Long.bitCount(asked); id++) {
        for (Class<?> accepted : classes[id]) {
          matching |= accepted.isAssignableFrom(type) ? 1L << id : 0;
        }
      }
      if (verdicts.size() > MAX_PAYLOAD_CLASSES) {
        verdicts.clear();
      }
      found = new Verdicts(type, asked, matching);
      verdicts.put(type, found);
    }
    return found;
  }
}
