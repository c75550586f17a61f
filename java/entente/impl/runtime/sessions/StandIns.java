package entente.impl.runtime.sessions;

import clojure.lang.Fn;
import java.util.Collections;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.concurrent.Executor;

/**
 * The functions that a simulation puts into core.async's vars while it runs. Each does what its
 * original does, so a proof that rests on such a var still holds.
 */
public final class StandIns {
  private static final Map<Object, Object> ORIGINALS =
      Collections.synchronizedMap(new WeakHashMap<>());

  private StandIns() {}

  public static void register(Object standIn, Object original) {
    ORIGINALS.put(standIn, original);
  }

  /** The function that this one stands in for, or else its argument. */
  public static Object original(Object root) {
    // The hash of any other value, such as a lazy seq, may be dear.
    boolean mayStandIn = root instanceof Fn || root instanceof Executor;
    return mayStandIn ? ORIGINALS.getOrDefault(root, root) : root;
  }

  /** True if a var that had the one root, and now has the other, still does the same. */
  public static boolean areSame(Object root, Object other) {
    return root == other || original(root) == original(other);
  }
}
