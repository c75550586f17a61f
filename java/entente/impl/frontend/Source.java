package entente.impl.frontend;

import clojure.lang.EdnReader;
import clojure.lang.Keyword;
import clojure.lang.PersistentArrayMap;
import clojure.lang.RT;
import clojure.lang.Symbol;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.Collections;
import java.util.List;
import java.util.Set;

/**
 * An expanded function with its symbols resolved, in a form that compiled code can carry: some
 * strings and a vector of classes. The evaluator lowers it each time that it is checked.
 *
 * <p>Its bytes are two data. The first, for this side, is [file line in-protocol literals]. The
 * second, for the evaluator, is [outer-locals texts symbols form].
 */
public final class Source {
  /** A class file's string may have 65,535 bytes. */
  private static final int CHUNK_LENGTH = 60_000;

  private final List<?> header;
  private final byte[] code;
  private final List<?> classes;
  private final Object plainName;

  /** Reads what a compiled form carries. plainName is nil, unless it was read from a file. */
  public Source(List<String> chunks, List<?> classes, Object plainName) {
    Wire wire = new Wire();
    this.header = (List<?>) wire.read(Base64.getDecoder().decode(String.join("", chunks)));
    this.code = wire.unread();
    this.classes = classes;
    this.plainName = plainName;
  }

  /**
   * Gives a map of the :chunks and :classes of an expanded fn* form, the :symbols that it mentions,
   * the :free locals, which are those among them in `locals`, and the :vars that they name in *ns*,
   * each with its symbol.
   */
  public static Object encode(
      Object function, Set<?> locals, Set<?> inProtocol, Object file, Object line) {
    FormWriter writer = new FormWriter();
    writer.form(function);
    List<Symbol> free = new ArrayList<>(writer.mentioned());
    free.retainAll(locals);
    Collections.sort(free, null);
    List<Object> names = new ArrayList<>();
    List<Object> used = new ArrayList<>();
    for (Symbol local : free) {
      names.add(local.toString());
      used.add(inProtocol.contains(local));
    }
    Wire wire = new Wire();
    byte[] header = wire.write(RT.vector(file, line, used, writer.literals));
    byte[] code =
        wire.write(RT.vector(names, writer.texts, writer.symbols.toArray(), writer.code.toArray()));
    byte[] whole = Arrays.copyOf(header, header.length + code.length);
    System.arraycopy(code, 0, whole, header.length, code.length);
    String text = Base64.getEncoder().encodeToString(whole);
    List<Object> chunks = new ArrayList<>();
    for (int start = 0; start < text.length(); start += CHUNK_LENGTH) {
      // A class's constants are interned too, so a session finds its proof without reading them.
      chunks.add(text.substring(start, Math.min(text.length(), start + CHUNK_LENGTH)).intern());
    }
    return RT.map(
        Keyword.intern("chunks"), RT.vector(chunks.toArray()),
        Keyword.intern("classes"), RT.vector(writer.classes.toArray()),
        Keyword.intern("symbols"), writer.mentioned(),
        Keyword.intern("vars"), writer.vars,
        Keyword.intern("free"), RT.vector(free.toArray()));
  }

  /** A map of :file and :line. */
  public Object place() {
    return RT.map(Keyword.intern("file"), header.get(0), Keyword.intern("line"), header.get(1));
  }

  /** For each captured local, whether the session's protocol is made from it. */
  public Object inProtocol() {
    return header.get(2);
  }

  /** The answer to the evaluator's request for this source. */
  public Object describe() {
    List<Object> literals = new ArrayList<>();
    for (Object literal : (List<?>) header.get(3)) {
      literals.add(describe(literal));
    }
    return RT.map(
        Keyword.intern("file"), header.get(0),
        Keyword.intern("line"), header.get(1),
        Keyword.intern("plain"), plainName,
        Keyword.intern("literals"), literals,
        Keyword.intern("code"), code);
  }

  private Object describe(Object literal) {
    if (!(literal instanceof List)) {
      return Descriptions.of(literal, null);
    }
    Object kind = RT.first(literal);
    Object content = RT.second(literal);
    if (kind == FormWriter.PRINTED) {
      Object value = EdnReader.readString((String) content, PersistentArrayMap.EMPTY);
      Object description = Descriptions.of(value, null);
      boolean hasMetadata = RT.booleanCast(RT.third(literal));
      return hasMetadata ? Descriptions.tagged("with-meta", description) : description;
    }
    Object type = classes.get(((Long) content).intValue());
    if (kind == FormWriter.CLASS) {
      return Descriptions.of(type, null);
    }
    return Descriptions.some(type);
  }
}
