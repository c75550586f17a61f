package entente.impl.runtime.simulation;

import clojure.lang.IFn;
import clojure.lang.Keyword;
import clojure.lang.Var;
import java.util.ArrayDeque;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/**
 * A process of a simulated run: its body, a go block, a thread, a future or a callback.
 *
 * <p>One process of a run has the <i>turn</i>, and only it may touch the run's state. Unless they
 * say otherwise, the methods here are for the process's own thread.
 */
public final class SimulatedProcess {
  public static final Keyword BODY = Keyword.intern("body");
  public static final Keyword GO = Keyword.intern("go");
  public static final Keyword CALLBACK = Keyword.intern("callback");

  /** It fires a timer, or does other work that is not the program's. */
  public static final Keyword INTERNAL = Keyword.intern("internal");

  /** Cleanup may use channels this many times after the run, before it is thrown at again. */
  private static final int OPERATIONS_IN_CLEANUP = 100;

  private static final int THROWS_BEFORE_CLOSING = 4;

  /** A loop that has caught this many cannot be ended. */
  private static final int MAX_THROWS = 100;

  public final Run run;
  public final int id;
  public final Keyword kind;

  /** Where it was started. Like all places, it is known only in a traced run. */
  public final Object origin;

  /** The operation that it is at or waits in, or null if that is not the program's. */
  public Keyword operation;

  public Object place;

  /** In a traced run, the branches of the channel operation that is its next step, or null. */
  public Object intent;

  /** For one of Entente's go blocks, the function that runs its state machine. */
  public Object machine;

  /** What a go block does in its next step. */
  public Object nextStep;

  /** The step that it is in is the channel operation that comes next, so that needs no point. */
  public boolean isAtOperation;

  /** The channel that gets its value, or null. */
  public ChannelRecord result;

  /** The channel that it made last. */
  public ChannelRecord lastMade;

  /** The last of the run's own channels that it has used since its operation began, or null. */
  public ChannelRecord lastUsed;

  /** Not null while it has calls on a thread's stack. */
  Carrier carrier;

  /** Its place in its run's list of live processes. */
  int index;

  /** It waits for another process, for a timer, or for its {@link #condition}. */
  boolean waiting;

  BooleanSupplier condition;
  boolean satisfied;

  /** The turn was taken from it while it was blocked. See {@link BlockedThreads}. */
  volatile boolean detached;

  /** It was detached, and now waits for the turn. */
  volatile boolean returned;

  /** How many of its last takes in a row found a channel that can never make it wait. */
  int exhaustedTakes;

  int lastStep;
  int lastExhaustedAt;
  Keyword spinOperation;
  Object spinPlace;

  /** The step by which those takes had shown a few turns of a loop. */
  int spinShownAt;

  /** How many of its last operations in a row moved no message. */
  int polls;

  /** It would not end after its run, and is parked for good. */
  volatile boolean isGivenUp;

  private final Runnable code;
  private ArrayDeque<Runnable> callbacks;
  private int operationDepth;
  private int pointsOff;
  private boolean goesOn;

  /** {@link #keepsTurn} has chosen its successor, which is null at the end of the run. */
  private boolean hasChosen;

  private SimulatedProcess successor;
  private boolean parks;
  private boolean permit;
  private boolean isTimed;
  private int operationsAfterEnd;

  SimulatedProcess(Run run, int id, Keyword kind, Object origin, Runnable code) {
    this.run = run;
    this.id = id;
    this.kind = kind;
    this.origin = origin;
    this.code = code;
  }

  /** The process that this thread runs, or null if the thread is not simulated. */
  public static SimulatedProcess current() {
    Thread thread = Thread.currentThread();
    return thread instanceof Carrier ? ((Carrier) thread).process : null;
  }

  /** Calls the function as an ordinary thread would. No other process runs meanwhile. */
  public Object unsimulated(IFn function) {
    Carrier own = carrier;
    own.process = null;
    own.exempt = true;
    try {
      return function.invoke();
    } finally {
      own.exempt = false;
      own.process = this;
    }
  }

  /** Runs its next step. Gives the process that the carrier is to run then, or null. */
  SimulatedProcess runOn(Carrier thread) {
    carrier = thread;
    thread.tenant = this;
    thread.process = this;
    goesOn = false;
    hasChosen = false;
    run.setRunning(this);
    try {
      Var.resetThreadBindingFrame(thread.noBindings);
      code.run();
    } catch (Throwable thrown) {
      goesOn = false;
      crashed(thrown);
    }
    reclaimTurn();
    Thread.interrupted();
    thread.process = null;
    if (run.isOver() && !hasChosen) {
      thread.tenant = null;
      thread.simulation.release(thread);
      return null;
    }
    carrier = null;
    thread.tenant = null;
    if (!goesOn) {
      run.remove(this);
    }
    return run.passOn(thread, hasChosen ? successor : run.next());
  }

  void crashed(Throwable thrown) {
    reclaimTurn();
    if (!run.isOver()) {
      run.crashed(this, thrown);
    }
  }

  /** A thread that was blocked may have lost the turn. It must call this before anything else. */
  void reclaimTurn() {
    if (detached) {
      synchronized (this) {
        // The watchdog holds this lock while it makes up its mind.
        if (!detached) {
          return;
        }
      }
      if (!run.isOver()) {
        returned = true;
        carrier.awaitTurn();
        run.setRunning(this);
      }
      detached = false;
      returned = false;
    }
  }

  /** Lets any other process run first. */
  public void point() {
    reclaimTurn();
    if (run.isOver()) {
      if (++operationsAfterEnd % OPERATIONS_IN_CLEANUP == 0) {
        throw runOver();
      }
    } else if (pointsOff == 0) {
      run.makeReady(this);
      giveWay();
    }
  }

  /**
   * A point for a go block that could leave its thread here. True if it has the next step too.
   * Otherwise it must {@link #pause} and return at once, so that the chosen process can run.
   */
  public boolean keepsTurn() {
    reclaimTurn();
    if (run.isOver()) {
      return false;
    }
    run.makeReady(this);
    SimulatedProcess next = chooseNext();
    if (next == this) {
      run.setRunning(this);
    } else {
      successor = next;
      hasChosen = true;
    }
    return next == this;
  }

  private SimulatedProcess chooseNext() {
    carrier.process = null;
    try {
      return run.next();
    } finally {
      carrier.process = this;
    }
  }

  /** Runs the task within the current step. */
  public void withoutPoints(Runnable task) {
    pointsOff++;
    try {
      task.run();
    } finally {
      pointsOff--;
    }
  }

  private void giveWay() {
    SimulatedProcess next = chooseNext();
    if (next != this) {
      run.simulation.handOver(run, next);
      carrier.awaitTurn();
    }
    if (run.isOver()) {
      throw runOver();
    }
    run.setRunning(this);
  }

  private RunOver runOver() {
    operationsAfterEnd += OPERATIONS_IN_CLEANUP - operationsAfterEnd % OPERATIONS_IN_CLEANUP;
    isGivenUp = operationsAfterEnd > MAX_THROWS * OPERATIONS_IN_CLEANUP;
    while (isGivenUp) {
      Thread.interrupted();
      LockSupport.park(carrier);
    }
    return new RunOver();
  }

  /** True if it has caught the end of its run so often that closed channels should be tried. */
  public boolean ignoresEnd() {
    return operationsAfterEnd > THROWS_BEFORE_CLOSING * OPERATIONS_IN_CLEANUP;
  }

  private void block() {
    if (run.isOver()) {
      throw runOver();
    }
    waiting = true;
    giveWay();
  }

  /** Whoever has the turn may call this. */
  void endWait() {
    if (waiting) {
      waiting = false;
      run.makeReady(this);
    }
  }

  /** Waits for {@link #unpark} or an interrupt, as LockSupport.park does. */
  void park() {
    reclaimTurn();
    if (!permit && !carrier.isInterrupted()) {
      parks = true;
      block();
    }
    parks = false;
    permit = false;
  }

  /** Ends its park or its suspension, or the next one. Any thread may call this. */
  public void unpark() {
    if (run.isCallersTurn()) {
      grantPermit();
    } else {
      run.perform(this::grantPermit);
    }
  }

  private void grantPermit() {
    permit = true;
    if (parks) {
      endWait();
    }
  }

  /** Has its code run again as a later step, once it has returned from this one. */
  public void pause() {
    reclaimTurn();
    goesOn = true;
    parks = false;
    if (!hasChosen) {
      run.makeReady(this);
    }
  }

  /** The same, but only after an {@link #unpark} that follows {@link #clearPermit}. */
  public void suspend() {
    reclaimTurn();
    if (permit) {
      pause();
    } else {
      goesOn = true;
      parks = true;
      waiting = true;
    }
  }

  public void clearPermit() {
    permit = false;
  }

  /**
   * Waits until the condition holds, and is a point even if it holds now.
   *
   * @param until null for a sleep
   * @param nanos how long to wait, if there is a kind of timer
   * @return false if the time ran out
   */
  boolean await(BooleanSupplier until, VirtualClock.Kind timerKind, long nanos)
      throws InterruptedException {
    reclaimTurn();
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    VirtualClock.Timer timer =
        timerKind == null ? null : run.clock.set(timerKind, nanos, this::endWait);
    parks = false;
    isTimed = timerKind != null;
    satisfied = false;
    condition = until;
    if (until != null) {
      run.watch(this);
    }
    try {
      block();
    } finally {
      condition = null;
      if (timer != null) {
        run.clock.cancel(timer);
      }
    }
    if (!satisfied && Thread.interrupted()) {
      throw new InterruptedException();
    }
    return satisfied;
  }

  /** Whoever has the turn may ask. */
  boolean waitsInterruptibly(boolean orTimed) {
    return detached || waiting && !parks && (orTimed || !isTimed);
  }

  /** Starts a process, which may run from the caller's next point on. */
  public SimulatedProcess spawn(Keyword childKind, Runnable childCode) {
    reclaimTurn();
    return run.spawn(childKind, locate(), childCode);
  }

  /** The innermost place in the program that it is at. */
  public Object locate() {
    Object found = run.isTraced() ? run.simulation.locate() : null;
    return found == null ? origin : found;
  }

  /** Notes where it is about to wait, for a report of a deadlock or a leak. */
  public void arriveAt(Keyword newOperation, Object newPlace) {
    reclaimTurn();
    operation = newOperation;
    place = newPlace;
  }

  public void enterOperation() {
    operationDepth++;
  }

  public void leaveOperation() {
    operationDepth--;
    reclaimTurn();
  }

  /**
   * Keeps a callback that its operation has woken, for {@link #runCallbacks}. It cannot run now,
   * since the channel may still be locked. False if the process is in no operation.
   */
  public boolean deferCallback(Runnable callback) {
    if (operationDepth > 0 && callbacks == null) {
      callbacks = new ArrayDeque<>();
    }
    return operationDepth > 0 && callbacks.add(callback);
  }

  public void runCallbacks() {
    while (callbacks != null && !callbacks.isEmpty()) {
      callbacks.poll().run();
    }
  }

  /** Notes that the run now depends on something of this kind, which it cannot control. */
  public void noteOutsider(Keyword outsiderKind) {
    reclaimTurn();
    run.outsiders.note(outsiderKind, true);
  }

  /** Notes a finding of this kind. {@code detail} is an exception, a test's report or null. */
  public void report(Keyword faultKind, Object detail) {
    reclaimTurn();
    run.report(faultKind, this, detail);
  }
}
