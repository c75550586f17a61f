package entente.impl.runtime.channels;

import entente.impl.runtime.channels.WaitQueue.Waiter;
import java.util.ArrayList;
import java.util.List;

/**
 * A core.async channel whose commits can be refused.
 *
 * <p>A commit claims its parties and asks the {@link Gate} under the channel's lock, and wakes no
 * one until the lock is released, so the monitor sees the real order. A channel with no gate
 * behaves exactly as core.async's does.
 */
public final class Channel {
  /** The result of an operation that did not commit here and now. */
  public static final Object PENDING = new Object();

  /** Null if the channel is unbuffered. */
  public final Buffer buffer;

  /** The session in which it was made, or null. */
  public final Object home;

  private final WaitQueue puts = new WaitQueue();
  private final WaitQueue takes = new WaitQueue();
  private Port port;

  /** Its place in a protocol, or null. With monitoring off, it has this and no gate. */
  private Gate link;

  private Gate gate;

  /** The session whose processes alone can touch it, so that a wait on it can be a deadlock. */
  private Object privateTo;

  /** The puts that were counted as enqueued at the close, and have not entered the buffer. */
  private List<Waiter> countedPuts;

  /** Not null from when its reader is stopped until the next take. It is run when a put waits. */
  private Runnable onOrphanedPut;

  private boolean refusesOrphanedPuts;

  /** Only the process whose result it holds puts on it. */
  private boolean holdsResult;

  private volatile boolean resultIsLost;

  private Intake intake = Intake.DIRECT;
  private boolean closed;
  private boolean used;
  private boolean enrolled;

  public Channel(Buffer buffer, Object home, boolean isPrivate) {
    this.buffer = buffer;
    this.home = home;
    this.privateTo = isPrivate ? home : null;
  }

  public void setPort(Port port) {
    this.port = port;
  }

  public Port port() {
    return port;
  }

  public Gate link() {
    return link;
  }

  public Gate gate() {
    return gate;
  }

  /** Says that only the processes of the session that made it can touch it. */
  public synchronized void makePrivate() {
    privateTo = home;
  }

  public boolean isPrivateTo(Object session) {
    return privateTo == session;
  }

  /**
   * False, with nothing changed, if the channel has been used. Takes that only wait are no use of
   * it, since a service starts its workers before anyone can link their channel.
   *
   * @param vouchedFor the session for which the user says that the channel is private, or null
   */
  public boolean linkTo(Gate newLink, boolean monitored, Object vouchedFor, Deferred deferred) {
    synchronized (this) {
      if (used) {
        return false;
      }
      if (vouchedFor != null) {
        privateTo = vouchedFor;
      }
      setLink(newLink, monitored);
      enrolTakers(deferred);
    }
    deferred.runDeferred();
    return true;
  }

  /**
   * Like {@link #linkTo}, for a channel inside a message that is being committed. The caller holds
   * a monitor's lock, so it must not wait for this channel's. Whoever gets the message sees the
   * link, through the lock of the channel that carries it.
   */
  public boolean linkInCommit(Gate newLink, Deferred deferred) {
    if (used) {
      return false;
    }
    setLink(newLink, true);
    deferred.defer(
        () -> {
          synchronized (this) {
            enrolTakers(deferred);
          }
          deferred.runDeferred();
        });
    return true;
  }

  private void setLink(Gate newLink, boolean monitored) {
    link = newLink;
    gate = monitored ? newLink : null;
    if (monitored && intake == Intake.DIRECT && buffer != null && buffer.transduces()) {
      Screen screen = new Screen(this);
      buffer.screen(screen);
      intake = screen;
    }
  }

  private void enrolTakers(Deferred deferred) {
    enrolled = false;
    if (takes.purge() > 0) {
      enrol(deferred);
      if (isStopped()) {
        wakeAll(takes, null, deferred);
      }
    }
  }

  /** Gives true, false if the channel is closed, or PENDING. */
  public Object put(Object value, Party putter, Deferred deferred) {
    if (value == null) {
      throw new IllegalArgumentException("Can't put nil on channel");
    }
    try {
      synchronized (this) {
        return putLocked(value, putter, deferred);
      }
    } finally {
      deferred.runDeferred();
    }
  }

  /** Gives a value, null if the channel is closed and drained, or PENDING. */
  public Object take(Party taker, Deferred deferred) {
    try {
      synchronized (this) {
        return takeLocked(taker, deferred);
      }
    } finally {
      deferred.runDeferred();
    }
  }

  /** False if the monitor refused this close. */
  public boolean close(Deferred deferred) {
    try {
      synchronized (this) {
        deferred.closeRefused = false;
        closeLocked(deferred);
        return !deferred.closeRefused;
      }
    } finally {
      deferred.runDeferred();
    }
  }

  /** Gives a process's result channel its value, unless that is null, and closes it. */
  public void deliver(Object value, Deferred deferred) {
    try {
      synchronized (this) {
        boolean accepts = value != null && !closed && !isStopped();
        if (accepts && allows(Action.SEND, value, null, null, deferred)) {
          buffer.add(value);
          serveTakers(deferred);
        }
        closeLocked(deferred);
      }
    } finally {
      deferred.runDeferred();
    }
  }

  public synchronized boolean isClosed() {
    return closed || isStopped();
  }

  /** Puts the channel behind a gate that has stopped, unless its own has. */
  public void stopWith(Gate stopped, Deferred deferred) {
    synchronized (this) {
      if (!isStopped()) {
        gate = stopped;
      }
    }
    releaseWaiters(deferred);
  }

  public void markAsResult() {
    holdsResult = true;
  }

  public boolean holdsResult() {
    return holdsResult;
  }

  /** The process whose result it holds has thrown. */
  public void noteLostResult() {
    resultIsLost = true;
  }

  /** True if a nil from it is the value that a process returned. */
  public boolean holdsReturnedValue() {
    return holdsResult && !resultIsLost;
  }

  /** Has the task run whenever a put waits, from now until someone offers a take. */
  public void noteReaderGone(Runnable onPutWaits, Deferred deferred) {
    synchronized (this) {
      if (takes.purge() == 0) {
        onOrphanedPut = onPutWaits;
        if (puts.purge() > 0) {
          deferred.defer(onPutWaits);
        }
      }
    }
    deferred.runDeferred();
  }

  /** If there has been no take since its reader went, puts find it closed in place of waiting. */
  public void refuseIfUnread(Deferred deferred) {
    synchronized (this) {
      if (onOrphanedPut != null) {
        refusesOrphanedPuts = true;
        wakeAll(puts, Boolean.FALSE, deferred);
      }
    }
    deferred.runDeferred();
  }

  public synchronized int unread() {
    return buffer == null || link != null && !link.countsUnread() ? 0 : buffer.unread();
  }

  public synchronized List<Party> waiting(boolean toPut) {
    List<Party> parties = new ArrayList<>();
    (toPut ? puts : takes).active().forEach(waiter -> parties.add(waiter.party));
    return parties;
  }

  /** Wakes every waiter as if the channel were closed and empty. */
  public void releaseWaiters(Deferred deferred) {
    synchronized (this) {
      wakeAll(puts, Boolean.FALSE, deferred);
      wakeAll(takes, null, deferred);
    }
    deferred.runDeferred();
  }

  /** True if it has neither waiters to wake nor messages to account for. It will enrol again. */
  synchronized boolean unenrolIfIdle() {
    enrolled = puts.purge() + takes.purge() > 0 || unread() > 0;
    return !enrolled;
  }

  private Object putLocked(Object value, Party putter, Deferred deferred) {
    if (closed || isStopped()) {
      return putter.claim() ? Boolean.FALSE : PENDING;
    }
    if (buffer != null && !buffer.isFull()) {
      if (!putter.claim()) {
        return PENDING;
      }
      Intake.Result result = intake.put(this, value, putter, deferred);
      if (result == Intake.Result.REFUSED) {
        return Boolean.FALSE;
      }
      afterPut(result == Intake.Result.SATISFIED, deferred);
      return Boolean.TRUE;
    }
    Waiter taker = takes.claimWith(putter);
    if (taker == null) {
      return await(putter, value, deferred);
    }
    deferred.wakeLater(taker);
    boolean allowed = allows(Action.SYNC, value, putter, taker.party, deferred);
    taker.result = allowed ? value : null;
    return allowed;
  }

  private void afterPut(boolean satisfied, Deferred deferred) {
    serveTakers(deferred);
    if (satisfied) {
      closeEarly(deferred);
    } else if (gate != null && !enrolled && gate.countsUnread()) {
      enrol(deferred);
    }
  }

  private Object takeLocked(Party taker, Deferred deferred) {
    if (onOrphanedPut != null) {
      onOrphanedPut = null;
      refusesOrphanedPuts = false;
    }
    if (isStopped()) {
      return taker.claim() ? null : PENDING;
    }
    if (hasMessage()) {
      if (!taker.claim()) {
        return PENDING;
      }
      if (countedPuts != null) {
        forgetWithdrawnPuts(deferred);
      }
      Object value = dequeue(taker, deferred);
      admitPutters(deferred);
      if (countedPuts != null) {
        forgetWithdrawnPuts(deferred);
      }
      return value;
    }
    Waiter putter = puts.claimWith(taker);
    if (putter != null) {
      deferred.wakeLater(putter);
      boolean allowed = allows(Action.SYNC, putter.offer, putter.party, taker, deferred);
      putter.result = allowed;
      return allowed ? putter.offer : null;
    }
    if (!closed) {
      return await(taker, null, deferred);
    }
    if (!taker.claim()) {
      return PENDING;
    }
    if (buffer != null) {
      intake.flush(this, deferred);
    }
    return hasMessage() ? dequeue(taker, deferred) : null;
  }

  private void closeLocked(Deferred deferred) {
    if (closed || isStopped() || !intake.allowsClose(this, deferred)) {
      return;
    }
    closed = true;
    if (buffer != null) {
      if (puts.purge() == 0) {
        intake.flush(this, deferred);
      }
      serveTakers(deferred);
      buffer.close();
    }
    wakeAll(takes, null, deferred);
  }

  /** Their messages can still be taken, so to the protocol they come before the close. */
  void countWaitingPuts(Deferred deferred) {
    if (gate == null || buffer == null) {
      return;
    }
    for (Waiter putter : puts.active()) {
      if (gate.countEarly(putter.offer, putter.party, deferred) != Gate.EarlySend.COUNTED) {
        return;
      }
      putter.counted = true;
      if (countedPuts == null) {
        countedPuts = new ArrayList<>();
      }
      countedPuts.add(putter);
    }
  }

  private void forgetWithdrawnPuts(Deferred deferred) {
    for (Waiter putter : List.copyOf(countedPuts)) {
      if (!putter.party.isActive()) {
        countedPuts.remove(putter);
        gate.settleCounted(putter.party, false, deferred);
      }
    }
  }

  /** The transducer is done: waiting puts succeed, and their values are dropped. */
  private void closeEarly(Deferred deferred) {
    wakeAll(puts, Boolean.TRUE, deferred);
    closeLocked(deferred);
  }

  private void serveTakers(Deferred deferred) {
    Waiter taker;
    while (hasMessage() && (taker = takes.claim()) != null) {
      deferred.wakeLater(taker);
      taker.result = dequeue(taker.party, deferred);
    }
  }

  private void admitPutters(Deferred deferred) {
    Waiter putter;
    while (!buffer.isFull() && (putter = puts.claim()) != null) {
      deferred.wakeLater(putter);
      if (putter.counted) {
        countedPuts.remove(putter);
        gate.settleCounted(putter.party, true, deferred);
      }
      putter.result = true;
      Intake.Result result =
          putter.counted
              ? Intake.Result.of(buffer.add(putter.offer))
              : intake.put(this, putter.offer, putter.party, deferred);
      if (result == Intake.Result.REFUSED) {
        putter.result = false;
      } else if (result == Intake.Result.SATISFIED) {
        closeEarly(deferred);
      }
    }
  }

  private Object dequeue(Party taker, Deferred deferred) {
    Object value = buffer.remove();
    // A promise buffer that was closed empty holds nil, and taking that is no action.
    return value != null && (gate == null || gate.allowsTake(value, taker, deferred))
        ? value
        : null;
  }

  private Object await(Party party, Object offer, Deferred deferred) {
    if (!party.mayWait() || !party.isActive()) {
      return PENDING;
    }
    boolean isPut = offer != null;
    if (isPut && refusesOrphanedPuts) {
      return party.claim() ? Boolean.FALSE : PENDING;
    } else if (isPut && onOrphanedPut != null) {
      deferred.defer(onOrphanedPut);
    }
    enrol(deferred);
    // A gate that stopped before the enrolment will not come back to wake this party.
    if (isStopped()) {
      return isPut ? putLocked(offer, party, deferred) : takeLocked(party, deferred);
    }
    used |= isPut;
    if (!(isPut ? puts : takes).add(new Waiter(this, party, offer))) {
      throw new AssertionError(
          "No more than "
              + WaitQueue.LIMIT
              + (isPut ? " pending puts" : " pending takes")
              + " are allowed on a single channel. Wait for some to finish before starting more.");
    }
    return PENDING;
  }

  private void wakeAll(WaitQueue queue, Object result, Deferred deferred) {
    for (Waiter waiter = queue.claim(); waiter != null; waiter = queue.claim()) {
      waiter.result = result;
      deferred.wakeLater(waiter);
    }
  }

  boolean allows(Action action, Object payload, Party actor, Party peer, Deferred deferred) {
    used = true;
    return gate == null || gate.allows(action, payload, actor, peer, deferred);
  }

  void noteUse() {
    used = true;
  }

  void enrol(Deferred deferred) {
    if (gate != null && !enrolled) {
      enrolled = true;
      gate.enrol(this, deferred);
    }
  }

  private boolean hasMessage() {
    return buffer != null && buffer.size() > 0;
  }

  private boolean isStopped() {
    return gate != null && gate.isStopped();
  }
}
