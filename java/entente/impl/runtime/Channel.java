package entente.impl.runtime;

import clojure.lang.Keyword;
import entente.impl.runtime.WaitQueue.Waiter;
import java.util.ArrayList;
import java.util.List;

/**
 * A core.async channel whose commits can be refused.
 *
 * <p>A commit claims its parties and steps the monitor under the channel's lock, and wakes no one
 * until the lock is released, so the monitor sees the real order. A refusal stops the scope, and
 * to every party a channel of a stopped scope is closed and empty.
 */
public final class Channel {
  /** The result of an operation that did not commit here and now. */
  public static final Object PENDING = new Object();

  private static final Keyword SYNC = Keyword.intern("sync");
  private static final Keyword SEND = Keyword.intern("send");
  private static final Keyword RECEIVE = Keyword.intern("receive");
  private static final Keyword CLOSE = Keyword.intern("close");

  /** Null if the channel is unbuffered. */
  public final Buffer store;

  private final WaitQueue puts = new WaitQueue();
  private final WaitQueue takes = new WaitQueue();
  private Port port;
  private Scope scope;
  private Link link;

  /** No outsider can touch this channel, so a wait on it can be part of a deadlock. */
  private boolean hidden;

  private boolean closed;
  private boolean used;
  private boolean enrolled;

  public Channel(Buffer store, Scope scope, boolean hidden) {
    this.store = store;
    this.scope = scope;
    this.hidden = hidden;
  }

  public void setPort(Port port) {
    this.port = port;
  }

  public Port port() {
    return port;
  }

  public Scope scope() {
    return scope;
  }

  public Link link() {
    return link;
  }

  public synchronized void hide() {
    hidden = true;
  }

  boolean isHiddenIn(Scope session) {
    return hidden && scope == session;
  }

  /** Moves the channel to the link's scope. False, with nothing changed, if it has been used. */
  public synchronized boolean linkTo(Link newLink, boolean vouched) {
    if (used) {
      return false;
    }
    hidden = vouched || isHiddenIn(newLink.scope);
    scope = newLink.scope;
    link = newLink;
    return true;
  }

  /** Gives true, false if the channel is closed, or PENDING. */
  public Object put(Object value, Party putter, Context context) {
    if (value == null) {
      throw new IllegalArgumentException("Can't put nil on channel");
    }
    try {
      synchronized (this) {
        noteParty(context);
        return putLocked(value, putter, context);
      }
    } finally {
      context.runDeferred();
    }
  }

  /** Gives a value, null if the channel is closed and drained, or PENDING. */
  public Object take(Party taker, Context context) {
    try {
      synchronized (this) {
        noteParty(context);
        return takeLocked(taker, context);
      }
    } finally {
      context.runDeferred();
    }
  }

  /** False if the monitor refused. */
  public boolean close(Context context) {
    try {
      synchronized (this) {
        noteParty(context);
        return closeLocked(context);
      }
    } finally {
      context.runDeferred();
    }
  }

  /** Gives a process's result channel its value, unless that is null, and closes it. */
  public void deliver(Object value) {
    Context context = Context.current();
    try {
      synchronized (this) {
        boolean accepts = value != null && !closed && !isStopped();
        if (accepts && allows(SEND, value, null, null, context)) {
          store.add(value);
          serveTakers(context);
        }
        closeLocked(context);
      }
    } finally {
      context.runDeferred();
    }
  }

  public synchronized boolean isClosed() {
    return closed || isStopped();
  }

  /** Ends the channel with another scope's failure, unless it has a failure of its own. */
  public void stopWith(Scope stopped) {
    synchronized (this) {
      if (!isStopped()) {
        scope = stopped;
      }
    }
    releaseWaiters();
  }

  public synchronized int unread() {
    return store == null ? 0 : store.unread();
  }

  public synchronized List<Party> waiting(boolean toPut) {
    List<Party> parties = new ArrayList<>();
    (toPut ? puts : takes).addPartiesTo(parties);
    return parties;
  }

  /** Wakes every waiter as if the channel were closed and empty. */
  void releaseWaiters() {
    Context context = Context.current();
    synchronized (this) {
      wakeAll(puts, Boolean.FALSE, context);
      wakeAll(takes, null, context);
    }
    context.runDeferred();
  }

  /** Leaves the scope's roll if it has neither waiters to wake nor messages to account for. */
  synchronized boolean leaveRollIfIdle() {
    enrolled = puts.purge() + takes.purge() > 0 || link != null && unread() > 0;
    return !enrolled;
  }

  private Object putLocked(Object value, Party putter, Context context) {
    if (closed || isStopped()) {
      return putter.claim() ? Boolean.FALSE : PENDING;
    }
    if (store != null && !store.isFull()) {
      if (!putter.claim()) {
        return PENDING;
      }
      if (!allows(SEND, value, putter, null, context)) {
        return Boolean.FALSE;
      }
      boolean satisfied = store.add(value);
      serveTakers(context);
      if (satisfied) {
        closeEarly(context);
      } else if (link != null) {
        enrol(context);
      }
      return Boolean.TRUE;
    }
    Waiter taker = takes.claimWith(putter);
    if (taker == null) {
      return await(putter, value, context);
    }
    context.wakeLater(taker);
    boolean allowed = allows(SYNC, value, putter, taker.party, context);
    taker.result = allowed ? value : null;
    return allowed;
  }

  private Object takeLocked(Party taker, Context context) {
    if (isStopped()) {
      return taker.claim() ? null : PENDING;
    }
    if (hasMessage()) {
      if (!taker.claim()) {
        return PENDING;
      }
      Object value = dequeue(taker, context);
      admitPutters(context);
      return value;
    }
    Waiter putter = puts.claimWith(taker);
    if (putter != null) {
      context.wakeLater(putter);
      boolean allowed = allows(SYNC, putter.offer, putter.party, taker, context);
      putter.result = allowed;
      return allowed ? putter.offer : null;
    }
    if (!closed) {
      return await(taker, null, context);
    }
    if (!taker.claim()) {
      return PENDING;
    }
    if (store != null) {
      store.flush();
    }
    return hasMessage() ? dequeue(taker, context) : null;
  }

  private boolean closeLocked(Context context) {
    if (closed || isStopped()) {
      return true;
    }
    if (!allows(CLOSE, null, null, null, context)) {
      return false;
    }
    closed = true;
    if (store != null) {
      if (puts.purge() == 0) {
        store.flush();
      }
      serveTakers(context);
      store.close();
    }
    wakeAll(takes, null, context);
    return true;
  }

  /** The transducer is done: waiting puts succeed, and their values are dropped. */
  private void closeEarly(Context context) {
    wakeAll(puts, Boolean.TRUE, context);
    closeLocked(context);
  }

  private void serveTakers(Context context) {
    Waiter taker;
    while (hasMessage() && (taker = takes.claim()) != null) {
      context.wakeLater(taker);
      taker.result = dequeue(taker.party, context);
    }
  }

  private void admitPutters(Context context) {
    Waiter putter;
    while (!store.isFull() && (putter = puts.claim()) != null) {
      context.wakeLater(putter);
      boolean allowed = allows(SEND, putter.offer, putter.party, null, context);
      putter.result = allowed;
      if (allowed && store.add(putter.offer)) {
        closeEarly(context);
      }
    }
  }

  private Object dequeue(Party taker, Context context) {
    Object value = store.remove();
    // A promise buffer that was closed empty holds nil, and taking that is no action.
    return value != null && allows(RECEIVE, null, taker, null, context) ? value : null;
  }

  private Object await(Party party, Object offer, Context context) {
    if (!party.mayWait() || !party.isActive()) {
      return PENDING;
    }
    boolean isPut = offer != null;
    enrol(context);
    // A scope that stopped before the enrolment will not come back to wake this party.
    if (isStopped()) {
      return isPut ? putLocked(offer, party, context) : takeLocked(party, context);
    }
    used = true;
    if (!(isPut ? puts : takes).add(new Waiter(this, party, offer))) {
      throw new AssertionError(
          "No more than "
              + WaitQueue.LIMIT
              + (isPut ? " pending puts" : " pending takes")
              + " are allowed on a single channel. Wait for some to finish before starting more.");
    }
    return PENDING;
  }

  private void wakeAll(WaitQueue queue, Object result, Context context) {
    for (Waiter waiter = queue.claim(); waiter != null; waiter = queue.claim()) {
      waiter.result = result;
      context.wakeLater(waiter);
    }
  }

  private boolean allows(Keyword kind, Object payload, Party actor, Party peer, Context context) {
    used = true;
    return link == null || link.allows(kind, payload, actor, peer, context);
  }

  private void enrol(Context context) {
    if (!enrolled && scope != null) {
      enrolled = true;
      scope.roll.add(this, context);
    }
  }

  private void noteParty(Context context) {
    if (link != null && context.process != null && link.scope.tracksParties()) {
      context.process.takePartIn(link.scope);
    }
  }

  private boolean hasMessage() {
    return store != null && store.size() > 0;
  }

  private boolean isStopped() {
    return scope != null && scope.isStopped();
  }
}
