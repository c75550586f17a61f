package entente.impl.runtime.goblocks;

import clojure.lang.Util;

/** A failure on its way into one of core.async's own go blocks, to be thrown where that parked. */
public final class Thrown {
  private final Throwable failure;

  public Thrown(Throwable failure) {
    this.failure = failure;
  }

  /** Static, because a go block would store a var's function across each park. */
  public static Object unwrap(Object result) {
    if (result instanceof Thrown) {
      throw Util.sneakyThrow(((Thrown) result).failure);
    }
    return result;
  }
}
