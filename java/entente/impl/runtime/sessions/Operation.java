package entente.impl.runtime.sessions;

import entente.impl.runtime.channels.Channel;
import entente.impl.runtime.channels.Party;
import entente.impl.runtime.channels.Port;
import entente.impl.runtime.simulation.RuntimeCalls;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.ReentrantLock;

/**
 * A put, take or alts under way. It is offered to its ports, and if none commits at once, its
 * thread waits or its continuation is suspended. Unlike a core.async handler it can be withdrawn.
 */
public final class Operation implements Party {
  private static final int OFFERING = 0;
  private static final int WAITING = 1;
  private static final int WOKEN = 2;
  private static final int LINGER_MILLISECONDS = 100;
  private static final VarHandle STATE;

  /** Counts down, as core.async's ids count up, so that no two locks have the same id. */
  private static final AtomicLong LOCK_IDS = new AtomicLong();

  static {
    try {
      STATE = MethodHandles.lookup().findVarHandle(Operation.class, "state", int.class);
    } catch (ReflectiveOperationException e) {
      throw new ExceptionInInitializerError(e);
    }
  }

  public enum Kind {
    PUT,
    TAKE,
    ALTS
  }

  public enum Style {
    /** Throws the failure of its own session, of its own commit, or of a bare monitor. */
    CHECKED,
    /** The same, and never waits. */
    IMMEDIATE,
    /** Throws only its own session's failure. It is for hubs, and core.async's own operations. */
    TOLERANT
  }

  public final Kind kind;

  /** The port, or the ports of an alts. */
  public final Object target;

  /** "file:line", if a macro knew it. */
  public final String place;

  private final Style style;
  private final Context context;

  /** Null when the only port is an Entente channel, whose own lock then serves. */
  private ReentrantLock lock;

  private long lockId;
  private Proc process;
  private Thread thread = Thread.currentThread();
  private Runnable continuation;
  private boolean committed;
  private volatile int state;

  /** The session of its process, or null. */
  private Scope session;

  /** What its wait takes off the session's counts. Each port that is offered may lower it. */
  private long weight = ProcessTable.UNBLOCKED + ProcessTable.BUSY;

  /** The :n of a monitor, as long as every port so far is linked to it. */
  private Headcount countedBy;

  private boolean offered;
  private Object chosenPort;
  private Object value;
  private boolean onForeignPort;
  private boolean onUnlinkedPorts = true;
  private boolean refused;

  /** Its session has failed, and it has been withdrawn or is never to be offered. */
  private boolean cancelled;

  /** Its session has failed, but it is part of cleanup or of a service's start. */
  private volatile boolean spared;

  /** Its thread has been told to look at its session's failure, and has not yet begun to. */
  private volatile boolean aborted;

  /** Begins an operation of the current thread or process. */
  public static Operation begin(Kind kind, Object target, Style style, String place) {
    Context context = Context.forTransfer();
    Operation operation = new Operation(kind, target, style, place, context);
    if (context.process != null) {
      operation.joinProcess();
    }
    if (!(target instanceof Port)) {
      operation.lock = new ReentrantLock();
      operation.lockId = LOCK_IDS.decrementAndGet();
    }
    return operation;
  }

  /** This is kept small, so that it is inlined and its stores need no collector's barrier. */
  private Operation(Kind kind, Object target, Style style, String place, Context context) {
    this.kind = kind;
    this.target = target;
    this.style = style;
    this.place = place;
    this.context = context;
  }

  private void joinProcess() {
    process = context.process;
    session = context.session();
    if (session != null && session.isStopped()) {
      meetEarlierFailure();
    }
  }

  private void meetEarlierFailure() {
    if (process.isProtected()) {
      spared = true;
    } else if (!isReprieved() && !lingers()) {
      noteReaderGone();
      process.meetFailure();
      cancelled = true;
    }
  }

  /** True if it must not be offered to any port, but find each of them closed. */
  public boolean isCancelled() {
    return cancelled;
  }

  /** Offers a put, or a take if the message is null. Gives the result or PENDING. */
  public Object offerTo(Channel channel, Object message) {
    context.uses(channel);
    Object result =
        message == null ? channel.take(this, context) : channel.put(message, this, context);
    if (result != Channel.PENDING) {
      return checked(channel, result);
    }
    ScopeGate gate = (ScopeGate) channel.gate();
    Headcount headcount = gate == null ? null : gate.scope.headcount;
    countedBy = !offered || countedBy == headcount ? headcount : null;
    offered = true;
    if (!channel.isPrivateTo(session)) {
      weight &= ~ProcessTable.UNBLOCKED;
    }
    ScopeGate link = (ScopeGate) channel.link();
    if (link != null) {
      onUnlinkedPorts = false;
      // Any other monitor's channel is shared, and a wait on it can be left like any other.
      if (link.scope == session) {
        weight &= ~ProcessTable.BUSY;
      } else {
        weight &= ~ProcessTable.UNBLOCKED;
      }
    }
    return result;
  }

  /** Anyone may complete a wait on a port that is not Entente's, so it is never a deadlock. */
  public void noteForeignPort() {
    offered = true;
    onForeignPort = true;
    weight &= ~ProcessTable.UNBLOCKED;
    countedBy = null;
  }

  /** Blocks until woken. An interrupt withdraws the operation, unless it has just committed. */
  public void await() throws InterruptedException {
    if (!startWaiting()) {
      return;
    }
    boolean interrupted = false;
    while (state != WOKEN) {
      if (session != null && session.isStopped() && !spared) {
        aborted = false;
        if (process.isProtected()) {
          spared = true;
        } else if (!isReprieved() && !lingers() && cancel()) {
          break;
        }
        // A wait for a lock in those calls may have used up the unpark that was meant for this one.
        if (aborted || state == WOKEN) {
          continue;
        }
      }
      RuntimeCalls.park(this);
      if (Thread.interrupted()) {
        if (withdraw()) {
          stopWaiting();
          throw new InterruptedException();
        }
        interrupted = true;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /** Has the waker run the continuation. False if the result is here already. */
  public boolean suspend(Runnable onWake) {
    thread = null;
    continuation = onWake;
    return startWaiting();
  }

  /** Makes this the wait of a put! or take! callback, which is no thread for :n. */
  public void handOver(Proc callback, boolean hasFunction) {
    if (callback.session != session) {
      session = callback.session;
      weight &= ~ProcessTable.UNBLOCKED;
    }
    process = callback;
    countedBy = null;
    // To its sender the message has been sent, so a failure leaves it with a shared channel.
    spared |= kind == Kind.PUT && !(hasFunction && ownChannel(target) != null);
  }

  public Object chosenPort() {
    return chosenPort;
  }

  /** The result after a wait. A failure reads as a closed channel. */
  public Object uncheckedResult() {
    return value;
  }

  /** The result after a wait. */
  public Object result() {
    if (cancelled) {
      // Cleanup is cancelled only if nothing is left to wake it, and the rest of it must still run.
      process.meetFailureUnlessProtected();
      return value;
    }
    return checked(chosenPort instanceof Port ? ((Port) chosenPort).channel() : null, value);
  }

  public Proc process() {
    return process;
  }

  /** The thread whose stack shows where the operation is, or null. */
  public Thread thread() {
    return thread;
  }

  /** True if nothing has committed, and now nothing will. */
  public boolean withdraw() {
    if (lock != null) {
      return claim();
    }
    synchronized (((Port) target).channel()) {
      return claim();
    }
  }

  /** Ends the wait because the process's session has stopped, unless it is to be spared. */
  void abort() {
    Thread blocked = thread;
    if (blocked != null) {
      aborted = true;
      RuntimeCalls.unpark(blocked);
    } else if (spared || process.isCleaningUp()) {
      spared = true;
    } else if (!isReprieved() && !lingers()) {
      cancel();
    }
  }

  private boolean isReprieved() {
    return process.isReprieved() && !waitsOnlyForSharedWork();
  }

  /** Cleanup cannot signal to such a take, and a message that it got would be lost with it. */
  private boolean waitsOnlyForSharedWork() {
    return kind != Kind.PUT
        && ports().stream().noneMatch(port -> port instanceof List || ownChannel(port) != null)
        && !(ports().size() == 1 && session.owner().anyTimeout(List.of(this)));
  }

  private List<?> ports() {
    return kind == Kind.ALTS ? (List<?>) target : Collections.singletonList(target);
  }

  /**
   * True for a take of another process's result, which is then cancelled a moment later. That
   * process is being stopped too, and its result may be something that only this one can give back.
   */
  private boolean lingers() {
    Channel channel = kind == Kind.TAKE ? ownChannel(target) : null;
    if (channel == null || !channel.holdsResult() || process.isCallback()) {
      return false;
    }
    spared = true;
    Clock.brieflyAfter(LINGER_MILLISECONDS, this::cancel);
    process.awaitResult(channel);
    return true;
  }

  private void noteReaderGone() {
    if (kind != Kind.PUT && !session.hasServices()) {
      for (Object port : ports()) {
        Channel channel = ownChannel(port);
        if (channel != null && channel.link() == null) {
          Orphans.watch(channel);
        }
      }
    }
  }

  /** The port's channel if the session made it, and otherwise null. */
  private Channel ownChannel(Object port) {
    Channel channel = port instanceof Port ? ((Port) port).channel() : null;
    return channel != null && channel.home == session ? channel : null;
  }

  /** True until its thread has seen the session's failure, and withdrawn or spared it. */
  boolean awaitsAbort() {
    return isWaiting() && !spared;
  }

  /** Ends the wait with the session's failure. False if it has committed. */
  boolean cancel() {
    if (!withdraw()) {
      return false;
    }
    cancelled = true;
    noteReaderGone();
    Object first = ports().get(0);
    boolean isPut = kind == Kind.PUT || first instanceof List;
    complete(first instanceof List ? ((List<?>) first).get(0) : first, isPut ? false : null);
    return true;
  }

  boolean isWaiting() {
    return state == WAITING;
  }

  boolean isOnUnlinkedPorts() {
    return onUnlinkedPorts;
  }

  public void complete(Object port, Object result) {
    chosenPort = port;
    value = result;
    if (stopWaiting()) {
      if (continuation == null) {
        RuntimeCalls.unpark(thread);
      } else {
        continuation.run();
      }
    }
  }

  private boolean startWaiting() {
    if (session != null) {
      if (!process.mayBeLeft) {
        weight &= ~ProcessTable.BUSY;
      }
      process.waiting = this;
    }
    if (!STATE.compareAndSet(this, OFFERING, WAITING)) {
      forgetWait();
      return false;
    }
    if (session != null) {
      countWait();
    }
    if (countedBy != null) {
      countedBy.threadWaits();
    }
    return true;
  }

  private void countWait() {
    if (mayBeLeftOnForeignPort()) {
      session.processes.onForeignPorts.incrementAndGet();
    }
    if (weight == 0 && onUnlinkedPorts && !process.isBody()) {
      session.noteAwaitedOutsideWait();
    }
    session.processWaits(weight);
    if (session.isStopped() && thread == null) {
      abort();
    }
  }

  private boolean mayBeLeftOnForeignPort() {
    return onForeignPort && weight >= ProcessTable.BUSY;
  }

  /**
   * The waiter is counted as running before it can see that it is woken, and before the waker can
   * itself wait or end. So the counts may show too many running, but never too few.
   */
  private boolean stopWaiting() {
    if (state == OFFERING && STATE.compareAndSet(this, OFFERING, WOKEN)) {
      return false;
    }
    if (session != null && weight != 0) {
      session.processes.change(weight);
      if (mayBeLeftOnForeignPort()) {
        session.processes.onForeignPorts.decrementAndGet();
      }
    }
    if (countedBy != null) {
      countedBy.threadResumes();
    }
    forgetWait();
    state = WOKEN;
    return true;
  }

  private void forgetWait() {
    if (session != null) {
      process.waiting = null;
    }
  }

  /** Gives the result, or throws the failure behind it. A port that is not ours has no channel. */
  public Object checked(Channel channel, Object result) {
    if (result == null || result == Boolean.FALSE && kind != Kind.TAKE) {
      throwIfClosedByFailure(channel);
    }
    return result;
  }

  /** A channel that reads as closed may have been stopped, or closed by a process that was. */
  private void throwIfClosedByFailure(Channel channel) {
    ScopeGate gate = channel == null ? null : (ScopeGate) channel.gate();
    Scope failed = gate != null && gate.isStopped() ? gate.scope : null;
    if (failed != null && session != null && session != failed && session.isWithin(failed)) {
      failed.processes().forEach(Proc::failNested);
    }
    if (session != null && session.isStopped()) {
      if (failed != null || mayBeCutShort(channel) || !process.isReprieved()) {
        process.meetFailureUnlessProtected();
      }
    } else if (failed != null && style != Style.TOLERANT) {
      if (refused) {
        throw failed.failure();
      } else if (!failed.isSession()) {
        Context.current().throwUnlessSpinning(failed.failure());
      }
    }
  }

  /** True if this unlinked channel may read as closed only because its writer was stopped. */
  private boolean mayBeCutShort(Channel channel) {
    return channel != null
        && style != Style.IMMEDIATE
        && !channel.holdsReturnedValue()
        && !process.mayBeToldToFinish();
  }

  @Override
  public void noteRefused() {
    refused = true;
  }

  @Override
  public void lock() {
    if (lock != null) {
      lock.lock();
    }
  }

  @Override
  public void unlock() {
    if (lock != null) {
      lock.unlock();
    }
  }

  @Override
  public long lockId() {
    return lockId;
  }

  @Override
  public boolean isActive() {
    return !committed;
  }

  @Override
  public boolean mayWait() {
    return style != Style.IMMEDIATE;
  }

  @Override
  public void commit() {
    committed = true;
  }

  @Override
  public void wake(Channel channel, Object result) {
    complete(channel.port(), result);
  }
}
