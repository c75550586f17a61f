package entente.impl.frontend;

import clojure.lang.DynamicClassLoader;
import java.util.HashMap;
import java.util.Map;

/**
 * Collects the classes that Clojure's compiler makes. Unlike Clojure's own loader, it does not
 * register them by name, so a record that is compiled again does not replace the real one.
 */
public final class TrialLoader extends DynamicClassLoader {
  /** The class file of each class, by its name. */
  public final Map<String, byte[]> classFiles = new HashMap<>();

  /** The form that each was compiled from. */
  public final Map<String, Object> forms = new HashMap<>();

  private final Map<String, Class<?>> defined = new HashMap<>();

  public TrialLoader(ClassLoader parent) {
    super(parent);
  }

  @Override
  public Class<?> defineClass(String name, byte[] bytes, Object form) {
    classFiles.put(name, bytes);
    forms.put(name, form);
    // The loader that defines it is a new one, since this one may have been asked for the name.
    defined.put(name, new Definer(this).define(name, bytes));
    return defined.get(name);
  }

  /** A go block's compiler looks the class of a local up by its name. */
  @Override
  protected Class<?> findClass(String name) throws ClassNotFoundException {
    return defined.containsKey(name) ? defined.get(name) : super.findClass(name);
  }

  private static final class Definer extends ClassLoader {
    Definer(ClassLoader parent) {
      super(parent);
    }

    Class<?> define(String name, byte[] bytes) {
      return defineClass(name, bytes, 0, bytes.length);
    }
  }
}
