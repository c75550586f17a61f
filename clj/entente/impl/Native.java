package entente.impl;

/**
 * The native methods, implemented in src/ffi/jni. A {@code long} is the address in a {@link
 * Handle}, and a {@code byte[]} is UTF-8 text, mostly JSON.
 */
public final class Native {
  static {
    Loader.load();
    Loader.checkVersion(version());
  }

  private Native() {}

  static native byte[] version();

  static native void free(long address);

  // Protocols and monitors

  // The checker

  // Graphs and lint
}
