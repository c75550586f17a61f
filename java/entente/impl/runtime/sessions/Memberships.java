package entente.impl.runtime.sessions;

import java.lang.ref.WeakReference;
import java.util.Collections;
import java.util.Set;
import java.util.WeakHashMap;

/**
 * The monitors whose channels one process or thread has used. They are held weakly, since a
 * server's loop may meet millions.
 */
final class Memberships {
  private final boolean countsAsThread;
  private Set<Scope> scopes = Set.of();
  private WeakReference<Scope> latest;

  Memberships(boolean countsAsThread) {
    this.countsAsThread = countsAsThread;
  }

  void add(Scope scope) {
    if (latest == null) {
      scopes = Collections.newSetFromMap(new WeakHashMap<>(2));
    } else if (latest.get() == scope) {
      return;
    }
    latest = scope.weakly();
    if (scopes.add(scope) && scope.headcount != null && countsAsThread) {
      scope.headcount.threadJoins();
    }
  }

  Set<Scope> scopes() {
    return scopes;
  }

  void leaveAll() {
    for (Scope scope : scopes) {
      if (scope.headcount != null && countsAsThread) {
        scope.headcount.threadLeaves();
      }
    }
  }
}
