package entente.impl.frontend;

import clojure.lang.AFunction;
import clojure.lang.Compiler;
import clojure.lang.Cons;
import clojure.lang.EdnReader;
import clojure.lang.IPersistentCollection;
import clojure.lang.IPersistentMap;
import clojure.lang.IPersistentSet;
import clojure.lang.IPersistentVector;
import clojure.lang.IRecord;
import clojure.lang.ISeq;
import clojure.lang.Keyword;
import clojure.lang.Namespace;
import clojure.lang.PersistentArrayMap;
import clojure.lang.PersistentList;
import clojure.lang.RT;
import clojure.lang.Symbol;
import clojure.lang.Util;
import clojure.lang.Var;
import entente.impl.bridge.IntList;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Writes an expanded form as data for src/evaluate/code/source.rs to read.
 *
 * <p>A form becomes a run of numbers. Most forms are leaves, so one with no metadata is a single
 * number: twice a literal's position in its table, or twice a symbol's position and one more. Any
 * other starts with its kind and its flags. Then come its line and column, its tag and its other
 * metadata if the flags say so, and last its leaf, or else the count of its parts and each part.
 *
 * <p>A symbol is a run of numbers too: its text, its kind, and then what that kind needs. A var has
 * its namespace, name and tag, and the literal that is written in its place. A class or a
 * constructor has the class's literal, and a member has that and its name. Each text is a position
 * in a table, and -1 stands for none.
 */
final class FormWriter {
  private static final int LEAF = -1;
  private static final int LIST = -2;
  private static final int VECTOR = -3;
  private static final int SET = -4;
  private static final int MAP = -5;

  private static final int HAS_TAG = 1;
  private static final int ADAPTS = 2;
  private static final int HAS_OTHER = 4;
  private static final int HAS_POSITION = 8;
  private static final int CONFUSES_GO = 16;
  private static final int GETS_NO_FUTURE = 32;

  private static final int NOTHING = 0;
  private static final int VAR = 1;
  private static final int MACRO = 2;
  private static final int TYPE = 3;
  private static final int CONSTRUCTOR = 4;
  private static final int MEMBER = 5;

  private static final int NONE = -1;

  // A literal that the wire cannot carry is [:printed edn has-metadata?], [:class n] or
  // [:instance n].
  static final Keyword PRINTED = Keyword.intern("printed");
  static final Keyword CLASS = Keyword.intern("class");
  private static final Keyword INSTANCE = Keyword.intern("instance");

  private static final Symbol QUOTE = Symbol.intern("quote");
  private static final Symbol FN = Symbol.intern("fn*");
  private static final Symbol REIFY = Symbol.intern("reify*");
  private static final Symbol CASE = Symbol.intern("clojure.core/case");
  private static final Keyword LINE = Keyword.intern("line");
  private static final Keyword COLUMN = Keyword.intern("column");
  private static final Keyword TAG = Keyword.intern("tag");
  private static final Keyword NO_FUTURE = Keyword.intern("no-future");
  private static final Keyword CONST = Keyword.intern("const");
  private static final Keyword[] COMPILER_KEYS = {
    LINE, COLUMN, TAG, Keyword.intern("file"), Keyword.intern("end-line"),
    Keyword.intern("end-column"), Keyword.intern("rettag")
  };

  final IntList code = new IntList();
  final IntList symbols = new IntList();
  final List<String> texts = new ArrayList<>();
  final List<Object> literals = new ArrayList<>();
  final List<Object> classes = new ArrayList<>();

  /** Each var that a symbol names, with the first such symbol. */
  final Map<Var, Symbol> vars = new LinkedHashMap<>();

  private final Map<Object, Integer> literalPositions = new HashMap<>();
  private final Map<Symbol, Integer> symbolPositions = new HashMap<>(256);
  private final Map<String, Integer> textPositions = new HashMap<>(256);
  private final Namespace home = (Namespace) RT.CURRENT_NS.deref();

  Set<Symbol> mentioned() {
    return symbolPositions.keySet();
  }

  void form(Object form) {
    if (form instanceof Symbol) {
      if (((Symbol) form).meta() != null) {
        start(LEAF, form, false);
      }
      code.add(2 * symbol((Symbol) form) + 1);
    } else if (form instanceof ISeq) {
      list((ISeq) form);
    } else if (form instanceof IPersistentMap && !(form instanceof IRecord)) {
      start(MAP, form, true);
      code.add(2 * RT.count(form));
      for (ISeq entries = RT.seq(form); entries != null; entries = entries.next()) {
        form(RT.first(entries.first()));
        form(RT.second(entries.first()));
      }
    } else if (form instanceof IPersistentVector || form instanceof IPersistentSet) {
      start(form instanceof IPersistentSet ? SET : VECTOR, form, true);
      code.add(RT.count(form));
      for (ISeq parts = RT.seq(form); parts != null; parts = parts.next()) {
        form(parts.first());
      }
    } else {
      literalForm(form);
    }
  }

  private void list(ISeq form) {
    ISeq parts = form.seq();
    if (parts == null || QUOTE.equals(parts.first())) {
      literalForm(parts == null ? PersistentList.EMPTY : RT.second(form));
      return;
    }
    boolean isReify = REIFY.equals(parts.first());
    boolean isCase = CASE.equals(parts.first());
    start(LIST, form, isReify || FN.equals(parts.first()), isCase && confusesGo(parts));
    code.add(RT.count(form));
    for (int index = 0; parts != null; parts = parts.next(), index++) {
      if (isCase && index >= 2 && index % 2 == 0 && parts.next() != null) {
        caseTest(parts.first());
      } else {
        form(isReify ? withJavaName(parts.first()) : parts.first());
      }
    }
  }

  /** A reify's methods ok? and ok_QMARK_ are one and the same. */
  private static Object withJavaName(Object method) {
    if (!(method instanceof ISeq && RT.first(method) instanceof Symbol)) {
      return method;
    }
    Symbol name = Symbol.intern(Compiler.munge(((Symbol) RT.first(method)).getName()));
    return new Cons(RT.meta(method), name, RT.next(method));
  }

  /**
   * core.async's compiler misreads a case in which a constant is a list, or in which two have the
   * same hash code, as nil, 0 and "" do. Clojure uses no hash codes if all are ints.
   */
  private static boolean confusesGo(ISeq form) {
    Set<Integer> hashes = new HashSet<>();
    boolean collides = false;
    boolean areInts = true;
    for (ISeq pair = RT.next(form.next()); RT.next(pair) != null; pair = pair.next().next()) {
      for (ISeq each = choices(pair.first()); each != null; each = each.next()) {
        Object constant = each.first();
        if (constant instanceof ISeq) {
          return true;
        }
        collides |= !hashes.add(Util.hash(constant));
        areInts &= constant instanceof Long && (Long) constant == ((Long) constant).intValue();
      }
    }
    return collides && !areInts;
  }

  private static ISeq choices(Object test) {
    return test instanceof ISeq ? RT.seq(test) : RT.cons(test, null);
  }

  /** A test is not evaluated, and a list stands for each of its items. */
  private void caseTest(Object test) {
    ISeq choices = choices(test);
    start(VECTOR, null, false);
    code.add(RT.count(choices));
    for (; choices != null; choices = choices.next()) {
      literalForm(choices.first());
    }
  }

  private void start(int kind, Object form, boolean reachesValue) {
    start(kind, form, reachesValue, false);
  }

  /** Writes the kind of a form and its metadata. */
  private void start(int kind, Object form, boolean reachesValue, boolean confusesGo) {
    IPersistentMap metadata = RT.meta(form);
    int flags = confusesGo ? CONFUSES_GO : 0;
    if (metadata == null) {
      code.add(kind).add(flags);
      return;
    }
    Object tag = metadata.valAt(TAG);
    boolean adapts =
        form instanceof Symbol && adapts(tag instanceof Symbol ? resolve((Symbol) tag) : tag);
    IPersistentMap other = reachesValue ? metadata : PersistentArrayMap.EMPTY;
    for (int index = 0; index < COMPILER_KEYS.length && other.count() > 0; index++) {
      other = other.without(COMPILER_KEYS[index]);
    }
    flags |=
        (tag == null ? 0 : HAS_TAG) | (adapts ? ADAPTS : 0) | (other.count() > 0 ? HAS_OTHER : 0);
    flags |= metadata.containsKey(NO_FUTURE) ? GETS_NO_FUTURE : 0;
    code.add(kind).add(flags | HAS_POSITION);
    code.add(position(metadata.valAt(LINE))).add(position(metadata.valAt(COLUMN)));
    if (tag != null) {
      code.add(text(tagText(tag)));
    }
    if (other.count() > 0) {
      form(other);
    }
  }

  private static int position(Object number) {
    boolean isWhole = number instanceof Integer || number instanceof Long;
    return isWhole ? ((Number) number).intValue() : NONE;
  }

  private static String tagText(Object tag) {
    return tag == null ? null : tag instanceof Class ? ((Class<?>) tag).getName() : tag.toString();
  }

  /** A function that is bound to a local of this class is wrapped in another object. */
  private static boolean adapts(Object type) {
    return type instanceof Class
        && ((Class<?>) type).isAnnotationPresent(FunctionalInterface.class)
        && !((Class<?>) type).isAssignableFrom(AFunction.class);
  }

  private Object resolve(Symbol symbol) {
    try {
      return Compiler.maybeResolveIn(home, symbol);
    } catch (Exception | LinkageError unknown) {
      return null;
    }
  }

  private int text(String text) {
    return text == null ? NONE : position(text, texts, textPositions);
  }

  /** The position of an entry in a table, to which it is added if it is new. */
  private static <T> int position(T entry, List<T> table, Map<T, Integer> positions) {
    Integer known = positions.putIfAbsent(entry, table.size());
    if (known == null) {
      table.add(entry);
    }
    return known == null ? table.size() - 1 : known;
  }

  private int symbol(Symbol symbol) {
    Integer position = symbolPositions.get(symbol);
    if (position == null) {
      position = symbolPositions.size();
      symbolPositions.put(symbol, position);
      symbols.add(text(symbol.toString()));
      meaning(symbol);
    }
    return position;
  }

  private void meaning(Symbol symbol) {
    Object found = resolve(symbol);
    if (found instanceof Var && ((Var) found).ns != null) {
      Var var = (Var) found;
      vars.putIfAbsent(var, symbol);
      symbols.add(var.isMacro() ? MACRO : VAR);
      symbols.add(text(var.ns.toString())).add(text(var.sym.getName()));
      symbols.add(text(tagText(var.getTag())));
      symbols.add(RT.booleanCast(RT.get(var.meta(), CONST)) ? literal(var.get()) : NONE);
    } else if (found instanceof Class) {
      symbols.add(TYPE).add(literal(found));
    } else {
      member(symbol);
    }
  }

  private void member(Symbol symbol) {
    String name = symbol.getName();
    String owner = symbol.getNamespace();
    boolean constructs =
        owner == null ? name.length() > 1 && name.endsWith(".") : name.equals("new");
    if (owner == null && constructs) {
      owner = name.substring(0, name.length() - 1);
    }
    Object type = owner == null ? null : resolve(Symbol.intern(owner));
    if (!(type instanceof Class)) {
      symbols.add(NOTHING);
    } else if (constructs) {
      symbols.add(CONSTRUCTOR).add(literal(type));
    } else {
      symbols.add(MEMBER).add(literal(type)).add(text(name));
    }
  }

  private void literalForm(Object value) {
    code.add(2 * literal(value));
  }

  private int literal(Object value) {
    return position(entry(value), literals, literalPositions);
  }

  /** Of a constant that EDN cannot carry, only the class is kept. */
  private Object entry(Object value) {
    if (value == null || value instanceof Boolean || value instanceof Long) {
      return value;
    }
    if (value instanceof String || Descriptions.isPlainKeyword(value)) {
      return value;
    }
    if (value instanceof Class) {
      return RT.vector(CLASS, classPosition(value));
    }
    Object bare = Descriptions.ofConstant(value);
    String printed = bare == null ? null : printed(value, bare);
    if (printed != null) {
      return RT.vector(PRINTED, printed, !Util.equiv(bare, Descriptions.of(value, null)));
    }
    // The compiler may emit these as objects of another class.
    boolean isRebuilt =
        value instanceof IPersistentCollection
            || value instanceof Number
            || value instanceof AFunction;
    boolean keepsClass = !isRebuilt || value instanceof BigDecimal || value instanceof Double;
    return RT.vector(INSTANCE, classPosition(keepsClass ? value.getClass() : Object.class));
  }

  private int classPosition(Object type) {
    if (!classes.contains(type)) {
      classes.add(type);
    }
    return classes.indexOf(type);
  }

  /** The EDN of a constant, if that reads back with the same description, and else null. */
  private static String printed(Object value, Object description) {
    Var.pushThreadBindings(
        RT.map(
            RT.var("clojure.core", "*print-length*"), null,
            RT.var("clojure.core", "*print-level*"), null,
            RT.var("clojure.core", "*print-meta*"), false,
            RT.var("clojure.core", "*print-dup*"), false,
            RT.var("clojure.core", "*print-readably*"), true));
    try {
      String text = RT.printString(value);
      Object again = EdnReader.readString(text, PersistentArrayMap.EMPTY);
      return Util.equiv(description, Descriptions.ofConstant(again)) ? text : null;
    } catch (RuntimeException unreadable) {
      return null;
    } finally {
      Var.popThreadBindings();
    }
  }
}
