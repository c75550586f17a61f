package entente.impl.bridge;

import java.lang.ref.Cleaner;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Owns a value in the native library. It frees the value when it is closed or collected, but never
 * while a native call is using it.
 */
public final class Handle implements AutoCloseable {
  private static final Cleaner CLEANER = Cleaner.create();
  private static final int CLOSED = Integer.MIN_VALUE;

  private final long address;
  private final Cleaner.Cleanable cleanable;

  /** The number of calls under way, with the sign bit set once closed. */
  private final AtomicInteger calls = new AtomicInteger();

  public Handle(long address) {
    if (address == 0) {
      throw new IllegalArgumentException("A handle needs an address.");
    }
    this.address = address;
    this.cleanable = CLEANER.register(this, new Free(address));
  }

  /** A lambda would slow down the first session, which would have to link it. */
  private static final class Free implements Runnable {
    private final long address;

    Free(long address) {
      this.address = address;
    }

    @Override
    public void run() {
      Native.free(address);
    }
  }

  /** The address, valid until the matching {@link #release}, whatever other threads do. */
  public long acquire() {
    int seen;
    do {
      seen = calls.get();
      requireOpen(seen);
    } while (!calls.compareAndSet(seen, seen + 1));
    return address;
  }

  public void release() {
    if (calls.decrementAndGet() == CLOSED) {
      cleanable.clean();
    }
    java.lang.ref.Reference.reachabilityFence(this);
  }

  /**
   * The address, at no cost, for a caller that rules out a concurrent {@link #close} and puts a
   * reachability fence after its call.
   */
  public long address() {
    requireOpen(calls.get());
    return address;
  }

  public boolean isClosed() {
    return calls.get() < 0;
  }

  /** Frees the value now, or when the last call under way returns. Closing twice is harmless. */
  @Override
  public void close() {
    if (calls.getAndUpdate(seen -> seen | CLOSED) == 0) {
      cleanable.clean();
    }
  }

  private static void requireOpen(int calls) {
    if (calls < 0) {
      throw new IllegalStateException("This native handle is closed.");
    }
  }
}
