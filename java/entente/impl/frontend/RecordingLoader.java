package entente.impl.frontend;

import clojure.lang.DynamicClassLoader;
import clojure.lang.IFn;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Defines the classes of one top-level form, and keeps the form that each was compiled from. */
public final class RecordingLoader extends DynamicClassLoader {
  /** A map of the :file, the :line and the :home namespace. */
  public final Object origin;

  /** By the name of the class. */
  public final Map<String, Object> forms = new ConcurrentHashMap<>();

  private final IFn onClass;

  /** `onClass` is called with each class and its class file. */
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
      onClass.invoke(defined, bytes);
    }
    return defined;
  }
}
