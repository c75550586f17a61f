package entente.impl.runtime.sessions;

import entente.impl.bridge.Cleanup;
import entente.impl.runtime.simulation.RuntimeCalls;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/**
 * Gets the processes of a stopped scope out of their waits, where that does no harm.
 *
 * <p>A wait on a channel is withdrawn at once. Any other, such as for a promise that a dead process
 * owes, takes an interrupt. So the threads that remain are looked at four times a second, and one
 * is interrupted only if it waits for another thread or sleeps, outside cleanup.
 */
final class Shutdown {
  private static final int ROUND_MILLISECONDS = 250;

  /** A worker's sleep or timed wait holds no one up, so it gets this long to end by itself. */
  private static final int ROUNDS_FOR_TIMED_WAITS = 8;

  /** After this many, a process that is still there is logged. */
  private static final int ROUNDS_BEFORE_LOG = 6;

  /** Cleanup that has waited this long, with no process left to wake it, will wait for ever. */
  private static final int ROUNDS_FOR_DEADLOCK = 4;

  /** The longest that children are kept for their parents' cleanup. */
  private static final int ROUNDS_OF_REPRIEVE = 16;

  private static final int QUICK_ROUNDS = 20;
  private static final int SLOW_ROUND_MILLISECONDS = 5000;
  private static final long WITHDRAWAL_NANOS = TimeUnit.SECONDS.toNanos(1);

  private final Scope scope;
  private int round;
  private int roundsDeadlocked;
  private int roundsStill;
  private Object[] lastWaits;

  private Shutdown(Scope scope) {
    this.scope = scope;
  }

  static void begin(Scope scope) {
    List<Proc> processes = scope.hasEnded() ? List.of() : scope.processes();
    processes.forEach(Proc::abortWait);
    Context context = Context.current();
    scope.channels.channels().forEach(channel -> channel.releaseWaiters(context));
    processes.forEach(Proc::failNested);
    Clock.brieflyAfter(ROUND_MILLISECONDS, new Shutdown(scope)::look);
  }

  /** A blocked thread withdraws its own operation, since only it can see if it is in cleanup. */
  static void awaitWithdrawals(Scope scope) {
    long start = RuntimeCalls.nanoTime();
    for (Proc process : scope.processes()) {
      Operation operation = process.waiting;
      if (operation != null) {
        operation.abort();
        while (operation.awaitsAbort() && RuntimeCalls.nanoTime() - start < WITHDRAWAL_NANOS) {
          RuntimeCalls.pause(20_000);
        }
      }
    }
  }

  private void look() {
    round++;
    if (!scope.hasReportedFailure()) {
      Clock.now(scope::failure);
    }
    List<Proc> processes = scope.hasEnded() ? List.of() : scope.processes();
    boolean deadlocked =
        !processes.isEmpty() && ProcessTable.noneUnblocked(scope.processes.counts());
    roundsDeadlocked = deadlocked && scope.reprievesAreOver ? roundsDeadlocked + 1 : 0;
    if (!scope.reprievesAreOver && !needsReprieves(processes)) {
      scope.reprievesAreOver = true;
      Clock.now(() -> scope.processes().forEach(Proc::abortWait));
    }
    boolean holdsThread = false;
    for (Proc process : processes) {
      Context runner = process.runner;
      Operation operation = process.waiting;
      holdsThread |= runner != null;
      if (operation != null && roundsDeadlocked >= ROUNDS_FOR_DEADLOCK) {
        Clock.now(operation::cancel);
      } else if (runner != null && process.nested == null) {
        boolean freed = operation == null && !process.isReprieved() && free(process, runner);
        if (isOverdue(process, freed)) {
          Clock.now(() -> scope.reportStuck(process));
        }
      }
    }
    if (round < QUICK_ROUNDS ? !processes.isEmpty() : holdsThread) {
      int pause = round < QUICK_ROUNDS ? ROUND_MILLISECONDS : SLOW_ROUND_MILLISECONDS;
      Clock.brieflyAfter(pause, this::look);
    }
  }

  /** Children are kept while there is cleanup that they may serve, and while anything moves. */
  private boolean needsReprieves(List<Proc> processes) {
    Object[] waits = processes.stream().map(process -> process.waiting).toArray();
    boolean still = Arrays.equals(waits, lastWaits) && !Arrays.asList(waits).contains(null);
    roundsStill = still ? roundsStill + 1 : 0;
    lastWaits = waits;
    // A parent that is interrupted in the first round reaches its cleanup only after that.
    return round == 1
        || round < ROUNDS_OF_REPRIEVE
            && roundsStill < ROUNDS_FOR_DEADLOCK
            && processes.stream().anyMatch(Shutdown::isInCleanup);
  }

  private static boolean isInCleanup(Proc process) {
    Thread thread = process.thread();
    return process.isCleaningUp() || thread != null && Cleanup.isInside(thread, ProcessRoot.class);
  }

  /** The body's caller is kept waiting, so that is logged sooner than a worker's thread is. */
  private boolean isOverdue(Proc process, boolean freed) {
    return round == QUICK_ROUNDS || round == ROUNDS_BEFORE_LOG && process.isBody() && !freed;
  }

  /** True if it has ended the process's wait. */
  private boolean free(Proc process, Context runner) {
    Thread thread = runner.thread;
    Thread.State state = thread.getState();
    boolean mayBeTimed = process.isBody() || round >= ROUNDS_FOR_TIMED_WAITS;
    if (RuntimeCalls.isSimulated(thread)) {
      return freeSimulated(process, runner, mayBeTimed);
    }
    if (state != Thread.State.WAITING && !(mayBeTimed && state == Thread.State.TIMED_WAITING)) {
      return false;
    }
    Object blocker = LockSupport.getBlocker(thread);
    List<StackTraceElement> stack = CallStack.of(thread);
    if (!CallStack.isInterruptibleWait(stack)
        || CallStack.startsService(stack, scope.bodyClass())
        || process.isCleaningUp()
        || Cleanup.isInside(thread, ProcessRoot.class)
        || thread.getState() != state
        || LockSupport.getBlocker(thread) != blocker) {
      return false;
    }
    if (!CallStack.isInPlainOperation(stack)) {
      process.interrupt(runner);
      return true;
    }
    // An interrupt would leave the take behind, to swallow a later message from a shared channel.
    Runnable release = process.releasePlainWait;
    process.releasePlainWait = null;
    if (release != null) {
      Clock.now(release);
    }
    return release != null;
  }

  private static boolean freeSimulated(Proc process, Context runner, boolean mayBeTimed) {
    boolean frees =
        RuntimeCalls.waitsInterruptibly(runner.thread, mayBeTimed) && !isInCleanup(process);
    if (frees) {
      process.interrupt(runner);
    }
    return frees;
  }
}
