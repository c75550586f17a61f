package entente.impl.frontend;

import clojure.asm.ClassReader;
import clojure.asm.ClassVisitor;
import clojure.asm.Handle;
import clojure.asm.Label;
import clojure.asm.MethodVisitor;
import clojure.asm.Opcodes;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.regex.Pattern;

/** The instructions of a class file, read into lists. */
public final class Bytecode {
  /** The opcodes of the entries that are no instruction: a position, and a handler's range. */
  static final int LABEL = -1;

  static final int HANDLER = -2;

  private static final Pattern CLOSURE = Pattern.compile(".*\\$[^$]*__\\d+");

  private static final Set<Integer> MOVES =
      Set.of(LABEL, Opcodes.ACONST_NULL, Opcodes.ARETURN, Opcodes.GETFIELD, Opcodes.PUTFIELD);

  static final class Instruction {
    final int opcode;
    /** A member's are its owner, its name and its descriptor. */
    final List<Object> operands;

    Instruction(int opcode, Object... operands) {
      this.opcode = opcode;
      this.operands = Arrays.asList(operands);
    }

    boolean isLoad() {
      return opcode >= Opcodes.ILOAD && opcode <= Opcodes.ALOAD;
    }

    boolean isStore() {
      return opcode >= Opcodes.ISTORE && opcode <= Opcodes.ASTORE;
    }

    int slot() {
      return (Integer) operands.get(0);
    }

    String text(int index) {
      return String.valueOf(operands.get(index));
    }
  }

  /** A named local, which is in scope between two positions in its method's code. */
  static final class Local {
    final String name;
    final int slot;
    final int start;
    final int end;

    Local(String name, int slot, int start, int end) {
      this.name = name;
      this.slot = slot;
      this.start = start;
      this.end = end;
    }
  }

  static final class Method extends MethodVisitor {
    final List<Instruction> code = new ArrayList<>();
    /** The labels that an instruction or a handler names. */
    final Set<Label> targets = new HashSet<>();

    final List<Local> locals = new ArrayList<>();
    private final Map<Label, Integer> positions = new HashMap<>();

    Method() {
      super(Opcodes.ASM6);
    }

    private void add(int opcode, Object... operands) {
      for (Object operand : operands) {
        if (operand instanceof Label && opcode != LABEL) {
          targets.add((Label) operand);
        }
      }
      code.add(new Instruction(opcode, operands));
    }

    private void addSwitch(int opcode, Object keys, Label otherwise, Label[] labels) {
      List<Object> operands = new ArrayList<>(List.of(keys, otherwise));
      operands.addAll(Arrays.asList(labels));
      add(opcode, operands.toArray());
    }

    @Override
    public void visitInsn(int opcode) {
      add(opcode);
    }

    @Override
    public void visitIntInsn(int opcode, int operand) {
      add(opcode, operand);
    }

    @Override
    public void visitVarInsn(int opcode, int slot) {
      add(opcode, slot);
    }

    @Override
    public void visitTypeInsn(int opcode, String type) {
      add(opcode, type);
    }

    @Override
    public void visitFieldInsn(int opcode, String owner, String name, String type) {
      add(opcode, owner, name, type);
    }

    @Override
    public void visitMethodInsn(int opcode, String owner, String name, String type, boolean any) {
      add(opcode, owner, name, type);
    }

    @Override
    public void visitInvokeDynamicInsn(String name, String type, Handle maker, Object... given) {
      add(Opcodes.INVOKEDYNAMIC, name, type, maker, Arrays.asList(given));
    }

    @Override
    public void visitJumpInsn(int opcode, Label label) {
      add(opcode, label);
    }

    @Override
    public void visitLabel(Label label) {
      positions.put(label, code.size());
      add(LABEL, label);
    }

    @Override
    public void visitLdcInsn(Object value) {
      add(Opcodes.LDC, value, value.getClass().getName());
    }

    @Override
    public void visitIincInsn(int slot, int step) {
      add(Opcodes.IINC, slot, step);
    }

    @Override
    public void visitTableSwitchInsn(int least, int most, Label otherwise, Label... labels) {
      addSwitch(Opcodes.TABLESWITCH, least, otherwise, labels);
    }

    @Override
    public void visitLookupSwitchInsn(Label otherwise, int[] keys, Label[] labels) {
      addSwitch(Opcodes.LOOKUPSWITCH, Arrays.toString(keys), otherwise, labels);
    }

    @Override
    public void visitMultiANewArrayInsn(String type, int dimensions) {
      add(Opcodes.MULTIANEWARRAY, type, dimensions);
    }

    @Override
    public void visitTryCatchBlock(Label start, Label end, Label handler, String caught) {
      add(HANDLER, start, end, handler, caught);
    }

    @Override
    public void visitLocalVariable(
        String name, String type, String signature, Label start, Label end, int slot) {
      locals.add(new Local(name, slot, positions.get(start), positions.get(end)));
    }
  }

  /** With slashes, as a class file has it. */
  final String name;

  final String parent;
  final String[] interfaces;
  /** By name and descriptor. */
  final Map<String, Method> methods = new TreeMap<>();

  public Bytecode(byte[] classFile) {
    ClassReader reader = new ClassReader(classFile);
    name = reader.getClassName();
    parent = reader.getSuperName();
    interfaces = reader.getInterfaces();
    ClassVisitor collector =
        new ClassVisitor(Opcodes.ASM6) {
          @Override
          public MethodVisitor visitMethod(
              int access, String method, String type, String signature, String[] thrown) {
            return methods.computeIfAbsent(method + type, key -> new Method());
          }
        };
    reader.accept(collector, ClassReader.SKIP_FRAMES);
  }

  /** True for the name of a class that Clojure made for a `fn` or a `reify` inside another form. */
  static boolean isClosure(String type) {
    return type.contains("$") && CLOSURE.matcher(type).matches();
  }

  /** True for a closure such as `(fn [] x)`, which may box x but calls nothing else. */
  boolean onlyReadsField() {
    Method invoke = methods.get("invoke()Ljava/lang/Object;");
    if (invoke == null || capturedFields().size() != 1) {
      return false;
    }
    return invoke.code.stream().allMatch(Bytecode::onlyMoves);
  }

  private static boolean onlyMoves(Instruction instruction) {
    if (instruction.opcode == Opcodes.INVOKESTATIC) {
      return List.of("num", "valueOf").contains(instruction.text(1));
    }
    return instruction.isLoad() || instruction.isStore() || MOVES.contains(instruction.opcode);
  }

  /** The fields that the constructor with the most parameters sets, in their order. */
  public List<String> capturedFields() {
    List<String> most = List.of();
    for (Map.Entry<String, Method> method : methods.entrySet()) {
      List<String> fields = new ArrayList<>();
      for (Instruction instruction : method.getValue().code) {
        if (method.getKey().startsWith("<init>") && instruction.opcode == Opcodes.PUTFIELD) {
          fields.add(instruction.text(1));
        }
      }
      most = fields.size() > most.size() ? fields : most;
    }
    return most;
  }
}
