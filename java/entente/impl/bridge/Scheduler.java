package entente.impl.bridge;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;

/** Makes and records the decisions of simulated runs, one run at a time. See src/schedule. */
public final class Scheduler implements AutoCloseable {
  /** Stands among the ready processes for a timeout that may fire early. */
  public static final int CLOCK = 0;

  /** Leaves a decision to the strategy. */
  public static final int ANY = -1;

  static {
    Loader.load();
    Loader.checkVersion(Native.version());
  }

  /** The options that decide which runs are possible. */
  public static final class Settings {
    public final boolean earlyTimeouts;
    public final boolean stableHashes;
    public final int maxSteps;

    public Settings(boolean earlyTimeouts, boolean stableHashes, int maxSteps) {
      this.earlyTimeouts = earlyTimeouts;
      this.stableHashes = stableHashes;
      this.maxSteps = maxSteps;
    }
  }

  /** What a schedule says of its run. */
  public static final class Facts {
    public final Settings settings;
    public final int steps;
    public final int hash;

    /** How many decisions are not the default, or -1 if the schedule is not a script. */
    public final int deviations;

    public Facts(String schedule) {
      int[] facts = describe(bytes(schedule));
      settings = new Settings(facts[0] != 0, facts[1] != 0, facts[2]);
      steps = facts[3];
      hash = facts[4];
      deviations = facts[5];
    }
  }

  public final Settings settings;

  private final Handle handle;

  /** The ids of the ready processes, where the core can read them without a call into the JVM. */
  private ByteBuffer ids = ByteBuffer.allocate(0);

  private long idsAddress;

  /** A scheduler whose runs all differ. */
  public Scheduler(long seed, Settings settings) {
    this.settings = settings;
    handle =
        new Handle(
            exploring(seed, settings.earlyTimeouts, settings.stableHashes, settings.maxSteps));
  }

  /** A scheduler whose runs all follow the schedule. */
  public Scheduler(String schedule) {
    settings = new Facts(schedule).settings;
    handle = new Handle(replaying(bytes(schedule)));
  }

  /** A script with fewer deviations than this one, or null once all attempts have been made. */
  public static String simplerThan(String script, int attempt) {
    return text(simpler(bytes(script), attempt));
  }

  /** Gives the seed for the program's own random numbers. */
  public synchronized int beginRun() {
    return begin(handle.address());
  }

  /** One of the first {@code count} ids. A choice that is {@code wanted} is only recorded. */
  public synchronized int chooseProcess(int[] ready, int count, int last, int wanted) {
    if (ids.capacity() < Integer.BYTES * count) {
      ids = ByteBuffer.allocateDirect(Integer.BYTES * ready.length).order(ByteOrder.nativeOrder());
      idsAddress = address(ids);
    }
    for (int i = 0; i < count; i++) {
      ids.putInt(Integer.BYTES * i, ready[i]);
    }
    try {
      return process(handle.address(), idsAddress, count, last, wanted);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  public synchronized int chooseBranch(int branches, int wanted) {
    return branch(handle.address(), branches, wanted);
  }

  /** The run so far. Only a script can be shrunk, but it may be long. */
  public synchronized String schedule(int steps, int hash, boolean usedData, boolean asScript) {
    return text(write(handle.address(), steps, hash, usedData, asScript));
  }

  @Override
  public synchronized void close() {
    handle.close();
  }

  private static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  private static String text(byte[] bytes) {
    return bytes == null ? null : new String(bytes, StandardCharsets.UTF_8);
  }

  private static native long exploring(
      long seed, boolean earlyTimeouts, boolean stableHashes, int maxSteps);

  private static native long replaying(byte[] schedule);

  private static native int[] describe(byte[] schedule);

  private static native byte[] simpler(byte[] schedule, int attempt);

  private static native int begin(long scheduler);

  private static native long address(ByteBuffer directBuffer);

  private static native int process(long scheduler, long ready, int count, int last, int wanted);

  private static native int branch(long scheduler, int branches, int wanted);

  private static native byte[] write(
      long scheduler, int steps, int hash, boolean usedData, boolean asScript);
}
