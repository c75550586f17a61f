package entente.impl.frontend;

import clojure.asm.Label;
import clojure.asm.Opcodes;
import clojure.asm.Type;
import clojure.lang.IFn;
import entente.impl.frontend.Bytecode.Instruction;
import entente.impl.frontend.Bytecode.Local;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.UUID;
import java.util.regex.Pattern;

/**
 * A digest of what a Clojure class does, together with the closures that it makes.
 *
 * <p>Compiling one form twice gives different bytes: generated names get other numbers, and those
 * numbers decide some orders. The digest leaves out just that. Each instruction becomes a token, in
 * which a constant counts by its value, a local by when it was bound, a closure by its own digest,
 * and a closure's field by the local that it was given. So `(fn [a b] #(f a b))` always has the
 * same digest, and `(fn [a b] #(f b a))` has another.
 */
public final class Fingerprint {
  private static final String NIL = "nil";

  /** The constants that differ each time: a name made by the reader, and the site of a process. */
  private static final Pattern NUMBERED =
      Pattern.compile("(?<=__)\\d+(?=#$|__auto__$)|(?<=^entente-site-)\\d+$");

  private final Bytecode own;
  private final IFn find;
  /** How many closures are around this class. */
  private final int depth;
  /** The token of each field, captured or static. */
  private final Map<String, String> fields;

  // These are for one method.
  private final List<String> tokens = new ArrayList<>();
  private final Map<Object, Integer> labels = new HashMap<>();
  private final Map<Local, String> locals = new HashMap<>();

  /** By slot, the locals that start with no value: those of letfn and catch, and temporary ones. */
  private final Map<Integer, String> unnamed = new HashMap<>();

  /** A go block reads each outer local into one value, and copies that into a second. */
  private final Map<String, String> outerLocals = new HashMap<>();

  /** The first value of each such pair. */
  private final Set<Local> readings = new HashSet<>();

  private Local lastLoaded;
  private Variables variables;
  private int bindings;

  private Fingerprint(Bytecode own, IFn find, int depth, Map<String, String> fields) {
    this.own = own;
    this.find = find;
    this.depth = depth;
    this.fields = fields;
  }

  /**
   * `find` gives the Bytecode for the name of a closure's class. `keys` gives a text for each field
   * that the class has captured.
   */
  public static String of(Bytecode code, IFn find, Map<String, String> keys) {
    Map<String, String> fields = new HashMap<>();
    keys.forEach((field, key) -> fields.put(field, "$field " + key));
    return of(code, find, 0, fields);
  }

  private static String of(Bytecode code, IFn find, int depth, Map<String, String> fields) {
    List<Object> parts = new ArrayList<>();
    parts.add(code.parent);
    parts.add(new TreeSet<>(Arrays.asList(code.interfaces)));
    // The methods are sorted, so the static initialiser has set the constants before their use.
    for (Map.Entry<String, Bytecode.Method> method : code.methods.entrySet()) {
      String name = method.getKey().substring(0, method.getKey().indexOf('('));
      boolean copies = name.equals("withMeta") && Bytecode.isClosure(code.name);
      if (!copies && !name.equals("<init>") && !name.equals("swapThunk")) {
        Fingerprint reader = new Fingerprint(code, find, depth, fields);
        parts.add(method.getKey());
        parts.add(reader.read(method.getValue(), name.equals("<clinit>")));
      }
    }
    return digest(parts);
  }

  private static String digest(Object parts) {
    return UUID.nameUUIDFromBytes(parts.toString().getBytes(StandardCharsets.UTF_8)).toString();
  }

  private List<String> read(Bytecode.Method method, boolean setsConstants) {
    variables = new Variables(method, GoBlockTokens.isInMachine(own.name));
    String constant = "";
    for (int index = 0; index < method.code.size(); index++) {
      Instruction instruction = method.code.get(index);
      if (instruction.isLoad()) {
        lastLoaded = variables.inScope(index);
        tokens.add(local(lastLoaded, instruction.slot()));
      } else if (instruction.isStore()) {
        store(instruction, index);
      } else if (setsConstants && instruction.opcode == Opcodes.PUTSTATIC) {
        // A keyword's call site goes into two fields.
        if (!tokens.isEmpty()) {
          String known = GoBlockTokens.constant(tokens);
          constant = known != null ? known : "constant " + digest(tokens);
        }
        fields.put(instruction.text(1), constant);
        tokens.clear();
      } else if (instruction.opcode != Bytecode.LABEL
          || method.targets.contains(instruction.operands.get(0))) {
        add(instruction);
        drop(GoBlockTokens.store(tokens));
      }
    }
    return tokens;
  }

  private void add(Instruction instruction) {
    int opcode = instruction.opcode;
    boolean isMember = opcode >= Opcodes.GETSTATIC && opcode <= Opcodes.INVOKESPECIAL;
    boolean isPop = opcode == Opcodes.POP || opcode == Opcodes.POP2;
    boolean isOwn = isMember && instruction.text(0).equals(own.name);
    boolean isOfClosure = isMember && Bytecode.isClosure(instruction.text(0));
    if (opcode == Opcodes.ACONST_NULL) {
      tokens.add(NIL);
    } else if (opcode == Opcodes.LDC && instruction.operands.get(0) instanceof Long) {
      tokens.add(GoBlockTokens.LONG + instruction.text(0));
    } else if (isOwn && opcode <= Opcodes.PUTSTATIC) {
      // The only static field that is no constant is the cache of a protocol's call site.
      tokens.add(opcode + " " + fields.getOrDefault(instruction.text(1), "cache"));
    } else if (isOwn && opcode == Opcodes.GETFIELD && endsWith(local(null, 0))) {
      drop(1);
      tokens.add(fields.getOrDefault(instruction.text(1), "$field " + instruction.text(1)));
    } else if (isOfClosure && opcode == Opcodes.PUTFIELD) {
      // This clears a captured local after its last use, or letfn gives the same one again.
      drop(2);
    } else if (isOfClosure && opcode == Opcodes.INVOKESPECIAL) {
      makeClosure(instruction);
    } else if (isPop && last().startsWith("$")) {
      drop(1); // This is all that remains of a binding that is never used.
    } else if (isPop && GoBlockTokens.read(tokens) + GoBlockTokens.load(tokens) > 0) {
      drop(GoBlockTokens.read(tokens) + GoBlockTokens.load(tokens));
    } else if (opcode != Opcodes.NOP) {
      tokens.add(token(instruction));
    }
  }

  private String local(Local local, int slot) {
    if (local != null && variables.rank(local) != null) {
      String numbered = GoBlockTokens.VALUE + depth + "." + variables.rank(local);
      return outerLocals.getOrDefault(local.name, numbered);
    }
    if (slot == 1 && GoBlockTokens.isMachine(own.name) && local != null && local.start == 0) {
      return GoBlockTokens.STATE + depth;
    }
    String bySlot = unnamed.getOrDefault(slot, "$parameter" + depth + "." + slot);
    return locals.getOrDefault(local, bySlot);
  }

  private String newLocal() {
    return "$local" + depth + "." + bindings++;
  }

  private String last() {
    return tokens.isEmpty() ? "" : tokens.get(tokens.size() - 1);
  }

  private boolean endsWith(String... last) {
    int start = tokens.size() - last.length;
    return start >= 0 && tokens.subList(start, tokens.size()).equals(Arrays.asList(last));
  }

  private void drop(int count) {
    tokens.subList(tokens.size() - count, tokens.size()).clear();
  }

  private void store(Instruction instruction, int index) {
    Local bound = variables.boundAt(index);
    if (variables.clears(index)) {
      drop(1);
    } else if (bound == null) {
      Local assigned = variables.inScope(index);
      if (assigned == null || assigned.start >= index - 1) {
        unnamed.put(instruction.slot(), newLocal());
      }
      tokens.add(instruction.opcode + " " + local(assigned, instruction.slot()));
    } else if (!leavesOut(bound)) {
      locals.put(bound, newLocal());
      tokens.add(instruction.opcode + " " + local(bound, bound.slot));
    }
  }

  /** Leaves out a binding that only gives another name to something, and tells whether it did. */
  private boolean leavesOut(Local bound) {
    String last = last();
    boolean isRanked = variables.rank(bound) != null;
    int count = variables.isConstant(bound) ? GoBlockTokens.read(tokens) : 0;
    String alias = null;
    if (count > 0) {
      // This includes the cast that a type hint makes.
      alias = GoBlockTokens.VALUE + tokens.subList(tokens.size() - count, tokens.size());
      readings.add(bound);
    } else if (isRanked ? copiesReading(last) : isCopy(bound, last)) {
      alias = last;
      count = 1;
    } else if (isRanked) {
      count = GoBlockTokens.load(tokens);
    }
    if (alias != null && isRanked) {
      outerLocals.put(bound.name, alias);
    } else if (alias != null) {
      locals.put(bound, alias);
    }
    drop(count);
    return count > 0;
  }

  private boolean copiesReading(String source) {
    return readings.contains(lastLoaded) && source.equals(local(lastLoaded, lastLoaded.slot));
  }

  private boolean isCopy(Local bound, String source) {
    boolean isReader =
        source.startsWith(GoBlockTokens.READER) && GoBlockTokens.isReaderName(bound.name);
    return variables.isConstant(bound) && (isReader || source.startsWith("$"));
  }

  /** Replaces `new`, `dup` and the constructor's arguments with one token. */
  private void makeClosure(Instruction constructor) {
    Bytecode closure = (Bytecode) find.invoke(constructor.text(0).replace('/', '.'));
    List<String> captured = closure.capturedFields();
    int count = Type.getArgumentTypes(constructor.text(2)).length;
    Map<String, String> given = new HashMap<>();
    for (int back = 1; back <= count; back++) {
      given.put(captured.get(captured.size() - back), tokens.get(tokens.size() - back));
    }
    drop(count + 2);
    String start = closure.onlyReadsField() ? GoBlockTokens.READER : "closure ";
    tokens.add(start + of(closure, find, depth + 1, given));
  }

  private String token(Instruction instruction) {
    StringBuilder token = new StringBuilder().append(instruction.opcode);
    // A directly linked function is told by its class alone, which may have a closure's name.
    boolean isLinkedCall = instruction.opcode == Opcodes.INVOKESTATIC;
    for (Object operand : instruction.operands) {
      String text = String.valueOf(operand);
      if (operand instanceof Label) {
        text = labels.computeIfAbsent(operand, label -> labels.size()).toString();
      } else if (instruction.opcode == Opcodes.LDC) {
        text = NUMBERED.matcher(text).replaceAll("");
      } else if (text.equals(own.name) || (Bytecode.isClosure(text) && !isLinkedCall)) {
        text = "generated";
      }
      // With its length, no constant can pass for several tokens.
      token.append(' ').append(text.length()).append(':').append(text);
    }
    return token.toString();
  }
}
