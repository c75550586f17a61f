package entente.impl.frontend;

import clojure.asm.Opcodes;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Recognises the bookkeeping of core.async's go compiler among the tokens of a {@link Fingerprint}.
 *
 * <p>That compiler names each value inst_N, and keeps it in an array while the block is parked. It
 * reads each outer local through a closure named G__N. The order of those loads, stores and reads
 * depends on hashes of the numbers, and all of them follow from the rest of the code.
 */
final class GoBlockTokens {
  static final String VALUE = "$value";
  static final String STATE = "$state";
  static final String READER = "reader ";
  static final String LONG = "long ";

  /** The function that stores a value in the array, as a var and when it is directly linked. */
  private static final String SETTER = "setter";

  private static final String LINKED_SETTER = "$aset_object ";

  private static final Pattern VALUE_NAME = Pattern.compile("inst_\\d{3,}");
  private static final Pattern MACHINE = Pattern.compile("\\$state_machine__\\d+__auto__\\w*$");
  private static final Pattern READER_NAME = Pattern.compile("G__\\d+");
  private static final Pattern CAST = Pattern.compile("184 15:clojure/lang/RT \\d+:\\w+Cast ");

  /** A place in the array is a primitive, or in older versions of core.async a boxed constant. */
  private static final Pattern PLACE =
      Pattern.compile("(?:" + Opcodes.GETSTATIC + " )?" + LONG + "(\\d+)");

  /** The places before this one in the array hold no values of the block's. */
  private static final long FIRST_PLACE = 5;

  /** A call through a var starts by getting the var, its root and the root's interface. */
  private static final int TOKENS_FOR_VAR = 3;

  private GoBlockTokens() {}

  static boolean isValueName(String name) {
    return VALUE_NAME.matcher(name).matches();
  }

  /** True for the class of a go block's state machine, whose parameter is the array. */
  static boolean isMachine(String className) {
    return MACHINE.matcher(className).find();
  }

  /** True for that class and for the closures in it. */
  static boolean isInMachine(String className) {
    return className.contains("$state_machine__");
  }

  static boolean isReaderName(String name) {
    return READER_NAME.matcher(name).matches();
  }

  private static String fromEnd(List<String> tokens, int back) {
    return tokens.size() < back ? "" : tokens.get(tokens.size() - back);
  }

  private static boolean isPlace(String token) {
    Matcher place = PLACE.matcher(token);
    return place.matches() && Long.parseLong(place.group(1)) >= FIRST_PLACE;
  }

  /** How many more tokens than its arguments and itself this call has. */
  private static int tokensForCallee(String call) {
    return call.startsWith(Opcodes.INVOKEINTERFACE + " ") ? TOKENS_FOR_VAR : 0;
  }

  /** The token for the constant that these tokens make, if it is a Long or the setter, or null. */
  static String constant(List<String> tokens) {
    if (tokens.size() < 2) {
      return null;
    }
    if (tokens.get(0).contains(":clojure.core.async.") && tokens.get(1).contains(":aset-object ")) {
      return SETTER;
    }
    boolean isLong = tokens.size() == 2 && tokens.get(0).startsWith(LONG);
    return isLong && tokens.get(1).contains(":java/lang/Long 7:valueOf ") ? tokens.get(0) : null;
  }

  /** How many of the last tokens load a value from the array. */
  static int load(List<String> tokens) {
    if (!fromEnd(tokens, 3).startsWith(STATE) || !isPlace(fromEnd(tokens, 2))) {
      return 0;
    }
    return 3 + tokensForCallee(fromEnd(tokens, 1));
  }

  /** How many of the last tokens store a value in the array. The value may have to be boxed. */
  static int store(List<String> tokens) {
    boolean isOurs = fromEnd(tokens, 1).contains("/goblocks/Slots 3:set ");
    int call = isOurs ? 1 : 2; // core.async's is followed by a pop.
    for (int value = call + 1; value <= call + 2; value++) {
      if (fromEnd(tokens, value).startsWith(VALUE) && isPlace(fromEnd(tokens, value + 1))) {
        if (isOurs) {
          return value + 1;
        }
        // A put has the same arguments, with the number of the next block for the place.
        int count = value + 2 + tokensForCallee(fromEnd(tokens, call));
        boolean sets =
            fromEnd(tokens, count).equals(Opcodes.GETSTATIC + " " + SETTER)
                || fromEnd(tokens, call).contains(LINKED_SETTER);
        if (sets && fromEnd(tokens, value + 2).startsWith(STATE)) {
          return count;
        }
      }
    }
    return 0;
  }

  /** How many of the last tokens read an outer local, and perhaps make it primitive. */
  static int read(List<String> tokens) {
    int call = CAST.matcher(fromEnd(tokens, 1)).lookingAt() ? 2 : 1;
    boolean calls = fromEnd(tokens, call).endsWith(":invoke 20:()Ljava/lang/Object;");
    return calls && fromEnd(tokens, call + 2).startsWith(READER) ? call + 2 : 0;
  }
}
