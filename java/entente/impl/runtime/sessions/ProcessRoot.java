package entente.impl.runtime.sessions;

import clojure.lang.IFn;

/** The frame at which a process's own part of a thread's stack begins. */
final class ProcessRoot {
  private ProcessRoot() {}

  static Object call(IFn advance, Object woken) {
    return advance.invoke(woken);
  }
}
