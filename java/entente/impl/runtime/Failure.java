package entente.impl.runtime;

import clojure.lang.ExceptionInfo;
import clojure.lang.IPersistentMap;
import java.util.concurrent.atomic.AtomicBoolean;

/** What stopped a session or a monitor. Every party throws the same one. */
public final class Failure extends ExceptionInfo {
  private static final long serialVersionUID = 1L;

  private final AtomicBoolean reported = new AtomicBoolean();

  public Failure(String message, IPersistentMap data, Throwable cause) {
    super(message, data, cause);
  }

  /** True for the first caller only, whose job it is to let the user know. */
  public boolean claimReport() {
    return !reported.getAndSet(true);
  }

  /** Leaves out the data, in which a payload may be endless. */
  @Override
  public String toString() {
    return getClass().getName() + ": " + getMessage();
  }
}
