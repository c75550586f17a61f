package entente.impl.runtime.sessions;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Predicate;

/** Decides what it means that all of a session's processes wait: its end, a deadlock or neither. */
final class Standstill {
  /** core.async forgets a timeout just before it closes it, so a wait must outlast that moment. */
  private static final int TIMEOUT_MILLISECONDS = 5;

  /** How long an outsider that the checker did not foresee gets to show itself. */
  private static final int OUTSIDER_MILLISECONDS = 1000;

  private final Scope scope;
  private final AtomicBoolean endPending = new AtomicBoolean();

  Standstill(Scope scope) {
    this.scope = scope;
  }

  void examine(long counts) {
    if (scope.isStopped() || scope.hasEnded()) {
      return;
    }
    if (ProcessTable.noneBusy(counts) && scope.owner().mayEnd()) {
      if (scope.processes.onForeignPorts.get() > 0) {
        if (!endPending.getAndSet(true)) {
          Clock.after(TIMEOUT_MILLISECONDS, this::endUnlessTimeout);
        }
      } else if (ProcessTable.noneBusy(scope.processes.counts())) {
        scope.end();
      }
    } else if (ProcessTable.noneUnblocked(counts) && scope.mayDetectDeadlock()) {
      if (scope.mayHaveLeftProof()) {
        if (scope.mode != Mode.OFF) {
          ifStillWaiting(waits(), OUTSIDER_MILLISECONDS, this::deadlockIfCertain);
        }
      } else {
        scope.deadlock();
      }
    }
  }

  private void deadlockIfCertain() {
    List<Operation> waits = waits();
    if (scope.owner().staysPrivateAfterFaults()
        && waits != null
        && waits.stream().allMatch(Operation::isWaiting)
        && ProcessTable.noneUnblocked(scope.processes.counts())) {
      scope.deadlock();
    }
  }

  /** True if no process is computing or doing I/O. */
  boolean allWait() {
    return scope.processes().stream()
        .map(Proc::thread)
        .allMatch(thread -> thread == null || thread.getState() != Thread.State.RUNNABLE);
  }

  /** Calls {@code then} soon, if every process waits and none of them for a timeout. */
  void ifStranded(Runnable then) {
    ifStranded(waits -> true, then);
  }

  /** The same, if the waits also pass a test. */
  void ifStranded(Predicate<List<Operation>> test, Runnable then) {
    List<Operation> waits = waits();
    if (waits != null && !scope.owner().anyTimeout(waits) && test.test(waits)) {
      ifStillWaiting(waits, TIMEOUT_MILLISECONDS, then);
    }
  }

  private void endUnlessTimeout() {
    endPending.set(false);
    ifStranded(
        () -> {
          if (ProcessTable.noneBusy(scope.processes.counts()) && scope.owner().mayEnd()) {
            scope.end();
          }
        });
  }

  /** A process that moves meanwhile has the session examined again when it next waits or ends. */
  private static void ifStillWaiting(List<Operation> waits, int milliseconds, Runnable then) {
    if (waits != null) {
      Clock.after(
          milliseconds,
          () -> {
            if (waits.stream().allMatch(Operation::isWaiting)) {
              then.run();
            }
          });
    }
  }

  /** What each process waits in, or null if one of them is running. */
  private List<Operation> waits() {
    List<Operation> waits = new ArrayList<>();
    for (Proc process : scope.processes()) {
      Operation operation = process.waiting;
      if (operation == null) {
        return null;
      }
      waits.add(operation);
    }
    return waits;
  }
}
