package entente.impl.runtime.monitors;

import entente.impl.bridge.Run;
import entente.impl.bridge.ServiceStepper;
import entente.impl.bridge.Stepper;
import entente.impl.runtime.channels.Action;
import entente.impl.runtime.channels.Buffer;
import entente.impl.runtime.channels.Deferred;
import entente.impl.runtime.channels.Party;
import java.util.ArrayDeque;
import java.util.IdentityHashMap;
import java.util.Iterator;
import java.util.Map;

/**
 * A channel's place in the protocol of a service. It remembers which run each message in the buffer
 * belongs to, since a take has no payload to tell that. The channel's lock guards it.
 */
public final class ServiceLink extends Link {
  /** A message in the buffer. It has no run if its take is no action. */
  private static final class Queued {
    final Object value;
    final Run run;

    Queued(Object value, Run run) {
      this.value = value;
      this.run = run;
    }
  }

  /** Stands for a message that entered the buffer while none was being tracked. */
  private static final Queued EARLIER = new Queued(null, null);

  /** The run whose via linked the channel, or null. */
  final Run owner;

  final int number;

  private final ServiceGuard service;
  private final Buffer buffer;

  /** Either empty, or one entry for each message in the buffer, oldest first. */
  private ArrayDeque<Queued> queued;

  /** The puts that were counted at the close, and have not entered the buffer. */
  private Map<Party, Queued> counted;

  /** The link of a channel that all runs share. */
  public ServiceLink(
      ServiceGuard guard, String from, String to, Stepper.Port port, Buffer buffer) {
    this(guard, from, to, port, buffer, null, ServiceStepper.SHARED);
  }

  ServiceLink(
      ServiceGuard guard,
      String from,
      String to,
      Stepper.Port port,
      Buffer buffer,
      Run owner,
      int number) {
    super(guard, from, to, port);
    this.service = guard;
    this.buffer = buffer;
    this.owner = owner;
    this.number = number;
  }

  @Override
  public boolean allows(Action action, Object payload, Party actor, Party peer, Deferred deferred) {
    return service.allows(this, action, payload, null, actor, peer, deferred);
  }

  @Override
  public boolean allowsTake(Object value, Party taker, Deferred deferred) {
    Run run = queued == null ? null : dequeue(value);
    return run == null || service.allows(this, Action.RECEIVE, null, run, taker, null, deferred);
  }

  /** The protocol itself says whether a message must be taken. */
  @Override
  public boolean countsUnread() {
    return false;
  }

  @Override
  public EarlySend countEarly(Object payload, Party putter, Deferred deferred) {
    return service.countEarly(this, payload, putter, deferred);
  }

  @Override
  public void settleCounted(Party putter, boolean entered, Deferred deferred) {
    Queued message = counted.remove(putter);
    if (entered) {
      enqueue(message.value, message.run);
    } else if (message.run != null) {
      service.withdraw(this, message.run, deferred);
    }
  }

  void noteCounted(Party putter, Object value, Run run) {
    if (counted == null) {
      counted = new IdentityHashMap<>();
    }
    counted.put(putter, new Queued(value, run));
  }

  /** The message is about to enter the buffer. */
  void enqueue(Object value, Run run) {
    if (queued != null && !queued.isEmpty()) {
      forgetDropped(buffer.size());
    } else if (run == null) {
      return;
    } else {
      queued = queued == null ? new ArrayDeque<>(2) : queued;
      for (int ahead = buffer.size(); ahead > 0; ahead--) {
        queued.add(EARLIER);
      }
    }
    queued.add(new Queued(value, run));
  }

  /** The message has just left the buffer. It is the oldest, except in a user's buffer. */
  private Run dequeue(Object value) {
    forgetDropped(buffer.size() + 1);
    Queued oldest = queued.peekFirst();
    if (oldest != null && (oldest.value == value || oldest == EARLIER)) {
      return queued.removeFirst().run;
    }
    for (Iterator<Queued> all = queued.iterator(); all.hasNext(); ) {
      Queued message = all.next();
      if (message.value == value) {
        all.remove();
        return message.run;
      }
    }
    return null;
  }

  private void forgetDropped(int kept) {
    while (queued.size() > kept) {
      if (buffer.dropsOldest()) {
        queued.removeFirst();
      } else {
        queued.removeLast();
      }
    }
  }
}
