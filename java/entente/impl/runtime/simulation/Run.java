package entente.impl.runtime.simulation;

import clojure.lang.IFn;
import clojure.lang.Keyword;
import entente.impl.bridge.Scheduler;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;

/**
 * One run of the program: its processes, its clock, and the choice of who has the next turn.
 *
 * <p>There is no thread that schedules. The process that gives way calls {@link #next}, and passes
 * the turn on itself. Only the thread that has the turn touches this state, so it needs no lock.
 */
public final class Run {
  private static final Keyword STEP_LIMIT = Keyword.intern("step-limit");

  /** A process that polls would stop the clock. So polls take time, twice as much after so many. */
  private static final int POLLS_TO_DOUBLE = 1000;

  private static final int POLLS_OF_A_POLLER = 100;

  /** A process spins if its takes from exhausted channels fill one part in so many of the steps. */
  private static final int SHARE_OF_A_SPIN = 100;

  private static final int TURNS_TO_SHOW = 3;

  /** What the Clojure side records of a traced run, or null. */
  public final Object tracer;

  final Simulation simulation;
  final VirtualClock clock = new VirtualClock();
  final Outsiders outsiders;
  final BlockedThreads blocked = new BlockedThreads(this);

  /** The locks that its processes have taken. Any other may be held by an outsider. */
  final Set<Object> locks = Collections.newSetFromMap(new IdentityHashMap<>(2));

  /** It goes up for as long as the run is alive, which is what the watchdog looks for. */
  final AtomicInteger pulse = new AtomicInteger();

  private final Scheduler scheduler;
  private final int dataSeed;
  private final SimulatedProcess body;
  private final AtomicReference<SimulatedProcess> running = new AtomicReference<>();
  private final List<SimulatedProcess> live = new ArrayList<>();
  private final List<SimulatedProcess> ready = new ArrayList<>();
  private final List<SimulatedProcess> watched = new ArrayList<>();
  private final List<Fault> faults = new ArrayList<>();
  private final List<Runnable> atEnd = new ArrayList<>();
  private int[] readyIds = new int[16];
  private Random random;
  private int processes;
  private int channels;
  private int last;
  private int steps;
  private int hash;
  private int hashAtCheckpoint;
  private int polls;
  private boolean hasJumped;
  private boolean bodyEnded;
  private boolean bodyThrew;
  private boolean ending;
  private Object value;
  private Fault sessionFailure;
  private volatile boolean over;

  Run(Simulation simulation, IFn code, Object tracer) {
    this.simulation = simulation;
    this.tracer = tracer;
    scheduler = simulation.scheduler;
    outsiders = new Outsiders(simulation);
    dataSeed = scheduler.beginRun();
    body = spawn(SimulatedProcess.BODY, null, () -> keep(code.invoke()));
    ready.clear();
    last = body.id;
  }

  private void keep(Object result) {
    body.reclaimTurn();
    value = over ? null : result;
  }

  // The result

  /** What the body gave, or null. */
  public Object value() {
    return value;
  }

  /** The first fault of each kind that is not ignored. */
  public List<Fault> faults() {
    return faults;
  }

  public int steps() {
    return steps;
  }

  /** True if it did what the run of this schedule did, for as long as that one lasted. */
  public boolean fits(Scheduler.Facts schedule) {
    return steps >= schedule.steps
        && schedule.hash == (steps == schedule.steps ? hash : hashAtCheckpoint);
  }

  /** Only the last run of a simulation can be asked, before that is closed. */
  public String schedule(boolean asScript) {
    return scheduler.schedule(steps, hash, random != null || hasStableHashes(), asScript);
  }

  public boolean isOver() {
    return over;
  }

  public boolean isTraced() {
    return tracer != null;
  }

  /** Whether channels must hash alike whenever the run is repeated. */
  public boolean hasStableHashes() {
    return scheduler.settings.stableHashes;
  }

  /** The hash for a channel. The lowest bits differ between channels that were made in a row. */
  int hashOf(int channelId) {
    return channelId * (dataSeed | 1) + (dataSeed >>> 16);
  }

  public boolean hasOutsiders() {
    return outsiders.areInvolved();
  }

  // For the processes

  /** Has the task done by whoever has the turn. Any thread may call this. */
  public void perform(Runnable task) {
    if (isCallersTurn()) {
      task.run();
    } else if (!over) {
      outsiders.post(task);
    }
  }

  boolean isCallersTurn() {
    Thread thread = Thread.currentThread();
    SimulatedProcess caller = thread instanceof Carrier ? ((Carrier) thread).tenant : null;
    if (caller == null || caller.run != this) {
      return false;
    }
    caller.reclaimTurn();
    return true;
  }

  public SimulatedProcess spawn(Keyword kind, Object origin, Runnable code) {
    SimulatedProcess process = enlist(new SimulatedProcess(this, ++processes, kind, origin, code));
    hash = 31 * hash + kind.hasheq();
    makeReady(process);
    return process;
  }

  /** Runs the task as a process of its own, after this much virtual time. */
  public void after(long milliseconds, Runnable task) {
    long nanos = TimeUnit.MILLISECONDS.toNanos(milliseconds);
    perform(() -> clock.set(VirtualClock.Kind.PROGRAM, nanos, () -> spawnInternal(task)));
  }

  void spawnInternal(Runnable task) {
    spawn(SimulatedProcess.INTERNAL, null, task);
  }

  /** A process that does nothing but pass the turn on. It is not a step, and takes no id. */
  SimulatedProcess spawnScheduling() {
    return enlist(new SimulatedProcess(this, -1, SimulatedProcess.INTERNAL, null, () -> {}));
  }

  private SimulatedProcess enlist(SimulatedProcess process) {
    process.index = live.size();
    live.add(process);
    return process;
  }

  /** Has the task run when the run is over, before its threads are unwound. */
  public void atEnd(Runnable task) {
    if (!over) {
      atEnd.add(task);
    }
  }

  /** The branch of an alts to try first. */
  public int chooseBranch(int branches, int wanted) {
    return over || branches < 2 ? 0 : scheduler.chooseBranch(branches, wanted);
  }

  /** Notes a channel operation. {@code code} is the same whenever the run is repeated. */
  public void noteOperation(SimulatedProcess process, int code, boolean isPoll) {
    hash = 31 * hash + code;
    clock.noteProgress();
    outsiders.noteProgress();
    process.polls = isPoll ? process.polls + 1 : 0;
    polls = isPoll ? polls + 1 : 0;
    if (polls >= POLLS_TO_DOUBLE && ready.stream().allMatch(it -> it.polls >= POLLS_OF_A_POLLER)) {
      VirtualClock.Timer timer = clock.next();
      long nanos = 1000L << Math.min(polls / POLLS_TO_DOUBLE, 40);
      clock.pass(timer == null ? 0 : Math.min(nanos, clock.nanosUntil(timer)));
      hasJumped |= timer != null;
    }
  }

  /** An exhausted channel, such as a closed and empty one, answers every take at once. */
  public void noteTake(SimulatedProcess process, boolean isExhausted) {
    process.exhaustedTakes = isExhausted ? process.exhaustedTakes + 1 : 0;
    if (isExhausted) {
      process.spinOperation = process.operation;
      process.spinPlace = process.place;
    }
    process.lastExhaustedAt = steps;
    if (process.exhaustedTakes == TURNS_TO_SHOW) {
      process.spinShownAt = steps;
    }
  }

  Random random() {
    if (random == null) {
      // Random's first numbers are alike for seeds that are.
      random = new Random(dataSeed * 0x9e3779b97f4a7c15L);
    }
    return random;
  }

  int nextChannelId() {
    return ++channels;
  }

  void makeReady(SimulatedProcess process) {
    ready.add(process);
  }

  void watch(SimulatedProcess process) {
    if (!watched.contains(process)) {
      watched.add(process);
    }
  }

  void remove(SimulatedProcess process) {
    SimulatedProcess moved = live.remove(live.size() - 1);
    if (moved != process) {
      moved.index = process.index;
      live.set(moved.index, moved);
    }
    bodyEnded |= process == body;
  }

  void crashed(SimulatedProcess process, Throwable thrown) {
    report(simulation.kindOf(thrown), process, thrown);
  }

  /** The body's exception ends the run, since its processes were never meant to be left so. */
  public void noteBodyThrew() {
    bodyThrew = true;
  }

  /**
   * A session has failed, which its caller may expect. So that is a finding only if the body throws
   * it, or never returns.
   */
  public void noteSessionFailure(Throwable failure) {
    sessionFailure = new Fault(simulation.kindOf(failure), List.of(), failure, steps, hasJumped);
  }

  void report(Keyword kind, SimulatedProcess process, Object detail) {
    report(kind, List.of(new Fault.Site(process.operation, process.place)), detail);
  }

  /** Notes a fault at one operation. Only the thread that has the turn may call this. */
  public void report(Keyword kind, Keyword operation, Object place) {
    report(kind, List.of(new Fault.Site(operation, place)), null);
  }

  private void report(Keyword kind, List<Fault.Site> sites, Object detail) {
    report(kind, sites, detail, steps);
  }

  private void report(Keyword kind, List<Fault.Site> sites, Object detail, int step) {
    boolean counts = (!over || ending) && !simulation.ignores(kind);
    if (counts && faults.stream().noneMatch(it -> it.kind == kind)) {
      faults.add(new Fault(kind, sites, detail, step, hasJumped));
    }
  }

  // Taking turns

  SimulatedProcess body() {
    return body;
  }

  SimulatedProcess running() {
    return running.get();
  }

  void setRunning(SimulatedProcess process) {
    running.lazySet(process);
  }

  /** For a carrier with an empty stack. Gives the process that it is to run itself, or null. */
  SimulatedProcess passOn(Carrier carrier, SimulatedProcess chosen) {
    SimulatedProcess next = chosen == null ? simulation.followingBody(this) : chosen;
    if (next != null && next.carrier == null) {
      return next;
    }
    simulation.release(carrier);
    simulation.handOver(this, next);
    return null;
  }

  /** The process that has the next turn, or null if the run is over. */
  SimulatedProcess next() {
    setRunning(null);
    if (simulation.expected != null && steps == simulation.expected.steps) {
      hashAtCheckpoint = hash;
    }
    while (!over && !simulation.isCancelled()) {
      gather();
      if (bodyThrew && bodyEnded) {
        awaitUnseenOutsiders(null);
        break;
      } else if (ready.isEmpty()) {
        if (!passTime()) {
          break;
        }
      } else if (steps >= scheduler.settings.maxSteps) {
        stopAtLimit();
        break;
      } else {
        SimulatedProcess chosen = choose();
        if (chosen != null) {
          chosen.lastStep = ++steps;
          hash = 31 * hash + chosen.id;
          return chosen;
        }
      }
    }
    end();
    return null;
  }

  /** Makes ready every process that can go on. True if there is one. */
  private boolean gather() {
    pulse.lazySet(pulse.get() + 1);
    outsiders.runPosted();
    blocked.settle();
    for (int i = watched.size() - 1; i >= 0; i--) {
      SimulatedProcess process = watched.get(i);
      if (!process.waiting || process.condition == null) {
        watched.remove(i);
      } else if (process.condition.getAsBoolean()) {
        process.satisfied = true;
        process.endWait();
      }
    }
    clock.fireDue();
    return !ready.isEmpty();
  }

  /** Gives null if a timeout has fired instead. */
  private SimulatedProcess choose() {
    VirtualClock.Timer early = scheduler.settings.earlyTimeouts ? clock.nextOfProgram() : null;
    int count = ready.size();
    int at = 0;
    if (count > 1 || early != null) {
      if (readyIds.length <= count) {
        readyIds = new int[2 * count];
      }
      for (int i = 0; i < count; i++) {
        readyIds[i] = ready.get(i).id;
      }
      readyIds[count] = Scheduler.CLOCK;
      int wanted = simulation.steer(this, ready, early != null);
      int id = scheduler.chooseProcess(readyIds, early == null ? count : count + 1, last, wanted);
      if (id == Scheduler.CLOCK) {
        jumpTo(early);
        return null;
      }
      while (readyIds[at] != id) {
        at++;
      }
    }
    SimulatedProcess chosen = ready.remove(at);
    last = chosen.id;
    return chosen;
  }

  private void jumpTo(VirtualClock.Timer timer) {
    hasJumped |= timer.kind != VirtualClock.Kind.POLL;
    clock.pass(clock.nanosUntil(timer));
  }

  /** Nothing can run. False if that is the end of the run. */
  private boolean passTime() {
    SimulatedProcess waiter = blocked.openWaiter();
    if (waiter != null) {
      simulation.noteUncontrolledAt(Outsiders.WAIT, waiter.place);
      outsiders.note(Outsiders.WAIT, false);
    }
    VirtualClock.Timer timer = clock.next();
    if (outsiders.areInvolved() && !live.isEmpty()) {
      long needed = timer == null ? Long.MAX_VALUE : clock.nanosUntil(timer);
      long allowed = bodyEnded && timer == null ? 0 : Math.min(needed, outsiders.patienceLeft());
      if (outsiders.await(() -> gather() || simulation.isCancelled(), allowed)) {
        return true;
      } else if (allowed == needed) {
        clock.pass(needed);
        return true;
      }
    }
    if (timer != null) {
      jumpTo(timer);
      return true;
    }
    Keyword kind = !bodyEnded ? Fault.DEADLOCK : waiters().isEmpty() ? null : Fault.LEAK;
    if (awaitUnseenOutsiders(kind)) {
      return true;
    } else if (kind != null && outsiders.areInvolved()) {
      simulation.withhold(kind);
    } else if (kind != null) {
      if (kind == Fault.DEADLOCK && sessionFailure != null) {
        report(sessionFailure.kind, List.of(), sessionFailure.detail, sessionFailure.step);
      }
      report(kind, sitesOf(waiters()), null);
    }
    return false;
  }

  /**
   * A Java library can hand work to a thread that it already has, and nothing shows that. So before
   * a fault that such work could explain is reported, the thread gets time to show itself.
   */
  private boolean awaitUnseenOutsiders(Keyword standstill) {
    boolean isDoubtful =
        standstill != null && !simulation.ignores(standstill)
            || faults.stream().anyMatch(it -> it.followsJump);
    Scheduler.Facts known = simulation.expected;
    boolean wasVerified = known != null && steps == known.steps && fits(known);
    if (!isDoubtful || outsiders.areInvolved() || !simulation.verifies || wasVerified) {
      return false;
    }
    int wereReady = ready.size();
    outsiders.await(
        () -> {
          if (gather() && ready.size() > wereReady) {
            simulation.hasUnseenOutsiders = true;
            outsiders.note(Outsiders.THREAD, false);
          }
          return outsiders.areInvolved() || simulation.isCancelled();
        },
        simulation.patienceNanos);
    return outsiders.areInvolved();
  }

  private List<SimulatedProcess> waiters() {
    List<SimulatedProcess> waiters = new ArrayList<>(live);
    waiters.removeIf(it -> it.kind == SimulatedProcess.INTERNAL);
    waiters.sort(Comparator.comparingInt(it -> it.id));
    return waiters;
  }

  private static List<Fault.Site> sitesOf(List<SimulatedProcess> processes) {
    List<Fault.Site> sites = new ArrayList<>();
    processes.forEach(it -> sites.add(new Fault.Site(it.operation, it.place)));
    return sites;
  }

  private void stopAtLimit() {
    int least = Math.max(POLLS_OF_A_POLLER, steps / SHARE_OF_A_SPIN);
    List<SimulatedProcess> spinners = waiters();
    spinners.removeIf(it -> it.exhaustedTakes < least || it.lastExhaustedAt < steps / 2);
    boolean spins = !spinners.isEmpty() && !outsiders.areInvolved();
    if (!spins) {
      simulation.noteUncontrolledAt(STEP_LIMIT, null);
    } else {
      List<Fault.Site> sites = new ArrayList<>();
      spinners.forEach(it -> sites.add(new Fault.Site(it.spinOperation, it.spinPlace)));
      List<SimulatedProcess> starved = waiters();
      starved.removeIf(it -> !it.waiting || it.lastStep > steps / 2);
      report(Fault.SPIN, sites, sitesOf(starved), spinners.get(0).spinShownAt);
    }
    if (!simulation.ignores(spins ? Fault.SPIN : STEP_LIMIT)) {
      simulation.noteStepLimit();
    }
  }

  private void end() {
    if (over) {
      return;
    }
    over = true;
    ending = true;
    atEnd.forEach(Runnable::run);
    ending = false;
    if (outsiders.areInvolved()) {
      faults.stream().filter(it -> it.followsJump).forEach(it -> simulation.withhold(it.kind));
      faults.removeIf(it -> it.followsJump);
    }
  }

  /** For the watchdog, when the process that has the turn will not give it up. */
  void abandon() {
    over = true;
  }

  /** The processes that are still on a thread's stack, once the run is over. */
  List<SimulatedProcess> stranded() {
    SimulatedProcess[] all = live.toArray(new SimulatedProcess[0]);
    List<SimulatedProcess> stranded = new ArrayList<>(Arrays.asList(all));
    stranded.removeIf(it -> it == null || it.carrier == null);
    return stranded;
  }
}
