package entente.impl.runtime.sessions;

import clojure.lang.ExceptionInfo;
import entente.impl.runtime.channels.ActiveChannels;
import entente.impl.runtime.channels.Deferred;
import entente.impl.runtime.simulation.RuntimeCalls;
import java.lang.ref.WeakReference;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.ReentrantLock;

/**
 * What fails together: a session with its processes, or a bare monitor, and their linked channels.
 *
 * <p>A session is over when it has <i>ended</i>, with its work done, or <i>stopped</i>, at a
 * failure. A channel that outlives an ended session can still stop it, by breaking the protocol.
 */
public final class Scope {
  /** The part of a scope that knows its protocols and its options. */
  public interface Owner {
    ExceptionInfo deadlocked();

    ExceptionInfo crashed(Proc process, Throwable cause);

    /** The failure if the session ended now, or null if nothing is owed. */
    ExceptionInfo unfinished();

    /** True if every protocol may end now, and no message is left unread. */
    boolean mayEnd();

    /** True if one of these waits is for a timeout, and so will end by itself. */
    boolean anyTimeout(List<Operation> waits);

    /** Counts a fault and tells the user. It does not throw. */
    void report(ExceptionInfo fault);

    /** Logs that a process of the failed session cannot be got out of its wait. */
    void logStuck(Proc process, ExceptionInfo failure);

    /** Logs that the body has been done for so long, and that its processes all wait. */
    void logLongWait(int seconds);

    /** True if the checker finds no new way for a channel to escape when no commit is refused. */
    boolean staysPrivateAfterFaults();

    /** True if checks are left out, and a process may run code that the checker has not seen. */
    boolean mayWaitUnseen();

    /** True if the checker finds that nothing is owed, wherever these last processes wait. */
    boolean mayLeave(List<Proc> processes);

    /** Called once, as the scope stops or its session ends. */
    void finished();

    /** Frees the monitors. */
    void release();
  }

  private enum Finish {
    END,
    STOP
  }

  private static final int SECONDS_BEFORE_LOG = 4;

  public final ActiveChannels channels = new ActiveChannels();

  /** Opens when the session has ended or stopped. */
  public final CountDownLatch over = new CountDownLatch(1);

  /** A session's configuration; null for a bare monitor. */
  public final Object config;

  public final Mode mode;

  final ProcessTable processes = new ProcessTable();

  /** Null without the :n option. */
  final Headcount headcount;

  /** From now on, a failure stops a process even if its parent has not ended. */
  volatile boolean reprievesAreOver;

  private final Standstill standstill = new Standstill(this);
  private final FirstFailure first = new FirstFailure();
  private final AtomicReference<Finish> finish = new AtomicReference<>();
  private final AtomicBoolean loggedStuck = new AtomicBoolean();
  private final ReentrantLock reporting = new ReentrantLock();

  private Owner owner;
  private Scope parent;
  private Class<?> bodyClass;
  private Set<?> awaitedPlaces = Set.of();
  private WeakReference<Scope> weakSelf;
  private boolean enclosed;
  private boolean vouchedFor;
  private volatile boolean reported;
  private volatile boolean stopped;
  private volatile boolean ended;
  private volatile boolean abandoned;
  private volatile boolean bodyDone;
  private volatile boolean hasServices;
  private volatile boolean hasFaults;
  private volatile boolean hasCrashed;

  /** Null until a process that the session awaits has waited for an outsider. */
  private volatile UnseenWaits unseenWaits;

  /** The first exception in a process, in a mode that does not stop at it. */
  private volatile ExceptionInfo crash;

  public Scope(Object config, Mode mode, Number threads) {
    this.config = config;
    this.mode = mode;
    this.parent = config == null ? Context.current().session() : null;
    this.headcount = threads == null ? null : new Headcount(this::deadlock, threads.longValue());
  }

  /** A bare monitor's scope that has failed already. */
  public static Scope stoppedBy(ExceptionInfo failure) {
    Scope scope = new Scope(null, Mode.ENFORCE, null);
    scope.first.offer(failure, RuntimeCalls.nanoTime());
    scope.reported = true;
    scope.stopped = true;
    return scope;
  }

  public void setOwner(Owner owner) {
    this.owner = owner;
  }

  /**
   * Sets a session up, before its first process starts.
   *
   * @param parent the session that it runs inside, or null
   * @param provedClosed the checker found that no outsider can touch a channel that it makes
   * @param vouchedFor the user says so
   * @param awaitedPlaces see {@link #mustWaitFor}
   */
  public void begin(
      Object body, Scope parent, boolean provedClosed, boolean vouchedFor, Set<?> awaitedPlaces) {
    this.bodyClass = body.getClass();
    this.parent = parent;
    this.enclosed = provedClosed || vouchedFor;
    this.vouchedFor = vouchedFor;
    this.awaitedPlaces = awaitedPlaces;
  }

  public Owner owner() {
    return owner;
  }

  public boolean isStopped() {
    return stopped;
  }

  public boolean hasEnded() {
    return ended;
  }

  /** True if it ended because its body threw, in a mode that does not stop the other processes. */
  public boolean wasAbandoned() {
    return abandoned;
  }

  /** True if no outsider can touch a channel that is made in this session now. */
  public boolean isEnclosed() {
    return enclosed && !stopped;
  }

  /** The live processes, oldest first. */
  public List<Proc> processes() {
    return processes.list();
  }

  /** Blocks until the session is over. This is for its caller, once its body is done. */
  public void awaitProcesses() throws InterruptedException {
    for (int seconds = 1; over.getCount() > 0 && !isOverWithinSecond(); seconds++) {
      // Under core.async, the caller would not be held up by processes that nothing wakes.
      if (mode != Mode.ENFORCE && (hasCrashed || owner.mayEnd())) {
        standstill.ifStranded(hasCrashed ? this::abandon : this::end);
      }
      if (seconds == SECONDS_BEFORE_LOG && !RuntimeCalls.isSimulated() && standstill.allWait()) {
        owner.logLongWait(seconds);
      }
    }
  }

  private boolean isOverWithinSecond() throws InterruptedException {
    return RuntimeCalls.isSimulated()
        ? RuntimeCalls.poll(() -> over.getCount() == 0, 1000, false)
        : over.await(1, TimeUnit.SECONDS);
  }

  /** The first failure of a stopped scope. The first call also reports it. */
  public ExceptionInfo failure() {
    Proc caller = Context.current().process;
    if (caller != null) {
      caller.carryOn();
    }
    ExceptionInfo failure =
        first.settle(
            (before, now) -> processes().stream().anyMatch(it -> it.mayBeUnwinding(before, now)));
    if (!reported && reporting.tryLock()) {
      try {
        if (!reported) {
          reported = true;
          owner.report(failure);
        }
      } finally {
        reporting.unlock();
      }
    }
    return failure;
  }

  /**
   * The failure for the session's caller. By then it has been reported, and no process that waited
   * can still take a message from a shared channel.
   */
  public ExceptionInfo finalFailure() {
    ExceptionInfo failure = failure();
    reporting.lock();
    reporting.unlock();
    Shutdown.awaitWithdrawals(this);
    return failure;
  }

  /** Stops the scope, in any mode, and wakes all who wait. The caller holds no lock. */
  public void fail(ExceptionInfo failure) {
    // A timeout may come just as the session ends, and only one of the two may count.
    claimFinish(Finish.STOP);
    if (finish.get() == Finish.STOP) {
      stop(failure, RuntimeCalls.nanoTime());
      wakeEveryone();
    }
  }

  /** Like {@link #fail}, for a fault that has been reported already. */
  public void failReported(ExceptionInfo failure) {
    reported = true;
    fail(failure);
  }

  /** Stops the scope at a breach of its protocol, or only reports that. The caller has no lock. */
  public void breach(ExceptionInfo failure) {
    Context context = Context.current();
    tolerates(failure, context);
    context.runDeferred();
  }

  /** Ends the session at once, and lets its processes run on as they would in core.async. */
  public void abandon() {
    abandoned = true;
    end();
  }

  /** Decides on a breach at once, under the caller's locks, and defers the rest. */
  public boolean tolerates(ExceptionInfo failure, Deferred deferred) {
    if (mode == Mode.ENFORCE) {
      stop(firstCause(failure, Context.current().process), RuntimeCalls.nanoTime());
      deferred.defer(this::wakeEveryone);
      return false;
    }
    hasFaults = true;
    deferred.defer(() -> owner.report(failure));
    return true;
  }

  private ExceptionInfo firstCause(ExceptionInfo breach, Proc process) {
    Throwable thrown = process == null ? null : process.unwinding;
    if (thrown == null || Failures.isFailure(thrown)) {
      return breach;
    }
    ExceptionInfo cause = owner.crashed(process, thrown);
    cause.addSuppressed(breach);
    return cause;
  }

  void crash(Proc process, Throwable cause, long thrownAt) {
    if (mode == Mode.ENFORCE) {
      if (first.isOpenTo(thrownAt)) {
        ExceptionInfo failure = owner.crashed(process, cause);
        // The process's own exception is printed, or thrown by its session.
        Failures.claimReport(failure);
        stop(failure, thrownAt);
        wakeEveryone();
      }
    } else if (!stopped) {
      hasFaults = true;
      hasCrashed = true;
      if (mode == Mode.OBSERVE) {
        ExceptionInfo failure = owner.crashed(process, cause);
        crash = crash == null ? failure : crash;
        owner.report(failure);
      }
      abandoned |= process.isBody() && process.session == this;
    }
  }

  /** No process can go on. Only :enforce throws for that if the body already has its value. */
  void deadlock() {
    if (stopped || ended) {
      return;
    }
    ExceptionInfo failure = owner.deadlocked();
    if (crash != null) {
      failure.addSuppressed(crash);
    }
    if (mode == Mode.ENFORCE || !bodyDone) {
      fail(failure);
    } else if (claimFinish(Finish.END)) {
      abandoned = true;
      owner.report(failure);
      completeEnd();
    }
  }

  /** A process has begun to wait, or has ended, which takes this much off the counts. */
  void processWaits(long weight) {
    if (weight != 0) {
      long counts = processes.change(-weight);
      if (ProcessTable.noneBusy(counts) || ProcessTable.noneUnblocked(counts)) {
        standstill.examine(counts);
      }
    }
    if (unseenWaits != null && bodyDone) {
      unseenWaits.lookSoon();
    }
  }

  void noteAwaitedOutsideWait() {
    if (unseenWaits == null) {
      unseenWaits = new UnseenWaits(this, standstill);
    }
  }

  /** Looks again at whether the session can end, since an outsider has moved its protocol on. */
  public void review() {
    standstill.examine(processes.counts());
  }

  public boolean waitsOnlyForProtocol() {
    return bodyDone && !ended && ProcessTable.noneBusy(processes.counts());
  }

  void remove(Proc process) {
    if (process.isBody()) {
      bodyDone = true;
      if (abandoned) {
        end();
      }
    }
    int left = processes.remove(process);
    if (left > 0) {
      processWaits(ProcessTable.UNBLOCKED + ProcessTable.BUSY);
    } else if (left == 0 && !stopped && !ended) {
      // An early end that follows an exception is no mistake of its own.
      ExceptionInfo unfinished = mode == Mode.OFF || hasCrashed ? null : owner.unfinished();
      if (unfinished != null) {
        breach(unfinished);
      }
      end();
      // Where outsiders may hold channels, those stay monitored until the collector frees them.
      if (enclosed && !hasServices) {
        owner.release();
      }
    }
  }

  void end() {
    if (!stopped && claimFinish(Finish.END)) {
      completeEnd();
    }
  }

  private boolean claimFinish(Finish how) {
    if (!finish.compareAndSet(null, how)) {
      return false;
    }
    owner.finished();
    return true;
  }

  private void completeEnd() {
    ended = true;
    over.countDown();
  }

  private void stop(ExceptionInfo failure, long time) {
    if (isSession() && !ended) {
      Failures.claimReport(failure);
    }
    first.offer(failure, time);
    claimFinish(Finish.STOP);
    stopped = true;
  }

  private void wakeEveryone() {
    over.countDown();
    Shutdown.begin(this);
    owner.release();
  }

  void reportStuck(Proc process) {
    if (!loggedStuck.getAndSet(true)) {
      owner.logStuck(process, failure());
    }
  }

  boolean hasFaults() {
    return hasFaults;
  }

  boolean hasReportedFailure() {
    return reported;
  }

  void noteService() {
    hasServices = true;
  }

  /** The user's word that only processes use the channels cannot have meant a service's. */
  boolean mayDetectDeadlock() {
    return !(vouchedFor && hasServices);
  }

  /**
   * True if the body waits, and the processes may be running code that the checker did not explore.
   * Once the body is done, a deadlock in such a mode only ends the wait for the processes.
   */
  boolean mayHaveLeftProof() {
    return !vouchedFor && !bodyDone && (hasFaults || mode == Mode.OFF);
  }

  boolean hasServices() {
    return hasServices;
  }

  /**
   * True for a process that was started here and may act on a protocol that is not monitored. No
   * monitor can then say whether that protocol may end, but the proof says that the process will.
   */
  boolean mustWaitFor(String place) {
    return !awaitedPlaces.isEmpty() && awaitedPlaces.contains(place);
  }

  /** True if this is the other session, or runs inside it, or is a monitor that it made. */
  boolean isWithin(Scope other) {
    return this == other || parent != null && parent.isWithin(other);
  }

  Class<?> bodyClass() {
    return bodyClass;
  }

  boolean isSession() {
    return config != null;
  }

  boolean tracksParties() {
    return !isSession() || headcount != null;
  }

  WeakReference<Scope> weakly() {
    WeakReference<Scope> known = weakSelf;
    if (known == null) {
      known = new WeakReference<>(this);
      weakSelf = known;
    }
    return known;
  }
}
