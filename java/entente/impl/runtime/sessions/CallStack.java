package entente.impl.runtime.sessions;

import entente.impl.bridge.Cleanup;
import entente.impl.runtime.simulation.ProgramCalls;
import java.lang.StackWalker.StackFrame;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;

/**
 * What a process's call stack says about whose work it is doing.
 *
 * <p>A failure must not stop two kinds of code, and either may be in any library: cleanup, which is
 * a catch or finally block, and the one-time start of a shared service, such as a delay's body.
 */
final class CallStack {
  private static final StackWalker WALKER =
      StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE);

  /** How many generations of a process's ancestors are searched for cleanup. */
  private static final int GENERATIONS = 4;

  private static final Pattern PLATFORM =
      Pattern.compile("(java|jdk|sun|clojure\\.lang|entente\\.impl)\\..*|clojure\\.core\\$.*");

  /** The frames through which a thread may wait for another, as opposed to waiting for I/O. */
  private static final Pattern WAITING =
      Pattern.compile(
          "java\\.util\\.concurrent\\..*|java\\.lang\\.(Object|Thread|VirtualThread|System\\$.*)"
              + "|jdk\\.internal\\.(misc|vm)\\..*");

  private static final Pattern CALLING =
      Pattern.compile(
          "(jdk\\.internal\\.reflect|java\\.lang\\.(reflect|invoke)|clojure\\.lang)\\..*");

  private static final Pattern CLOJURE_FILE = Pattern.compile("(?i)(?!.*\\.(java|kt|scala)$).*");

  /** An interrupt would not end any other wait, and would then strike whatever came next. */
  private static final Set<String> INTERRUPTIBLE =
      Set.of(
          "acquire", "await", "awaitTermination", "exchange", "get", "invokeAll", "invokeAny",
          "lockInterruptibly", "offer", "poll", "put", "sleep", "take", "takeFirst", "takeLast",
          "transfer", "tryAcquire", "tryLock", "wait");

  private enum Kind {
    USER,
    PLATFORM,
    RUNS_ONCE,
    /** Runs code once in some of its methods. */
    MAY_RUN_ONCE
  }

  private static final ClassValue<Kind> KINDS =
      new ClassValue<>() {
        @Override
        protected Kind computeValue(Class<?> type) {
          return kindOf(type.getName());
        }
      };

  /** The frames of users' code, innermost first. */
  private final List<StackFrame> frames = new ArrayList<>();

  private final CallStack parent;
  private final int generation;
  private boolean startsService;

  private CallStack(CallStack parent) {
    this.parent = parent == null || parent.generation == GENERATIONS ? null : parent;
    this.generation = this.parent == null ? 1 : parent.generation + 1;
  }

  /**
   * The stack of the calling process.
   *
   * @param body the class of its session's body
   * @param parent the stack from which the calling process was itself started, or null
   */
  static CallStack here(Class<?> body, CallStack parent) {
    CallStack stack = new CallStack(parent);
    WALKER.walk(all -> all.anyMatch(frame -> stack.addIsLast(frame, body)));
    return stack;
  }

  private boolean addIsLast(StackFrame frame, Class<?> body) {
    Class<?> type = frame.getDeclaringClass();
    Kind kind = KINDS.get(type);
    if (kind == Kind.USER) {
      frames.add(frame);
    } else if (kind == Kind.RUNS_ONCE
        || kind == Kind.MAY_RUN_ONCE && runsOnce(frame.getMethodName())) {
      String called = frames.isEmpty() ? "" : frames.get(frames.size() - 1).getClassName();
      startsService |= !isWrittenIn(body, called);
    }
    return type == ProcessRoot.class;
  }

  boolean startsService() {
    return startsService;
  }

  /** A catch that calls its own function again is a retry, so only a finally counts there. */
  boolean isInCleanup() {
    Set<List<?>> calledAgain = new HashSet<>();
    for (CallStack stack = this; stack != null; stack = stack.parent) {
      for (StackFrame frame : stack.frames) {
        Class<?> owner = frame.getDeclaringClass();
        String method = frame.getMethodName();
        String descriptor = frame.getDescriptor();
        boolean countsCatch = calledAgain.add(List.of(owner, method, descriptor));
        if (Cleanup.isAt(owner, method, descriptor, frame.getByteCodeIndex(), countsCatch)) {
          return true;
        }
      }
    }
    return false;
  }

  /** The part of another thread's stack that belongs to the process which it runs. */
  static List<StackTraceElement> of(Thread thread) {
    List<StackTraceElement> all = Arrays.asList(thread.getStackTrace());
    for (int at = 0; at < all.size(); at++) {
      if (all.get(at).getClassName().equals(ProcessRoot.class.getName())) {
        return all.subList(0, at);
      }
    }
    return all;
  }

  static boolean startsService(List<StackTraceElement> stack, Class<?> body) {
    String called = "";
    for (StackTraceElement frame : stack) {
      Kind kind = kindOf(frame.getClassName());
      if (kind == Kind.USER) {
        called = frame.getClassName();
      } else if ((kind == Kind.RUNS_ONCE
              || kind == Kind.MAY_RUN_ONCE && runsOnce(frame.getMethodName()))
          && !isWrittenIn(body, called)) {
        return true;
      }
    }
    return false;
  }

  /** True if Clojure code itself asked for this wait, and an interrupt will end it. */
  static boolean isInterruptibleWait(List<StackTraceElement> stack) {
    int at = 0;
    while (at < stack.size() && WAITING.matcher(stack.get(at).getClassName()).matches()) {
      at++;
    }
    if (at == 0) {
      return false;
    }
    StackTraceElement wait = stack.get(at - 1);
    boolean joins =
        wait.getMethodName().equals("join") && wait.getClassName().equals("java.lang.Thread");
    while (at < stack.size() && isCallingOrPromise(stack.get(at).getClassName())) {
      at++;
    }
    String file = at < stack.size() ? stack.get(at).getFileName() : null;
    return (joins || INTERRUPTIBLE.contains(wait.getMethodName()))
        && file != null
        && CLOJURE_FILE.matcher(file).matches();
  }

  /** True in a blocking operation of core.async itself, which cannot be withdrawn. */
  static boolean isInPlainOperation(List<StackTraceElement> stack) {
    return stack.stream()
        .dropWhile(frame -> PLATFORM.matcher(frame.getClassName()).matches())
        .findFirst()
        .filter(frame -> frame.getClassName().startsWith("clojure.core.async$"))
        .isPresent();
  }

  /** Once a simulation has run, Clojure's calls of some waits go through ProgramCalls. */
  private static boolean isCallingOrPromise(String className) {
    return CALLING.matcher(className).matches()
        || className.startsWith("clojure.core$")
        || className.equals(ProgramCalls.class.getName());
  }

  /** A delay or a memoised function that is written in the body is made anew for each run. */
  private static boolean isWrittenIn(Class<?> body, String className) {
    return className.startsWith(body.getName() + "$");
  }

  private static boolean runsOnce(String method) {
    return method.startsWith("load") || method.equals("alterRoot") || method.startsWith("compute");
  }

  private static Kind kindOf(String className) {
    switch (className) {
      case "clojure.lang.Delay":
        return Kind.RUNS_ONCE;
      case "clojure.lang.Compiler":
      case "clojure.lang.RT":
      case "clojure.lang.Var":
      case "java.util.concurrent.ConcurrentHashMap":
        return Kind.MAY_RUN_ONCE;
      default:
        if (className.startsWith("clojure.core$memoize$")
            || className.startsWith("clojure.core.memoize")
            || className.startsWith("clojure.core.cache")) {
          return Kind.RUNS_ONCE;
        }
        return PLATFORM.matcher(className).matches() ? Kind.PLATFORM : Kind.USER;
    }
  }
}
