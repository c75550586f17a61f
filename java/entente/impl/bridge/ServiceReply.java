package entente.impl.bridge;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** The last reply of a service's core: numbers, in the layout of src/ffi/jni/monitor/service.rs. */
final class ServiceReply {
  static final int ALLOWED = 0;
  static final int REFUSED = 1;
  static final int OVERDUE = 2;
  static final int EXPAND = 3;
  static final int TIMED_OUT = 4;
  static final int ASKS_SORT = 6;
  static final int ASKS_KEY = 7;
  static final int ASKS_CHANNEL = 8;
  static final int ASKS_BODY = 9;

  static final int NONE = -1;

  private static final int BUFFERED_NUMBERS = 32;
  private static final int FIRST_READ = 5;

  /** What the JVM must do after a step. A place is a slot of the root if even, else of the run. */
  static final class Effects {
    /** The run that took the action, as a candidate and by its id. */
    int candidate;

    int id;

    /** The group in which the step started that run, or NONE. */
    int startedIn;

    int stored;
    boolean untracked;
    boolean isDirect;
    int rootState;
    long nextDeadline;
    int[] freed;
    int[] ended;
  }

  final ByteBuffer buffer =
      ByteBuffer.allocateDirect(Integer.BYTES * BUFFERED_NUMBERS).order(ByteOrder.nativeOrder());

  private int length;

  /** The numbers, if the buffer was too small for them. */
  private int[] longReply;

  /** Takes in a reply of this length, and gives its tag. */
  int read(long address, int replyLength) {
    length = replyLength;
    if (replyLength > BUFFERED_NUMBERS) {
      longReply = Native.serviceReply(address);
    }
    return at(0);
  }

  int at(int index) {
    return length > BUFFERED_NUMBERS ? longReply[index] : buffer.getInt(Integer.BYTES * index);
  }

  /** A time in two halves. The core's "never" is negative here. */
  long timeAt(int index) {
    long time = (long) at(index) << Integer.SIZE | Integer.toUnsignedLong(at(index + 1));
    return time < 0 ? ServiceStepper.NEVER : time;
  }

  /** The numbers after the tag. */
  int[] rest() {
    return between(1, length);
  }

  /** Where the values are that a question reads. */
  int[] reads() {
    return between(FIRST_READ, length);
  }

  Effects effectsAt(int first) {
    Effects effects = new Effects();
    effects.candidate = at(first);
    effects.id = at(first + 1);
    effects.startedIn = at(first + 2);
    effects.stored = at(first + 3);
    effects.untracked = at(first + 4) != 0;
    effects.isDirect = at(first + 5) != 0;
    effects.rootState = at(first + 6);
    effects.nextDeadline = timeAt(first + 7);
    int endOfFreed = first + 10 + at(first + 9);
    effects.freed = between(first + 10, endOfFreed);
    effects.ended = between(endOfFreed, length);
    return effects;
  }

  private int[] between(int first, int end) {
    int[] numbers = first == end ? BaseStepper.NO_NUMBERS : new int[end - first];
    for (int index = 0; index < numbers.length; index++) {
      numbers[index] = at(first + index);
    }
    return numbers;
  }
}
