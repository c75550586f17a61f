package entente.impl.runtime.sessions;

import entente.impl.runtime.channels.Channel;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Lets the children of one process outlive a failure until that process has ended.
 *
 * <p>Cleanup often needs a worker that its process started: it closes the worker's input and waits
 * for it, or sends it a rollback. So a failure stops parents before their children. {@link
 * Shutdown} limits how long that may take.
 *
 * <p>The children hold this and not their parent, so that an abandoned parent can be collected.
 */
final class Reprieve {
  /** The children that have been let off, and so must be told when that ends. */
  private Set<Proc> spared = Set.of();

  private Channel awaitedResult;
  private boolean over;
  private volatile boolean parentHasClosed;

  /** True if the child may go on for now. */
  synchronized boolean covers(Proc child) {
    if (over || awaitedResult != null && awaitedResult == child.result) {
      return false;
    }
    if (spared.isEmpty()) {
      spared = new HashSet<>();
    }
    spared.add(child);
    return true;
  }

  /** The parent has ended, so its children are stopped. */
  void end() {
    synchronized (this) {
      over = true;
    }
    review();
  }

  /** The parent waits for this result before it meets the failure, so that child stops first. */
  void exclude(Channel result) {
    synchronized (this) {
      awaitedResult = result;
    }
    review();
  }

  void noteClose() {
    parentHasClosed = true;
  }

  /** Until then, a channel that a child finds closed was cut short by the failure itself. */
  boolean parentHasClosed() {
    return parentHasClosed;
  }

  private void review() {
    List<Proc> children;
    synchronized (this) {
      if (spared.isEmpty()) {
        return;
      }
      children = new ArrayList<>(spared);
      spared = Set.of();
    }
    children.forEach(Proc::abortWait);
  }
}
