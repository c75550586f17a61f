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

  public static native long builderNew(long protocol, byte[] bounds);

  public static native long builderOfMonitor(long monitor, byte[] bounds);

  public static native byte[] builderAdvance(long builder);

  public static native long builderGraph(long builder);

  public static native long spaceNew(long protocol, byte[] bounds);

  public static native byte[] spaceState(long space, int state);

  public static native byte[] graphState(long graph, int state);

  public static native byte[] graphSummary(long graph);

  public static native long graphRead(byte[] text);

  public static native byte[] graphWrite(long graph, boolean asFile);

  public static native long graphMinimise(long graph, byte[] boundsAndRole);

  public static native boolean graphBisimilar(long a, long b);

  public static native int graphTwin(long whole, long part);

  public static native byte[] graphDifference(long older, long newer, byte[] boundsAndCover);

  public static native byte[] graphLint(long graph, byte[] request);

  public static native byte[] labelParse(byte[] text);
}
