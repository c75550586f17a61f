package entente.impl.frontend;

import clojure.asm.Opcodes;
import entente.impl.frontend.Bytecode.Instruction;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Finds what the code of a class gives to `deref`, since a promise may wait and an atom cannot. */
public final class Derefs {
  private static final List<String> DEREF = List.of("clojure.core", "deref");

  /** The namespace and the name of the var in each static field. */
  private final Map<String, List<String>> vars = new HashMap<>();

  private Derefs(Bytecode.Method initialiser) {
    List<Instruction> steps = initialiser == null ? List.of() : steps(initialiser);
    for (int i = 3; i < steps.size(); i++) {
      if (steps.get(i).opcode == Opcodes.PUTSTATIC
          && calls(steps.get(i - 1), "clojure/lang/RT", "var")) {
        vars.put(steps.get(i).text(1), List.of(steps.get(i - 3).text(0), steps.get(i - 2).text(0)));
      }
    }
  }

  /**
   * The namespace and the name of each var that the class reads as `@name`. Gives null if it uses
   * the var `deref` in any other way. A call with direct linking uses no var, and is not seen here.
   */
  public static List<List<String>> ofVars(Bytecode code) {
    Derefs derefs = new Derefs(code.methods.get("<clinit>()V"));
    List<List<String>> found = new ArrayList<>();
    for (Bytecode.Method method : code.methods.values()) {
      List<Instruction> steps = steps(method);
      for (int i = 0; i < steps.size(); i++) {
        if (DEREF.equals(derefs.varAt(steps, i))) {
          boolean isCall = i + 2 < steps.size() && invokesOnOneArgument(steps.get(i + 2));
          found.add(isCall ? derefs.varAt(steps, i + 1) : null);
        }
      }
    }
    return found.contains(null) ? null : found;
  }

  private List<String> varAt(List<Instruction> steps, int index) {
    Instruction step = steps.get(index);
    return step.opcode == Opcodes.GETSTATIC ? vars.get(step.text(1)) : null;
  }

  /** A method's code without its casts, its reads of a var's value and its labels for lines. */
  private static List<Instruction> steps(Bytecode.Method method) {
    List<Instruction> steps = new ArrayList<>(method.code);
    steps.removeIf(
        step ->
            step.opcode == Opcodes.CHECKCAST
                || (step.opcode == Bytecode.LABEL && !method.targets.contains(step.operands.get(0)))
                || calls(step, "clojure/lang/Var", "getRawRoot")
                || calls(step, "clojure/lang/Var", "get"));
    return steps;
  }

  private static boolean calls(Instruction step, String owner, String name) {
    boolean isCall = step.opcode >= Opcodes.INVOKEVIRTUAL && step.opcode <= Opcodes.INVOKEINTERFACE;
    return isCall && step.text(0).equals(owner) && step.text(1).equals(name);
  }

  private static boolean invokesOnOneArgument(Instruction step) {
    return calls(step, "clojure/lang/IFn", "invoke")
        && step.text(2).equals("(Ljava/lang/Object;)Ljava/lang/Object;");
  }
}
