package entente.impl.runtime.simulation;

import clojure.lang.IFn;
import clojure.lang.Keyword;
import entente.impl.bridge.Scheduler;
import java.util.ArrayDeque;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/**
 * Plays runs of one program, on threads of its own. It shares nothing with any other simulation.
 *
 * <p>The carrier that ends a run starts the next one itself. The calling thread is only a watchdog.
 * It takes the turn from a process that blocks, and unwinds the threads that a run has left.
 */
public final class Simulation implements AutoCloseable {
  private static final Keyword STALL = Keyword.intern("stall");
  private static final Keyword STUCK_THREAD = Keyword.intern("stuck-thread");

  private static final long SHORTEST_WATCH_NANOS = 50_000;
  private static final long LONGEST_WATCH_NANOS = 2_000_000;
  private static final int YIELDS_FOR_EXIT = 1000;
  private static final long UNWINDING_NANOS = TimeUnit.SECONDS.toNanos(5);

  /** How long a thread that looks stuck, or whose caller was interrupted, is still waited for. */
  private static final long SHORT_WAIT_NANOS = TimeUnit.MILLISECONDS.toNanos(500);

  /** No more runs start after so many have hit the step limit, or have used up their patience. */
  private static final int MAX_SLOW_RUNS = 5;

  /** The parts of a simulation that are written in Clojure. */
  public interface Host {
    /** The place in the program that a stack is at, or null. */
    Object locate(StackTraceElement[] stack);

    /** The kind of finding that an uncaught exception is. */
    Keyword kindOf(Throwable thrown);
  }

  /** What a series of runs is to do. */
  public static final class Series {
    public Scheduler scheduler;
    public long runs = 1;

    /** Gives each run its tracer, or is null. */
    public IFn tracers;

    /** Takes a run, its ready processes and whether a timeout may fire. Gives an id, or nil. */
    public IFn guide;

    /** Takes a run with faults, and tells whether it ends the series. By default each one does. */
    public IFn ends;

    /** What {@link Run#fits} will be asked about, or null. */
    public Scheduler.Facts expected;

    /** Whether a fault is held back until outsiders have had time to explain it. */
    public boolean verifies;
  }

  final long patienceNanos;
  Scheduler scheduler;
  Scheduler.Facts expected;
  boolean verifies;

  /** A thread has acted on a run with no warning, so every later run must allow for that. */
  volatile boolean hasUnseenOutsiders;

  private final Host host;
  private final IFn code;
  private final Set<?> ignored;
  private final long stallNanos;
  private final Thread watchdog = Thread.currentThread();
  private final Map<Long, Carrier> carriers = new ConcurrentHashMap<>();
  private final ArrayDeque<Carrier> idle = new ArrayDeque<>();
  private final Map<Keyword, Object> uncontrolled =
      Collections.synchronizedMap(new LinkedHashMap<>());
  private final Set<Keyword> withheld = ConcurrentHashMap.newKeySet();

  private final Map<String, Boolean> programClasses = new ConcurrentHashMap<>();

  private Series series;
  private long runs;
  private long nanosInVain;
  private int runsAtLimit;
  private boolean hasStuckThreads;
  private volatile Run current;
  private volatile Run ended;
  private volatile boolean cancelled;
  private volatile Throwable failure;

  public Simulation(Host host, IFn code, Set<?> ignored, long patienceMs, long stallMs) {
    this.host = host;
    this.code = code;
    this.ignored = ignored;
    this.patienceNanos = TimeUnit.MILLISECONDS.toNanos(patienceMs);
    this.stallNanos = TimeUnit.MILLISECONDS.toNanos(stallMs);
  }

  /** Plays runs until one has a fault or there have been enough, and gives the last. */
  public Run play(Series newSeries) throws InterruptedException {
    series = newSeries;
    scheduler = series.scheduler;
    expected = series.expected;
    verifies = series.verifies;
    runs = 0;
    runsAtLimit = 0;
    Run run;
    do {
      SimulatedProcess body = begin();
      handOver(body.run, body);
      run = watch();
      unwind(run);
    } while (goesOnAfter(run));
    if (failure != null) {
      throw new IllegalStateException("The simulator itself has failed.", failure);
    } else if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    return run;
  }

  /** How many runs the last series had. */
  public long runs() {
    return runs;
  }

  /** For each kind of thing that could not be controlled, the first place, or null. */
  public Map<Keyword, Object> uncontrolled() {
    synchronized (uncontrolled) {
      return new LinkedHashMap<>(uncontrolled);
    }
  }

  /** The kinds of fault that were seen, but that an outsider might have prevented. */
  public Set<Keyword> withheld() {
    return withheld;
  }

  /** True if a process would not stop, or the caller was interrupted. No run may follow. */
  public boolean isCancelled() {
    return cancelled;
  }

  /** True if a run has left a thread that cannot be ended, as any further run might. */
  public boolean hasStuckThreads() {
    return hasStuckThreads;
  }

  /** Ends the threads, and waits for those that are free to end. */
  @Override
  public void close() {
    carriers.values().forEach(Carrier::retire);
    boolean interrupted = Thread.interrupted();
    for (Carrier carrier : carriers.values()) {
      try {
        carrier.join(carrier.tenant == null ? TimeUnit.NANOSECONDS.toMillis(UNWINDING_NANOS) : 1);
      } catch (InterruptedException interrupt) {
        interrupted = true;
      }
    }
    if (interrupted) {
      watchdog.interrupt();
    }
  }

  // From one run to the next

  private SimulatedProcess begin() {
    runs++;
    Run run = new Run(this, code, series.tracers == null ? null : series.tracers.invoke());
    current = run;
    return run.body();
  }

  private boolean goesOnAfter(Run run) {
    return runs < series.runs
        && !cancelled
        && !hasStuckThreads
        && runsAtLimit < MAX_SLOW_RUNS
        && !(run.hasOutsiders() && isOutOfPatience() && patienceNanos > 0)
        && (run.faults().isEmpty()
            || series.ends != null && !Boolean.TRUE.equals(series.ends.invoke(run)));
  }

  /** The body of the run to start at once, or null if the watchdog must take over. */
  SimulatedProcess followingBody(Run run) {
    return run.stranded().isEmpty() && goesOnAfter(run) ? begin() : null;
  }

  /** Gives the turn to a process on another thread, or with null says that the run is over. */
  void handOver(Run run, SimulatedProcess next) {
    if (next == null) {
      ended = run;
      LockSupport.unpark(watchdog);
    } else {
      (next.carrier == null ? freeCarrier() : next.carrier).give(next);
    }
  }

  private Carrier freeCarrier() {
    synchronized (idle) {
      if (!idle.isEmpty()) {
        return idle.pop();
      }
    }
    Carrier carrier = new Carrier(this);
    carriers.put(idOf(carrier), carrier);
    carrier.start();
    return carrier;
  }

  void release(Carrier carrier) {
    synchronized (idle) {
      idle.push(carrier);
    }
  }

  boolean hasCarrier(long id) {
    return carriers.containsKey(id);
  }

  @SuppressWarnings("deprecation")
  static long idOf(Thread thread) {
    return thread.getId();
  }

  // The watchdog

  /** Gives the run that has ended. */
  private Run watch() {
    long pause = SHORTEST_WATCH_NANOS;
    long quietSince = System.nanoTime();
    Run watched = null;
    int pulse = 0;
    boolean interrupted = false;
    while (ended != current) {
      LockSupport.parkNanos(this, pause);
      pause = Math.min(2 * pause, LONGEST_WATCH_NANOS);
      if (Thread.interrupted()) {
        interrupted = true;
        cancelled = true;
      }
      Run run = current;
      SimulatedProcess process = run.running();
      Carrier carrier = process == null ? null : process.carrier;
      long now = System.nanoTime();
      if (run != watched || run.pulse.get() != pulse || carrier != null && carrier.exempt) {
        watched = run;
        pulse = run.pulse.get();
        quietSince = now;
      } else if (carrier != null
          && carrier.getState() != Thread.State.RUNNABLE
          && run.blocked.detach(process, carrier)) {
        handOver(run, run.spawnScheduling());
        pause = SHORTEST_WATCH_NANOS;
      } else if (now - quietSince > (cancelled ? SHORT_WAIT_NANOS : stallNanos)) {
        noteUncontrolledAt(STALL, carrier == null ? null : locate(carrier));
        cancelled = true;
        run.abandon();
        ended = run;
      }
    }
    if (interrupted) {
      watchdog.interrupt();
    }
    return ended;
  }

  /** Throws at each process that still holds a thread, in turn, so that its cleanup runs. */
  private void unwind(Run run) {
    List<SimulatedProcess> stranded = run.stranded();
    long deadline = System.nanoTime() + (cancelled ? SHORT_WAIT_NANOS : UNWINDING_NANOS);
    for (SimulatedProcess process : stranded) {
      if (process == run.running() || process.detached && !process.returned) {
        process.carrier.interrupt();
      }
      process.carrier.give(process);
      awaitExit(process, deadline, true);
    }
    for (SimulatedProcess process : stranded) {
      if (!awaitExit(process, deadline, false)) {
        noteUncontrolledAt(STUCK_THREAD, locate(process.carrier));
        hasStuckThreads = true;
      }
    }
  }

  /** With {@code orBlocks}, it is not waited for while it wants what another may have to free. */
  private static boolean awaitExit(SimulatedProcess process, long deadline, boolean orBlocks) {
    Carrier carrier = process.carrier;
    long movedAt = System.nanoTime();
    for (int looks = 0; carrier.tenant == process; looks++) {
      long now = System.nanoTime();
      movedAt = process.isGivenUp || carrier.getState() == Thread.State.BLOCKED ? movedAt : now;
      boolean blocks =
          carrier.getState() != Thread.State.RUNNABLE && LockSupport.getBlocker(carrier) != carrier;
      boolean isSkipped = orBlocks && blocks && looks >= YIELDS_FOR_EXIT;
      if (isSkipped || now - deadline > 0 || now - movedAt > SHORT_WAIT_NANOS) {
        return false;
      } else if (looks < YIELDS_FOR_EXIT) {
        Thread.yield();
      } else {
        LockSupport.parkNanos(SHORTEST_WATCH_NANOS);
      }
    }
    return true;
  }

  /** An exception in the simulator's own code ends everything, so that no one waits for ever. */
  void fail(Throwable thrown) {
    failure = thrown;
    cancelled = true;
    current.abandon();
    handOver(current, null);
  }

  // For the runs

  boolean ignores(Keyword kind) {
    return ignored.contains(kind);
  }

  Keyword kindOf(Throwable thrown) {
    return host.kindOf(thrown);
  }

  Object locate() {
    // Walking only as far as the program's frame is several times quicker than taking the stack.
    return StackWalker.getInstance()
        .walk(frames -> frames.filter(this::isProgram).findFirst())
        .map(frame -> host.locate(new StackTraceElement[] {frame.toStackTraceElement()}))
        .orElse(null);
  }

  private boolean isProgram(StackWalker.StackFrame frame) {
    return programClasses.computeIfAbsent(
            frame.getClassName(),
            name ->
                host.locate(new StackTraceElement[] {new StackTraceElement(name, "", "", 1)})
                    != null)
        && frame.getLineNumber() > 0;
  }

  Object locate(Thread thread) {
    return host.locate(thread.getStackTrace());
  }

  int steer(Run run, List<SimulatedProcess> ready, boolean timeoutMayFire) {
    Object id = series.guide == null ? null : series.guide.invoke(run, ready, timeoutMayFire);
    return id == null ? Scheduler.ANY : ((Number) id).intValue();
  }

  void noteUncontrolled(Keyword kind, boolean here) {
    if (!uncontrolled.containsKey(kind)) {
      noteUncontrolledAt(kind, here ? locate() : null);
    }
  }

  void noteUncontrolledAt(Keyword kind, Object place) {
    uncontrolled.putIfAbsent(kind, place);
  }

  void withhold(Keyword kind) {
    if (!ignores(kind)) {
      withheld.add(kind);
    }
  }

  void noteStepLimit() {
    runsAtLimit++;
  }

  void noteWaitInVain(long nanos) {
    nanosInVain += nanos;
  }

  boolean isOutOfPatience() {
    return nanosInVain / MAX_SLOW_RUNS >= patienceNanos;
  }
}
