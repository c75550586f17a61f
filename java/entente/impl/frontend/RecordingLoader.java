package entente.impl.frontend;

import clojure.lang.DynamicClassLoader;
import clojure.lang.IFn;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Defines the classes of one top-level form, and keeps the form and the class file of each. */
public final class RecordingLoader extends DynamicClassLoader {
  /** A map of the :file, the :line and the :home namespace. */
  public final Object origin;

  /** By the name of the class. */
  public final Map<String, Object> forms = new ConcurrentHashMap<>();

  /** By the name of the class. Asking the JVM for one takes far longer. */
  public final Map<String, byte[]> classFiles = new ConcurrentHashMap<>();

  private final IFn onClass;

  /** `onClass` is called with each class. */
  public RecordingLoader(ClassLoader parent, Object origin, IFn onClass) {
    super(parent);
    this.origin = origin;
    this.onClass = onClass;
  }

  @Override
  public Class<?> defineClass(String name, byte[] bytes, Object form) {
    Class<?> defined = super.defineClass(name, bytes, form);
    if (form != null) {
      forms.put(name, form);
      classFiles.put(name, bytes);
      onClass.invoke(defined);
    }
    return defined;
  }
}
