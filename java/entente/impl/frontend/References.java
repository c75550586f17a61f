package entente.impl.frontend;

import clojure.asm.ClassReader;
import clojure.asm.ClassVisitor;
import clojure.asm.MethodVisitor;
import clojure.asm.Opcodes;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Lists what the code of a class names. The check of a project does so for every class, so this
 * keeps no instructions, as {@link Bytecode} does.
 */
public final class References extends MethodVisitor {
  private static final Set<String> DEFINITIONS = Set.of("clojure/lang/Var", "clojure/lang/MultiFn");

  /** What the array functions of clojure.core are inlined as, and what destructuring calls. */
  private static final Set<String> ON_ARRAYS =
      Set.of("aclone", "aset", "object_array", "createAsIfByAssoc");

  private final Set<List<String>> found;

  /** The last two constants that the method has loaded. */
  private String earlier;

  private String latest;

  // These tell what the next throw is.
  private boolean hasCastThrowable;
  private boolean isInNoMatch;

  private References(Set<List<String>> found) {
    super(Opcodes.ASM6);
    this.found = found;
  }

  /**
   * Each is a list: ["var" namespace name], ["class" name] for a closure that the class makes or a
   * function that it is linked to, ["new" name] for any object that it makes, ["array" name] for a
   * call that makes or changes an array, ["method" name] for a call with no arguments or on a var
   * or a multimethod, ["future-get"] for a `get` whose target may be a future, or ["throw"] for any
   * but that of a `case` or a `condp` with no default.
   */
  public static Set<List<String>> of(byte[] classFile) {
    Set<List<String>> found = new HashSet<>();
    ClassVisitor methods =
        new ClassVisitor(Opcodes.ASM6) {
          @Override
          public MethodVisitor visitMethod(
              int access, String name, String type, String signature, String[] thrown) {
            return new References(found);
          }
        };
    new ClassReader(classFile).accept(methods, ClassReader.SKIP_DEBUG | ClassReader.SKIP_FRAMES);
    return found;
  }

  @Override
  public void visitLdcInsn(Object value) {
    earlier = latest;
    latest = value.toString();
    isInNoMatch |= latest.equals("No matching clause: ");
  }

  @Override
  public void visitInsn(int opcode) {
    if (opcode == Opcodes.ATHROW) {
      // Clojure casts what a `throw` is given, and not what a `finally` passes on.
      if (hasCastThrowable && !isInNoMatch) {
        found.add(List.of("throw"));
      }
      hasCastThrowable = false;
      isInNoMatch = false;
    }
  }

  @Override
  public void visitTypeInsn(int opcode, String type) {
    hasCastThrowable |= opcode == Opcodes.CHECKCAST && type.equals("java/lang/Throwable");
    if (opcode == Opcodes.NEW && Bytecode.isClosure(type)) {
      addClass(type);
    }
    if (opcode == Opcodes.NEW) {
      found.add(List.of("new", type.replace('/', '.')));
    }
  }

  @Override
  public void visitMethodInsn(int opcode, String owner, String name, String type, boolean any) {
    if (opcode == Opcodes.INVOKESPECIAL) {
      return;
    }
    if (name.equals("var") && owner.equals("clojure/lang/RT")) {
      found.add(earlier == null ? List.of() : List.of("var", earlier, latest));
    } else if (name.equals("invokeStatic")) {
      addClass(owner);
    } else if (opcode == Opcodes.INVOKESTATIC && ON_ARRAYS.contains(name)) {
      found.add(List.of("array", name));
    } else if (name.startsWith("invokeNoArgInstanceMember") && latest != null) {
      addMethod(latest, true);
    } else if (opcode != Opcodes.INVOKESTATIC
        && (type.startsWith("()") || DEFINITIONS.contains(owner))) {
      addMethod(name, owner.contains("Future") || owner.endsWith("ForkJoinTask"));
    }
  }

  private void addMethod(String name, boolean mayBeOfFuture) {
    found.add(List.of("method", name));
    if (mayBeOfFuture && name.equals("get")) {
      found.add(List.of("future-get"));
    }
  }

  private void addClass(String type) {
    found.add(List.of("class", type.replace('/', '.')));
  }
}
