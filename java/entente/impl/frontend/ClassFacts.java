package entente.impl.frontend;

import clojure.lang.Compiler;
import clojure.lang.IRecord;
import clojure.lang.IType;
import clojure.lang.Keyword;
import clojure.lang.RT;
import clojure.lang.Reflector;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/** Answers the evaluator's questions about classes, by reflection. */
public final class ClassFacts {
  /** Every analysis asks about much the same classes. */
  private static final ClassValue<Object> DESCRIPTIONS =
      new ClassValue<>() {
        @Override
        protected Object computeValue(Class<?> type) {
          return reflectOn(type);
        }
      };

  private static final List<String> RECORD_METHODS =
      List.of("assoc", "cons", "equals", "equiv", "withMeta");

  private ClassFacts() {}

  /** A map of :name, :final?, :interface?, :supertypes, and the :fields of a record or type. */
  public static Object describe(Class<?> type) {
    return DESCRIPTIONS.get(type);
  }

  private static Object reflectOn(Class<?> type) {
    Set<Class<?>> supertypes = new LinkedHashSet<>();
    addSupertypes(type, supertypes);
    // An array's class counts as final, but an Object[] may be a String[].
    boolean isOpen = type.isArray() || type.isInterface();
    boolean hasBasis =
        !isOpen && (supertypes.contains(IRecord.class) || supertypes.contains(IType.class));
    return RT.map(
        Keyword.intern("name"), type.getName(),
        Keyword.intern("final?"), !isOpen && Modifier.isFinal(type.getModifiers()),
        Keyword.intern("interface?"), isOpen,
        Keyword.intern("supertypes"), new ArrayList<>(supertypes),
        Keyword.intern("fields"), hasBasis ? fields(type) : null);
  }

  private static void addSupertypes(Class<?> type, Set<Class<?>> found) {
    if (type != null && found.add(type)) {
      addSupertypes(type.getSuperclass(), found);
      for (Class<?> implemented : type.getInterfaces()) {
        addSupertypes(implemented, found);
      }
    }
  }

  /**
   * The names of the methods that the form of a record, a type or a reify defines. Any other class
   * has none.
   */
  public static List<String> ownMethods(Class<?> type) {
    boolean isReify = type.getName().contains("$reify__");
    boolean isRecord = IRecord.class.isAssignableFrom(type);
    List<String> names = new ArrayList<>();
    if (isReify || isRecord || IType.class.isAssignableFrom(type)) {
      for (Method method : type.getDeclaredMethods()) {
        names.add(method.getName());
      }
    }
    // The compiler writes these itself.
    names.removeAll(isRecord ? RECORD_METHODS : isReify ? List.of("withMeta") : List.of());
    return names;
  }

  /** The name of each field, with the name of its type if that is primitive. */
  private static Object fields(Class<?> record) {
    List<Object> fields = new ArrayList<>();
    for (Object name : (List<?>) Reflector.invokeStaticMethod(record, "getBasis", new Object[0])) {
      Field field = Reflector.getField(record, Compiler.munge(name.toString()), false);
      // Only a mutable field is not public.
      if (field == null) {
        return null;
      }
      Class<?> type = field.getType();
      fields.add(Arrays.asList(name.toString(), type.isPrimitive() ? type.getName() : null));
    }
    return fields;
  }

  /**
   * The declared types of the methods and fields that a form may mean. A primitive type is given by
   * its name. If the count of arguments is nil, only a field is meant.
   */
  public static Object memberTypes(Class<?> owner, String name, Boolean isStatic, Long count) {
    List<Object> types = new ArrayList<>();
    for (Method method : count == null ? List.<Method>of() : methods(owner, name, count)) {
      if (Modifier.isStatic(method.getModifiers()) == isStatic) {
        types.add(describeType(method.getReturnType()));
      }
    }
    Field field = count == null || count == 0 ? Reflector.getField(owner, name, isStatic) : null;
    if (field != null) {
      types.add(describeType(field.getType()));
    }
    return types;
  }

  /**
   * The methods of this name and count that the classes or Object declare. Each is the name of the
   * primitive type, or else null, of its result and of each parameter.
   */
  public static Object signatures(List<Class<?>> classes, String name, Long count) {
    List<Class<?>> owners = new ArrayList<>(classes);
    owners.add(Object.class);
    Set<List<Class<?>>> declared = new LinkedHashSet<>();
    for (Class<?> owner : owners) {
      for (Method method : methods(owner, Compiler.munge(name), count)) {
        List<Class<?>> types = new ArrayList<>(List.of(method.getParameterTypes()));
        types.add(0, method.getReturnType());
        declared.add(types);
      }
    }
    List<Object> signatures = new ArrayList<>();
    for (List<Class<?>> types : declared) {
      List<String> names = new ArrayList<>();
      types.forEach(type -> names.add(type.isPrimitive() ? type.getName() : null));
      signatures.add(names);
    }
    return signatures;
  }

  private static List<Method> methods(Class<?> owner, String name, long count) {
    List<Method> found = new ArrayList<>(Arrays.asList(owner.getMethods()));
    found.removeIf(method -> !method.getName().equals(name) || method.getParameterCount() != count);
    return found;
  }

  private static Object describeType(Class<?> type) {
    return type.isPrimitive() ? type.getName() : type;
  }
}
