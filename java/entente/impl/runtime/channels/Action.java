package entente.impl.runtime.channels;

import clojure.lang.Keyword;

/** The kinds of commit that a monitor sees. The ordinals are the core's codes for them. */
public enum Action {
  SYNC("sync"),
  SEND("send"),
  RECEIVE("receive"),
  CLOSE("close");

  public final Keyword keyword;

  Action(String name) {
    keyword = Keyword.intern(name);
  }
}
