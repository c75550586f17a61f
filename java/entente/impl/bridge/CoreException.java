package entente.impl.bridge;

import clojure.lang.ExceptionInfo;
import clojure.lang.Keyword;
import clojure.lang.RT;

/** An error from the native library. Clojure sees it as an ex-info with a {@code :reason}. */
abstract class CoreException extends ExceptionInfo {
  private static final long serialVersionUID = 1;

  CoreException(String message, String reason) {
    super(message, RT.map(Keyword.intern("reason"), Keyword.intern("entente", reason)));
  }

  static final class Invalid extends CoreException {
    private static final long serialVersionUID = 1;

    Invalid(String message) {
      super(message, "invalid-protocol");
    }
  }

  static final class Limit extends CoreException {
    private static final long serialVersionUID = 1;

    Limit(String message) {
      super(message, "limit");
    }
  }
}
