package entente.impl.runtime.sessions;

import clojure.lang.APersistentMap;
import clojure.lang.ExceptionInfo;
import clojure.lang.IMapEntry;
import clojure.lang.IPersistentCollection;
import clojure.lang.IPersistentMap;
import clojure.lang.ISeq;
import clojure.lang.Keyword;
import java.util.Iterator;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Makes and recognises the exceptions that stop a session or a monitor.
 *
 * <p>A failure is a plain ExceptionInfo, since programs compare its class. What sets it apart is
 * its data: a map whose text leaves out the payloads, as one of them may be an endless seq.
 */
public final class Failures {
  private Failures() {}

  public static ExceptionInfo create(String message, IPersistentMap data, Throwable cause) {
    return new ExceptionInfo(message, new Data(data), cause);
  }

  public static boolean isFailure(Throwable thrown) {
    return thrown instanceof ExceptionInfo && ((ExceptionInfo) thrown).data instanceof Data;
  }

  /** True for the first caller only, whose job it is to let the user know. */
  public static boolean claimReport(ExceptionInfo failure) {
    return !((Data) failure.data).reported.getAndSet(true);
  }

  @SuppressWarnings("serial")
  private static final class Data extends APersistentMap implements clojure.lang.IObj {
    private static final Keyword REASON = Keyword.intern("reason");

    private final IPersistentMap map;
    private final AtomicBoolean reported = new AtomicBoolean();

    Data(IPersistentMap map) {
      this.map = map;
    }

    @Override
    public String toString() {
      return "{:reason " + map.valAt(REASON) + ", ...}";
    }

    @Override
    public IPersistentMap meta() {
      return null;
    }

    @Override
    public clojure.lang.IObj withMeta(IPersistentMap meta) {
      return ((clojure.lang.IObj) map).withMeta(meta);
    }

    @Override
    public boolean containsKey(Object key) {
      return map.containsKey(key);
    }

    @Override
    public IMapEntry entryAt(Object key) {
      return map.entryAt(key);
    }

    @Override
    public Object valAt(Object key) {
      return map.valAt(key);
    }

    @Override
    public Object valAt(Object key, Object notFound) {
      return map.valAt(key, notFound);
    }

    @Override
    public IPersistentMap assoc(Object key, Object value) {
      return map.assoc(key, value);
    }

    @Override
    public IPersistentMap assocEx(Object key, Object value) {
      return map.assocEx(key, value);
    }

    @Override
    public IPersistentMap without(Object key) {
      return map.without(key);
    }

    @Override
    public int count() {
      return map.count();
    }

    @Override
    public IPersistentCollection empty() {
      return map.empty();
    }

    @Override
    public ISeq seq() {
      return map.seq();
    }

    @Override
    public Iterator<?> iterator() {
      return map.iterator();
    }
  }
}
