package entente.impl.runtime;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * A put, take or alts under way. It is offered to its ports, and if none commits at once, its
 * thread waits or its continuation is suspended. Unlike a core.async handler it can be withdrawn.
 */
public final class Operation implements Party {
  private static final int OFFERING = 0;
  private static final int WAITING = 1;
  private static final int WOKEN = 2;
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
    /** Throws the failure of its session or channel. */
    CHECKED,
    /** The same, and never waits. */
    IMMEDIATE,
    /** Throws its session's failure only, so that a hub outlives those who plug into it. */
    TOLERANT,
    /** core.async's own operation in an Entente go block: it only sees closed channels. */
    PLAIN
  }

  public final Kind kind;

  /** The port, or the ports of an alts. */
  public final Object target;

  /** "file:line", if a macro knew it. */
  public final String place;

  private final Style style;
  private final Context context;

  /** Null when the only port is an Entente channel, whose own lock then serves. */
  private final ReentrantLock lock;

  private final long lockId;
  private Proc process;
  private Thread thread = Thread.currentThread();
  private Runnable continuation;
  private boolean committed;
  private volatile int state;

  /** The session, as long as every port so far is out of its outsiders' reach. */
  private Scope enclosedBy;

  /** The :n of a monitor, as long as every port so far is linked to it. */
  private Headcount countedBy;

  private boolean offered;
  private Object chosenPort;
  private Object value;
  private boolean aborted;

  public Operation(Kind kind, Object target, Style style, String place) {
    this.kind = kind;
    this.target = target;
    this.style = style;
    this.place = place;
    context = Context.forTransfer();
    process = context.process;
    enclosedBy = context.session();
    if (enclosedBy != null && style != Style.PLAIN) {
      enclosedBy.throwIfStopped();
    }
    boolean needsLock = !(target instanceof Port);
    lock = needsLock ? new ReentrantLock() : null;
    lockId = needsLock ? LOCK_IDS.decrementAndGet() : 0;
  }

  /** Offers a put, or a take if the message is null. Gives the result or PENDING. */
  public Object offerTo(Channel channel, Object message) {
    Object result =
        message == null ? channel.take(this, context) : channel.put(message, this, context);
    if (result != Channel.PENDING) {
      return checked(channel, result);
    }
    Headcount headcount = channel.link() == null ? null : channel.link().scope.headcount;
    countedBy = !offered || countedBy == headcount ? headcount : null;
    offered = true;
    if (!channel.isHiddenIn(enclosedBy)) {
      enclosedBy = null;
    }
    return result;
  }

  /** Anyone may complete a wait on a port that is not Entente's, so it is never a deadlock. */
  public void noteForeignPort() {
    offered = true;
    enclosedBy = null;
    countedBy = null;
  }

  /** Blocks until woken. An interrupt withdraws the operation, unless it has just committed. */
  public void await() throws InterruptedException {
    if (!startWaiting()) {
      return;
    }
    boolean interrupted = false;
    while (state != WOKEN) {
      LockSupport.park(this);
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
  public void handOver(Proc callback) {
    process = callback;
    countedBy = null;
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
    if (aborted) {
      throw process.session.failure();
    }
    return chosenPort instanceof Port ? checked(((Port) chosenPort).channel(), value) : value;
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

  /** Ends the wait because the process's session has stopped. */
  void abort() {
    if (style != Style.PLAIN && withdraw()) {
      aborted = true;
      complete(null, kind == Kind.PUT ? Boolean.FALSE : null);
    }
  }

  public void complete(Object port, Object result) {
    chosenPort = port;
    value = result;
    if (stopWaiting()) {
      if (continuation == null) {
        LockSupport.unpark(thread);
      } else {
        continuation.run();
      }
    }
  }

  private boolean startWaiting() {
    Scope session = process == null ? null : process.session;
    if (session != null) {
      process.waiting = this;
    }
    if (!STATE.compareAndSet(this, OFFERING, WAITING)) {
      forgetWait();
      return false;
    }
    if (session != null && session.isStopped()) {
      abort();
    } else if (enclosedBy != null) {
      enclosedBy.processWaits();
    }
    if (countedBy != null) {
      countedBy.threadWaits();
    }
    return true;
  }

  /**
   * The waiter is counted as running before it can see that it is woken, and before the waker can
   * itself wait or end. So the counts may show too many running, but never too few.
   */
  private boolean stopWaiting() {
    if (state == OFFERING && STATE.compareAndSet(this, OFFERING, WOKEN)) {
      return false;
    }
    if (enclosedBy != null) {
      enclosedBy.processResumes();
    }
    if (countedBy != null) {
      countedBy.threadResumes();
    }
    forgetWait();
    state = WOKEN;
    return true;
  }

  private void forgetWait() {
    if (process != null && process.session != null) {
      process.waiting = null;
    }
  }

  private Object checked(Channel channel, Object result) {
    boolean readsAsClosed = result == null || result == Boolean.FALSE;
    boolean checks = style == Style.CHECKED || style == Style.IMMEDIATE;
    if (readsAsClosed && checks && channel.scope() != null) {
      channel.scope().throwIfStopped();
    }
    return result;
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
