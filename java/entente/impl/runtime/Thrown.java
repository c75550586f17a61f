package entente.impl.runtime;

/** A failure on its way into a go block, to be thrown where that parked. */
public final class Thrown {
  private final Failure failure;

  public Thrown(Failure failure) {
    this.failure = failure;
  }

  /** Static, because a go block would store a var's function across each park. */
  public static Object unwrap(Object result) {
    if (result instanceof Thrown) {
      throw ((Thrown) result).failure;
    }
    return result;
  }
}
