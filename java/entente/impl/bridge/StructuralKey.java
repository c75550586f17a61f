package entente.impl.bridge;

import clojure.lang.AFunction;
import clojure.lang.Counted;
import clojure.lang.IPersistentCollection;
import clojure.lang.ISeq;
import clojure.lang.RT;
import clojure.lang.Sorted;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;

/**
 * A cache key that compares values by their structure, so that two calls of a protocol with like
 * arguments share one body.
 *
 * <p>Unlike {@code =}, it compares closures by their code and captured values, tells collections
 * apart by type, order and metadata, and ends on infinite seqs. For example, two results of {@code
 * (fn [x] (< x n))} are alike if their {@code n} is, and {@code [1]} is unlike {@code (1)}. Where
 * it gives up it says "different", which costs only a cache miss.
 */
public final class StructuralKey {
  /** A value that is as good as another of its class with like content. */
  public interface Wrapper {
    Object content();

    /** A wrapper that nests deeply keeps this, so that its whole depth counts. */
    default int contentHash() {
      return hash(content());
    }
  }

  private static final int MAX_DEPTH = 24;
  private static final int MAX_UNCOUNTED = 1024;
  private static final int HASHED_VALUES = 128;
  private static final int HASHED_ARGUMENTS = 8192;
  private static final int COMPARED_VALUES = 1 << 22;

  private static final ClassValue<Field[]> CAPTURED =
      new ClassValue<>() {
        @Override
        protected Field[] computeValue(Class<?> type) {
          // A stream would slow down the first session, which would have to link it.
          List<Field> captured = new ArrayList<>();
          for (Field field : type.getDeclaredFields()) {
            if (!Modifier.isStatic(field.getModifiers()) && field.trySetAccessible()) {
              captured.add(field);
            }
          }
          return captured.toArray(new Field[0]);
        }
      };

  private final Object first;
  private final Object second;
  private final int hash;

  /** More of {@code second} is hashed, as it is what changes from one call to the next. */
  public StructuralKey(Object first, Object second) {
    this.first = first;
    this.second = second;
    this.hash = 31 * hash(first) + new Pass(HASHED_ARGUMENTS).hash(second, MAX_DEPTH);
  }

  public static int hash(Object value) {
    return new Pass(HASHED_VALUES).hash(value, MAX_DEPTH);
  }

  public static boolean alike(Object a, Object b) {
    return a == b || new Pass(COMPARED_VALUES).alike(a, b, MAX_DEPTH);
  }

  /** The values directly inside a closure, a wrapper or a collection. */
  public static List<Object> parts(Object value) {
    List<Object> parts = new ArrayList<>();
    if (value instanceof Wrapper) {
      parts.add(((Wrapper) value).content());
    } else if (value instanceof AFunction) {
      for (Field field : CAPTURED.get(value.getClass())) {
        parts.add(read(field, value));
      }
    } else if (value instanceof IPersistentCollection) {
      int left = isUncounted(value) ? MAX_UNCOUNTED : Integer.MAX_VALUE;
      for (Iterator<?> items = RT.iter(value); left-- > 0 && items.hasNext(); ) {
        parts.add(items.next());
      }
    }
    return parts;
  }

  @Override
  public int hashCode() {
    return hash;
  }

  @Override
  public boolean equals(Object other) {
    if (!(other instanceof StructuralKey)) {
      return false;
    }
    StructuralKey that = (StructuralKey) other;
    return hash == that.hash && alike(first, that.first) && alike(second, that.second);
  }

  private static Object read(Field field, Object closure) {
    try {
      return field.get(closure);
    } catch (IllegalAccessException impossible) {
      throw new IllegalStateException(impossible);
    }
  }

  private static boolean isUncounted(Object value) {
    return value instanceof ISeq && !(value instanceof Counted);
  }

  /** Whether equals tells what the value is now and always. Mutable Java collections do not. */
  private static boolean hasValue(Object value) {
    return !(value instanceof java.util.Collection || value instanceof java.util.Map);
  }

  /** One traversal, which visits a bounded number of values. */
  private static final class Pass {
    private int left;

    Pass(int left) {
      this.left = left;
    }

    int hash(Object value, int depth) {
      if (value == null || depth == 0 || left-- <= 0) {
        return 0;
      } else if (value instanceof Long || value instanceof String || value instanceof Class) {
        return value.hashCode();
      } else if (value instanceof AFunction) {
        int hash = value.getClass().hashCode();
        for (Field field : CAPTURED.get(value.getClass())) {
          hash = mix(hash, hash(read(field, value), depth - 1));
        }
        return hash;
      } else if (value instanceof IPersistentCollection) {
        return hashItems(value, depth - 1) + hash(RT.meta(value), depth - 1);
      } else if (value instanceof Wrapper) {
        return ((Wrapper) value).contentHash();
      }
      return hasValue(value) ? value.hashCode() : System.identityHashCode(value);
    }

    /** Each item gets only half of what is left, so that a large one does not hide the next. */
    private int hashItems(Object items, int depth) {
      int hash = items instanceof Counted ? RT.count(items) : 1;
      int seen = 0;
      for (Iterator<?> each = RT.iter(items); left > 0 && each.hasNext(); seen++) {
        if (seen == MAX_UNCOUNTED && isUncounted(items)) {
          return System.identityHashCode(items);
        }
        int kept = left / 2;
        left -= kept;
        hash = mix(hash, hash(each.next(), depth));
        left = Math.max(left, 0) + kept;
      }
      return hash;
    }

    private static int mix(int hash, int more) {
      return Integer.rotateLeft(hash * 0x9E3779B1, 13) + more;
    }

    boolean alike(Object a, Object b, int depth) {
      if (a == b) {
        return true;
      } else if (a == null || b == null || depth == 0 || left-- <= 0) {
        return false;
      } else if (a.getClass() != b.getClass() && !(isUncounted(a) && isUncounted(b))) {
        return false;
      } else if (a instanceof AFunction) {
        for (Field field : CAPTURED.get(a.getClass())) {
          if (!alike(read(field, a), read(field, b), depth - 1)) {
            return false;
          }
        }
        return true;
      } else if (a instanceof IPersistentCollection) {
        return alikeItems(a, b, depth - 1) && alike(RT.meta(a), RT.meta(b), depth - 1);
      } else if (a instanceof Wrapper) {
        return alike(((Wrapper) a).content(), ((Wrapper) b).content(), depth - 1);
      }
      return hasValue(a) && a.equals(b);
    }

    private boolean alikeItems(Object a, Object b, int depth) {
      if (a instanceof Sorted
          && !alike(((Sorted) a).comparator(), ((Sorted) b).comparator(), depth)) {
        return false;
      }
      boolean counted = !isUncounted(a);
      Iterator<?> these = RT.iter(a);
      Iterator<?> those = RT.iter(b);
      for (int seen = 0; these.hasNext() && those.hasNext(); seen++) {
        if ((!counted && seen == MAX_UNCOUNTED) || !alike(these.next(), those.next(), depth)) {
          return false;
        }
      }
      return these.hasNext() == those.hasNext();
    }
  }
}
