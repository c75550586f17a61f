package entente.impl.bridge;

import clojure.lang.BigInt;
import clojure.lang.Keyword;
import clojure.lang.Util;
import java.math.BigInteger;
import java.util.Arrays;
import java.util.Map;

/**
 * One conversation of a service: the run of a per-key's body for one key. The protocol itself is a
 * run too, the root, which has no key. The core knows a run's state, and this has its values.
 */
public final class Run {
  static final int NOT_OPEN = -1;

  /** The id of an open run that the core does not know of. See {@link KnownConversations}. */
  static final int UNTOLD = -2;

  /** Compares a key as Clojure's = does. */
  private static final class Equivalent {
    final Object key;
    final int hash;

    Equivalent(Object key) {
      this.key = key;
      this.hash = Util.hasheq(key);
    }

    @Override
    public int hashCode() {
      return hash;
    }

    @Override
    public boolean equals(Object other) {
      return other instanceof Equivalent && Util.equiv(key, ((Equivalent) other).key);
    }
  }

  /** Null for the root. */
  public final Object key;

  /** The time of its first message, which the monitor's owner keeps here. */
  public long started;

  /** Its recent actions, which the monitor's owner keeps here. */
  public Object history;

  final Object tableKey;
  int id = NOT_OPEN;

  /** The open runs of its per-key. It stays null if the run never starts. */
  Map<Object, Run> group;

  /** While it is untold: how far it has come, and its place among such runs. */
  KnownConversations.Point point;

  int untoldAt;

  /** While it is untold: the number of the channel that it has linked, and when its clock began. */
  int channel = ServiceStepper.SHARED;

  long clockStarted;

  private Object[] slots = BaseStepper.NO_VALUES;

  Run(Object key) {
    this.key = key;
    this.tableKey = key == null ? null : tableKey(key);
  }

  public boolean isOpen() {
    return id != NOT_OPEN;
  }

  /** The key in a form whose equals and hashCode agree with Clojure's =. */
  static Object tableKey(Object key) {
    if (key instanceof Long || key instanceof String || key instanceof Keyword) {
      return key;
    }
    boolean fitsLong =
        key instanceof Integer
            || key instanceof Short
            || key instanceof Byte
            || key instanceof BigInt && ((BigInt) key).bipart == null
            || key instanceof BigInteger && ((BigInteger) key).bitLength() < Long.SIZE;
    return fitsLong ? (Object) ((Number) key).longValue() : new Equivalent(key);
  }

  Object payload(int slot) {
    return slot < slots.length ? slots[slot] : null;
  }

  void keep(int slot, Object payload) {
    if (slot >= slots.length) {
      if (payload == null) {
        return;
      }
      slots = Arrays.copyOf(slots, 2 * slot + 2);
    }
    slots[slot] = payload;
  }

  /** A reply channel may outlive its run, and must not keep the run's payloads alive. */
  void end() {
    id = NOT_OPEN;
    slots = BaseStepper.NO_VALUES;
  }
}
