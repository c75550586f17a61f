package entente.impl.frontend;

import clojure.lang.AFunction;
import clojure.lang.APersistentVector;
import clojure.lang.ARef;
import clojure.lang.Atom;
import clojure.lang.BigInt;
import clojure.lang.IFn;
import clojure.lang.IPersistentCollection;
import clojure.lang.IPersistentList;
import clojure.lang.IPersistentMap;
import clojure.lang.IPersistentSet;
import clojure.lang.IProxy;
import clojure.lang.IRecord;
import clojure.lang.ISeq;
import clojure.lang.Keyword;
import clojure.lang.LazilyPersistentVector;
import clojure.lang.LongRange;
import clojure.lang.MapEntry;
import clojure.lang.MultiFn;
import clojure.lang.Named;
import clojure.lang.PersistentArrayMap;
import clojure.lang.PersistentHashMap;
import clojure.lang.PersistentHashSet;
import clojure.lang.PersistentQueue;
import clojure.lang.PersistentTreeMap;
import clojure.lang.PersistentVector;
import clojure.lang.RT;
import clojure.lang.Ratio;
import clojure.lang.Reflector;
import clojure.lang.Symbol;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;

/**
 * Describes real values to the evaluator. Two descriptions are = if it cannot tell them apart.
 *
 * <p>Nil, a boolean, a Long and a keyword describe themselves. Anything else is a vector:
 *
 * <pre>
 * [:integer 1 Short]                       another fixed integer
 * [:constant object class length equal]    another scalar, and the Long or BigInt that is = to it
 * [:vector part...]                        or :subvector :entry :list :seq :lazy-seq :queue :set
 * [:array-map key value ...]               or :hash-map
 * [:record class hashed? key value ...]
 * [:unknown classes [item] filled? [key value ...]]     with :nil and :false among the classes
 * [:function namespace name]               or [:helper name subject], for a function with a rule
 * [:code source captured...]               or [:made-by model captured...], for a closure
 * [:object object]                         one that is known only by its identity
 * [:suspect class signs description]       one that may break a contract; see host/contracts.rs
 * [:with-meta description]                 a known map, vector or set that has metadata
 * [:token number]                          a part of a call's argument that is not data
 * </pre>
 */
public class Descriptions {
  /** The most items that a known collection has, and the most characters of a computed string. */
  static final int MAX_SIZE = 1024;

  private static final int MAX_DEPTH = 16;

  private static final Set<Class<?>> SCALARS =
      Set.of(
          Character.class, Class.class, Double.class, String.class, BigInteger.class, BigInt.class,
          Keyword.class, Ratio.class, Symbol.class, UUID.class);

  private static final Map<Class<?>, String> SHAPES =
      Map.of(
          PersistentVector.class, "vector",
          APersistentVector.SubVector.class, "subvector",
          MapEntry.class, "entry",
          PersistentQueue.class, "queue",
          PersistentHashSet.class, "set",
          PersistentArrayMap.class, "array-map",
          PersistentHashMap.class, "hash-map",
          LongRange.class, "seq");

  private final IFn describeFunction;
  private int room;
  private int abstractParts;
  private boolean marksMetadata = true;

  Descriptions(IFn describeFunction, int room) {
    this.describeFunction = describeFunction;
    this.room = room;
  }

  /**
   * Describes a value. It runs no code of the value's, and realises nothing. describeFunction is
   * asked about each function in it, and may give nil.
   */
  public static Object of(Object value, IFn describeFunction) {
    return new Descriptions(describeFunction, 4 * MAX_SIZE).describe(value, 0);
  }

  /** Describes a value as if it had no metadata. Gives null unless it is wholly known data. */
  static Object ofConstant(Object value) {
    Descriptions descriptions = new Descriptions(null, 4 * MAX_SIZE);
    descriptions.marksMetadata = false;
    Object description = descriptions.describe(value, 0);
    return descriptions.abstractParts == 0 ? description : null;
  }

  /** Describes no more of a value than its class. */
  public static Object byClass(Object value) {
    if (value == null || value == Boolean.FALSE) {
      return value;
    }
    if (isBooleanCopy(value)) {
      return suspect(value, List.of(":boolean-copy"), Object.class);
    }
    if (value instanceof PersistentTreeMap
        && ((PersistentTreeMap) value).comparator() != RT.DEFAULT_COMPARATOR) {
      return suspect(value, List.of(":sorted-by"), value.getClass());
    }
    if (value instanceof Object[]) {
      return suspect(value, List.of(":held-array"), value.getClass());
    }
    // Its validator or its watches may throw, so it must not pass for a plain atom.
    if (value instanceof Atom && isWatched((Atom) value)) {
      return some(ARef.class);
    }
    Object methods = value instanceof IProxy ? ((IProxy) value).__getClojureFnMappings() : null;
    if (methods != null) {
      Class<?> type = value instanceof AFunction ? AFunction.class : value.getClass();
      return suspect(value, RT.keys(methods), type);
    }
    // The compiler may box a primitive as another class.
    if (value instanceof Float) {
      return some(Float.class, Double.class);
    }
    if (isNarrowInteger(value)) {
      return some(value.getClass(), Integer.class, Long.class);
    }
    return some(value instanceof AFunction ? AFunction.class : value.getClass());
  }

  static Object tagged(String tag, Object... content) {
    Object[] items = new Object[content.length + 1];
    items[0] = Keyword.intern(tag);
    System.arraycopy(content, 0, items, 1, content.length);
    return LazilyPersistentVector.createOwning(items);
  }

  static Object some(Object... classes) {
    return tagged("unknown", RT.vector(classes), null, false, null);
  }

  private static Object suspect(Object value, Object signs, Class<?> describedAs) {
    return tagged("suspect", value.getClass(), RT.vector(RT.toArray(signs)), some(describedAs));
  }

  /** Deserialising makes such copies. Even one of false is truthy. */
  private static boolean isBooleanCopy(Object value) {
    return value instanceof Boolean && value != Boolean.TRUE && value != Boolean.FALSE;
  }

  private static boolean isWatched(Atom atom) {
    return atom.getValidator() != null || atom.getWatches().count() > 0;
  }

  private static boolean isNarrowInteger(Object value) {
    return value instanceof Integer || value instanceof Short || value instanceof Byte;
  }

  /** Its text alone says what its namespace and its name are. */
  static boolean isPlainKeyword(Object value) {
    if (!(value instanceof Keyword) || ((Keyword) value).getName() == null) {
      return false;
    }
    Symbol name = ((Keyword) value).sym;
    return name.equals(Symbol.intern(name.toString()));
  }

  /**
   * A Float, a BigDecimal, NaN and -0.0 are never known. They act differently boxed and as
   * primitives, or under with-precision.
   */
  private static boolean isOtherScalar(Object value) {
    if (value instanceof Double) {
      return !((Double) value).isNaN() && !value.equals(-0.0);
    }
    if (value instanceof Named && SCALARS.contains(value.getClass())) {
      return ((Named) value).getName() != null;
    }
    return SCALARS.contains(value.getClass())
        || value.getClass().getName().equals("entente.impl.spec.role.Role");
  }

  private static Object constant(Object value, boolean isCanonical) {
    Object equal = null;
    if (!isCanonical && (value instanceof BigInt || value instanceof BigInteger)) {
      BigInt big =
          value instanceof BigInt ? (BigInt) value : BigInt.fromBigInteger((BigInteger) value);
      equal = big.bipart == null ? (Object) big.lpart : constant(big, true);
    }
    long length = value instanceof String ? ((String) value).length() : 0;
    return tagged("constant", new Wire.Opaque(value), value.getClass(), length, equal);
  }

  private static boolean hasPrimitiveField(Object record) {
    for (Field field : record.getClass().getFields()) {
      if (field.getType().isPrimitive() && !Modifier.isStatic(field.getModifiers())) {
        return true;
      }
    }
    return false;
  }

  /** A known record has no such metadata, so its class decides where a protocol's method leads. */
  private static boolean mayHaveMethodsInMetadata(Object record) {
    for (ISeq keys = RT.keys(RT.meta(record)); keys != null; keys = keys.next()) {
      if (keys.first() instanceof Symbol) {
        return true;
      }
    }
    return false;
  }

  Object describe(Object value, int depth) {
    if (value == null || value == Boolean.TRUE || value == Boolean.FALSE || value instanceof Long) {
      return value;
    }
    if (isPlainKeyword(value)) {
      return value;
    }
    if (isNarrowInteger(value)) {
      return tagged("integer", ((Number) value).longValue(), value.getClass());
    }
    if (isOtherScalar(value)) {
      return constant(value, false);
    }
    String shape = depth < maxDepth() ? shape(value, depth) : null;
    Object collection = shape == null ? null : collection(shape, value, depth);
    if (collection != null) {
      // The reader gives every list its line, so that of a seq is left out.
      boolean hasMetadata = !(value instanceof ISeq) && RT.count(RT.meta(value)) > 0;
      return hasMetadata && marksMetadata ? tagged("with-meta", collection) : collection;
    }
    abstractParts++;
    return other(value);
  }

  int maxDepth() {
    return MAX_DEPTH;
  }

  /** The tag of a collection whose parts are to be described, or null. */
  String shape(Object value, int depth) {
    if (value instanceof IRecord) {
      return hasPrimitiveField(value) || mayHaveMethodsInMetadata(value) ? null : "record";
    }
    boolean isList = value instanceof ISeq && value instanceof IPersistentList;
    return isList ? "list" : SHAPES.get(value.getClass());
  }

  /** Gives null if the collection is too large, or has a key that is not known. */
  private Object collection(String shape, Object value, int depth) {
    List<Object> parts = new ArrayList<>();
    if (value instanceof IRecord) {
      parts.add(value.getClass());
      parts.add(Reflector.getInstanceField(value, "__extmap") instanceof PersistentHashMap);
    }
    int count = 0;
    for (ISeq items = RT.seq(value); items != null; items = items.next()) {
      if (++count > MAX_SIZE || --room < 0) {
        return null;
      }
      Object item = items.first();
      boolean isMap = value instanceof IPersistentMap;
      int before = abstractParts;
      parts.add(describe(isMap ? ((Map.Entry<?, ?>) item).getKey() : item, depth + 1));
      if (abstractParts > before && (isMap || value instanceof IPersistentSet)) {
        return null;
      }
      if (isMap) {
        parts.add(describe(((Map.Entry<?, ?>) item).getValue(), depth + 1));
      }
    }
    return tagged(shape, parts.toArray());
  }

  /** Describes what is neither a scalar nor a known collection. */
  Object other(Object value) {
    if (value instanceof LongRange) {
      return tagged("unknown", RT.vector(ISeq.class), RT.vector(some(Long.class)), false, null);
    }
    if (value instanceof IRecord) {
      List<Object> entries = new ArrayList<>();
      // A record's entrySet would call its own reduce, if it has one.
      for (ISeq items = RT.seq(value); items != null; items = items.next()) {
        Map.Entry<?, ?> entry = (Map.Entry<?, ?>) items.first();
        if (isPlainKeyword(entry.getKey()) && entries.size() < MAX_SIZE) {
          entries.add(entry.getKey());
          Object part = entry.getValue();
          entries.add(part instanceof IPersistentCollection ? byClass(part) : of(part, null));
        }
      }
      Object known = RT.vector(entries.toArray());
      return tagged("unknown", RT.vector(value.getClass()), null, false, known);
    }
    boolean isFunction = value instanceof AFunction || value instanceof MultiFn;
    boolean mayBeKnown = describeFunction != null && isFunction;
    Object function = mayBeKnown ? describeFunction.invoke(value) : null;
    return function != null ? function : byClass(value);
  }
}
