package entente.impl.runtime.sessions;

/** What a session or a monitor does about faults. */
public enum Mode {
  /** The first fault stops it. */
  ENFORCE,
  /** Each fault is reported, and the program runs on as it would under core.async. */
  OBSERVE,
  /** Nothing is monitored. */
  OFF
}
