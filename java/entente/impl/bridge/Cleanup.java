package entente.impl.bridge;

import java.util.Objects;

/**
 * Tells whether code is running inside a {@code catch} or {@code finally} block, so that a failed
 * session can let it finish.
 *
 * <p>It works on any compiled Clojure or Java by reading the bytecode: src/bytecode says how, and
 * where it errs. The first call asks the JVM for its tool interface (JVMTI). If the JVM has none,
 * every answer is false.
 */
public final class Cleanup {
  private Cleanup() {}

  /**
   * Whether a frame from a StackWalker is in a finally block, or with {@code orCatch} in any
   * cleanup. A native or unknown method is not.
   */
  public static boolean isAt(
      Class<?> owner, String method, String descriptor, int bytecodeIndex, boolean orCatch) {
    return owner != null
        && method != null
        && descriptor != null
        && bytecodeIndex >= 0
        && Native.cleanupIsAt(owner, method, descriptor, bytecodeIndex, orCatch);
  }

  /**
   * Whether a platform or virtual thread was in cleanup at some moment during this call. Only the
   * frames above the innermost method of {@code root} count, or all of them if there is none.
   * Frames of the JDK, clojure.lang and entente.impl never count.
   */
  public static boolean isInside(Thread thread, Class<?> root) {
    return Native.cleanupIsInside(Objects.requireNonNull(thread), root);
  }
}
