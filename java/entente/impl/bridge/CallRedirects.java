package entente.impl.bridge;

/**
 * Makes compiled Clojure call static methods of ours in place of some of Java's, for as long as the
 * JVM runs. src/bytecode/redirect.rs says how.
 */
public final class CallRedirects {
  static {
    Loader.load();
    Loader.checkVersion(Native.version());
  }

  private CallRedirects() {}

  /**
   * Changes the classes of this loader and of those below it, both loaded ones and later ones.
   * False if the JVM's tool interface cannot, or if this has been called before.
   */
  public static native boolean install(byte[] redirects, Object classLoader);
}
