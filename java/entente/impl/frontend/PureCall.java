package entente.impl.frontend;

import clojure.lang.AFn;
import clojure.lang.APersistentVector;
import clojure.lang.IFn;
import clojure.lang.IPersistentList;
import clojure.lang.IPersistentMap;
import clojure.lang.ISeq;
import clojure.lang.Keyword;
import clojure.lang.LazySeq;
import clojure.lang.MapEntry;
import clojure.lang.PersistentArrayMap;
import clojure.lang.PersistentHashMap;
import clojure.lang.PersistentHashSet;
import clojure.lang.PersistentList;
import clojure.lang.PersistentQueue;
import clojure.lang.RT;
import clojure.lang.Reflector;
import java.util.Arrays;
import java.util.List;

/** Runs a pure function of clojure.core for the evaluator, on arguments that it has described. */
public final class PureCall extends Descriptions {
  private static final int MAX_PARTS = 16 * MAX_SIZE;
  private static final int MAX_DEPTH = 64;

  /** Stands for a part of an argument that is not data, such as a channel or "some Long". */
  private static final class Token {
    final long number;

    Token(long number) {
      this.number = number;
    }

    @Override
    public boolean equals(Object other) {
      return other instanceof Token && number == ((Token) other).number;
    }

    @Override
    public int hashCode() {
      return (int) number;
    }
  }

  private boolean hasSeq;
  private boolean hasLazySeq;
  private boolean hasDouble;
  private boolean hasSubvector;
  private boolean isInexact;

  private PureCall() {
    super(null, MAX_PARTS);
  }

  /** Gives [:value description] or [:threw class], or nil if the real call might do otherwise. */
  public static Object run(IFn function, List<?> arguments) {
    PureCall call = new PureCall();
    Object result;
    try {
      result = function.applyTo(RT.seq(call.rebuildAll(arguments, 0)));
    } catch (Exception thrown) {
      boolean isUnsure = call.dependsOnCompiler(thrown) || call.dependsOnOffset(thrown);
      return isUnsure ? null : tagged("threw", thrown.getClass());
    }
    try {
      Object description = call.describe(result, 0);
      return call.isInexact ? null : tagged("value", description);
    } catch (Exception thrownWhenWalked) {
      // Making such a seq throws nothing, and the program may never walk it.
      return null;
    }
  }

  /** The real value for the description of some data. */
  public static Object real(Object description) {
    return new PureCall().rebuild(description);
  }

  /** Under *unchecked-math* an overflow wraps, and a primitive double may be divided by zero. */
  private boolean dependsOnCompiler(Exception thrown) {
    String message = String.valueOf(thrown.getMessage());
    return (hasDouble && thrown instanceof ArithmeticException)
        || message.contains("overflow")
        || message.contains("out of range");
  }

  /** A subvector's `assoc` accepts a negative index that falls inside the vector under it. */
  private boolean dependsOnOffset(Exception thrown) {
    return hasSubvector && thrown instanceof IndexOutOfBoundsException;
  }

  private Object[] rebuildAll(List<?> descriptions, int from) {
    Object[] values = new Object[descriptions.size() - from];
    for (int index = 0; index < values.length; index++) {
      values[index] = rebuild(descriptions.get(from + index));
    }
    return values;
  }

  private Object rebuild(Object description) {
    if (!(description instanceof List)) {
      return description;
    }
    List<?> content = (List<?>) description;
    String tag = ((Keyword) content.get(0)).getName();
    switch (tag) {
      case "constant":
        hasDouble |= content.get(1) instanceof Double;
        return content.get(1);
      case "token":
        return new Token((Long) content.get(1));
      case "integer":
        return narrow((Long) content.get(1), content.get(2));
      case "record":
        IPersistentMap map = map((Boolean) content.get(2), rebuildAll(content, 3));
        Class<?> record = (Class<?>) content.get(1);
        return Reflector.invokeStaticMethod(record, "create", new Object[] {map});
      default:
        return collection(tag, rebuildAll(content, 1));
    }
  }

  private static Object narrow(Long number, Object type) {
    if (type == Integer.class) {
      return number.intValue();
    }
    return type == Short.class ? (Object) number.shortValue() : (Object) number.byteValue();
  }

  private static IPersistentMap map(boolean isHashed, Object[] parts) {
    return isHashed ? PersistentHashMap.create(parts) : new PersistentArrayMap(parts);
  }

  private Object collection(String shape, Object[] parts) {
    switch (shape) {
      case "vector":
        return RT.vector(parts);
      case "subvector":
        hasSubvector = true;
        return new APersistentVector.SubVector(null, RT.vector(parts), 0, parts.length);
      case "entry":
        return MapEntry.create(parts[0], parts[1]);
      case "list":
        return PersistentList.create(Arrays.asList(parts));
      case "set":
        return PersistentHashSet.create(parts);
      case "array-map":
      case "hash-map":
        return map(shape.equals("hash-map"), parts);
      case "queue":
        PersistentQueue queue = PersistentQueue.EMPTY;
        for (Object part : parts) {
          queue = queue.cons(part);
        }
        return queue;
      default:
        hasSeq = true;
        hasLazySeq |= shape.equals("lazy-seq");
        return new LazySeq(
            new AFn() {
              @Override
              public Object invoke() {
                return RT.vector(parts);
              }
            });
    }
  }

  @Override
  Object describe(Object value, int depth) {
    if (value instanceof Token) {
      return tagged("token", ((Token) value).number);
    }
    isInexact |= depth == 0 && value instanceof String && ((String) value).length() > MAX_SIZE;
    return isInexact ? null : super.describe(value, depth);
  }

  @Override
  int maxDepth() {
    return MAX_DEPTH;
  }

  /**
   * A seq among the arguments may really have another class, which the result could inherit. And if
   * the real one may throw when it is walked, so may a seq that is made from it.
   */
  @Override
  String shape(Object value, int depth) {
    if (!(value instanceof ISeq) || (value instanceof IPersistentList && !(hasSeq && depth == 0))) {
      return super.shape(value, depth);
    }
    return hasLazySeq ? "lazy-seq" : "seq";
  }

  @Override
  Object other(Object value) {
    isInexact = true;
    return null;
  }
}
