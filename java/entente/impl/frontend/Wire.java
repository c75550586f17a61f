package entente.impl.frontend;

import clojure.lang.IPersistentMap;
import clojure.lang.Keyword;
import clojure.lang.LazilyPersistentVector;
import clojure.lang.PersistentArrayMap;
import clojure.lang.RT;
import clojure.lang.Sequential;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Turns Clojure data into the bytes that the evaluator reads, and back. src/evaluate/host/datum.rs
 * is the other end.
 *
 * <p>Nil, booleans, longs, strings, keywords, sequences and maps with keyword keys go as they are.
 * Any other object goes as a handle, which this wire turns back into the object.
 */
public final class Wire {
  private static final int NIL = 0;
  private static final int FALSE = 1;
  private static final int TRUE = 2;
  private static final int INT = 3;
  private static final int TEXT = 4;
  private static final int KEYWORD = 5;
  private static final int LIST = 6;
  private static final int MAP = 7;
  private static final int OBJECT = 8;
  private static final int NUMBERS = 9;

  private static final int MAX_NUMBER_BYTES = 10;

  private static final String NATIVE = "entente.impl.bridge.native";

  /** A result repeats a few keywords many times, and interning each would double its reading. */
  private static final Keyword[] RECENT_KEYWORDS = new Keyword[1024];

  /** Makes an object go as a handle, even if it is data. */
  public static final class Opaque {
    final Object object;

    public Opaque(Object object) {
      this.object = object;
    }

    @Override
    public boolean equals(Object other) {
      return other instanceof Opaque && object.equals(((Opaque) other).object);
    }

    @Override
    public int hashCode() {
      return object.hashCode();
    }
  }

  private final List<Object> objects = new ArrayList<>();
  private final Map<Object, Integer> handles = new HashMap<>();
  private final Map<Object, Integer> inherited;
  private byte[] bytes;
  private int position;

  public Wire() {
    inherited = Map.of();
  }

  /** A wire that starts with the handles of another, which is no longer written to. */
  public Wire(Wire base) {
    objects.addAll(base.objects);
    inherited = base.handles;
  }

  /** Objects get the handles 0, 1 and so on. */
  public int handle(Object object) {
    Integer known = inherited.get(object);
    if (known == null) {
      known = handles.putIfAbsent(object, objects.size());
    }
    if (known != null) {
      return known;
    }
    objects.add(object);
    return objects.size() - 1;
  }

  /** A byte array in the data stands for what an earlier call of this wrote. */
  public byte[] write(Object data) {
    bytes = new byte[256];
    position = 0;
    put(data);
    return Arrays.copyOf(bytes, position);
  }

  private void put(Object data) {
    if (data == null || data instanceof Boolean) {
      makeRoom(1);
      bytes[position++] = (byte) (data == null ? NIL : (Boolean) data ? TRUE : FALSE);
    } else if (data instanceof Long || data instanceof Integer) {
      putNumber(INT, ((Number) data).longValue());
    } else if (data instanceof String) {
      putText(TEXT, (String) data);
    } else if (data instanceof Keyword) {
      putText(KEYWORD, ((Keyword) data).sym.toString());
    } else if (data instanceof List || data instanceof Sequential) {
      Collection<?> items = (Collection<?>) data;
      putNumber(LIST, items.size());
      for (Object item : items) {
        put(item);
      }
    } else if (data instanceof IPersistentMap) {
      Map<?, ?> map = (Map<?, ?>) data;
      putNumber(MAP, map.size());
      for (Map.Entry<?, ?> entry : map.entrySet()) {
        put(entry.getKey());
        put(entry.getValue());
      }
    } else if (data instanceof int[]) {
      putNumber(NUMBERS, ((int[]) data).length);
      makeRoom(MAX_NUMBER_BYTES * ((int[]) data).length);
      for (int number : (int[]) data) {
        putVarint(number);
      }
    } else if (data instanceof byte[]) {
      putBytes((byte[]) data);
    } else {
      putNumber(OBJECT, handle(data instanceof Opaque ? ((Opaque) data).object : data));
    }
  }

  private void makeRoom(int count) {
    if (position + count > bytes.length) {
      bytes = Arrays.copyOf(bytes, 2 * (position + count));
    }
  }

  private void putBytes(byte[] more) {
    makeRoom(more.length);
    System.arraycopy(more, 0, bytes, position, more.length);
    position += more.length;
  }

  private void putNumber(int tag, long number) {
    makeRoom(1 + MAX_NUMBER_BYTES);
    bytes[position++] = (byte) tag;
    putVarint(number);
  }

  private void putVarint(long number) {
    long rest = (number << 1) ^ (number >> 63);
    for (; (rest & ~0x7fL) != 0; rest >>>= 7) {
      bytes[position++] = (byte) (rest | 0x80);
    }
    bytes[position++] = (byte) rest;
  }

  private void putText(int tag, String text) {
    byte[] encoded = text.getBytes(StandardCharsets.UTF_8);
    // A lone surrogate has become a question mark, and needs the bridge's escape.
    if (encoded.length != text.length() || !text.equals(decode(encoded, 0, encoded.length))) {
      encoded = (byte[]) RT.var(NATIVE, "utf8").invoke(text);
    }
    putNumber(tag, encoded.length);
    putBytes(encoded);
  }

  private static String decode(byte[] encoded, int start, int length) {
    String text = new String(encoded, start, length, StandardCharsets.UTF_8);
    if (text.length() == length) {
      return text;
    }
    byte[] part = Arrays.copyOfRange(encoded, start, start + length);
    return (String) RT.var(NATIVE, "text").invoke(part);
  }

  /** Reads one datum. Lists become vectors. */
  public Object read(byte[] encoded) {
    bytes = encoded;
    position = 0;
    return take();
  }

  /** The bytes after the datum that was just read. */
  byte[] unread() {
    return Arrays.copyOfRange(bytes, position, bytes.length);
  }

  private Object take() {
    int tag = bytes[position++];
    switch (tag) {
      case NIL:
        return null;
      case FALSE:
      case TRUE:
        return tag == TRUE;
      case INT:
        return takeNumber();
      case TEXT:
        return takeText();
      case KEYWORD:
        return takeKeyword();
      case LIST:
        return LazilyPersistentVector.createOwning(takeSeveral(takeNumber()));
      case MAP:
        return new PersistentArrayMap(takeSeveral(2 * takeNumber()));
      case OBJECT:
        return objects.get((int) takeNumber());
      default:
        throw new IllegalStateException("The evaluator's data has the unknown tag " + tag + ".");
    }
  }

  private long takeNumber() {
    long packed = 0;
    for (int shift = 0; ; shift += 7) {
      byte part = bytes[position++];
      packed |= (part & 0x7fL) << shift;
      if (part >= 0) {
        return (packed >>> 1) ^ -(packed & 1);
      }
    }
  }

  private String takeText() {
    int length = (int) takeNumber();
    position += length;
    return decode(bytes, position - length, length);
  }

  private Keyword takeKeyword() {
    String text = takeText();
    int slot = text.hashCode() & (RECENT_KEYWORDS.length - 1);
    Keyword recent = RECENT_KEYWORDS[slot];
    if (recent == null || !text.equals(recent.sym.toString())) {
      recent = Keyword.intern(text);
      RECENT_KEYWORDS[slot] = recent;
    }
    return recent;
  }

  private Object[] takeSeveral(long count) {
    Object[] items = new Object[(int) count];
    for (int index = 0; index < items.length; index++) {
      items[index] = take();
    }
    return items;
  }
}
