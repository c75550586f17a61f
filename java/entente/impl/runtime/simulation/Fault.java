package entente.impl.runtime.simulation;

import clojure.lang.Keyword;
import java.util.List;

/** Something that went wrong in a run. It becomes a finding. */
public final class Fault {
  static final Keyword DEADLOCK = Keyword.intern("deadlock");
  static final Keyword LEAK = Keyword.intern("leak");
  static final Keyword SPIN = Keyword.intern("spin");
  static final Keyword BLOCKING_IN_GO = Keyword.intern("blocking-in-go");

  /** A process as it was at the fault. */
  public static final class Site {
    public final Keyword operation;
    public final Object place;

    Site(Keyword operation, Object place) {
      this.operation = operation;
      this.place = place;
    }
  }

  public final Keyword kind;
  public final List<Site> sites;

  /** An exception, the report of a failed assertion, the sites that wait during a spin, or null. */
  public final Object detail;

  /** The step with which its trace ends. For a spin, that is after the first few turns. */
  public final int step;

  /** Time had jumped by then, which an outsider could not have kept up with. */
  final boolean followsJump;

  Fault(Keyword kind, List<Site> sites, Object detail, int step, boolean followsJump) {
    this.kind = kind;
    this.sites = sites;
    this.detail = detail;
    this.step = step;
    this.followsJump = followsJump;
  }
}
