package entente.impl.bridge;

/**
 * Declares every method of the native library, which src/ffi/jni implements. A {@code long} is the
 * address in a {@link Handle}, and a {@code byte[]} is UTF-8 text, mostly JSON.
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

  public static native long protocolNew();

  public static native int protocolRole(long protocol, byte[] name);

  public static native void protocolNameSort(long protocol, int sort, byte[] label);

  public static native void protocolDefineRoot(long protocol, int[] code, boolean traced);

  /** Whether there are released ids to collect. The history may be null. */
  public static native boolean protocolDefine(long protocol, int call, int[] history, int[] code);

  /** The number of released calls, their ids, and then the ids of released sorts. */
  public static native int[] protocolReleased(long protocol);

  public static native void protocolSetCacheBudget(long protocol, long bytes);

  public static native long protocolCacheBytes(long protocol);

  public static native long residualNew(long protocol, byte[] residual);

  public static native long monitorNew(long protocol);

  public static native long monitorOfResidual(long residual);

  static native long monitorCopy(long monitor);

  static native boolean monitorSameState(long monitor, long other);

  static native long monitorStep(
      long monitor, int kind, int from, int to, long known, long matching);

  static native long monitorAnswer(long monitor, boolean matches);

  /** The states of the last step, if it may be repeated, and otherwise -1. */
  static native long monitorRepeat(long monitor);

  static native void monitorSkipTo(long monitor, int state);

  /** The number of the first hole for the body of a call, or -1 if it cannot be unfolded. */
  static native int monitorFreeBank(long monitor, int call);

  /** The states before and after, as for a repeat, or -1 if nothing has changed. */
  static native long monitorUnfold(long monitor, int call, int[] code);

  /** A hole in the state, or -1. */
  static native int monitorHole(long monitor);

  static native void monitorFill(long monitor, int hole, int id);

  static native long monitorAccepting(long monitor);

  static native long monitorExpected(long monitor);

  /** What did not fit into the last reply. */
  static native int[] monitorDetails(long monitor);

  // The monitors of services. An int result is the length of the reply in the monitor's buffer.

  public static native void protocolAnnounce(long protocol, int features);

  static native long serviceNew(long protocol, java.nio.ByteBuffer buffer);

  static native int serviceStart(long service, long now);

  static native int serviceStep(
      long service,
      int kind,
      int from,
      int to,
      long known,
      long matching,
      int owner,
      int channel,
      boolean forced,
      long now);

  static native int serviceAnswer(long service, int answer);

  static native int serviceResume(long service);

  static native int serviceRemember(long service);

  static native int serviceRepeat(long service, int step, int run, int channel, long now);

  static native int serviceExpire(long service);

  static native int serviceSkipAhead(long service, int run);

  static native int serviceForget(long service, int run);

  static native boolean serviceMayStop(long service, int run);

  static native int serviceExpected(long service, int run);

  /** The last reply, if it did not fit into the buffer. */
  static native int[] serviceReply(long service);

  // Stack frames

  static native boolean cleanupIsAt(
      Class<?> owner, String method, String descriptor, int index, boolean orCatch);

  static native boolean cleanupIsInside(Thread thread, Class<?> root);

  // The checker

  public static native long protocolListNew();

  public static native void protocolListAdd(long list, long protocol);

  public static native void protocolListAddJson(long list, byte[] protocol);

  public static native long checkerNew(long protocolList, byte[] program);

  public static native byte[] checkerAdvance(long checker);

  // The evaluator. Its data is in the format of entente.impl.frontend.Wire.

  /** The names of the classes that it knows by position, with a space between them. */
  public static native byte[] evaluationClasses();

  public static native long evaluationNew(long protocolList);

  /** Takes the job, or the answer to the last request. Gives a request, or [:done result]. */
  public static native byte[] evaluationResume(long evaluation, byte[] input);

  /** The name of its source file, and then the first line of each method, a line of text each. */
  public static native byte[] classOrigin(Class<?> type);

  /** The class file of a loaded class. It is empty if the JVM does not give it. */
  public static native byte[] classFile(Class<?> type);

  /** Whether the static initialiser of a class has run. Reading one of its fields would run it. */
  public static native boolean isInitialised(Class<?> type);

  // Graphs and lint

  public static native long builderNew(long protocol, byte[] bounds);

  public static native long builderOfMonitor(long monitor, byte[] bounds);

  public static native int builderAdvance(long builder);

  public static native byte[] builderRequest(long builder);

  public static native int builderMaxStates(long builder);

  public static native long builderGraph(long builder);

  public static native long spaceNew(long protocol, byte[] bounds);

  public static native byte[] spaceState(long space, int state);

  public static native byte[] graphState(long graph, int state);

  public static native int[] graphNumbers(long graph);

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
