package entente.impl.runtime.sessions;

import java.util.List;

/**
 * Ends a session whose awaited process waits for ever in a function that was passed in.
 *
 * <p>A proof takes such a function to return, and with checks left out no monitor can say whether
 * the protocol may end. So the checker is asked, but only once a process has waited for an outsider
 * and outlived the body. Few sessions get that far.
 */
final class UnseenWaits {
  /** Most such waits end sooner, and a busy session is looked at no more often. */
  private static final int PATIENCE_MILLISECONDS = 250;

  private final Scope scope;
  private final Standstill standstill;
  private boolean isPending;

  UnseenWaits(Scope scope, Standstill standstill) {
    this.scope = scope;
    this.standstill = standstill;
  }

  /** A process has begun to wait, or has ended, after the body was done. */
  void lookSoon() {
    if (!setPending(true)) {
      Clock.after(PATIENCE_MILLISECONDS, this::look);
    }
  }

  private synchronized boolean setPending(boolean pending) {
    boolean before = isPending;
    isPending = pending;
    return before;
  }

  /** Where the answer can never be yes, this stays pending and so does not run again. */
  private void look() {
    if (!scope.isStopped() && !scope.hasEnded() && scope.owner().mayWaitUnseen()) {
      setPending(false);
      standstill.ifStranded(this::mayLeave, scope::end);
    }
  }

  /** The checker has not explored what an observed session does after a fault. */
  private boolean mayLeave(List<Operation> waits) {
    return !scope.hasFaults()
        && waits.stream().allMatch(Operation::isOnUnlinkedPorts)
        && scope.owner().mayEnd()
        && scope.owner().mayLeave(scope.processes());
  }
}
