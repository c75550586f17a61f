package entente.impl.frontend;

import java.util.List;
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

  private static final Pattern VALUE_NAME = Pattern.compile("inst_\\d+");
  private static final Pattern STATE_NAME = Pattern.compile("state(arr)?_\\d+");
  private static final Pattern READER_NAME = Pattern.compile("G__\\d+");
  private static final Pattern CAST = Pattern.compile("184 15:clojure/lang/RT \\d+:\\w+Cast ");

  /** The places before this one in the array hold no values of the block's. */
  private static final long FIRST_PLACE = 5;

  /** A call through a var starts by getting the var, its root and the root's interface. */
  private static final int TOKENS_FOR_VAR = 3;

  private GoBlockTokens() {}

  static boolean isValueName(String name) {
    return VALUE_NAME.matcher(name).matches();
  }

  static boolean isStateName(String name) {
    return STATE_NAME.matcher(name).matches();
  }

  static boolean isReaderName(String name) {
    return READER_NAME.matcher(name).matches();
  }

  private static String fromEnd(List<String> tokens, int back) {
    return tokens.size() < back ? "" : tokens.get(tokens.size() - back);
  }

  private static boolean isPlace(String token) {
    return token.startsWith(LONG) && Long.parseLong(token.substring(LONG.length())) >= FIRST_PLACE;
  }

  /** How many of the last tokens load a value from the array. */
  static int load(List<String> tokens) {
    if (!fromEnd(tokens, 3).startsWith(STATE) || !isPlace(fromEnd(tokens, 2))) {
      return 0;
    }
    return fromEnd(tokens, 1).contains(":invokePrim ") ? 3 + TOKENS_FOR_VAR : 3;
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
        if (fromEnd(tokens, value + 2).startsWith(STATE)) {
          return value + 2 + (fromEnd(tokens, call).contains(":invokePrim ") ? TOKENS_FOR_VAR : 0);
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
