package entente.impl.frontend;

import clojure.asm.Opcodes;
import clojure.asm.Type;
import entente.impl.frontend.Bytecode.Instruction;
import entente.impl.frontend.Bytecode.Local;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;

/** Tells which local each load and store of one method means, whatever slot the local was given. */
final class Variables {
  private final List<Instruction> code;
  private final Map<Integer, List<Local>> bySlot = new HashMap<>();
  private final Set<Local> reassigned = new HashSet<>();
  private final Map<String, Integer> ranks = new HashMap<>();

  Variables(Bytecode.Method method, boolean isInGoBlock) {
    code = method.code;
    Comparator<String> byNumber =
        Comparator.comparingInt(String::length).thenComparing(Comparator.naturalOrder());
    Set<String> numbered = new TreeSet<>(byNumber);
    for (Local local : method.locals) {
      bySlot.computeIfAbsent(local.slot, slot -> new ArrayList<>()).add(local);
      if (isInGoBlock && GoBlockTokens.isValueName(local.name) && mayLoad(local)) {
        numbered.add(local.name);
      }
    }
    numbered.forEach(name -> ranks.put(name, ranks.size()));
    for (int index = 0; index < code.size(); index++) {
      if (code.get(index).isStore() && boundAt(index) == null && !clears(index)) {
        reassigned.add(inScope(index));
      }
    }
  }

  /**
   * True if a call with two arguments gives the local its value, as a load from a go block's array
   * does. Only such a value is known by name. A block in another also binds the outer one's names.
   */
  private boolean mayLoad(Local local) {
    Instruction source = code.get(Math.max(0, local.start - 2));
    boolean isCall =
        source.opcode == Opcodes.INVOKEINTERFACE || source.opcode == Opcodes.INVOKESTATIC;
    return isCall && Type.getArgumentTypes(source.text(2)).length == 2;
  }

  private List<Local> sharingSlot(int index) {
    return bySlot.getOrDefault(code.get(index).slot(), List.of());
  }

  /** The local that the instruction at this position uses, or null if that has no name. */
  Local inScope(int index) {
    for (Local local : sharingSlot(index)) {
      if (local.start <= index && index < local.end) {
        return local;
      }
    }
    return null;
  }

  /** The local that the store at this position gives its first value, or null. */
  Local boundAt(int index) {
    for (Local local : sharingSlot(index)) {
      if (local.start == index + 1) {
        return local;
      }
    }
    return null;
  }

  /** True for the store by which Clojure lets go of a local after its last use. */
  boolean clears(int index) {
    return index >= 2
        && code.get(index - 1).opcode == Opcodes.ACONST_NULL
        && code.get(index - 2).isLoad()
        && code.get(index - 2).slot() == code.get(index).slot()
        && boundAt(index) == null
        && !isRecurWithNil(index);
  }

  /** Where locals are not cleared, `(recur b nil)` looks as if it cleared the loop's variable b. */
  private boolean isRecurWithNil(int index) {
    int next = index + 1;
    while (code.get(next).isStore() && code.get(next).slot() != code.get(index).slot()) {
      next++;
    }
    Local local = inScope(index);
    if (local == null || code.get(next).opcode != Opcodes.GOTO) {
      return false;
    }
    Object target = code.get(next).operands.get(0);
    return code.subList(local.start, index).stream()
        .anyMatch(it -> it.opcode == Bytecode.LABEL && it.operands.get(0) == target);
  }

  /** False for the variable of a loop. */
  boolean isConstant(Local local) {
    return !reassigned.contains(local);
  }

  /** For a value that may pass through a go block's array, its position among those, or null. */
  Integer rank(Local local) {
    return ranks.get(local.name);
  }
}
