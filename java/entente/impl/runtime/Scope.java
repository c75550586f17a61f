package entente.impl.runtime;

import clojure.lang.IFn;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/** What fails together: a session with its processes, or a bare monitor, and their channels. */
public final class Scope {
  /** The part of a scope that knows its protocols. */
  public interface Owner {
    Failure deadlocked();

    Failure crashed(Proc process, Throwable cause);

    /** The last process has ended. Gives null if nothing is owed. */
    Failure unfinished();

    /** The scope has stopped, or its session has ended. */
    void release();
  }

  public final ActiveChannels roll = new ActiveChannels();

  /** Opens when the session has ended or stopped. */
  public final CountDownLatch over = new CountDownLatch(1);

  /** A session's configuration; null for a bare monitor. */
  public final Object config;

  /** No outsider can touch a channel that is made in this session. */
  public final boolean enclosed;

  /** Null without the :n option. */
  final Headcount headcount;

  private final IFn onViolation;
  private final FirstFailure verdict = new FirstFailure();
  private final AtomicBoolean waived = new AtomicBoolean();

  /** The processes that do not wait on hidden channels alone. */
  private final AtomicInteger running = new AtomicInteger();

  private Owner owner;
  private Proc newestProcess;
  private volatile boolean stopped;
  private volatile boolean succeeded;

  public Scope(Object config, boolean enclosed, Number threads, IFn onViolation) {
    this.config = config;
    this.enclosed = enclosed;
    this.headcount = threads == null ? null : new Headcount(this, threads.longValue());
    this.onViolation = onViolation;
  }

  public static Scope stoppedBy(Failure failure) {
    Scope scope = new Scope(null, false, null, null);
    scope.verdict.offer(failure, System.nanoTime());
    scope.stopped = true;
    return scope;
  }

  public void setOwner(Owner owner) {
    this.owner = owner;
  }

  public Owner owner() {
    return owner;
  }

  public boolean isStopped() {
    return stopped;
  }

  public boolean hasSucceeded() {
    return succeeded;
  }

  /** True once :on-violation has been called. */
  public boolean isWaived() {
    return waived.get();
  }

  public void throwIfStopped() {
    if (stopped) {
      throw failure();
    }
  }

  /** The first failure of a stopped scope. */
  public Failure failure() {
    Proc caller = Context.current().process;
    if (caller != null) {
      caller.carryOn();
      caller.knowsOfFailure |= caller.session == this;
    }
    return verdict.settle(this::processes);
  }

  /** Stops the scope and wakes all who wait. The caller holds no lock. */
  public void fail(Failure failure) {
    stop(failure, System.nanoTime());
    wakeEveryone();
  }

  /** Like {@link #fail}, for a breach of the protocol, which :on-violation may waive. */
  public void breach(Failure failure) {
    Context context = Context.current();
    waives(failure, context);
    context.runDeferred();
  }

  /** The live processes, oldest first. */
  public synchronized List<Proc> processes() {
    List<Proc> processes = new ArrayList<>();
    for (Proc process = newestProcess; process != null; process = process.next) {
      processes.add(process);
    }
    Collections.reverse(processes);
    return processes;
  }

  /** Decides on a breach at once, under the caller's locks, and defers the rest. */
  boolean waives(Failure failure, Context context) {
    if (onViolation == null) {
      stop(firstCause(failure, context.process), System.nanoTime());
      context.defer(this::wakeEveryone);
      return false;
    }
    if (!waived.getAndSet(true)) {
      context.defer(() -> tellHandler(failure));
    }
    return true;
  }

  private Failure firstCause(Failure breach, Proc process) {
    Throwable thrown = process == null ? null : process.unwinding;
    if (thrown == null || thrown instanceof Failure) {
      return breach;
    }
    Failure crash = owner.crashed(process, thrown);
    crash.addSuppressed(breach);
    return crash;
  }

  boolean isSession() {
    return config != null;
  }

  boolean tracksParties() {
    return !isSession() || headcount != null;
  }

  void crash(Proc process, Throwable cause, long thrownAt) {
    if (verdict.isOpenTo(thrownAt)) {
      Failure failure = owner.crashed(process, cause);
      // The process's own exception is printed, or thrown by its session.
      failure.claimReport();
      stop(failure, thrownAt);
      wakeEveryone();
    }
  }

  void deadlock() {
    if (!stopped && !isWaived()) {
      fail(owner.deadlocked());
    }
  }

  void processWaits() {
    if (running.decrementAndGet() == 0) {
      deadlock();
    }
  }

  void processResumes() {
    running.incrementAndGet();
  }

  synchronized void add(Proc process) {
    running.incrementAndGet();
    process.next = newestProcess;
    if (newestProcess != null) {
      newestProcess.previous = process;
    }
    newestProcess = process;
  }

  void remove(Proc process) {
    if (unlinkIsLast(process)) {
      end();
    } else {
      processWaits();
    }
  }

  private synchronized boolean unlinkIsLast(Proc process) {
    if (process.previous == null) {
      newestProcess = process.next;
    } else {
      process.previous.next = process.next;
    }
    if (process.next != null) {
      process.next.previous = process.previous;
    }
    process.previous = null;
    process.next = null;
    return newestProcess == null;
  }

  private void end() {
    Failure unfinished = stopped || isWaived() ? null : owner.unfinished();
    if (unfinished != null) {
      breach(unfinished);
    }
    if (!stopped) {
      succeeded = true;
      over.countDown();
      owner.release();
    }
  }

  private void stop(Failure failure, long time) {
    if (isSession() && !succeeded) {
      failure.claimReport();
    }
    verdict.offer(failure, time);
    stopped = true;
  }

  private void wakeEveryone() {
    over.countDown();
    List<Proc> processes = processes();
    for (Proc process : processes) {
      Operation operation = process.waiting;
      if (operation != null) {
        operation.abort();
      }
    }
    roll.channels().forEach(Channel::releaseWaiters);
    for (Proc process : processes) {
      Scope nested = process.nested;
      if (nested != null) {
        nested.fail(failure());
      }
    }
    owner.release();
  }

  private void tellHandler(Failure failure) {
    try {
      onViolation.invoke(failure);
    } catch (Throwable thrown) {
      fail(thrown == failure ? failure : owner.crashed(null, thrown));
    }
  }
}
