package entente.impl.runtime.simulation;

/** Gets a process off its thread when its run is over. It is an Error, to get past most catches. */
final class RunOver extends Error {
  private static final long serialVersionUID = 1L;

  RunOver() {
    super("The simulated run that this process belongs to is over.", null, false, false);
  }
}
